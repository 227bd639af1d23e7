package capture

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/rs/zerolog"
)

const (
	// reorderHold is how long a mirror may take to deliver a packet that the ends have already exchanged.
	reorderHold = int64(100 * time.Millisecond)
	// resendHold is how long a sender may take to repeat what the network lost.
	resendHold = int64(5 * time.Second)
	// retryEvery is how often a Holder is asked again.
	retryEvery = int64(20 * time.Millisecond)
	// clockStep is the step back in time beyond which the packets' clock was reset, and not merely out of order.
	clockStep = 10 * time.Second
	// heldOverhead is what a held segment costs besides its payload.
	heldOverhead = 160
)

// Stats counts what an Assembler has seen.
type Stats struct {
	Packets, Bytes uint64
	// Connections counts all that were tracked, and Open those that still are.
	Connections, Open uint64
	// Gaps counts the stretches of streams that were lost.
	Gaps uint64
	// Panics counts the streams that were abandoned because they panicked.
	Panics   uint64
	Discards map[string]uint64
}

// Assembler is the Consumer that puts TCP connections back together. It is for one goroutine at a time.
type Assembler struct {
	open           Opener
	budget         *Budget
	log            zerolog.Logger
	maxConnections int

	decoder decoder
	table   table
	history *history
	// delayed holds every segment since the first of a connection that has not settled, so that waiting for
	// a handshake does not change the order between connections.
	delayed []delayedSegment
	// held is the part of the budget that delayed segments and queued pieces take.
	held int
	// now is the latest time seen, and clock the nanoseconds that have passed, which never go back.
	now   time.Time
	clock int64
	// swept is when idle connections were last looked for.
	swept int64
	stats Stats
}

type delayedSegment struct {
	segment
	conn    *connection
	sender  Side
	arrival int64
	cost    int
}

// NewAssembler returns an assembler that gives each connection's bytes to a Stream from open.
func NewAssembler(cfg Config, budget *Budget, open Opener, log zerolog.Logger) *Assembler {
	return &Assembler{
		open: open, budget: budget, log: log, maxConnections: max(cfg.MaxConnections, 1),
		decoder: decoder{fragments: newFragments()},
		table:   table{flows: map[flow]*connection{}},
		history: new(history),
		stats:   Stats{Discards: map[string]uint64{}},
	}
}

// Packets reads a batch of packets.
func (a *Assembler) Packets(batch []Packet) {
	for i := range batch {
		p := &batch[i]
		a.stats.Packets++
		a.stats.Bytes += uint64(len(p.Data))
		a.Idle(p.Time)
		switch a.decoder.decode(p) {
		case layerPayload:
			a.arrive(&a.decoder.segment)
		case layerUnknown:
			a.stats.Discards["not_tcp"]++
		case layerMalformed:
			a.stats.Discards["malformed_packet"]++
		}
	}
}

// Idle lets time pass until now, and delivers what has been held for long enough.
func (a *Assembler) Idle(now time.Time) {
	switch step := time.Duration(now.UnixNano() - a.now.UnixNano()); { // Sub is too slow for every packet.
	case a.stats.Connections == 0 || step < -clockStep:
		a.now = now
	case step > 0:
		a.now = now
		a.clock += int64(min(step, 2*rankWanted.lifetime()))
	}
	if len(a.delayed)+len(a.table.timers) > 0 {
		a.release(a.clock - reorderHold)
	}
	if a.clock-a.swept > int64(time.Second) {
		a.sweep()
	}
}

// Close ends the input: it delivers all that is held, in the order of its arrival, and closes every stream.
func (a *Assembler) Close() {
	a.release(never)
	type queued struct {
		*piece
		conn *connection
		from Side
	}
	var pieces []queued
	for _, c := range a.table.timers {
		for from := range Side(2) {
			for _, p := range c.halves[from].queue {
				pieces = append(pieces, queued{p, c, from})
			}
		}
	}
	slices.SortStableFunc(pieces, func(p, q queued) int { return p.at.Compare(q.at) })
	for _, p := range pieces {
		h, peer := &p.conn.halves[p.from], &p.conn.halves[p.from.Peer()]
		h.forsaken, peer.forsaken = max(h.forsaken, p.pos), max(peer.forsaken, p.after)
		for !p.conn.muted && h.next < p.end() && a.advance(p.conn) {
			continue
		}
	}
	for a.table.size > 0 {
		a.forget(a.table.cheapest())
	}
}

// Stats returns the totals so far.
func (a *Assembler) Stats() Stats {
	stats := a.stats
	stats.Open = uint64(a.table.size - a.table.ranks[rankClosed].size)
	stats.Discards = maps.Clone(stats.Discards)
	if n := a.decoder.fragments.abandoned; n > 0 {
		stats.Discards["incomplete_datagram"] = n
	}
	return stats
}

// arrive gives a segment to its connection, at once if nothing is being waited for.
func (a *Assembler) arrive(s *segment) {
	c, from := a.find(s)
	if c == nil {
		return
	}
	c.observe(s, from)
	switch {
	case s.has(flagSYN) && s.size() == 0:
	case c.muted || (c.settled && len(a.delayed) == 0):
		a.receive(c, from, s, a.clock)
	default:
		a.delay(c, from, s)
	}
	if len(a.delayed) > 0 {
		a.release(a.clock - reorderHold)
	}
}

// find returns the connection that a segment fits best, which is a new one if it fits none and has something to say.
func (a *Assembler) find(s *segment) (*connection, Side) {
	from := s.sender()
	var best, cheapest *connection
	least, siblings := int64(never), 0
	for c := a.table.first(s, from); c != nil; c = c.sibling {
		if misfit := c.misfit(s, from, a.clock); misfit < least && !a.outlives(s, c, from) {
			best, least = c, misfit
		}
		if siblings++; cheapest == nil || c.rank <= cheapest.rank {
			cheapest = c
		}
	}
	if best != nil {
		return best, from
	}
	if s.has(flagRST) || (!s.has(flagSYN|flagFIN) && (s.size() == 0 || string(s.payload) == keepAlive)) {
		a.stats.Discards["no_connection"]++
		return nil, from
	}
	if siblings >= maxSiblings || a.table.size >= a.maxConnections {
		if siblings < maxSiblings {
			cheapest = a.table.cheapest()
		}
		if cheapest.delayed > 0 { // Its worth is not known until it has been read.
			a.release(never)
			return a.find(s)
		}
		a.evict(cheapest)
	}
	c := newConnection(s.flow(), s.at)
	a.table.add(c, a.clock)
	a.stats.Connections++
	return c, from
}

// outlives reports that a segment is no duplicate of a closed connection's, although it has the same numbers.
func (a *Assembler) outlives(s *segment, c *connection, from Side) bool {
	h := &c.halves[from]
	return c.rank == rankClosed && a.history.contradicts(h.history, h.position(s.seq), s.payload)
}

func (a *Assembler) delay(c *connection, from Side, s *segment) {
	d := delayedSegment{*s, c, from, a.clock, a.reserve(len(s.payload), false)}
	d.payload = bytes.Clone(s.payload)
	c.delayed++
	a.delayed = append(a.delayed, d)
	if d.cost == 0 {
		a.release(never)
	}
}

// release passes on the delayed segments that need not wait or that arrived by the given time, and fires timers.
func (a *Assembler) release(arrivedBy int64) {
	for len(a.delayed) > 0 {
		if d := &a.delayed[0]; !d.conn.settled && d.arrival > arrivedBy {
			a.fire(d.arrival)
			return
		}
		a.releaseFirst()
	}
	a.fire(a.clock)
}

func (a *Assembler) releaseFirst() {
	d := &a.delayed[0]
	a.refund(d.cost)
	a.fire(d.arrival)
	d.conn.delayed--
	d.conn.settle()
	a.receive(d.conn, d.sender, &d.segment, d.arrival)
	*d = delayedSegment{}
	if a.delayed = a.delayed[1:]; len(a.delayed) == 0 {
		a.delayed = nil
	}
}

// fire runs the timers that are due by the given time.
func (a *Assembler) fire(clock int64) {
	for len(a.table.timers) > 0 && a.table.timers[0].due <= clock {
		a.expire(a.table.timers[0], clock)
	}
}

// sweep forgets the connections that have been idle for longer than their rank allows.
func (a *Assembler) sweep() {
	a.swept = a.clock
	for r := range ranks {
		for list := &a.table.ranks[r]; list.oldest != nil && a.clock-list.oldest.touched > int64(r.lifetime()); {
			a.forget(list.oldest)
		}
	}
}

// evict makes room for a new connection, and tells the stream that pays for it.
func (a *Assembler) evict(c *connection) {
	if c.rank != rankClosed {
		a.stats.Discards["connection_evicted"]++
	}
	if c.rank >= rankUndecided && c.resetAt == never {
		a.fault(c, Fault{Reason: OverLimit, Side: c.client.Peer(), Shared: true, Detail: "too many connections"})
	}
	a.forget(c)
}

func (a *Assembler) forget(c *connection) {
	a.finish(c)
	a.table.remove(c)
}

// reserve takes budget for a held segment and returns the cost, or zero if it does not fit. Waiting may use a
// quarter of the budget, and half of that is kept for streams that are known to matter.
func (a *Assembler) reserve(size int, wanted bool) int {
	cost, limit := size+heldOverhead, a.budget.limit/8
	if wanted {
		limit *= 2
	}
	if a.held+cost > limit || !a.budget.Take(cost) {
		return 0
	}
	a.held += cost
	return cost
}

func (a *Assembler) refund(cost int) {
	a.held -= cost
	a.budget.Give(cost)
}
