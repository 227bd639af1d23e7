//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"mcptap/internal/capture"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
)

// Nothing here can fail but by a mistake in the program, since all of it is written to memory.

// overHTTP2 sends each HTTP/1 message of a script as frames.
type overHTTP2 struct {
	wire           traffic.Wire
	client, server framer
	stream         uint32
}

type framer struct {
	*http2.Framer
	fields     *hpack.Encoder
	out, block bytes.Buffer
}

func newOverHTTP2(wire traffic.Wire) traffic.Wire {
	h := &overHTTP2{wire: wire}
	h.client.out.WriteString(http2.ClientPreface)
	for _, f := range []*framer{&h.client, &h.server} {
		f.Framer, f.fields = http2.NewFramer(&f.out, nil), hpack.NewEncoder(&f.block)
		_ = f.WriteSettings()
	}
	return h
}

func (h *overHTTP2) ClientSends(message []byte) {
	r := must.Get(http.ReadRequest(bufio.NewReader(bytes.NewReader(message))))
	h.stream = (h.stream + 1) | 1
	h.wire.ClientSends(h.client.message(h.stream, []string{":method", r.Method, ":scheme", "http", ":authority", r.Host, ":path", r.RequestURI}, r.Header, r.Body))
}

func (h *overHTTP2) ServerSends(message []byte) {
	r := must.Get(http.ReadResponse(bufio.NewReader(bytes.NewReader(message)), nil)) //nolint:bodyclose // The next line closes it.
	defer r.Body.Close()
	h.wire.ServerSends(h.server.message(h.stream, []string{":status", strconv.Itoa(r.StatusCode)}, r.Header, r.Body))
}

func (f *framer) message(stream uint32, pseudo []string, header http.Header, body io.Reader) []byte {
	const maxFrame = 16 << 10
	for field := range slices.Chunk(pseudo, 2) {
		_ = f.fields.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
	}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		_ = f.fields.WriteField(hpack.HeaderField{Name: strings.ToLower(name), Value: header.Get(name)})
	}
	_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: f.block.Next(f.block.Len()), EndHeaders: true})
	for data := range slices.Chunk(must.Get(io.ReadAll(body)), maxFrame) {
		_ = f.WriteData(stream, false, data)
	}
	_ = f.WriteData(stream, true, nil)
	return bytes.Clone(f.out.Next(f.out.Len()))
}

// overTLS sends a script's bytes as TLS 1.3 records.
type overTLS struct{ client, server *tls.Conn }

func (o overTLS) ClientSends(data []byte) { must.Get(o.client.Write(data)) }
func (o overTLS) ServerSends(data []byte) { must.Get(o.server.Write(data)) }

// scripted adds what is written to a script, and passes it on only while the peer is there for the handshake.
type scripted struct {
	net.Conn
	send func([]byte)
}

func (s scripted) Write(p []byte) (int, error) {
	s.send(bytes.Clone(p))
	_, _ = s.Conn.Write(p)
	return len(p), nil
}

// encrypter returns what puts a script inside TLS, and writes the secrets to keyLog.
func encrypter(keyLog io.Writer) func(traffic.Wire) traffic.Wire {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{DNSNames: []string{"mcp.example"}, NotAfter: time.Now().AddDate(1, 0, 0)}
	leaf := must.Get(x509.ParseCertificate(must.Get(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))))
	client := &tls.Config{ServerName: "mcp.example", RootCAs: x509.NewCertPool(), KeyLogWriter: keyLog}
	server := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf.Raw}, PrivateKey: key}}, SessionTicketsDisabled: true}
	client.RootCAs.AddCert(leaf)
	return func(wire traffic.Wire) traffic.Wire {
		near, far := net.Pipe()
		defer near.Close()
		o := overTLS{tls.Client(scripted{near, wire.ClientSends}, client), tls.Server(scripted{far, wire.ServerSends}, server)}
		served := make(chan error)
		go func() { served <- o.server.HandshakeContext(context.Background()) }()
		must.Get(0, errors.Join(o.client.HandshakeContext(context.Background()), <-served))
		return o
	}
}

// inVXLAN wraps each frame as a mirror to the benchmark's tap does.
func inVXLAN(emit func(traffic.Packet)) func(traffic.Packet) {
	from, to := netip.MustParseAddrPort(senderAddress+":50000"), netip.AddrPortFrom(netip.MustParseAddr(tapAddress), capture.PortVXLAN)
	return func(p traffic.Packet) {
		emit(traffic.Datagram(p.Time, from, to, append([]byte{0x08, 0, 0, 0, 0, 0, 42, 0}, p.Data...)))
	}
}
