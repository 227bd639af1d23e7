package mcp

import (
	"bufio"
	"bytes"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"mcptap/internal/traffic"
)

// framer writes one side's frames, and returns them as text.
type framer struct {
	out, block bytes.Buffer
	frames     *http2.Framer
	fields     *hpack.Encoder
}

func newFramer() *framer {
	f := new(framer)
	f.frames, f.fields = http2.NewFramer(&f.out, nil), hpack.NewEncoder(&f.block)
	return f
}

func (f *framer) take(error) string {
	defer f.out.Reset()
	return f.out.String()
}

func (f *framer) settings() string { return f.take(f.frames.WriteSettings()) }

func (f *framer) encode(pairs ...string) []byte {
	f.block.Reset()
	for pair := range slices.Chunk(pairs, 2) {
		_ = f.fields.WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1]})
	}
	return f.block.Bytes()
}

// head spreads the fields over a padded HEADERS frame with a priority and a CONTINUATION.
func (f *framer) head(stream uint32, end bool, pairs ...string) string {
	block := f.encode(pairs...)
	_ = f.frames.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block[:1], EndStream: end, PadLength: 3, Priority: http2.PriorityParam{Weight: 9}})
	return f.take(f.frames.WriteContinuation(stream, true, block[1:]))
}

func (f *framer) data(stream uint32, end bool, text string) string {
	return f.take(f.frames.WriteData(stream, end, []byte(text)))
}

func (f *framer) post(stream uint32, path, body string) string {
	return f.head(stream, false, ":method", "POST", ":authority", "h", ":path", path) + f.data(stream, true, body)
}

func (f *framer) ok(stream uint32, body string) string {
	return f.head(stream, false, ":status", "200") + f.data(stream, true, body)
}

// overHTTP2 sends a script's HTTP/1 messages as frames.
type overHTTP2 struct {
	wire           traffic.Wire
	client, server *framer
	stream         uint32
}

func newOverHTTP2(wire traffic.Wire) *overHTTP2 {
	h := &overHTTP2{wire, newFramer(), newFramer(), 1}
	wire.ClientSends([]byte(http2.ClientPreface + h.client.settings()))
	wire.ServerSends([]byte(h.server.settings()))
	return h
}

func (h *overHTTP2) message(f *framer, header http.Header, body io.Reader, pairs ...string) []byte {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		pairs = append(pairs, strings.ToLower(name), header.Get(name))
	}
	text, _ := io.ReadAll(body)
	out := f.head(h.stream, false, pairs...)
	for piece := range slices.Chunk(text, 700) {
		out += f.data(h.stream, false, string(piece))
	}
	return []byte(out + f.data(h.stream, true, ""))
}

func (h *overHTTP2) ClientSends(data []byte) {
	r, _ := http.ReadRequest(bufio.NewReader(bytes.NewReader(data)))
	h.wire.ClientSends(h.message(h.client, r.Header, r.Body, ":method", r.Method, ":authority", r.Host, ":path", r.RequestURI))
}

func (h *overHTTP2) ServerSends(data []byte) {
	r, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(data)), nil)
	if err != nil {
		panic(err)
	}
	defer r.Body.Close()
	h.wire.ServerSends(h.message(h.server, r.Header, r.Body, ":status", strconv.Itoa(r.StatusCode)))
	h.stream += 2
}

func TestHTTP2(t *testing.T) {
	a, b := listing(1, toolsA), listing(1, toolsB)
	const unnamed = "192.0.2.9:80 "
	open := func(p *tap, client, server *framer) *testConn {
		return p.dial().answer(server.settings()).ask(http2.ClientPreface + client.settings())
	}
	for name, script := range map[string]func(p *tap, client, server *framer){
		"multiplexed": func(p *tap, client, server *framer) {
			c := open(p, client, server).ask(client.post(1, "/a", askTools(1)))
			client.fields.SetMaxDynamicTableSize(64)
			c.ask(client.post(3, "/b", askTools(1)))
			c.answer(server.head(3, false, ":status", "103") + server.head(3, false, ":status", "200", "content-encoding", "gzip"))
			c.answer(server.take(server.frames.WritePushPromise(http2.PushPromiseParam{StreamID: 1, PromiseID: 2, EndHeaders: true, BlockFragment: server.encode("x", "y")})))
			c.answer(server.head(1, false, ":status", "200", "x", "y") + server.take(server.frames.WriteDataPadded(1, false, []byte(a[:30]), make([]byte, 9))))
			c.answer(server.data(3, true, compress("gzip", b)) + server.data(1, false, a[30:]) + server.head(1, true, "trailer", "1"))
			p.expectAtEnd("h/b tools B", "h/a tools A")
		},
		"upgrade": func(p *tap, client, server *framer) {
			c := p.dial().ask(post("/a", askTools(1), "Upgrade: h2c")).answer(head("HTTP/1.1 101 OK", "Upgrade: other") + server.settings() + server.ok(1, a))
			c.ask(http2.ClientPreface + client.settings() + client.post(3, "/b", askTools(1))).answer(server.ok(3, b))
			p.expectAtEnd("h/a tools A", "h/b tools B")
		},
		"tunnels": func(p *tap, client, server *framer) {
			c := open(p, client, server)
			for _, id := range []uint32{1, 3} {
				c.ask(client.head(id, false, ":method", "CONNECT", ":authority", "far:443")).answer(server.head(id, false, ":status", "200"))
			}
			c.ask(client.data(1, false, post("/a", askTools(1))) + client.data(3, false, "\x16\x03\x01")).answer(server.data(1, false, ok(a)))
			c.ask(client.data(1, false, post("/b", askTools(1)))).lose(fromServer, 200)
			p.expectAtEnd("far blind encrypted", "h/a tools A", "h/b blind gap")
		},
		"WebSocket": func(p *tap, client, server *framer) {
			offer := client.head(1, false, ":method", "CONNECT", ":protocol", "websocket", ":authority", "h", ":path", "/ws", "sec-websocket-protocol", "mcp")
			open(p, client, server).ask(offer).answer(server.head(1, false, ":status", "200") + server.data(1, false, "\x81\x00"))
			p.expectAtEnd("h/ws blind undecodable")
		},
		"ahead of its request": func(p *tap, client, server *framer) {
			open(p, client, server).answer(server.ok(1, b)).ask(client.post(1, "/a", askTools(1))).answer(server.ok(1, a))
			p.expectAtEnd(unnamed+"blind one_sided", unnamed+"tools B partial", "h/a blind ambiguous", "h/a tools A ambiguous")
		},
		"reset by the client": func(p *tap, client, server *framer) {
			open(p, client, server).ask(client.post(1, "/a", askTools(1)) + client.take(client.frames.WriteRSTStream(1, http2.ErrCodeCancel))).answer(server.ok(1, a))
			p.expectAtEnd("h/a blind one_sided")
		},
		"server's side only": func(p *tap, _, server *framer) {
			p.dial().answer(server.settings() + server.ok(1, a))
			p.expectAtEnd(unnamed+"blind one_sided", unnamed+"tools A partial")
		},
		"joined in the middle": func(p *tap, client, server *framer) {
			client.post(1, "/a", askTools(1))
			c := p.join().answer(server.data(1, true, b)[20:]).ask(client.post(3, "/a", askTools(1)))
			c.answer(server.ok(3, a) + server.data(5, false, event(changed)) + server.ok(7, compress("gzip", b)))
			p.finish()
			p.lines = slices.DeleteFunc(p.lines, func(line string) bool { return line == unnamed+"blind mid_stream" })
			p.expect(unnamed+"tools A partial", unnamed+"changed tools", unnamed+"tools B partial")
		},
		"gap inside a frame": func(p *tap, client, server *framer) {
			c := open(p, client, server).ask(client.post(1, "/a", askTools(1)) + client.post(3, "/b", askTools(1)))
			first := server.ok(1, a)
			c.answer(first[:len(first)-20]).lose(fromServer, 10).answer(first[len(first)-10:] + server.ok(3, b))
			p.expectAtEnd("h/a blind gap", "h/b tools B")
		},
		"gap between frames": func(p *tap, client, server *framer) {
			c := open(p, client, server).ask(client.post(1, "/a", askTools(1)))
			c.lose(fromServer, len(server.ok(1, a))).ask(client.post(3, "/b", askTools(1))).answer(server.ok(3, b))
			p.expectAtEnd("h/a blind gap", "h/b tools B")
		},
		"an acknowledgement whose head is unreadable": func(p *tap, client, server *framer) {
			c := open(p, client, server).lose(fromServer, 9).ask(client.post(1, "/a", askTools(1)))
			c.answer(server.head(1, false, ":status", "202") + server.data(1, true, "Accepted"))
			p.expectAtEnd("h/a blind gap")
		},
		"broken header block": func(p *tap, client, server *framer) {
			c := open(p, client, server).ask(client.post(1, "/a", askTools(1)))
			c.answer(server.take(server.frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, EndHeaders: true, BlockFragment: []byte{0xfe}})) + server.data(1, true, a))
			p.expectAtEnd("h/a blind undecodable", "h/a tools A")
		},
	} {
		for _, size := range []int{1, 11, 1448} {
			t.Run(name, func(t *testing.T) {
				p := newTap(t)
				p.cut = func() int { return size }
				script(p, newFramer(), newFramer())
			})
		}
	}
}
