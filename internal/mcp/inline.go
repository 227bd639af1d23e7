package mcp

import (
	"bytes"
	"crypto/rand"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"mcptap/internal/capture"
	"mcptap/internal/wire"
)

// newSource returns a connection that no capture will replay, so its positions are random.
func (d *Decoder) newSource(client netip.AddrPort, now time.Time) *connection {
	d.Tick(now)
	return &connection{d: d, conn: capture.Conn{Addr: [2]netip.AddrPort{client}}, prefix: rand.Text() + "/"}
}

// Exchange is one HTTP request and its response, as a proxy passes them on.
type Exchange struct{ x *exchange }

// Exchange starts with a request's head as the client sent it, and names the server after upstream.
func (d *Decoder) Exchange(r *http.Request, upstream *url.URL, now time.Time) Exchange {
	head := headOf(r.Header)
	head.Method, head.Host, head.Target = r.Method, r.Host, r.URL.RequestURI()
	client, _ := netip.ParseAddrPort(r.RemoteAddr)
	x := d.newSource(client, now).newExchange(1)
	x.name = location{host: upstream.Host, path: upstream.EscapedPath()}.name()
	x.start(wire.Opening{Request: head})
	if r.Method == http.MethodPost {
		// The operator has said that this is an MCP server, so no body is skipped as foreign.
		x.rpc = true
	}
	return Exchange{x}
}

func headOf(header http.Header) *wire.Head {
	head := new(wire.Head)
	// The order is fixed because the first of the fields that name a proxy's client wins.
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			head.Add(name, value)
		}
	}
	return head
}

// Respond reads the head of the final response.
func (e Exchange) Respond(status int, header http.Header, now time.Time) {
	if head := headOf(header); e.x.resume(now) {
		head.Status = status
		e.x.Respond(head)
	}
}

// Write reads the next bytes of a body, still in their content encoding.
func (e Exchange) Write(direction wire.Direction, p []byte, now time.Time) {
	if e.x.resume(now) {
		e.x.Data(direction, p)
	}
}

// End marks the end of a body, which is when a JSON body's last message is observed.
func (e Exchange) End(direction wire.Direction, now time.Time) {
	if e.x.resume(now) {
		e.x.End(direction)
	}
}

// Close must be called, whether or not the bodies ended. Later calls do nothing.
func (e Exchange) Close(now time.Time) {
	if e.x.resume(now) {
		e.x.Close()
	}
}

// Conversation is the standard input and output of one server process.
type Conversation struct {
	x     *exchange
	sides [2]lines
}

// lines reads each line as a text, as most clients do, and follows a value over several lines, as some do.
type lines struct {
	line, spanning *lane
	// marked counts the bytes of a byte order mark at the start.
	marked int
}

// Conversation starts a session with the server of the given name.
func (d *Decoder) Conversation(server string, now time.Time) *Conversation {
	x := d.newSource(netip.AddrPort{}, now).newExchange(1)
	x.join(d.sessions.get(sessionKey{server, digestOf(x.c.prefix)}, FromProcess))
	x.confirm()
	c := &Conversation{x: x}
	for direction := range c.sides {
		r := x.newReader(wire.Direction(direction), nil)
		c.sides[direction] = lines{line: &r.document, spanning: new(lane)}
		c.sides[direction].spanning.init(r, d)
	}
	return c
}

// Write reads the next bytes from the client (wire.Request) or from the server (wire.Response).
func (c *Conversation) Write(direction wire.Direction, p []byte, now time.Time) {
	if !c.x.resume(now) {
		return
	}
	l := &c.sides[direction]
	for line := range bytes.Lines(wire.SkipMark(p, &l.marked)) {
		if l.spanning.open() {
			l.spanning.write(line)
		}
		l.line.write(line)
		if line[len(line)-1] == '\n' {
			l.endLine()
		}
	}
}

func (l *lines) endLine() {
	switch {
	case l.spanning.state != atStart:
		l.line.end()
		if !l.spanning.open() {
			l.spanning.finish()
		}
	case l.line.open():
		l.line, l.spanning = l.spanning, l.line
	default:
		l.line.finish()
	}
	l.line.unsure = l.spanning.open()
}

// Close reads a last line that has no end.
func (c *Conversation) Close(now time.Time) {
	if !c.x.resume(now) {
		return
	}
	for direction, l := range c.sides {
		if cut := l.spanning.interrupt(); (l.line.interrupt() || cut) && wire.Direction(direction) == wire.Response {
			c.x.Fault(capture.Gap, detailCut)
		}
	}
	c.x.Close()
}

// resume sets the time, and reports false once the exchange is closed: a copy from the other direction may still be running.
func (x *exchange) resume(now time.Time) bool {
	x.d.Tick(now)
	return !x.closed
}

// isProcess reports whether the exchange is a whole conversation, whose requests only its session tracks.
func (x *exchange) isProcess() bool { return x.session.source == FromProcess }
