// Package enforce holds each message until the engine has judged it, and answers in place of those that may not pass.
package enforce

import (
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"mcptap/baseline"
	"mcptap/internal/engine"
	"mcptap/internal/inline/relay"
	"mcptap/internal/mcp"
)

const (
	reviewEvery = 250 * time.Millisecond
	maxWithheld = 4096
)

// Guard enforces the verdicts on one server, for any number of clients at once.
type Guard struct {
	relay      *relay.Relay
	maxListing int

	// enforcer is set once opened is closed.
	opened   chan struct{}
	enforcer engine.Enforcer

	// withheld holds what waits for approval, and blind the sessions whose last listing of tools was refused.
	withheld *lru.Cache[engine.Withheld, mcp.Origin]
	blind    *lru.Cache[string, *engine.Denial]

	mu      sync.Mutex
	streams map[*Link]struct{}
}

// NewGuard returns a guard whose messages wait for Start.
func NewGuard(cfg mcp.Config, relay *relay.Relay) *Guard {
	g := &Guard{relay: relay, maxListing: cfg.MaxListing, opened: make(chan struct{}), streams: map[*Link]struct{}{}}
	// The only error is for a size below one.
	g.withheld, _ = lru.New[engine.Withheld, mcp.Origin](maxWithheld)
	g.blind, _ = lru.New[string, *engine.Denial](cfg.MaxSessions)
	return g
}

// Start gives the guard its engine, and tells clients of approvals until that closes.
func (g *Guard) Start(e *engine.Engine) {
	g.enforcer = e.Enforcer()
	close(g.opened)
	e.Every(reviewEvery, g.review)
}

// judge asks the engine, and denies in its place if that has not started in time.
func (g *Guard) judge(ask func(engine.Enforcer) *engine.Denial) *engine.Denial {
	select {
	case <-g.opened:
		return ask(g.enforcer)
	case <-time.After(engine.AnswerWait):
		return engine.NoBaseline()
	}
}

// review announces the lists that have a definition to show which they had to withhold.
func (g *Guard) review() {
	if g.withheld.Len() == 0 {
		return
	}
	stale := map[baseline.Kind]bool{}
	for _, w := range g.withheld.Keys() {
		if o, ok := g.withheld.Peek(w); ok && g.enforcer.Releases(&o, w) {
			g.withheld.Remove(w)
			stale[w.Kind] = true
		}
	}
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
