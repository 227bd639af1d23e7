package mcp

import (
	"bytes"
	"net/netip"
	"time"

	"mcptap/internal/capture"
	"mcptap/internal/wire"
)

// Conversation is the standard input and output of one server process, or a connection with the same framing.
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
	c := d.newSource(netip.AddrPort{}, now).converse(server)
	c.x.confirm()
	return c
}

func (c *connection) converse(server string) *Conversation {
	x := c.newExchange(1)
	x.name, x.lined = server, true
	talk := &Conversation{x: x}
	for direction := range talk.sides {
		r := x.newReader(wire.Direction(direction), nil)
		talk.sides[direction] = lines{line: &r.document, spanning: new(lane)}
		talk.sides[direction].spanning.init(r, c.d)
	}
	return talk
}

// Write reads the next bytes from the client (wire.Request) or from the server (wire.Response).
func (c *Conversation) Write(direction wire.Direction, p []byte, now time.Time) {
	if !c.x.resume(now) {
		return
	}
	l := &c.sides[direction]
	for line := range bytes.Lines(wire.SkipMark(p, &l.marked)) {
		if l.spanning.state != atStart {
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

// interrupt delivers what is complete and drops the rest, and reports whether there was any.
func (l *lines) interrupt() bool {
	cut := l.spanning.interrupt()
	return l.line.interrupt() || cut
}

// Close reads a last line that has no end.
func (c *Conversation) Close(now time.Time) {
	if !c.x.resume(now) {
		return
	}
	for direction, l := range c.sides {
		if l.interrupt() && wire.Direction(direction) == wire.Response {
			c.x.Fault(wire.Response, capture.Gap, detailCut)
		}
	}
	c.x.Close()
}

// socket reads a TCP connection that has the framing of stdio, and whose client is side 0.
type socket struct{ talk *Conversation }

func (s socket) Data(from capture.Side, data []byte, at time.Time) {
	x, direction := s.talk.x, wire.Direction(from)
	x.hushed = false
	s.talk.Write(direction, data, at)
	spoke := direction == wire.Request && bytes.IndexByte(data, '\n') >= 0 && !s.talk.sides[direction].spanning.open()
	if spoke && x.standing == possible && !x.rpc && !x.malformed && x.loss == "" {
		x.standing = foreign
	}
}

func (s socket) Gap(from capture.Side, _ int, at time.Time) {
	d := s.talk.x.d
	d.now, d.lastLoss = at, at
	d.gaps++
	s.talk.sides[from].interrupt()
	s.talk.x.Lost(wire.Direction(from), capture.Gap)
}

func (s socket) Fault(f capture.Fault, at time.Time) {
	s.talk.x.d.now = at
	direction := wire.Direction(f.Side)
	if f.Shared {
		direction = wire.Response
	}
	s.talk.x.Fault(direction, f.Reason, f.Detail)
}

func (socket) End(capture.Side, time.Time) {}

func (s socket) Close(at time.Time) { s.talk.Close(at) }

func (s socket) Interest() capture.Interest {
	return [...]capture.Interest{foreign: capture.Ignored, possible: capture.Undecided, certain: capture.Wanted}[s.talk.x.standing]
}
