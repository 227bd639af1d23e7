package decrypt

import (
	"bytes"
	"net/netip"
	"slices"
	"time"

	"mcptap/internal/capture"
)

const (
	// keyWait is how long records are held for a key that is not in the log yet. Envoy flushes its log every ten seconds.
	keyWait = 12 * time.Second
	// maxHeld bounds the bytes that wait for keys in one connection, and maxHeldTotal in all.
	maxHeld      = 4 << 20
	maxHeldTotal = 16 << 20
	// delayedShare keeps the bytes that wait only for their turn to one part in this many of the budget.
	delayedShare = 16
	// callOverhead is what a held call costs besides its bytes.
	callOverhead = 96
)

// serverID is the name that a client asked for, which replicas share, or else the server's address.
type serverID struct {
	name string
	addr netip.AddrPort
}

// queue keeps one server's connections in capture order while any lacks a key, so that no call overtakes a listing.
// Each server has its own, because most TLS on a link never gets a key and would hold up all the rest.
type queue struct {
	server serverID
	// turns names the session of each held call, oldest first.
	turns []*session
	// sessions counts those that have a backlog here.
	sessions int
}

// heldCall is a call in a backlog.
type heldCall struct {
	call
	cost int
	// forKey reports that the call counts as waiting for a key, and not only for its turn.
	forKey bool
}

func (s *session) serverID() serverID {
	if s.hello.serverName != "" {
		return serverID{name: s.hello.serverName}
	}
	return serverID{addr: s.conn.Addr[s.client.Peer()]}
}

// submit applies a call, or as much of it as the keys and the order allow, and holds the rest.
func (s *session) submit(c call) {
	if s.failed {
		return
	}
	if len(s.backlog) == 0 {
		s.behind = len(s.queues) > 0 && s.queues[s.serverID()] != nil
		if s.apply(&c) {
			return
		}
	}
	cost := len(c.data) + callOverhead
	if s.keyMissing {
		s.holdForKey(c, cost)
	} else {
		s.holdForTurn(c, cost)
	}
}

func (s *session) holdForKey(c call, cost int) {
	if !s.keys.following() || s.heldBytes+cost > maxHeld || s.held+cost > maxHeldTotal {
		s.fail(noKey, c.at)
		return
	}
	if s.reserve(cost, c.at) {
		s.heldBytes += cost
		s.held += cost
		s.enqueue(heldCall{call: c, cost: cost, forKey: true})
	}
}

// holdForTurn gives up the order when there is no room, and never the bytes.
func (s *session) holdForTurn(c call, cost int) {
	if s.delayed+cost > s.budget.Limit()/delayedShare || !s.budget.Take(cost) {
		s.dissolve(s.findQueue())
		s.submit(c)
		return
	}
	s.reserved += cost
	s.delayed += cost
	s.enqueue(heldCall{call: c, cost: cost})
}

// findQueue returns the queue that the session is in or would join, and starts one if there is none.
func (s *session) findQueue() *queue {
	if s.queue != nil {
		return s.queue
	}
	id := s.serverID()
	if s.queues[id] == nil {
		s.queues[id] = &queue{server: id}
	}
	return s.queues[id]
}

func (s *session) enqueue(c heldCall) {
	if s.queue == nil {
		s.queue = s.findQueue()
		s.queue.sessions++
	}
	c.data = bytes.Clone(c.data)
	s.backlog = append(s.backlog, c)
	s.queue.turns = append(s.queue.turns, s)
}

// dequeue drops the oldest held call, and leaves the queue with the last.
func (s *session) dequeue() {
	c := &s.backlog[0]
	s.refund(c.cost)
	if c.forKey {
		s.heldBytes -= c.cost
		s.held -= c.cost
	} else {
		s.delayed -= c.cost
	}
	s.backlog = s.backlog[1:]
	if len(s.backlog) > 0 {
		return
	}
	s.queue.sessions--
	if s.queue.sessions == 0 {
		s.unlist(s.queue)
	}
	s.backlog = nil
	s.queue = nil
}

func (s *session) dropBacklog() {
	for len(s.backlog) > 0 {
		s.dequeue()
	}
}

// unlist lets no further session join a queue.
func (d *decrypter) unlist(q *queue) {
	if d.queues[q.server] == q {
		delete(d.queues, q.server)
	}
}

// step applies the oldest held call, and reports false if its key is missing.
func (s *session) step() (done bool) {
	// The caller may be another connection, which must not pay for this one's panic.
	defer func() {
		value := recover()
		if value != nil {
			s.panicked = value
			s.failed = true
			s.release()
			done = true
		}
	}()
	c := &s.backlog[0]
	s.behind = false
	if !s.apply(&c.call) {
		return false
	}
	c.data = nil
	if !s.failed {
		s.dequeue()
	}
	return true
}

// repanic hands a panic that step caught to the assembler, during a call for the connection that caused it.
func (s *session) repanic() {
	value := s.panicked
	if value != nil {
		s.panicked = nil
		panic(value)
	}
}

// retry works through the session's queue as far as the keys now allow.
func (s *session) retry(now time.Time) {
	if s.queue != nil {
		s.redate(now)
		s.keys.poll(now)
		s.queue.advance(now)
	}
	s.repanic()
}

// redate starts the wait again after the clock was set back, which would otherwise lengthen it by as much.
func (s *session) redate(now time.Time) {
	if s.backlog[0].at.Sub(now) <= keyWait {
		return
	}
	for i := range s.backlog {
		if s.backlog[i].at.After(now) {
			s.backlog[i].at = now
		}
	}
}

func (q *queue) advance(now time.Time) {
	for len(q.turns) > 0 {
		s := q.turns[0]
		if s.queue == q && !s.step() {
			since := s.backlog[0].at
			if now.Sub(since) <= keyWait {
				return
			}
			s.fail(noKey, since)
		}
		q.turns[0] = nil
		q.turns = q.turns[1:]
	}
}

// dissolve applies in order all the calls that have their keys, and leaves each other session to wait by itself.
func (d *decrypter) dissolve(q *queue) {
	d.unlist(q)
	for _, s := range q.turns {
		if s.queue == q && !s.step() {
			s.queue = &queue{turns: slices.Repeat([]*session{s}, len(s.backlog)), sessions: 1}
		}
	}
}

// flush reads what can be read of the backlog of a session that cannot wait any longer.
func (s *session) flush(at time.Time) {
	if s.Interest() == capture.Ignored {
		s.dropBacklog()
	}
	if s.queue != nil {
		s.keys.refresh(at)
		s.dissolve(s.queue)
	}
}
