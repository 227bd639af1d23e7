// Package enforce holds each message until the pipeline has judged it, and answers in place of those that may not pass.
package enforce

import (
	"context"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"mcptap/baseline"
	"mcptap/internal/mcp"
	"mcptap/internal/pipeline"
	"mcptap/internal/sensor"
)

const (
	// openWait is how long a message waits for a baseline that is still loading.
	openWait    = 10 * time.Second
	reviewEvery = 250 * time.Millisecond
	maxWithheld = 4096
)

// Guard enforces the verdicts on one server, for any number of clients at once.
type Guard struct {
	relay      *sensor.Relay
	maxListing int

	opened chan struct{}
	sensor *sensor.Sensor

	// withheld holds what waits for approval, and blind the sessions whose last listing of tools was refused.
	withheld *lru.Cache[pipeline.Withheld, mcp.Origin]
	blind    *lru.Cache[string, *pipeline.Denial]

	mu      sync.Mutex
	streams map[*Link]struct{}
}

// NewGuard returns a guard whose messages wait for Start.
func NewGuard(cfg mcp.Config, relay *sensor.Relay) *Guard {
	g := &Guard{relay: relay, maxListing: cfg.MaxListing, opened: make(chan struct{}), streams: map[*Link]struct{}{}}
	// The only error is for a size below one.
	g.withheld, _ = lru.New[pipeline.Withheld, mcp.Origin](maxWithheld)
	g.blind, _ = lru.New[string, *pipeline.Denial](cfg.MaxSessions)
	return g
}

// Start gives the guard its sensor, and tells clients of approvals until ctx ends.
func (g *Guard) Start(ctx context.Context, s *sensor.Sensor) {
	g.sensor = s
	close(g.opened)
	go func() {
		for ticks := time.Tick(reviewEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				g.review()
			}
		}
	}()
}

// judge asks the pipeline, and denies in its place while there is no whole baseline.
func (g *Guard) judge(o *mcp.Origin, ask func(*pipeline.Pipeline) *pipeline.Denial) (denial *pipeline.Denial) {
	select {
	case <-g.opened:
	case <-time.After(openWait):
		return pipeline.NoBaseline()
	}
	g.sensor.Judge(func(p *pipeline.Pipeline) {
		if g.sensor.Unread() {
			denial = p.Refuse(o, pipeline.NoBaseline())
		} else {
			denial = ask(p)
		}
	})
	return denial
}

// review announces the lists that have a definition to show which they had to withhold.
func (g *Guard) review() {
	if g.withheld.Len() == 0 {
		return
	}
	stale := map[baseline.Kind]bool{}
	g.sensor.Judge(func(p *pipeline.Pipeline) {
		for _, w := range g.withheld.Keys() {
			if o, ok := g.withheld.Peek(w); ok && p.Releases(&o, w) {
				g.withheld.Remove(w)
				stale[w.Kind] = true
			}
		}
	})
	g.mu.Lock()
	defer g.mu.Unlock()
	for l := range g.streams {
		for kind := range stale {
			l.announce(kind)
		}
	}
}

// stream returns the open HTTP+SSE stream of a session, if it has one.
func (g *Guard) stream(session string) *Outlet {
	g.mu.Lock()
	defer g.mu.Unlock()
	for l := range g.streams {
		if l.answersFor == session {
			return l.outlet
		}
	}
	return nil
}
