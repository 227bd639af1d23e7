package capture

import (
	"container/heap"
	"time"
)

// rank orders connections by what is lost when they are forgotten.
type rank uint8

const (
	// rankClosed connections are kept so that a late duplicate is not read again.
	rankClosed rank = iota
	// rankSilent connections have delivered nothing yet, as in a SYN flood.
	rankSilent
	rankIgnored
	rankUndecided
	rankWanted
	ranks
)

// lifetime returns how long a connection is kept without a packet.
func (r rank) lifetime() time.Duration {
	return [ranks]time.Duration{time.Minute, 5 * time.Minute, 10 * time.Minute, time.Hour, 30 * 24 * time.Hour}[r]
}

const (
	maxClosed  = 4096
	recentBits = 11
	// maxSiblings bounds the connections that share one flow, through reused ports or overlapping networks.
	maxSiblings = 16
)

// entry is a connection's place in the table.
type entry struct {
	flow         flow
	sibling      *connection
	older, newer *connection
	// touched is when the connection became the newest of its rank.
	touched int64
	// due is when its timer fires, and timer its index in the heap, or -1.
	due   int64
	timer int
	rank  rank
}

// table finds connections by flow, by age within a rank, and by their timers.
type table struct {
	flows  map[flow]*connection
	ranks  [ranks]ageList
	timers timerHeap
	size   int
	// recent holds answers of first by a cheap hash, which a sender can defeat only to pay for the map.
	recent [1 << recentBits]*connection
}

type ageList struct {
	oldest, newest *connection
	size           int
}

// first returns the newest connection of a segment's flow, whose siblings are the others.
func (t *table) first(s *segment, from Side) *connection {
	slot := t.slot(&s.from, &s.to)
	if c := *slot; c == nil || c.flow[from] != s.from || c.flow[from.Peer()] != s.to {
		*slot = t.flows[s.flow()]
	}
	return *slot
}

// slot is the same for both directions.
func (t *table) slot(a, b *endpoint) **connection {
	const golden = 0x9E3779B97F4A7C15
	return &t.recent[((a.low+b.low)<<16+a.port+b.port)*golden>>(64-recentBits)]
}

func (t *table) add(c *connection, clock int64) {
	c.sibling, t.flows[c.flow], *t.slot(&c.flow[0], &c.flow[1]) = t.flows[c.flow], c, c
	t.size++
	t.link(c, rankSilent, clock)
}

func (t *table) remove(c *connection) {
	t.unlink(c)
	t.size--
	switch before := t.flows[c.flow]; {
	case before != c:
		for before.sibling != c {
			before = before.sibling
		}
		before.sibling = c.sibling
	case c.sibling != nil:
		t.flows[c.flow] = c.sibling
	default:
		delete(t.flows, c.flow)
	}
	c.sibling, *t.slot(&c.flow[0], &c.flow[1]) = nil, nil
}

// touch makes c the newest of a rank. Ages are kept to the second, which spares most packets the move.
func (t *table) touch(c *connection, r rank, clock int64) {
	if r != c.rank || clock-c.touched > int64(time.Second) {
		t.unlink(c)
		t.link(c, r, clock)
	}
}

func (t *table) link(c *connection, r rank, clock int64) {
	list := &t.ranks[r]
	c.rank, c.touched, c.older = r, clock, list.newest
	if list.newest != nil {
		list.newest.newer = c
	} else {
		list.oldest = c
	}
	list.newest = c
	list.size++
}

func (t *table) unlink(c *connection) {
	list := &t.ranks[c.rank]
	if c.older != nil {
		c.older.newer = c.newer
	} else {
		list.oldest = c.newer
	}
	if c.newer != nil {
		c.newer.older = c.older
	} else {
		list.newest = c.older
	}
	c.older, c.newer = nil, nil
	list.size--
}

// cheapest returns the oldest connection of the lowest rank.
func (t *table) cheapest() *connection {
	for r := range t.ranks {
		if c := t.ranks[r].oldest; c != nil {
			return c
		}
	}
	return nil
}

// schedule sets c's timer, or stops it if due is never.
func (t *table) schedule(c *connection, due int64) {
	switch {
	case c.timer < 0 && due != never:
		c.due = due
		heap.Push(&t.timers, c)
	case c.timer >= 0 && due == never:
		heap.Remove(&t.timers, c.timer)
	case c.timer >= 0 && due != c.due:
		c.due = due
		heap.Fix(&t.timers, c.timer)
	}
}

type timerHeap []*connection

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].due < h[j].due }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timer, h[j].timer = i, j
}

func (h *timerHeap) Push(x any) {
	c := x.(*connection)
	c.timer = len(*h)
	*h = append(*h, c)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last], *h, c.timer = nil, (*h)[:last], -1
	return c
}
