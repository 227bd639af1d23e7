// Package relay is the source that decodes traffic in its own path for an engine, and takes its time from the clock.
package relay

import (
	"sync"
	"time"

	"github.com/rs/zerolog"

	"mcptap/internal/capture"
	"mcptap/internal/engine"
	"mcptap/internal/mcp"
)

const tickEvery = 250 * time.Millisecond

// Relay puts its observations in a queue, and so works before the engine exists. It is safe for concurrent use.
type Relay struct {
	queue *engine.Queue
	log   zerolog.Logger
	facts *engine.FactKeeper

	mu      sync.Mutex
	budget  *capture.Budget
	decoder *mcp.Decoder
	panics  uint64
}

// New returns a relay that feeds a queue.
func New(cfg engine.Config, queue *engine.Queue, log zerolog.Logger) *Relay {
	r := &Relay{queue: queue, log: log, budget: capture.NewBudget(cfg.Capture.MaxBuffered)}
	r.decoder = mcp.NewDecoder(cfg.Decode, r.budget, queue.Observer())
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
			r.queue.Fail("the decoder failed on a message")
		}
	}()
	before, _ := r.queue.Counts()
	f(r.decoder, time.Now())
	after, _ := r.queue.Counts()
	return after == before
}

func (r *Relay) withDecoder(work func(*mcp.Decoder)) {
	r.Decode(func(d *mcp.Decoder, _ time.Time) { work(d) })
}

// Attach makes the relay the source of the engine that takes from its queue, once that has started.
func (r *Relay) Attach(e *engine.Engine) {
	e.Attach(r)
	e.Every(tickEvery, func() {
		r.Decode((*mcp.Decoder).Tick)
		e.Advance(time.Now())
	})
}

// KeepFacts carries the sessions' server versions over a restart.
func (r *Relay) KeepFacts(e *engine.Engine) { r.facts = e.KeepFacts(r.withDecoder) }

// End implements engine.Traffic.
func (r *Relay) End() {
	r.facts.Save()
	r.withDecoder((*mcp.Decoder).Close)
}

// Report implements engine.Traffic.
func (r *Relay) Report(stats *engine.Stats) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats.Decode = r.decoder.Stats()
	stats.Buffered = r.budget.Used()
	_, stats.Decode.Discards["queue_full"] = r.queue.Counts()
	stats.Decode.Discards["decoder_failed"] = r.panics
}
