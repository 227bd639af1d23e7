package decrypt

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"mcptap/internal/capture"
	"mcptap/internal/traffic"
)

const request = "the request"

// reply spans several records.
func reply() string { return strings.Repeat("the reply. ", 5000) }

// write is what one side wrote to its socket.
type write struct {
	from capture.Side
	data []byte
}

// peers are a crypto/tls client and server, and the key log of the client.
type peers struct {
	client, server *tls.Config
	keyLog         bytes.Buffer
}

func newPeers(t testing.TB, version uint16, suites ...uint16) *peers {
	t.Helper()
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{DNSNames: []string{"mcp.example"}, NotAfter: time.Now().Add(time.Hour)}
	leaf := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))))
	roots := x509.NewCertPool()
	roots.AddCert(leaf)
	p := &peers{server: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf.Raw}, PrivateKey: key}}}}
	p.client = &tls.Config{
		ServerName: "mcp.example", RootCAs: roots, MaxVersion: version, CipherSuites: suites,
		KeyLogWriter: &p.keyLog, ClientSessionCache: tls.NewLRUClientSessionCache(1),
	}
	return p
}

type spy struct {
	net.Conn
	note func([]byte)
}

func (s spy) Write(p []byte) (int, error) {
	s.note(p)
	return s.Conn.Write(p)
}

// talk has the client make the request and the server give the answer, and returns what they wrote.
func (p *peers) talk(t testing.TB, answer string) ([]write, tls.ConnectionState) {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	var mu sync.Mutex
	var writes []write
	watched := func(from capture.Side, conn net.Conn) net.Conn {
		t.Cleanup(func() { conn.Close() })
		return spy{conn, func(data []byte) {
			mu.Lock()
			defer mu.Unlock()
			writes = append(writes, write{from, bytes.Clone(data)})
		}}
	}
	c := tls.Client(watched(client, must(net.Dial("tcp", listener.Addr().String()))), p.client)
	s := tls.Server(watched(server, must(listener.Accept())), p.server)
	served := make(chan error)
	go func() {
		_, errRead := io.ReadFull(s, make([]byte, len(request)))
		_, errWrite := io.WriteString(s, answer)
		served <- errors.Join(errRead, errWrite, s.Close())
	}()
	_, errWrite := io.WriteString(c, request)
	_, errRead := io.ReadAll(c)
	if err := errors.Join(errWrite, errRead, <-served); err != nil {
		t.Fatal(err)
	}
	return writes, c.ConnectionState()
}

// packetsOf returns one connection for each conversation.
func packetsOf(conversations ...[]write) []traffic.Packet {
	return traffic.Record(time.Unix(1_800_000_000, 0), func(n *traffic.Network) {
		for _, writes := range conversations {
			c := n.Dial(netip.MustParseAddrPort("10.0.0.1:1000"), netip.MustParseAddrPort("10.0.0.2:8443"))
			for _, w := range writes {
				[]func([]byte){c.ClientSends, c.ServerSends}[w.from](w.data)
			}
			c.Close()
		}
	})
}

// tap is the whole path from packets to plain bytes. Like a real decoder, it ignores what does not start as it expects.
type tap struct {
	*capture.Assembler
	budget *capture.Budget
	text   [2]strings.Builder
	faults []string
	conns  []capture.Conn
	closed int
}

type recorder struct {
	*tap
	interest capture.Interest
}

func newTap(keys *Keys) *tap {
	t := &tap{budget: capture.NewBudget(1 << 24)}
	open := func(c capture.Conn) capture.Stream {
		t.conns = append(t.conns, c)
		return &recorder{t, capture.Undecided}
	}
	t.Assembler = capture.NewAssembler(capture.DefaultConfig(), t.budget, Wrap(keys, t.budget, open), zerolog.Nop())
	return t
}

func keysOf(lines []byte) *Keys {
	keys := must(NewKeys("", false, zerolog.Nop()))
	keys.Add(lines)
	return keys
}

func (r *recorder) Data(from capture.Side, data []byte, _ time.Time) {
	if r.interest == capture.Undecided {
		if r.interest = capture.Ignored; data[0] == 't' {
			r.interest = capture.Wanted
		}
	}
	if r.interest == capture.Wanted {
		r.text[from].Write(data)
	}
}

func (r *recorder) Gap(from capture.Side, _ int, _ time.Time) { r.text[from].WriteString("[gap]") }
func (r *recorder) End(capture.Side, time.Time)               {}
func (r *recorder) Close(time.Time)                           { r.closed++ }
func (r *recorder) Interest() capture.Interest                { return r.interest }

func (r *recorder) Fault(f capture.Fault, _ time.Time) {
	r.faults = append(r.faults, fmt.Sprintf("%s %s: %s", f.Reason, f.SNI, f.Detail))
}

func (t *tap) feed(packets []traffic.Packet) *tap {
	for _, p := range packets {
		t.Packets([]capture.Packet{{Time: p.Time, Data: p.Data, Link: capture.LinkEthernet}})
	}
	return t
}

// finish ends the input, and checks that nothing is left.
func (t *tap) finish(tb testing.TB) {
	tb.Helper()
	t.Close()
	if t.budget.Used() != 0 || t.closed != len(t.conns) || t.Stats().Panics != 0 {
		tb.Errorf("%d bytes reserved, %d of %d streams closed, %d panics", t.budget.Used(), t.closed, len(t.conns), t.Stats().Panics)
	}
}

func (t *tap) expectRead(tb testing.TB, times int) {
	tb.Helper()
	t.finish(tb)
	if t.text[client].String() != strings.Repeat(request, times) || t.text[server].String() != strings.Repeat(reply(), times) || len(t.faults) > 0 {
		tb.Errorf("read %q and %d bytes, with faults %q", &t.text[client], t.text[server].Len(), t.faults)
	}
}

func (t *tap) expectFault(tb testing.TB, name, detail string) {
	tb.Helper()
	t.finish(tb)
	if want := fmt.Sprintf("encrypted %s: %s", name, detail); len(t.faults) != 1 || t.faults[0] != want {
		tb.Errorf("faults %q, want %q", t.faults, want)
	}
}
