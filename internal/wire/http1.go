package wire

import (
	"bytes"
	"strings"

	"mcptap/internal/capture"
)

// readHead collects the start of a message, and returns the bytes that follow it.
func (c *Conn) readHead(from capture.Side, p []byte) []byte {
	h := &c.sides[from]
	held := h.head.Len()
	text := p
	if held > 0 || h.head.Dropped() {
		if !h.head.Append(c.memory, p[:min(len(p), maxHead)]) {
			c.loseFraming(from, capture.OverLimit)
			return p
		}
		text = h.head.Bytes()
	} else {
		for len(p) > 0 && (p[0] == '\r' || p[0] == '\n') {
			p = p[1:]
		}
		if len(p) == 0 {
			return nil
		}
		text = p
	}

	kind, end := classify(text[:min(len(text), maxHead)], held)
	switch {
	case kind != startsJunk && end == 0 && len(text) >= maxHead:
		c.loseFraming(from, capture.OverLimit)
		return p[maxHead-held:]
	case kind != startsJunk && end == 0:
		if held == 0 {
			h.head.Append(c.memory, p)
		}
		return nil
	}
	start := string(text[:max(end, held)])
	h.head.Reset()
	if kind != startsJunk && c.begin(from, kind, start) {
		return p[end-held:]
	}
	c.junk(from, kind)
	c.Data(from, []byte(start[:held]))
	return p
}

// headEnd returns the length of the head that text starts with, or 0 while it is incomplete.
func headEnd(text []byte, searched int) int {
	for at := max(0, searched-2); ; {
		i := bytes.IndexByte(text[at:], '\n')
		if i < 0 {
			return 0
		}
		at += i + 1
		if at < len(text) && text[at] == '\n' {
			return at + 1
		}
		if at+1 < len(text) && text[at] == '\r' && text[at+1] == '\n' {
			return at + 2
		}
	}
}

// message acts on an HTTP/1 head, and reports false when it is none that this side can send.
func (c *Conn) message(from capture.Side, text string) bool {
	head := &c.memory.head
	*head = Head{}
	switch {
	case !head.parse(text):
		return false
	case head.Method == "" && c.orient(from.Peer()):
		c.response(from, head)
	case head.Method == "" || !c.orient(from):
		return false
	case head.Method == "PRI":
		c.startFrames(from, len("SM\r\n\r\n"))
		if c.sides[from.Peer()].state != inFrames {
			c.startFrames(from.Peer(), 0)
		}
	default:
		next, length := head.framing()
		c.startBody(from, c.enqueue(head), next, length)
		if next == untilEnd {
			// A request must have a length, so the heads that follow this one cannot be found.
			c.malformed = capture.Ambiguous
		}
	}
	return true
}

func (c *Conn) response(from capture.Side, head *Head) {
	if head.Status < 200 {
		if head.Status == 101 && len(c.waiting) > 0 && c.waiting[0].upgrade != "" {
			c.upgrade(from, head)
		}
		return
	}
	x := c.dequeue(from, head.Status < 400)
	c.responses++
	next, length := head.framing()
	connected := x.method == "CONNECT" && head.Status < 300
	if connected || x.method == "HEAD" || head.Status == 204 || head.Status == 304 {
		next, length = counted, 0
	}
	if connected {
		c.tunnel, c.tunnelled = strings.Clone(x.target), true
		c.requests, c.responses = 0, 0
	}
	x.answered = true
	x.Respond(head)
	c.startBody(from, x, next, length)
}

// upgrade switches to the protocol that the client asked for, whatever the server calls it.
func (c *Conn) upgrade(server capture.Side, head *Head) {
	x := c.dequeue(server, false)
	if strings.EqualFold(x.upgrade, "h2c") {
		c.startFrames(server, 0)
		c.h2.adopt(x)
		return
	}
	x.Respond(head)
	c.close(x)
	c.Close()
}

func (c *Conn) startBody(from capture.Side, x *flight, next state, length int64) {
	h := &c.sides[from]
	h.x, h.state, h.left, h.column, h.adrift = x, next, length, 0, false
	if next == counted && length == 0 {
		c.endBody(from)
	}
}

// advance passes n bytes of a counted body or of a chunk.
func (c *Conn) advance(from capture.Side, n int64) {
	h := &c.sides[from]
	switch h.left -= n; {
	case h.left > 0:
	case h.state == chunkData:
		h.state = chunkEnd
	default:
		c.endBody(from)
	}
}

func (c *Conn) endBody(from capture.Side) {
	h := &c.sides[from]
	direction := c.direction(from)
	h.x.End(direction)
	if direction == Response {
		c.close(h.x)
	} else {
		h.x.sent = true
	}
	h.x, h.state = nil, atHead
}

const maxChunk = 1 << 56

// readChunkFraming reads what lies between the data of two chunks.
func (c *Conn) readChunkFraming(from capture.Side, p []byte) []byte {
	h := &c.sides[from]
	for i, b := range p {
		switch digit := hexValue(b); {
		case h.state == chunkEnd && b == '\n':
			h.state, h.column = chunkSize, 0
		case h.state == chunkSize && digit >= 0 && h.left < maxChunk:
			h.left = h.left<<4 | int64(digit)
			h.column++
		case h.state == chunkEnd && b != '\r',
			h.state == chunkSize && (h.column == 0 || strings.IndexByte("\r\n; \t", b) < 0):
			c.loseFraming(from, capture.Undecodable)
			return p[i:]
		case b == '\r':
		case h.state == trailer && b != '\n':
			h.column++
		case h.state == trailer && h.column == 0:
			c.endBody(from)
			return p[i+1:]
		case b != '\n':
			h.state = chunkExtension
		case h.left > 0:
			h.state = chunkData
			return p[i+1:]
		default:
			h.state, h.column = trailer, 0
		}
	}
	return nil
}

func hexValue(b byte) int {
	switch lower := b | 0x20; {
	case '0' <= b && b <= '9':
		return int(b - '0')
	case 'a' <= lower && lower <= 'f':
		return int(lower-'a') + 10
	}
	return -1
}
