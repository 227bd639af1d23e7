package wire

import (
	"slices"

	"mcptap/internal/capture"
)

// maxPipeline bounds the requests that await a response on one HTTP/1 connection.
const maxPipeline = 1024

const detailEarly = "a response came before its request"

// pairing matches HTTP/1 responses to requests by their order, and stops when a loss leaves that order in doubt.
type pairing struct {
	waiting []*flight
	// pipelined is set once the client has sent a request before the previous one was answered.
	pipelined bool
	// owed is set while a request that was lost may still get its response.
	owed bool
	// answerable is set while a request whose head was malformed may still get its response.
	answerable bool
	// early is set by a response that no request had asked for, which a client may take for its next answer.
	early bool
	// overrun is set once more requests were waiting than can be remembered.
	overrun bool
}

func (c *Conn) enqueue(request *Head) *flight {
	server := &c.sides[c.Server()]
	if server.adrift && server.state != inFrames {
		// A client that asks again has had its answer, so the server's next bytes start a response.
		c.drop(c.Server())
		c.abandon(capture.Gap)
		server.head.Reset()
		server.state, server.adrift, server.hunter = atHead, false, nil
	}
	c.pipelined = c.pipelined || c.owed || len(c.waiting) > 0 || server.x != nil
	if len(c.waiting) == maxPipeline {
		c.overrun = true
		c.abandon(c.whyUnanswered())
	}
	x := c.open(c.Server(), request)
	if c.early && !c.lossy {
		x.Fault(Response, capture.Ambiguous, detailEarly)
	}
	c.early = false
	c.answerable = false
	c.malformed = ""
	c.waiting = append(c.waiting, x)
	return x
}

// dequeue returns the exchange that the server's next bytes answer, a new one when that cannot be told.
func (c *Conn) dequeue(server capture.Side, acceptable bool) *flight {
	if c.overrun || c.pipelined && c.lossy {
		c.abandon(c.whyUnanswered())
	}
	if len(c.waiting) == 0 {
		c.early = c.early || acceptable && !c.answerable && (c.handshake || c.requests > 0)
		c.answerable = false
		c.owed = false
		return c.open(server, nil)
	}
	x := c.waiting[0]
	c.waiting = slices.Delete(c.waiting, 0, 1)
	return x
}

func (c *Conn) whyUnanswered() capture.Reason {
	switch {
	case c.lossy:
		return capture.Gap
	case c.responses == 0:
		return capture.OneSided
	default:
		return capture.OverLimit
	}
}

// abandon closes the exchanges that wait for a response.
func (c *Conn) abandon(reason capture.Reason) {
	for _, x := range c.waiting {
		x.Lost(Response, reason)
		c.close(x)
	}
	c.waiting = nil
}

// junk handles bytes that stand where a head is due.
func (c *Conn) junk(from capture.Side, kind start) {
	if h := &c.sides[from]; c.handshake && !c.lossy && c.requests+c.responses == 0 {
		// Another protocol is speaking, perhaps ahead of HTTP as SOCKS does, so nothing is lost or early.
		if from != c.client {
			h.x = c.open(from, nil)
		} else if kind == startsHTTP {
			c.loseRequestHead(capture.Undecodable)
		}
		h.startHunt()
		return
	}
	reason := capture.Undecodable
	if c.requests == 0 || c.lossy {
		reason = c.whyLost()
	}
	// After a loss they are the rest of an earlier response, so the client did not wait for it.
	c.pipelined = c.pipelined || c.lossy && c.direction(from) == Response
	c.loseFraming(from, reason)
}

// loseFraming tells the exchange that a side is sending, and starts the hunt for the next message.
func (c *Conn) loseFraming(from capture.Side, reason capture.Reason) {
	h := &c.sides[from]
	if h.adrift && reason == capture.Undecodable {
		reason = c.whyLost()
	}
	if c.direction(from) == Request {
		c.loseRequest(h, reason)
	} else {
		if h.state == counted || c.owed {
			// The loss reaches past this response, or a request that was not seen has come since.
			c.loseResponse(from, reason)
		}
		if h.x == nil {
			h.x = c.dequeue(from, true)
		}
		h.x.Lost(Response, reason)
	}
	h.startHunt()
}

func (h *half) startHunt() {
	h.head.Reset()
	h.state, h.adrift, h.hunter = hunting, true, new(hunter)
}

func (c *Conn) loseRequest(h *half, reason capture.Reason) {
	// Inside a chunked body, the bytes most likely belonged to the request that is under way.
	another := h.x == nil || h.state == counted
	if h.x != nil {
		h.x.Lost(Request, reason)
		h.x = nil
	} else if reason.ServersFault() {
		c.loseRequestHead(reason)
	}
	if !another || reason != capture.Gap {
		return
	}
	c.owed = true
	if server := c.Server(); c.sides[server].adrift && c.sides[server].state != inFrames {
		c.loseFraming(server, reason)
	}
}

// loseRequestHead follows a malformed head, which the server may still answer.
func (c *Conn) loseRequestHead(reason capture.Reason) {
	c.malformed = reason
	c.answerable = true
	c.handler.Fault(c.Server(), capture.Fault{Reason: reason, Side: c.client, Detail: "a request's head cannot be read"})
}

func (c *Conn) loseResponse(server capture.Side, reason capture.Reason) {
	if x := c.sides[server].x; x != nil {
		x.Lost(Response, reason)
		c.drop(server)
	}
	if c.owed {
		c.abandon(reason)
	}
}
