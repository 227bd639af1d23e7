package decrypt

import (
	"bytes"
	"crypto/tls"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"mcptap/internal/capture"
	"mcptap/internal/traffic"
)

func kinds(t testing.TB) map[string]*peers {
	retrying := newPeers(t, tls.VersionTLS13)
	retrying.server.CurvePreferences = []tls.CurveID{tls.CurveP384}
	return map[string]*peers{
		"1.2 AES-128":  newPeers(t, tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
		"1.2 AES-256":  newPeers(t, tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
		"1.2 ChaCha20": newPeers(t, tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
		"1.3":          newPeers(t, tls.VersionTLS13),
		"1.3 retry":    retrying,
	}
}

func TestNewAndResumedSessionsAreReadHoweverTheyAreCut(t *testing.T) {
	for name, p := range kinds(t) {
		t.Run(name, func(t *testing.T) {
			first, state := p.talk(t, reply())
			second, resumed := p.talk(t, reply())
			if !resumed.DidResume || state.HelloRetryRequest != (name == "1.3 retry") {
				t.Fatal("the peers did not do what is to be tested")
			}
			packets := packetsOf(first, second)
			for seed, size := range []int{1, 7, 300, 1500} {
				rng := rand.New(rand.NewPCG(uint64(seed), 0))
				tap := newTap(keysOf(p.keyLog.Bytes())).feed(traffic.Reorder(rng, traffic.Recut(rng, packets, size), 2))
				tap.expectRead(t, 2)
			}
		})
	}
}

func TestOddStarts(t *testing.T) {
	p := newPeers(t, tls.VersionTLS13)
	writes, _ := p.talk(t, reply())
	var split []byte
	for part := range slices.Chunk(writes[0].data[headerLen:], 3) {
		split = append(append(split, recordHandshake, 3, 1, 0, byte(len(part))), part...)
	}
	tunnel := []write{{client, []byte("CONNECT mcp.example:443 HTTP/1.1\r\n\r\n")}, {server, []byte("HTTP/1.1 200 OK\r\n\r\n")}}
	for name, packets := range map[string][]traffic.Packet{
		"a hello in many records": packetsOf(append([]write{{client, split}}, writes[1:]...)),
		"through a proxy":         packetsOf(append(tunnel, writes...)),
		"no TCP handshake":        packetsOf(writes)[3:],
	} {
		t.Run(name, func(t *testing.T) {
			tap := newTap(keysOf(p.keyLog.Bytes())).feed(packets)
			tap.expectRead(t, 1)
			if conn := tap.conns[len(tap.conns)-1]; !conn.Handshake || conn.Addr[server].Port() != 8443 {
				t.Errorf("%+v", conn)
			}
		})
	}
}

func TestPlainBytesPassThrough(t *testing.T) {
	tap := newTap(keysOf(nil)).feed(packetsOf([]write{{client, []byte(request)}, {server, []byte(reply())}}))
	tap.expectRead(t, 1)
}

func TestWhatCannotBeReadIsReportedOnce(t *testing.T) {
	p, other := newPeers(t, tls.VersionTLS13), newPeers(t, tls.VersionTLS13)
	cbc := newPeers(t, tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA)
	writes, _ := p.talk(t, reply())
	old, _ := cbc.talk(t, reply())
	other.talk(t, "")
	packets, log := packetsOf(writes), p.keyLog.Bytes()
	only := func(port uint16) []traffic.Packet {
		return slices.DeleteFunc(slices.Clone(packets), func(p traffic.Packet) bool { return p.Segment().From.Port() != port })
	}
	inRecord := slices.IndexFunc(packets[15:], func(p traffic.Packet) bool {
		return len(p.Segment().Payload) > 0 && !mayBeRecord(p.Segment().Payload)
	})
	for name, test := range map[string]struct {
		keys        []byte
		packets     []traffic.Packet
		sni, detail string
	}{
		"no keys":            {nil, packets, "mcp.example", noKey},
		"others' keys":       {other.keyLog.Bytes(), packets, "mcp.example", noKey},
		"swapped keys":       {[]byte(strings.NewReplacer("CLIENT", "SERVER", "SERVER", "CLIENT").Replace(string(log))), packets, "mcp.example", wrongKey},
		"CBC":                {cbc.keyLog.Bytes(), packetsOf(old), "mcp.example", badCipher},
		"joined at a record": {log, packetsOf(writes[3:])[3:], "", missedHandshake},
		"joined in a record": {log, packets[15+inRecord:], "", missedHandshake},
		"the hello is lost":  {log, slices.Concat(packets[:3], packets[5:]), "", missedHandshake},
		"the client only":    {log, only(1000), "mcp.example", missedHandshake},
		"the server only":    {log, only(8443), "", missedHandshake},
	} {
		t.Run(name, func(t *testing.T) {
			newTap(keysOf(test.keys)).feed(test.packets).expectFault(t, test.sni, test.detail)
		})
	}
}

func TestReadingGoesOnAfterALostOrDamagedSegment(t *testing.T) {
	for name, p := range kinds(t) {
		writes, _ := p.talk(t, reply())
		packets := packetsOf(writes)
		i := len(packets) / 2
		for len(packets[i].Segment().Payload) < 1000 {
			i++
		}
		damaged := traffic.Packet{Time: packets[i].Time, Data: bytes.Clone(packets[i].Data)}
		damaged.Data[500]++
		for _, instead := range [][]traffic.Packet{nil, {damaged}} {
			tap := newTap(keysOf(p.keyLog.Bytes())).feed(slices.Concat(packets[:i], instead, packets[i+1:]))
			tap.finish(t)
			before, after, _ := strings.Cut(tap.text[server].String(), "[gap]")
			if !strings.HasPrefix(reply(), before) || !strings.HasSuffix(reply(), after) || len(before+after) < len(reply())-1<<14 || after == "" {
				t.Errorf("%s: read %d and %d bytes, with faults %q", name, len(before), len(after), tap.faults)
			}
		}
	}
}

// FuzzSession reads a script of writes, each after a byte with its side and its length, where a length of zero is a gap.
func FuzzSession(f *testing.F) {
	for _, p := range kinds(f) {
		writes, _ := p.talk(f, "the reply")
		var script []byte
		for _, w := range writes {
			for part := range slices.Chunk(w.data, 127) {
				script = append(append(script, byte(w.from)<<7|byte(len(part))), part...)
			}
		}
		f.Add(p.keyLog.Bytes(), script)
	}
	f.Fuzz(func(t *testing.T, keyLog, script []byte) {
		tap := &tap{budget: capture.NewBudget(8 << 10)}
		s := Wrap(keysOf(keyLog), tap.budget, func(capture.Conn) capture.Stream { return &recorder{tap, capture.Wanted} })(capture.Conn{})
		for len(script) > 0 {
			from, n := capture.Side(script[0]>>7), min(int(script[0]&127), len(script)-1)
			if n == 0 {
				s.Gap(from, 1, time.Time{})
			} else {
				s.Data(from, script[1:1+n], time.Time{})
			}
			script = script[1+n:]
		}
		if s.Close(time.Time{}); tap.budget.Used() != 0 || len(tap.faults) > 1 {
			t.Errorf("%d bytes reserved, faults %q", tap.budget.Used(), tap.faults)
		}
	})
}

func BenchmarkDecrypt(b *testing.B) {
	p := newPeers(b, tls.VersionTLS13)
	answer := strings.Repeat("-", 32<<20)
	writes, _ := p.talk(b, answer)
	packets := packetsOf(writes)
	b.SetBytes(int64(len(answer)))
	b.ReportAllocs()
	for b.Loop() {
		budget := capture.NewBudget(1 << 24)
		open := Wrap(keysOf(p.keyLog.Bytes()), budget, func(capture.Conn) capture.Stream { return discard{} })
		(&tap{Assembler: capture.NewAssembler(capture.DefaultConfig(), budget, open, zerolog.Nop())}).feed(packets).Close()
	}
}

// discard is a stream that wants every byte and does nothing with it.
type discard struct{ *recorder }

func (discard) Data(capture.Side, []byte, time.Time) {}
func (discard) Close(time.Time)                      {}
func (discard) Interest() capture.Interest           { return capture.Wanted }
