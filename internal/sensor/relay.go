package sensor

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"mcptap/internal/capture"
	"mcptap/internal/mcp"
	"mcptap/internal/pipeline"
)

const (
	// observationSize is about what a queued observation takes besides its text.
	observationSize = 400
	// callBytes bounds the queued calls apart from the rest, so that no flood of them costs a listing its place.
	callBytes  = 16 << 20
	adoptEvery = 20 * time.Second
)

// Relay decodes traffic in its own path and queues the observations, so that no store or sink can hold the traffic up.
// It works before its sensor is open, and is safe for concurrent use.
type Relay struct {
	log zerolog.Logger

	mu      sync.Mutex
	budget  *capture.Budget
	decoder *mcp.Decoder
	queue   queue
	panics  uint64
}

// NewRelay returns a relay to give to Open.
func NewRelay(cfg Config, log zerolog.Logger) *Relay {
	r := &Relay{log: log, budget: capture.NewBudget(cfg.Capture.MaxBuffered)}
	r.queue = queue{limit: 2*cfg.Decode.MaxListing + callBytes, wake: make(chan struct{}, 1)}
	r.decoder = mcp.NewDecoder(cfg.Decode, r.budget, &r.queue)
	return r
}

// Decode runs f with the decoder to itself, and reports whether all that f gave it could be read, and only one way.
func (r *Relay) Decode(f func(d *mcp.Decoder, now time.Time)) (readable bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer func() {
		if recover() != nil {
			// The panic's value may quote the traffic.
			r.log.Warn().Msg("the decoder failed on a message")
			r.panics++
			r.queue.lose(&r.queue.latest, capture.Undecodable, "the decoder failed on a message")
		}
	}()
	r.queue.faulty = false
	f(r.decoder, time.Now())
	return !r.queue.faulty
}

// queue is an mcp.Observer that keeps what it is given for another.
type queue struct {
	waiting             []func(mcp.Observer)
	size, calls, limit  int
	wake                chan struct{}
	faulty, hasListings bool
	latest              mcp.Origin
	// lost stands for all that found no room since the queue was last emptied.
	lost      *mcp.BlindSpot
	overflows uint64
}

func (q *queue) Listing(l *mcp.Listing) {
	if q.faulty = q.faulty || l.Ambiguous; q.admit(&l.Origin, len(l.Items)) {
		kept := *l
		if q.hasListings = true; !l.Lasting {
			kept.Items = bytes.Clone(l.Items)
		}
		q.waiting = append(q.waiting, func(o mcp.Observer) { o.Listing(&kept) })
	}
}

func (q *queue) Instructions(in *mcp.Instructions) {
	if q.faulty = q.faulty || in.Ambiguous; q.admit(&in.Origin, len(in.Value)) {
		kept := *in
		kept.Value, q.hasListings = bytes.Clone(in.Value), true
		q.waiting = append(q.waiting, func(o mcp.Observer) { o.Instructions(&kept) })
	}
}

func (q *queue) ListChanged(n *mcp.ListChanged) {
	if kept := *n; q.admit(&n.Origin, 0) {
		q.waiting = append(q.waiting, func(o mcp.Observer) { o.ListChanged(&kept) })
	}
}

func (q *queue) BlindSpot(b *mcp.BlindSpot) {
	q.faulty = q.faulty || b.Reason.ServersFault()
	if kept := *b; q.admit(&b.Origin, 0) {
		q.waiting = append(q.waiting, func(o mcp.Observer) { o.BlindSpot(&kept) })
	}
}

// Call leaves a few calls for the sensor's next round, which spares each of them the waking of a thread.
func (q *queue) Call(c *mcp.Call) {
	if q.calls >= callBytes {
		q.overflows++
		q.lose(&c.Origin, capture.Gap, "calls came faster than they could be judged")
		return
	}
	kept := *c
	q.waiting = append(q.waiting, func(o mcp.Observer) { o.Call(&kept) })
	if q.calls += observationSize + len(c.Tool); q.calls > callBytes/64 {
		q.signal()
	}
}

// admit blames the server for a full queue, since it could fill it to hide a change.
func (q *queue) admit(o *mcp.Origin, size int) bool {
	q.signal()
	if q.latest = *o; q.size+size+observationSize > q.limit {
		q.overflows++
		q.lose(o, capture.OverLimit, "messages came faster than they could be judged")
		return false
	}
	q.size += size + observationSize
	return true
}

func (q *queue) lose(o *mcp.Origin, reason capture.Reason, detail string) {
	if q.faulty = true; q.lost == nil || q.lost.Reason == capture.Gap {
		q.lost = &mcp.BlindSpot{Origin: *o, Reason: reason, Detail: detail}
		q.lost.Time = time.Now()
	}
}

func (q *queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// followRelay judges the relay's observations as they come, and reports the changes that a killed neighbour left.
func (s *Sensor) followRelay(ctx context.Context) {
	r := s.opts.Relay
	s.every(ctx, adoptEvery, func() { s.Judge(func(p *pipeline.Pipeline) { p.Adopt(time.Now()) }) })
	s.chores.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-r.queue.wake:
				s.Judge(func(*pipeline.Pipeline) {})
			}
		}
	})
}

// catchUp is called with the sensor's lock, which is always taken before the relay's.
func (s *Sensor) catchUp() {
	r := s.opts.Relay
	if r == nil {
		return
	}
	r.mu.Lock()
	q := &r.queue
	taken := *q
	q.waiting, q.size, q.calls, q.lost, q.hasListings = nil, 0, 0, nil, false
	r.mu.Unlock()
	if s.opts.Deployed != nil && taken.hasListings {
		s.pipeline.Deployed(s.opts.Deployed())
	}
	for _, observe := range taken.waiting {
		observe(s.pipeline)
	}
	if taken.lost != nil {
		s.pipeline.BlindSpot(taken.lost)
	}
	if taken.hasListings {
		// A client may kill the process the moment that it has its listing.
		s.pipeline.SaveFindings()
	}
}

// withDecoder is called with the sensor's lock, and gives f the decoder that reads the traffic.
func (s *Sensor) withDecoder(f func(*mcp.Decoder)) {
	if r := s.opts.Relay; r != nil {
		r.Decode(func(d *mcp.Decoder, _ time.Time) { f(d) })
	} else {
		f(s.decoder)
	}
}

func (r *Relay) report(stats *Stats) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats.Decode, stats.Buffered = r.decoder.Stats(), r.budget.Used()
	stats.Decode.Discards["queue_full"], stats.Decode.Discards["decoder_failed"] = r.queue.overflows, r.panics
}
