package wire

import (
	"net/netip"

	"mcptap/internal/capture"
)

// state says what a side's next bytes are.
type state uint8

const (
	atHead state = iota
	counted
	untilEnd
	chunkSize
	chunkExtension
	chunkData
	chunkEnd
	trailer
	hunting
	inFrames
	opaque
)

// half is the reading position in one side's bytes.
type half struct {
	state state
	// x receives the body that is being read, and left counts the rest of that body or of its chunk.
	x    *flight
	left int64
	// column counts the bytes of a chunk's size or of a trailer line.
	column int
	// adrift is set from a loss of framing until the next head.
	adrift bool
	hunter *hunter
	head   Buffer
}

// Conn finds the HTTP exchanges in one connection. Its methods follow those of capture.Stream.
type Conn struct {
	handler Handler
	memory  *Memory
	// only serves each exchange that has the connection to itself, as nearly all do.
	only  flight
	sides [2]half
	// client is a guess until oriented is set.
	client              capture.Side
	oriented, handshake bool
	// lossy is set once a loss may have hidden the start of a message.
	lossy bool
	// clientLossy is set by a gap in the client's bytes, which shows that they are mirrored.
	clientLossy bool
	// malformed says why the client's heads cannot be read, while its own bytes are the cause.
	malformed           capture.Reason
	requests, responses int
	hunted              int

	pairing
	h2 *http2

	proxied netip.Addr
	// tunnel is the target of a CONNECT request, and tunnelled is set by that or by a PROXY preamble.
	tunnel    string
	tunnelled bool
	// depth counts the HTTP/2 streams that this connection runs inside.
	depth int
}

// Start readies c to report the exchanges of conn to handler.
func (c *Conn) Start(conn capture.Conn, memory *Memory, handler Handler) {
	c.handler, c.memory, c.handshake, c.oriented = handler, memory, conn.Handshake, conn.Handshake
	if !conn.Handshake && conn.Addr[1].Port() > conn.Addr[0].Port() {
		c.client = 1
	}
}

// foreignAfter is how many bytes a connection that was seen from its start may send before its first HTTP message.
const foreignAfter = 16 << 10

// Foreign reports that the connection speaks some other protocol.
func (c *Conn) Foreign() bool {
	return c.sides[0].state == opaque || c.handshake && !c.lossy && !c.SpokeHTTP() && c.hunted > foreignAfter
}

// SpokeHTTP reports whether any HTTP has been recognised.
func (c *Conn) SpokeHTTP() bool { return c.requests+c.responses > 0 || c.h2 != nil || c.tunnelled }

// HeardRequests reports whether any request's head has been read.
func (c *Conn) HeardRequests() bool { return c.requests > 0 }

// Data reads a side's next bytes.
func (c *Conn) Data(from capture.Side, p []byte) {
	for h := &c.sides[from]; len(p) > 0; {
		switch h.state {
		case atHead:
			p = c.readHead(from, p)
		case counted, chunkData:
			n := min(h.left, int64(len(p)))
			h.x.Data(c.direction(from), p[:n])
			c.advance(from, n)
			p = p[n:]
		case untilEnd:
			h.x.Data(c.direction(from), p)
			return
		case hunting:
			p = c.hunt(from, p)
		case inFrames:
			c.h2.data(from, p)
			return
		case opaque:
			return
		default:
			p = c.readChunkFraming(from, p)
		}
	}
}

// Gap skips a side's next n bytes, an unknown number when n is below zero.
func (c *Conn) Gap(from capture.Side, n int) {
	c.clientLossy = c.clientLossy || from == c.client
	switch h := &c.sides[from]; {
	case h.state == opaque || n == 0:
	case h.state == inFrames:
		c.h2.gap(from, n)
	case h.state == untilEnd:
		h.x.Lost(c.direction(from), capture.Gap)
	case (h.state == counted || h.state == chunkData) && n > 0 && int64(n) <= h.left:
		h.x.Lost(c.direction(from), capture.Gap)
		c.advance(from, int64(n))
	default:
		c.lossy = true
		c.loseFraming(from, capture.Gap)
	}
}

// Fault passes a problem on to the exchanges that it may concern.
func (c *Conn) Fault(f capture.Fault) {
	if f.Shared || !c.oriented {
		f.Side = c.Server()
	}
	told := false
	for x := range c.flights {
		x.Fault(c.direction(f.Side), f.Reason, f.Detail)
		told = true
	}
	if !told {
		c.handler.Fault(c.Server(), f)
	}
}

// End finishes a body that has no length.
func (c *Conn) End(from capture.Side) {
	if c.sides[from].state == untilEnd {
		c.endBody(from)
	}
}

// Close closes every exchange and returns all memory.
func (c *Conn) Close() {
	for x := range c.flights {
		c.close(x)
	}
	for side := range c.sides {
		c.sides[side].head.Reset()
		c.sides[side] = half{state: opaque}
	}
	if c.h2 != nil {
		c.h2.release()
	}
	c.waiting = nil
}

// Server returns the side that serves, which is a guess until a head or the handshake has been seen.
func (c *Conn) Server() capture.Side { return c.client.Peer() }

// flights yields the open exchanges, some of them twice.
func (c *Conn) flights(yield func(*flight) bool) {
	all := append([]*flight{c.sides[0].x, c.sides[1].x}, c.waiting...)
	if c.h2 != nil {
		all = append(all, c.h2.flights()...)
	}
	for _, x := range all {
		if x != nil && x.cost > 0 && !yield(x) {
			return
		}
	}
}

// direction takes a side for the server until it is known not to be, since only responses are worth reading without a head.
func (c *Conn) direction(from capture.Side) Direction {
	if c.oriented && from == c.client {
		return Request
	}
	return Response
}

// orient settles which side is the client, and reports false when the other is known to be.
func (c *Conn) orient(client capture.Side) bool {
	if !c.oriented {
		c.client, c.oriented = client, true
		c.drop(client)
	}
	return c.client == client
}

// open starts an exchange, with a nil request when its head was not seen.
func (c *Conn) open(server capture.Side, request *Head) *flight {
	x := &c.only
	if c.h2 != nil || len(c.waiting) > 0 || c.sides[0].x != nil || c.sides[1].x != nil {
		x = new(flight)
	}
	*x = flight{}
	opening, cost := Opening{Server: server, Request: request, Proxied: c.proxied}, exchangeCost
	if request == nil {
		opening.Missing = c.whyUnasked()
	} else {
		x.method, x.target, x.upgrade = request.Method, request.Target, request.Upgrade
		cost += request.size
		c.requests++
	}
	x.Exchange = c.handler.Open(opening)
	if c.memory.reserve(cost) {
		x.cost = cost
	} else {
		x.Lost(Response, capture.OverLimit)
		c.close(x)
	}
	return x
}

// whyUnasked does not let a client's bad head pass for a loss, which would excuse the server's answer too.
func (c *Conn) whyUnasked() capture.Reason {
	if c.malformed != "" && !c.lossy {
		return c.malformed
	}
	return c.whyMissing()
}

// whyLost names the network's reason for bytes that start anywhere.
func (c *Conn) whyLost() capture.Reason {
	if c.lossy {
		return capture.Gap
	}
	return c.whyMissing()
}

// whyMissing blames a gap for a request that was not seen only where others are.
func (c *Conn) whyMissing() capture.Reason {
	switch {
	case c.lossy && (c.requests > 0 || c.handshake && c.clientLossy):
		return capture.Gap
	case !c.handshake && (c.responses == 0 || c.h2 != nil):
		return capture.MidStream
	default:
		return capture.OneSided
	}
}

func (c *Conn) close(x *flight) {
	x.Close()
	c.memory.budget.Give(x.cost)
	*x = flight{Exchange: closed{}}
}

// drop closes the exchange whose body a side is sending.
func (c *Conn) drop(from capture.Side) {
	if h := &c.sides[from]; h.x != nil {
		c.close(h.x)
		h.x = nil
	}
}
