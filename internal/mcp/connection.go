package mcp

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"mcptap/internal/capture"
	"mcptap/internal/wire"
)

// problem is the reason and the fixed phrase of a blind spot.
type problem struct {
	reason   capture.Reason
	detail   string
	byClient bool
}

// problemIn returns a problem with the bytes of one direction, for which the network may be to blame.
func problemIn(direction wire.Direction, reason capture.Reason, detail string) problem {
	return problem{reason: reason, detail: detail, byClient: direction == wire.Request && reason.ServersFault()}
}

// connection is a source of exchanges: a TCP connection, a process, or one request to the proxy.
type connection struct {
	d    *Decoder
	http *wire.Conn
	// last is the session of the latest MCP exchange, and nil on a connection that has had none.
	last *session
	// fed is set by the first bytes, and strangers by a handshake with a server that could not be named.
	fed, strangers bool

	conn capture.Conn
	// prefix starts every Position, and opened numbers the exchanges.
	prefix string
	opened int
	// held waits until the connection or its server turns out to carry MCP, and taint for its next exchange.
	held, taint problem
	// named and name are the server of the previous request, and wireID and id its session.
	named        place
	name, wireID string
	id           digest
}

// Open returns the reader of one connection, and is a capture.Opener.
func (d *Decoder) Open(conn capture.Conn) capture.Stream {
	d.stats.Connections++
	f := &framing{connection: connection{d: d, conn: conn}}
	f.http.Start(conn, d.memory, &f.connection)
	f.Stream, f.connection.http = stream{&f.connection}, &f.http
	return f
}

// framing lets a connection's first byte choose between HTTP and lines of JSON.
// It holds what each packet passes through in one piece of memory.
type framing struct {
	capture.Stream
	connection connection
	http       wire.Conn
}

func (f *framing) Data(from capture.Side, data []byte, at time.Time) {
	if c := &f.connection; !c.fed && c.conn.Handshake && from == 0 && bytes.HasPrefix(data, []byte("{")) {
		f.Stream, c.fed = socket{c.converse(c.conn.Addr[1].String())}, true
	}
	f.Stream.Data(from, data, at)
}

// stream is an HTTP connection as the capture sees it.
type stream struct{ c *connection }

func (s stream) Data(from capture.Side, data []byte, at time.Time) {
	s.c.d.now, s.c.fed = at, true
	s.c.http.Data(from, data)
}

func (s stream) Gap(from capture.Side, n int, at time.Time) {
	s.c.d.now, s.c.d.lastLoss, s.c.fed = at, at, true
	server := s.c.http.Server()
	if s.c.suspect(server) {
		s.c.d.gaps++
	}
	if from != server {
		s.c.d.missRequest(s.c.conn.Addr[server])
	}
	s.c.http.Gap(from, n)
}

func (s stream) Fault(f capture.Fault, at time.Time) {
	c := s.c
	switch c.d.now = at; {
	case f.Reason == capture.Encrypted:
		server := c.http.Server()
		c.encrypted(server, f.SNI+":"+strconv.Itoa(int(c.conn.Addr[server].Port())), f.Detail)
	case f.Reason == capture.Undecodable && !c.fed:
		// This stands for a connection whose decoder failed, and which may have carried anything.
		c.report(c.http.Server(), problem{reason: f.Reason, detail: f.Detail})
	default:
		c.http.Fault(f)
	}
}

func (s stream) End(from capture.Side, at time.Time) {
	s.c.d.now = at
	s.c.http.End(from)
}

func (s stream) Close(at time.Time) {
	s.c.d.now = at
	if s.c.fed && s.c.last == nil && !s.c.http.SpokeHTTP() {
		s.c.d.stats.Discards["not_http"]++
	}
	s.c.http.Close()
	if server := s.c.http.Server(); s.c.held.reason != "" && s.c.suspect(server) {
		s.c.report(server, s.c.held)
	}
}

func (s stream) Interest() capture.Interest {
	switch {
	case s.c.last != nil:
		return capture.Wanted
	case s.c.http.Foreign():
		return capture.Ignored
	default:
		return capture.Undecided
	}
}

// Open implements wire.Handler.
func (c *connection) Open(o wire.Opening) wire.Exchange {
	c.d.Tick(c.d.now)
	x := c.newExchange(o.Server)
	x.start(o)
	if c.taint.reason != "" {
		x.note(c.taint)
		c.taint = problem{}
	}
	return x
}

// Fault implements wire.Handler.
func (c *connection) Fault(server capture.Side, f capture.Fault) {
	direction := wire.Response
	if f.Side != server {
		direction = wire.Request
	}
	p := problemIn(direction, f.Reason, f.Detail)
	// A client's fault must not take the place of the server's.
	if f.Reason == capture.Ambiguous && (!p.byClient || c.taint.reason == "") {
		c.taint = p
	}
	if c.last != nil || f.Reason == capture.Gap && c.suspect(server) {
		c.report(server, p)
	} else if f.Reason == capture.Gap {
		c.held = p
	}
}

// Tunnel implements wire.Handler.
func (c *connection) Tunnel(server capture.Side, authority string) {
	c.encrypted(server, authority, "TLS inside a tunnel")
}

func (c *connection) encrypted(server capture.Side, authority, detail string) {
	c.d.stats.Encrypted++
	x := c.newExchange(server)
	o := Origin{Time: c.d.now, Position: x.position(), Server: hostName(authority), ServerAddr: x.server, ClientAddr: x.client}
	if authority == "" || authority[0] == ':' {
		o.Server = x.server.String()
	}
	c.d.observer.BlindSpot(&BlindSpot{Origin: o, Reason: capture.Encrypted, Detail: detail})
}

// suspect reports whether unreadable bytes on this connection may well have been MCP.
func (c *connection) suspect(server capture.Side) bool {
	return c.last != nil || c.d.servers.Contains(c.conn.Addr[server])
}

// report raises a blind spot that belongs to no exchange.
func (c *connection) report(server capture.Side, p problem) {
	x := c.newExchange(server)
	if x.session = c.last; x.session == nil {
		x.session = x.derivedSession(x.server.String())
	}
	x.raise(p)
}

func (c *connection) newExchange(server capture.Side) *exchange {
	c.opened++
	x, pooled := c.d.exchanges.Get().(*exchange)
	if !pooled {
		x = new(exchange)
	}
	c.d.serial++
	x.serial = c.d.serial
	x.d, x.c, x.ordinal = c.d, c, c.opened
	x.side, x.server, x.client = server, c.conn.Addr[server], c.conn.Addr[server.Peer()]
	return x
}

// sessionID returns the digest of a session's id on the wire, which most requests repeat from the last.
func (c *connection) sessionID(wireID string) digest {
	if wireID == c.wireID {
		return c.id
	}
	id := digestOf(wireID)
	if len(wireID) <= maxLabel {
		c.wireID, c.id = strings.Clone(wireID), id
	}
	return id
}

// position names the next observation by connection, exchange and count, none of which depends on the run.
func (x *exchange) position() string {
	c := x.c
	if c.prefix == "" {
		text := c.conn.Addr[1].AppendTo(append(c.conn.Addr[0].AppendTo(make([]byte, 0, 160)), '-'))
		c.prefix = string(append(strconv.AppendInt(append(text, '@'), c.conn.Start.UnixNano(), 10), '/'))
	}
	x.observed++
	text := append(make([]byte, 0, 160), c.prefix...)
	text = append(strconv.AppendInt(text, int64(x.ordinal), 10), '.')
	return string(strconv.AppendInt(text, int64(x.observed), 10))
}
