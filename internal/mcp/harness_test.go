package mcp

import (
	"bytes"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"mcptap/internal/capture"
)

const (
	fromClient capture.Side = 0
	fromServer capture.Side = 1

	toolsA = `[{"name":"t","description":"A"}]`
	toolsB = `[{"name":"t","description":"B"}]`

	jsonType = "Content-Type: application/json"
	sseType  = "Content-Type: text/event-stream"
	accepted = "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n"
	changed  = `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`
)

// tap is a decoder under test, which notes each observation as a line.
type tap struct {
	*Decoder
	t      testing.TB
	budget *capture.Budget
	clock  time.Time
	conns  []*testConn
	// cut gives the size of the next piece that a connection delivers.
	cut func() int

	lines    []string
	origins  []Origin
	listings []Listing
}

func newTap(t testing.TB) *tap { return newTapWith(t, DefaultConfig(), 256<<20) }

func newTapWith(t testing.TB, cfg Config, memory int) *tap {
	p := &tap{t: t, budget: capture.NewBudget(memory), clock: time.Unix(1_800_000_000, 0), cut: func() int { return 1448 }}
	p.Decoder = NewDecoder(cfg, p.budget, p)
	return p
}

func (p *tap) note(o Origin, words ...string) {
	p.origins = append(p.origins, o)
	server := o.Server
	if o.ServerVersion != "" {
		server += "@" + o.ServerVersion
	}
	p.lines = append(p.lines, strings.Join(strings.Fields(server+" "+strings.Join(words, " ")), " "))
}

func flag(set bool, word string) string {
	if set {
		return word
	}
	return ""
}

func (p *tap) Listing(l *Listing) {
	kept := *l
	kept.Items = bytes.Clone(l.Items)
	p.listings = append(p.listings, kept)
	items := strings.NewReplacer(toolsA, "A", toolsB, "B").Replace(string(l.Items))
	p.note(l.Origin, string(l.List), items, flag(!l.Complete && !l.Ambiguous, "partial"), flag(l.Ambiguous, "ambiguous"))
}

func (p *tap) Instructions(i *Instructions) {
	p.note(i.Origin, "instructions", string(i.Value), flag(i.Ambiguous, "ambiguous"))
}
func (p *tap) ListChanged(c *ListChanged) { p.note(c.Origin, "changed", string(c.List)) }
func (p *tap) Call(c *Call)               { p.note(c.Origin, "call", c.Tool) }
func (p *tap) BlindSpot(b *BlindSpot) {
	p.note(b.Origin, "blind", string(b.Reason), flag(b.ByClient, "by client"))
}

// expect checks the observations since the last check.
func (p *tap) expect(want ...string) {
	p.t.Helper()
	if diff := cmp.Diff(want, p.lines); diff != "" {
		p.t.Errorf("observations (-want +got):\n%s", diff)
	}
	p.lines = nil
}

// finish ends the input, and checks what must hold for any.
func (p *tap) finish() {
	p.t.Helper()
	for _, c := range p.conns {
		c.close()
	}
	p.Close()
	if used := p.budget.Used(); used != 0 {
		p.t.Errorf("%d bytes of the budget were not given back", used)
	}
	if len(p.endpoints) > 0 || len(p.sessions.live) > 0 {
		p.t.Errorf("%d endpoints and %d sessions outlive their streams", len(p.endpoints), len(p.sessions.live))
	}
	positions := map[string]bool{}
	for _, o := range p.origins {
		if positions[o.Position] {
			p.t.Errorf("two observations are at %s", o.Position)
		}
		positions[o.Position] = true
	}
}

func (p *tap) expectAtEnd(want ...string) {
	p.t.Helper()
	p.finish()
	p.expect(want...)
}

func (p *tap) last() Origin { return p.origins[len(p.origins)-1] }

type testConn struct {
	p      *tap
	stream capture.Stream
}

func (p *tap) dial() *testConn { return p.connect("192.0.2.9:80", true) }

// join returns a connection whose start was missed.
func (p *tap) join() *testConn { return p.connect("192.0.2.9:80", false) }

func (p *tap) connect(server string, handshake bool) *testConn {
	client := netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), uint16(20_000+len(p.conns)))
	conn := capture.Conn{Addr: [2]netip.AddrPort{client, netip.MustParseAddrPort(server)}, Start: p.clock, Handshake: handshake}
	c := &testConn{p, p.Open(conn)}
	p.conns = append(p.conns, c)
	return c
}

func (c *testConn) send(from capture.Side, text string) *testConn {
	for data := []byte(text); len(data) > 0; {
		piece := data[:min(c.p.cut(), len(data))]
		c.stream.Data(from, piece, c.p.clock)
		// Whatever is kept without a copy shows as zeros.
		clear(piece)
		data = data[len(piece):]
	}
	return c
}

func (c *testConn) ask(text string) *testConn    { return c.send(fromClient, text) }
func (c *testConn) answer(text string) *testConn { return c.send(fromServer, text) }

func (c *testConn) lose(from capture.Side, n int) *testConn {
	c.stream.Gap(from, n, c.p.clock)
	return c
}

func (c *testConn) fault(reason capture.Reason) *testConn {
	c.stream.Fault(capture.Fault{Reason: reason, Side: fromServer}, c.p.clock)
	return c
}

func (c *testConn) close() {
	if c.stream != nil {
		c.stream.End(fromServer, c.p.clock)
		c.stream.Close(c.p.clock)
		c.stream = nil
	}
}

// handshake initialises a session, or none, and drops the observation.
func (c *testConn) handshake(path, session, version string, fields ...string) *testConn {
	var issued []string
	if session != "" {
		issued = append(issued, "Mcp-Session-Id: "+session)
	}
	before := c.p.lines
	c.ask(post(path, initialize, fields...)).answer(ok(greeting(version), issued...))
	c.p.lines = before
	return c
}

const initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","clientInfo":{"name":"agent","version":"7"}}}`

func greeting(version string) string {
	return reply(0, `{"protocolVersion":"2025-11-25","serverInfo":{"name":"claimed","version":"`+version+`"}}`)
}

func ask(id int, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, params)
}

func askTools(id int) string { return ask(id, "tools/list", "{}") }

func reply(id int, result string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"result":%s}`, id, result)
}

func listing(id int, items string) string { return reply(id, `{"tools":`+items+`}`) }

func head(first string, fields ...string) string {
	return strings.Join(append([]string{first}, fields...), "\r\n") + "\r\n\r\n"
}

func sized(first, body string, fields ...string) string {
	return head(first, append([]string{fmt.Sprint("Content-Length: ", len(body))}, fields...)...) + body
}

func post(target, body string, fields ...string) string {
	return sized("POST "+target+" HTTP/1.1", body, append([]string{"Host: h", "Accept: application/json, text/event-stream"}, fields...)...)
}

func get(target string, fields ...string) string {
	return head("GET "+target+" HTTP/1.1", append([]string{"Host: h", "Accept: text/event-stream"}, fields...)...)
}

func ok(body string, fields ...string) string { return sized("HTTP/1.1 200 OK", body, fields...) }

func openStream(fields ...string) string {
	return head("HTTP/1.1 200 OK", append([]string{sseType, "Transfer-Encoding: chunked"}, fields...)...)
}

func chunk(text string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(text), text) }

func event(data string) string { return "data: " + data + "\n\n" }

type compressor interface {
	io.WriteCloser
	Flush() error
}

func newCompressor(coding string, w io.Writer) compressor {
	switch coding {
	case "gzip":
		return gzip.NewWriter(w)
	case "deflate":
		return zlib.NewWriter(w)
	case "br":
		return brotli.NewWriterLevel(w, 2)
	case "zstd":
		z, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		return z
	}
	raw, _ := flate.NewWriter(w, flate.BestSpeed)
	return raw
}

func compress(coding, text string) string {
	var out strings.Builder
	w := newCompressor(coding, &out)
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}
