package capture

import (
	"time"
)

const (
	// window is how far from a connection's next byte a sequence number can be and still belong to it.
	window = 4 << 20
	// resetWindow is the same for a reset, which leaves room for a lost segment or two.
	resetWindow = 64 << 10
	// replayAfter is when a closed connection's own SYN stops being a mirror's duplicate and opens a new one.
	replayAfter = time.Second
)

// flow is a pair of endpoints, the higher port first because that is usually the client.
type flow [2]endpoint

// sender returns the index of the segment's sender in its flow.
func (s *segment) sender() Side {
	from, to := &s.from, &s.to
	if from.port > to.port || from.port == to.port && (from.high > to.high || from.high == to.high && from.low > to.low) {
		return 0
	}
	return 1
}

func (s *segment) flow() (f flow) {
	from := s.sender()
	f[from], f[from.Peer()] = s.from, s.to
	return f
}

// connection is the state of one TCP connection. Its sides are indexes into its flow, until they reach the stream.
type connection struct {
	entry
	halves [2]half
	stream Stream
	// holder is the stream, if it is a Holder, and holding what it last answered.
	holder  Holder
	holding bool
	// wrapper is the stream, if it is a Wrapper.
	wrapper Wrapper
	// start is the time of the first packet, and latest the time last given to the stream.
	start, latest time.Time
	// resetAt is when a reset takes effect, unless new bytes prove it forged.
	resetAt int64
	// delayed counts the connection's segments in Assembler.delayed.
	delayed   int
	client    Side
	handshake bool
	// worth is the rank that the stream asked for after its latest call.
	worth rank
	// settled reports that both halves have their start, so that segments can be put in order.
	settled bool
	// muted reports that the stream is closed, and only the connection's end is still of interest.
	muted bool
}

func newConnection(f flow, start time.Time) *connection {
	c := &connection{entry: entry{flow: f, timer: -1}, start: start, latest: start, worth: rankSilent, resetAt: never}
	for i := range c.halves {
		c.halves[i].lost.deadline, c.halves[i].late.deadline = never, never
	}
	return c
}

func (c *connection) identity() Conn {
	conn := Conn{Start: c.start, Handshake: c.handshake}
	for i := range c.flow {
		conn.Addr[Side(i)^c.client] = c.flow[i].addrPort()
	}
	return conn
}

// misfit says how badly a segment fits the connection, and returns never if it cannot be part of it. Sequence numbers
// tell apart the connections of one flow: tags cannot, as they differ between directions and between copies of a packet.
func (c *connection) misfit(s *segment, from Side, clock int64) int64 {
	h, peer := &c.halves[from], &c.halves[from.Peer()]
	var nearest, sum int64 = never, 0
	if h.known {
		nearest = h.distance(s.seq)
		sum = nearest
	}
	if s.has(flagACK) && peer.known {
		d := peer.distance(s.ack)
		nearest, sum = min(nearest, d), sum+d
	}
	switch {
	case s.has(flagSYN) && h.known:
		early := h.first - h.position(s.seq+1)
		replayed := c.rank == rankClosed && clock-c.touched > int64(replayAfter)
		if (h.anchored && early != 0) || early < 0 || early >= window || replayed {
			return never
		}
		return early
	case (c.rank == rankClosed || h.ended) && s.size() > 0: // Only a duplicate can follow the end.
		if pos := h.position(s.seq); pos < h.first || pos+int64(s.size()) > h.next {
			return never
		}
	case nearest >= window:
		return never
	}
	if c.rank == rankClosed || (h.seen && h.path != s.path) {
		sum += window
	}
	return sum
}

// observe learns where the halves start. It sees each segment on arrival, while earlier ones may still be delayed.
func (c *connection) observe(s *segment, from Side) {
	h, peer := &c.halves[from], &c.halves[from.Peer()]
	if !h.seen {
		h.seen, h.path = true, s.path
	}
	switch {
	case c.settled:
		h.startBy(s.seq)
	case s.has(flagSYN):
		h.anchor(s.seq + 1)
		c.handshake, c.client = true, from
		if s.has(flagACK) {
			peer.anchor(s.ack)
			c.client = from.Peer()
		}
	case s.size() > 0 || s.has(flagFIN):
		h.startBy(s.seq)
	}
	if s.has(flagACK) {
		peer.startBy(s.ack)
	}
	if h.anchored && peer.anchored && peer.seen {
		c.settled = true
	}
}

// settle stops waiting for a handshake, and takes the lowest numbers seen as the start.
func (c *connection) settle() {
	if c.settled {
		return
	}
	c.settled = true
	for i := range c.halves {
		h := &c.halves[i]
		if h.anchored = true; c.handshake && !h.seen {
			h.forsaken = h.next
		}
	}
}

// finished reports that each side has ended, or is not mirrored and has lost its peer.
func (c *connection) finished() bool {
	a, b := &c.halves[0], &c.halves[1]
	return (a.ended && (b.ended || b.finLost() || !b.seen)) || (b.ended && (a.finLost() || !a.seen))
}

// busy reports that a half has more to deal with than bytes that came in order.
func (c *connection) busy() bool {
	a, b := &c.halves[0], &c.halves[1]
	return len(a.queue)+len(b.queue) > 0 || a.fin+b.fin != 0 || max(a.acked, a.forsaken) > a.next || max(b.acked, b.forsaken) > b.next
}

// await starts to wait for what is missing, and returns when the connection next needs attention without a packet.
func (c *connection) await(clock int64) int64 {
	due := c.resetAt
	for from := range Side(2) {
		h, peer := &c.halves[from], &c.halves[from.Peer()]
		if h.absent() {
			continue
		}
		// An acknowledgement alone proves no loss: it may be forged, or its direction mirrored sooner than the other.
		passed, sent := min(h.acked, h.shown), max(h.acked, h.queuedTo())
		if !h.seen {
			if passed = h.acked; peer.fin != 0 { // Its answer is due.
				passed++
			}
		}
		if !peer.seen { // No acknowledgement will tell of a lost tail.
			sent = max(sent, h.fin)
		}
		h.lost.renew(h.reached(), passed, clock+reorderHold)
		h.late.renew(h.reached(), sent, clock+resendHold)
		due = min(due, h.lost.deadline, h.late.deadline)
	}
	return due
}

// reach moves the stream's time forward to at, and back only if the packets' clock was set back.
func (c *connection) reach(at time.Time) {
	step := time.Duration(at.UnixNano() - c.latest.UnixNano())
	if step > 0 || step < -clockStep {
		c.latest = at
	}
}

// streamTime is the time for a call that no packet brings, which a clock that was set back must not leave in the future.
func (c *connection) streamTime(now time.Time) time.Time {
	if c.latest.Sub(now) > clockStep {
		c.latest = now
	}
	return c.latest
}
