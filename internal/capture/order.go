package capture

const (
	// maxQueued bounds a half's queue, in which an insertion takes linear time.
	maxQueued = 1 << 14
	// keepAlive is the byte that some systems' probes carry in place of the last one sent.
	keepAlive = "\x00"
)

// receive applies a segment to its settled connection.
func (a *Assembler) receive(c *connection, from Side, s *segment, clock int64) {
	h, peer := &c.halves[from], &c.halves[from.Peer()]
	pos := h.position(s.seq)
	if s.has(flagSYN) {
		pos++
	}
	end := pos + int64(s.size())
	switch {
	case c.rank == rankClosed:
		if s.size() > 0 {
			a.stats.Discards["after_close"]++
		}
		return
	case s.has(flagRST):
		if h.distance(s.seq) <= resetWindow {
			c.resetAt = min(c.resetAt, clock+resendHold)
		}
	case c.muted:
		h.next, h.ended = max(h.next, end), h.ended || s.has(flagFIN)
	default:
		var p piece
		p.pos, p.data, p.at, p.disputed = pos, s.payload, s.at, s.disputed
		if s.has(flagACK) {
			p.after = peer.position(s.ack)
			peer.acked, peer.lastAck = max(peer.acked, p.after), p.after
		}
		h.shown = max(h.shown, end)
		if s.has(flagFIN) && end >= h.next && end < h.next+window && !h.ended {
			h.fin = end
		}
		if len(p.data) > 0 {
			a.accept(c, from, &p)
		} else if len(h.queue)+len(peer.queue) == 0 {
			c.reach(s.at)
		}
		if s.missing > 0 && pos <= h.next {
			h.forsaken = max(h.forsaken, end)
		}
	}
	a.update(c, clock)
}

// accept delivers the new bytes of a piece if it is their turn, and queues them otherwise.
func (a *Assembler) accept(c *connection, from Side, p *piece) {
	h, peer := &c.halves[from], &c.halves[from.Peer()]
	if p.pos <= h.hole.from && h.hole.from < p.end() && h.lastAck <= h.hole.from && !h.ended {
		a.rewind(c, from)
	}
	if p.pos < h.next {
		old := min(h.next-p.pos, int64(len(p.data)))
		probe := len(p.data) == 1 && p.end() == h.next && (h.acked >= h.next || string(p.data) == keepAlive)
		if !probe && a.history.contradicts(h.history, p.pos, p.data[:old]) {
			a.dispute(c, from)
		}
		if p.pos, p.data = h.next, p.data[old:]; len(p.data) == 0 {
			a.stats.Discards["duplicate_segment"]++
			return
		}
	}
	switch {
	case h.ended:
		a.fault(c, Fault{Reason: Ambiguous, Side: from, Detail: "bytes follow the end of the stream"})
	case p.pos == h.next && len(h.queue) == 0 && p.inTurn(peer):
		a.deliver(c, from, p)
	default:
		a.hold(c, from, *p)
	}
}

// inTurn reports that everything which the piece's sender had received is delivered, or is not mirrored.
func (p *piece) inTurn(peer *half) bool { return p.after <= peer.reached() || peer.absent() }

// hold queues a piece, and stops waiting if there is no room for it.
func (a *Assembler) hold(c *connection, from Side, p piece) {
	h, starved := &c.halves[from], false
	h.enqueue(p, func(size int) int {
		cost := a.reserve(size, c.rank == rankWanted)
		starved = starved || cost == 0
		return cost
	})
	if !starved && len(h.queue) <= maxQueued {
		return
	}
	a.drain(c)
	if len(h.queue) == 0 {
		return
	}
	a.stats.Discards["reorder_buffer_full"]++
	lostAnyway := h.acked > h.next || h.head() != nil
	// The peer may have taken the room, and the flush gives up its missing bytes too.
	shared := len(c.halves[from.Peer()].queue) > 0
	a.flush(c)
	if !lostAnyway {
		a.fault(c, Fault{Reason: OverLimit, Side: from, Shared: shared, Detail: "too many bytes out of order"})
	}
}

// rewind goes back to a hole that the receiver is still waiting for, since whatever led past it was not to be trusted.
func (a *Assembler) rewind(c *connection, from Side) {
	h := &c.halves[from]
	a.gap(c, from, -1)
	h.next, h.acked, h.shown = h.hole.from, h.hole.from, h.hole.from
	h.forsaken, h.history, h.hole.from, h.hole.to = 0, 0, 0, 0
	h.lost.deadline, h.late.deadline = never, never
}

// advance makes one delivery or skips one hole, and reports whether it could.
func (a *Assembler) advance(c *connection) bool {
	heads := [2]*piece{c.halves[0].head(), c.halves[1].head()}
	ready := func(from Side) bool { return heads[from] != nil && heads[from].inTurn(&c.halves[from.Peer()]) }
	var from Side
	if heads[0] == nil || (heads[1] != nil && heads[1].at.Before(heads[0].at)) {
		from = 1
	}
	if !ready(from) {
		// If each head waits for the other, the later one is a repeat that acknowledges its own reply.
		if from = from.Peer(); !ready(from) && (heads[0] == nil || heads[1] == nil) {
			return a.skip(c, c.client) || a.skip(c, c.client.Peer())
		}
	}
	c.halves[from].dequeue()
	a.refund(heads[from].cost)
	a.deliver(c, from, heads[from])
	return true
}

// skip passes over the missing bytes that are no longer waited for, and reports whether there were any.
func (a *Assembler) skip(c *connection, from Side) bool {
	h := &c.halves[from]
	to := h.forsaken
	if len(h.queue) > 0 {
		to = min(to, h.queue[0].pos)
	}
	if h.fin >= h.next {
		to = min(to, h.fin)
	}
	if to <= h.next || !h.seen || h.finLost() {
		return false
	}
	if h.lastAck == 0 || h.lastAck >= h.hole.to {
		h.hole.from = h.next
	}
	a.gap(c, from, int(to-h.next))
	h.next, h.hole.to = to, to
	return true
}

// drain delivers all that can be, and then the ends that are due.
func (a *Assembler) drain(c *connection) {
	for !c.muted && a.advance(c) {
		continue
	}
	for _, from := range [2]Side{c.client, c.client.Peer()} {
		h, peer := &c.halves[from], &c.halves[from.Peer()]
		// Anyone can forge a FIN, so it counts once the peer has answered it.
		answered := (h.acked > h.fin || peer.fin != 0) && peer.acked <= peer.reached()
		if h.fin == h.next && len(h.queue) == 0 && (answered || peer.absent()) {
			a.end(c, from)
		}
	}
}

// flush stops waiting for anything that is known to be missing.
func (a *Assembler) flush(c *connection) {
	for i := range c.halves {
		h := &c.halves[i]
		h.forsaken = max(h.forsaken, h.acked, h.queuedTo())
	}
	a.drain(c)
}

// expire handles a connection's timer.
func (a *Assembler) expire(c *connection, clock int64) {
	for i := range c.halves {
		h := &c.halves[i]
		for _, w := range [2]*wait{&h.lost, &h.late} {
			if w.deadline <= clock {
				h.forsaken, w.deadline = max(h.forsaken, w.pos), never
			}
		}
	}
	if c.holding {
		a.call(c, func(Stream) { c.holder.Retry(a.now) })
	}
	a.update(c, clock)
}

// update follows every change to a connection: it delivers, and then sets the connection's rank and timer.
func (a *Assembler) update(c *connection, clock int64) {
	if c.busy() {
		a.drain(c)
	}
	if c.worth == rankIgnored && c.rank != rankIgnored {
		a.mute(c)
	}
	if !c.holding && (c.finished() || c.resetAt <= clock || (c.muted && c.resetAt != never)) {
		a.finish(c)
		for list := &a.table.ranks[rankClosed]; list.size > maxClosed; {
			a.table.remove(list.oldest)
		}
		return
	}
	a.table.touch(c, c.worth, a.clock)
	due := int64(never)
	if !c.muted && (c.timer >= 0 || c.resetAt != never || c.busy()) {
		due = c.await(clock)
	}
	if c.holding {
		due = clock + retryEvery
		if c.timer >= 0 && c.due > clock {
			due = min(due, c.due)
		}
	}
	a.table.schedule(c, due)
}

// finish delivers what a connection still holds, and closes its stream.
func (a *Assembler) finish(c *connection) {
	if c.rank == rankClosed {
		return
	}
	for i := range c.halves {
		h := &c.halves[i]
		h.forsaken = max(h.forsaken, h.fin)
	}
	a.flush(c)
	for _, from := range [2]Side{c.client, c.client.Peer()} {
		if h := &c.halves[from]; h.fin != 0 && h.fin == h.next {
			a.end(c, from)
		}
	}
	a.mute(c)
	c.settled = true
	a.table.schedule(c, never)
	a.table.touch(c, rankClosed, a.clock)
}
