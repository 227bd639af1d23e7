package mcp

import (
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

// resume sets the time, and reports false once the exchange is closed: a copy from the other direction may still be running.
func (x *exchange) resume(now time.Time) bool {
	x.d.Tick(now)
	return !x.closed
}
