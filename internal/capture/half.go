package capture

import (
	"bytes"
	"math"
	"slices"
	"sort"
	"time"
)

// never is a time on the assembler's clock, or a position, that is not reached.
const never = math.MaxInt64

// half is one direction of a connection. Its positions are sequence numbers that do not wrap.
type half struct {
	// first is the position of the first byte, and next that of the first byte not yet delivered.
	first, next int64
	// acked is the peer's highest acknowledgement, and lastAck its latest.
	acked, lastAck int64
	// shown is the highest position that the sender's own packets have reached.
	shown int64
	// fin is where the sender says that its bytes end.
	fin int64
	// forsaken is the position before which nothing that is missing is waited for any longer.
	forsaken int64
	// hole is a stretch that was skipped, in case it proves to be still on its way.
	hole struct{ from, to int64 }
	// lost waits briefly for bytes that both ends have moved past, and late longer for any others.
	lost, late wait
	// queue holds what cannot be delivered yet, in order and without overlaps.
	queue []*piece
	// history is the half's newest run in the assembler's history.
	history int64
	path    uint32
	// known reports that first has a value, and anchored that the value is final.
	known, anchored bool
	// seen reports that a packet came from this side.
	seen  bool
	ended bool
}

// wait gives the bytes before pos until a deadline to arrive.
type wait struct {
	pos, deadline int64
}

// renew starts to wait for target once the earlier target is reached, so that many holes share one wait.
func (w *wait) renew(reached, target, deadline int64) {
	switch {
	case target <= reached:
		w.deadline = never
	case w.pos <= reached || w.deadline == never:
		*w = wait{target, deadline}
	}
}

// piece is a copy of bytes that arrived early.
type piece struct {
	pos  int64
	data []byte
	at   time.Time
	// after is how much of the peer's stream the sender had received.
	after int64
	// cost is what the piece took from the budget.
	cost     int
	disputed bool
}

func (p *piece) end() int64 { return p.pos + int64(len(p.data)) }

// position unwraps a sequence number to the nearest position.
func (h *half) position(seq uint32) int64 { return h.next + int64(int32(seq-uint32(h.next))) }

// distance says how far a sequence number is from the next byte.
func (h *half) distance(seq uint32) int64 {
	d := h.position(seq) - h.next
	return max(d, -d)
}

// startAt makes seq the first byte. Positions begin well above zero, which leaves zero to mean none.
func (h *half) startAt(seq uint32) {
	h.first = 1<<32 + int64(seq)
	h.next, h.acked, h.known = h.first, h.first, true
}

// startBy notes that the half starts at seq or earlier.
func (h *half) startBy(seq uint32) {
	if !h.known || (!h.anchored && h.position(seq) < h.first) {
		h.startAt(seq)
	}
}

// anchor settles the start at seq, as a handshake gives it.
func (h *half) anchor(seq uint32) {
	if !h.anchored {
		h.startAt(seq)
		h.anchored = true
	}
}

// reached returns the highest acknowledgement that what was delivered accounts for. A FIN counts as one byte.
func (h *half) reached() int64 {
	if h.fin == h.next || h.finLost() {
		return h.next + 1
	}
	return h.next
}

// finLost reports that exactly one acknowledged byte never came, which is what a FIN that the mirror lost looks like.
func (h *half) finLost() bool { return h.forsaken == h.next+1 && h.fin == 0 && len(h.queue) == 0 }

// absent reports that this direction is not mirrored: it was waited for once, and no packet has ever come.
func (h *half) absent() bool { return !h.seen && h.forsaken != 0 }

// queuedTo returns the position after the last byte that is queued or delivered.
func (h *half) queuedTo() int64 {
	if len(h.queue) == 0 {
		return h.next
	}
	return h.queue[len(h.queue)-1].end()
}

// head returns the queued piece that comes next in the stream, if it is there.
func (h *half) head() *piece {
	if len(h.queue) == 0 || h.queue[0].pos != h.next {
		return nil
	}
	return h.queue[0]
}

// enqueue copies the parts of p that are not queued yet, paying for each, and marks the pieces that it contradicts.
func (h *half) enqueue(p piece, pay func(size int) int) {
	i := sort.Search(len(h.queue), func(i int) bool { return h.queue[i].end() > p.pos })
	for ; len(p.data) > 0; i++ {
		n := int64(len(p.data))
		if i < len(h.queue) && h.queue[i].pos <= p.pos {
			old := h.queue[i]
			n = min(n, old.end()-p.pos)
			old.disputed = old.disputed || !bytes.HasPrefix(old.data[p.pos-old.pos:], p.data[:n])
			old.after = min(old.after, p.after)
		} else {
			if i < len(h.queue) {
				n = min(n, h.queue[i].pos-p.pos)
			}
			part := p
			part.data, part.cost = bytes.Clone(p.data[:n]), pay(int(n))
			h.queue = slices.Insert(h.queue, i, &part)
		}
		p.pos, p.data = p.pos+n, p.data[n:]
	}
}

// dequeue removes the first piece.
func (h *half) dequeue() {
	h.queue[0] = nil
	if h.queue = h.queue[1:]; len(h.queue) == 0 {
		h.queue = nil
	}
}
