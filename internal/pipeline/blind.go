package pipeline

import (
	"cmp"
	"slices"
	"time"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/capture"
	"mcptap/internal/mcp"
)

// A blind spot is reported at once, and its repeats as one count when the window ends.
const (
	lossWindow    = 5 * time.Minute
	lastingWindow = time.Hour
	maxWindows    = 10_000
)

type blindKey struct{ server, reason, route string }

type window struct {
	ends time.Time
	// repeats is the latest repeat, carrying their count.
	repeats emitter.Event
}

// BlindSpot routes traffic that could not be read by who is to blame for it.
func (p *Pipeline) BlindSpot(b *mcp.BlindSpot) {
	id, route := p.identify(&b.Origin), baseline.Coverage
	switch {
	case b.Reason.ServersFault() && !b.ByClient:
		route = p.server(id.name).blindRoute()
	case b.Reason == capture.Encrypted:
		// Most encrypted connections are not MCP, let alone the server that the operator named.
		if p.cfg.ServerPort == 0 {
			id = p.identity(address{name: b.Server}, b.Time)
		}
	}
	e := id.observed(emitter.BlindSpot, &b.Origin)
	e.Reason, e.Route, e.Message = string(b.Reason), id.route(route), b.Detail
	p.spot(&e, b.Position)
}

// blindRoute is the route of a blind spot that the server's own bytes caused.
func (s *server) blindRoute() baseline.Route {
	if s.history.HasReference() {
		return baseline.Page
	}
	return baseline.Review
}

func (p *Pipeline) spot(e *emitter.Event, position string) {
	p.stats.BlindSpots[e.Reason]++
	key := blindKey{e.Server, e.Reason, e.Route}
	if p.blind[key] == nil && len(p.blind) >= maxWindows && e.Route != string(baseline.Page) {
		p.stats.Discards["blind_spot_server"]++
		key.server, *e = "", emitter.Event{Type: e.Type, Timestamp: e.Timestamp, Reason: e.Reason, Route: e.Route, Message: "too many servers have blind spots to name each"}
	}
	w := p.blind[key]
	if w != nil && !e.Timestamp.Before(w.ends) {
		p.closeWindow(key)
		w = nil
	}
	if w != nil {
		e.Count = w.repeats.Count + 1
		e.ID = p.eventID(e.Type, position, key.server, key.reason, key.route, "repeats")
		w.repeats = *e
		return
	}
	length := lastingWindow
	if e.Route == string(baseline.Coverage) && e.Reason != string(capture.Encrypted) {
		length = lossWindow
	}
	p.blind[key] = &window{ends: e.Timestamp.Add(length)}
	if len(p.blind) == 1 || p.blind[key].ends.Before(p.nextWindow) {
		p.nextWindow = p.blind[key].ends
	}
	e.ID, e.Count = p.eventID(e.Type, position, key.server, key.reason, key.route), 1
	p.emit(e)
}

// closeWindows ends the windows that are due.
func (p *Pipeline) closeWindows(due func(ends time.Time) bool) {
	if len(p.blind) == 0 || !due(p.nextWindow) {
		return
	}
	p.nextWindow = p.now.Add(lastingWindow)
	var keys []blindKey
	for key, w := range p.blind {
		if due(w.ends) {
			keys = append(keys, key)
		} else if w.ends.Before(p.nextWindow) {
			p.nextWindow = w.ends
		}
	}
	slices.SortFunc(keys, func(a, b blindKey) int {
		return cmp.Or(cmp.Compare(a.server, b.server), cmp.Compare(a.reason, b.reason), cmp.Compare(a.route, b.route))
	})
	for _, key := range keys {
		p.closeWindow(key)
	}
}

// closeWindow counts the repeats without a second page, since the first of the window has sent it.
func (p *Pipeline) closeWindow(key blindKey) {
	if repeats := &p.blind[key].repeats; repeats.Count > 0 {
		if repeats.Route == string(baseline.Page) {
			repeats.Route = string(baseline.Review)
		}
		p.emit(repeats)
	}
	delete(p.blind, key)
}
