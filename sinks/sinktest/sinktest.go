// Package sinktest has events and receivers for the tests of delivery.
package sinktest

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/sinks"
)

// Event returns the routine toolslist event number n, whose id is n, with digests as varied as a fleet's.
func Event(n int) *emitter.Event {
	digest := func(label string, of int) string {
		return fmt.Sprintf("%x", sha256.Sum256(strconv.AppendInt([]byte(label), int64(of), 10)))
	}
	const tools, servers = 10, 20
	listing := n / tools
	tool := listing%servers*tools + n%tools
	return &emitter.Event{
		Type: emitter.ToolsList, ID: strconv.Itoa(n), Timestamp: time.Unix(1_790_000_000, 0).Add(time.Duration(n) * time.Microsecond),
		Sensor: "checkout", Instance: "checkout-0", Server: fmt.Sprintf("tools%d.example/mcp", listing%servers),
		ToolKey: digest("key", tool), Pin: digest("pin", tool), DescHash: digest("description", tool), Schema: digest("schema", tool),
		Recipe: 1, ListingID: digest("listing", listing)[:32], Verdict: "unchanged", Route: "none", Reference: "approved",
		ServerVersion: "1.4.0", SessionID: digest("session", listing)[:32], SessionSource: "header", ToolName: "tool_" + strconv.Itoa(tool),
		ClientName: "agent", ClientVersion: "2.0.1", ClientAddr: "192.0.2.7:50412", ServerAddr: "[2001:db8::9]:8080", Protocol: "2025-11-25",
	}
}

// Finding returns Event(n) as the listing of a change that pages.
func Finding(n int) *emitter.Event {
	e := Event(n)
	e.Verdict, e.Route = "silent_drift", "page"
	return e
}

// Page returns a drift event that pages for a server, whose id is n.
func Page(n int, server string) *emitter.Event {
	e := Finding(n)
	e.Type = emitter.Drift
	e.Server = server
	return e
}

// Eventually fails the test unless the condition comes to hold.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// FreeAddress returns a loopback address that refuses connections until a server is told to listen on it.
// A connection holds the port until the test ends, or the system could give it to another test's server.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	dialled, accepted := must.Get(net.Dial("tcp", address)), must.Get(listener.Accept())
	t.Cleanup(func() { must.Succeed(t, errors.Join(dialled.Close(), accepted.Close())) })
	must.Succeed(t, listener.Close())
	// A process that a parallel test is starting has a copy of the listener until it executes its program.
	Eventually(t, "the listener is gone", func() bool {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err != nil
	})
	return address
}

// Flat returns the events as a sink is given them.
func Flat(events ...*emitter.Event) (flat []sinks.Event) {
	for _, e := range events {
		flat = append(flat, e.AppendFlat(nil))
	}
	return flat
}

// First returns the error of the first event of a Send.
func First(err error) error {
	if outcomes, ok := errors.AsType[sinks.Outcomes](err); ok {
		return outcomes[0]
	}
	return err
}

// MutualTLS returns a server's settings, which demand the one self-signed certificate that it has, and that certificate's files.
func MutualTLS(t testing.TB) (server *tls.Config, certFile, keyFile string) {
	public, private, keyErr := ed25519.GenerateKey(nil)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	der, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, marshalErr := x509.MarshalPKCS8PrivateKey(private)
	certPEM, pool := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), x509.NewCertPool()
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	err := errors.Join(keyErr, certErr, marshalErr,
		os.WriteFile(certFile, certPEM, 0o600), os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	if err != nil || !pool.AppendCertsFromPEM(certPEM) {
		t.Fatal(err)
	}
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: pool,
	}, certFile, keyFile
}

// ParseLines parses flat events, one to a line.
func ParseLines(t testing.TB, lines []byte) (events []emitter.Event) {
	t.Helper()
	for line := range bytes.Lines(lines) {
		var e emitter.Event
		must.Succeed(t, emitter.ParseFlat(line, &e))
		events = append(events, e)
	}
	return events
}
