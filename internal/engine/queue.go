package engine

import (
	"sync"
	"time"

	"mcptap/internal/capture"
	"mcptap/internal/mcp"
)

// callBytes bounds the queued calls apart from the rest, so that no flood of them costs a listing its place.
const callBytes = 16 << 20

// Queue keeps observations for an engine, so that no store or sink can hold up the traffic that they come from.
//
// It works before the engine exists. What a server says is also saved in the inbox at once, where the next process
// finds it should this one end first. It is safe for concurrent use.
type Queue struct {
	// Deployed, if set before the first observation, finds the server's version once that has spoken.
	Deployed func() string

	parts Parts
	wake  chan struct{}

	mu      sync.Mutex
	names   *names
	waiting []*observation
	// The first saved of those that wait are in the letters that receipts are for.
	saved              int
	receipts           []*receipt
	size, calls, limit int
	latest             mcp.Origin
	// called holds the calls that have been saved since the server last said something else.
	called map[callKey]struct{}
	// lost stands for all that found no room since the queue was last emptied.
	lost              *observation
	faults, overflows uint64
}

// maxCalled bounds the calls that are remembered, past which they are saved again.
const maxCalled = 4096

type callKey struct{ sessionID, tool string }

// NewQueue returns an empty queue for an engine that will have the given inbox, sources and queues.
func NewQueue(cfg Config, parts Parts) (*Queue, error) {
	q := &Queue{parts: parts, limit: 2*cfg.Decode.MaxListing + callBytes, wake: make(chan struct{}, 1)}
	return q, q.reconfigure(cfg.Tracking)
}

func (q *Queue) reconfigure(cfg Tracking) error {
	names, err := newNames(cfg, "", nil)
	if err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.names = names
	return nil
}

// Observer returns where a decoder's observations go.
func (q *Queue) Observer() mcp.Observer { return observer(q.add) }

func (q *Queue) add(o *observation) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if o.Call != nil {
		q.addCall(o)
		return
	}
	defer signal(q.wake)
	q.called = nil
	if isFaulty(o) {
		q.faults++
	}
	q.latest = *o.origin()
	if q.size+o.size() > q.limit {
		q.overflows++
		// The server is blamed, since it could fill the queue to hide a change.
		q.lose(o.origin(), capture.OverLimit, "messages came faster than they could be judged")
		return
	}
	if q.Deployed != nil && (o.Listing != nil || o.Instructions != nil) {
		q.names.setInstalled(q.Deployed())
	}
	q.size += o.size()
	q.push(o)
	q.save()
}

// addCall leaves a few calls for the engine's next round, which spares each of them the waking of a thread.
func (q *Queue) addCall(o *observation) {
	if q.calls >= callBytes {
		q.overflows++
		q.lose(o.origin(), capture.Gap, "calls came faster than they could be judged")
		return
	}
	q.calls += o.size()
	q.push(o)
	q.saveIfFirst(o.Call)
	if q.calls > callBytes/64 {
		signal(q.wake)
	}
}

// saveIfFirst saves a call that makes an event, since the process may end after the engine has taken it.
func (q *Queue) saveIfFirst(c *mcp.Call) {
	key := callKey{c.SessionID, c.Tool}
	_, saved := q.called[key]
	if saved {
		return
	}
	if q.called == nil || len(q.called) >= maxCalled {
		q.called = map[callKey]struct{}{}
	}
	q.called[key] = struct{}{}
	q.save()
}

func (q *Queue) push(o *observation) {
	o.detach()
	o.identify(q.names)
	q.waiting = append(q.waiting, o)
}

// isFaulty goes by the reason alone, since enforcement refuses what a client has spoilt too.
func isFaulty(o *observation) bool {
	return o.Listing != nil && o.Listing.Ambiguous || o.Instructions != nil && o.Instructions.Ambiguous ||
		o.BlindSpot != nil && o.BlindSpot.Reason.ServersFault()
}

func (q *Queue) lose(o *mcp.Origin, reason capture.Reason, detail string) {
	q.faults++
	if q.lost == nil || q.lost.BlindSpot.Reason == capture.Gap {
		q.lost = &observation{BlindSpot: &mcp.BlindSpot{Origin: *o, Reason: reason, Detail: detail}}
		q.lost.BlindSpot.Time = time.Now()
	}
}

// Fail reports that the decoder itself failed on a message.
func (q *Queue) Fail(detail string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lose(&q.latest, capture.Undecodable, detail)
}

// Counts returns how many messages could not be read, or only in more than one way, and how many of those found no room.
func (q *Queue) Counts() (faults, overflows uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.faults, q.overflows
}

// Save puts the calls that wait in the inbox too, when the process is about to end.
func (q *Queue) Save() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pushLost()
	q.save()
}

func (q *Queue) pushLost() {
	if q.lost != nil {
		q.push(q.lost)
		q.lost = nil
	}
}

// save may fail, as on a full disk. The engine then pages at its end for whatever it has not recorded.
func (q *Queue) save() {
	if q.parts.Inbox == nil || q.saved == len(q.waiting) {
		return
	}
	if r, err := putLetter(&q.parts, q.waiting[q.saved:]); err == nil {
		q.receipts = append(q.receipts, r)
	}
	q.saved = len(q.waiting)
}

func (q *Queue) take() ([]*observation, []*receipt) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pushLost()
	waiting := q.waiting
	receipts := q.receipts
	q.waiting = nil
	q.receipts = nil
	q.saved = 0
	q.size = 0
	q.calls = 0
	return waiting, receipts
}

// CatchUp judges all that has been queued so far.
func (e *Engine) CatchUp() { e.locked(e.takeQueued) }

func (e *Engine) takeQueued(s *shard) {
	if e.parts.Queue == nil {
		return
	}
	observations, receipts := e.parts.Queue.take()
	e.adopter.receipts = append(e.adopter.receipts, receipts...)
	for _, o := range observations {
		s.observe(o)
	}
}
