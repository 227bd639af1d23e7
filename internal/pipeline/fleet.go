package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/capture"
)

// maxCues is above the number that a scan gives.
const maxCues = 32

// Lesson is what a tap's event added to the baseline. It stays in memory, and the judge decides when it is safe to store.
type Lesson struct {
	baseline.Records
	// Closed says that the event ended its server's change, and Found that it then joined or opened one.
	Closed, Found bool
	// PagedUntil is when the event's blind spot, having paged, may do so again.
	PagedUntil time.Time
}

// Empty reports whether the event only repeated what was known.
func (l *Lesson) Empty() bool {
	return len(l.Sightings)+len(l.Texts) == 0 && !l.Found && l.PagedUntil.IsZero()
}

// Rejudge feeds the facts of a tap's event, whose digests have been checked, to the verdict, and emits only findings.
// It caps the event's fields in place. Its error is for a store that cannot be read.
func (p *Pipeline) Rejudge(e *emitter.Event) (lesson Lesson, err error) {
	id := p.adopt(e)
	srv := p.server(e.Server)
	if srv.unread {
		return lesson, fmt.Errorf("read the baseline: %w", p.ledger.err)
	}
	closed := len(p.changes.closed)
	taught := p.unrecorded(func() {
		switch {
		case e.Type.Lists():
			p.assess(srv, &id, e, func() string { return p.text(e.Pin) })
		case e.Type == emitter.Definition:
			p.learnText(srv, e)
		case e.Type == emitter.ToolCall:
			p.relayCall(srv, &id, e)
		case e.Type == emitter.BlindSpot && capture.Reason(e.Reason).ServersFault():
			lesson.PagedUntil = p.relaySpot(srv, &id, e)
		}
	})
	lesson.Records, lesson.Found, lesson.Closed = taught.Records, len(taught.Findings) > 0, len(p.changes.closed) > closed
	srv.held = srv.held || !lesson.Empty()
	return lesson, nil
}

// unrecorded returns what work would have had written to the store.
func (p *Pipeline) unrecorded(work func()) baseline.Batch {
	l := &p.ledger
	pending, textBytes := l.batch, l.textBytes
	l.batch = baseline.Batch{}
	work()
	taught := l.batch
	l.batch, l.textBytes = pending, textBytes
	return taught
}

// adopt lays what the tap's operator said of a server over the rules here, which cannot rename it: tool_key covers the name.
func (p *Pipeline) adopt(e *emitter.Event) identity {
	e.Server, e.ToolName, e.ListingID = capText(e.Server, maxServer), capText(e.ToolName, maxName), capText(e.ListingID, maxLabel)
	e.ServerVersion, e.Cues, e.WeakCues = capText(e.ServerVersion, maxVersion), capCues(e.Cues), capCues(e.WeakCues)
	id := *p.identity(address{name: e.Server}, e.Timestamp)
	id.name = e.Server
	id.deployVersion = cmp.Or(capText(baseline.DeployVersion(e.DeployVersion), maxVersion), id.deployVersion)
	id.owner, id.environment = cmp.Or(capText(e.Owner, maxLabel), id.owner), cmp.Or(capText(e.Environment, maxLabel), id.environment)
	id.policy.Dev = id.environment == emitter.Dev
	e.DeployVersion, e.Owner, e.Environment = id.deployVersion, id.owner, id.environment
	return id
}

// capCues folds an excess into one cue, so that padding cannot hide a new one.
func capCues(cues []string) []string {
	if len(cues) > maxCues {
		cues = append(cues[:maxCues-1], "more:"+baseline.Digest(cues[maxCues-1:]...)[:16])
	}
	for i, cue := range cues {
		cues[i] = capText(cue, maxItem)
	}
	return cues
}

// learnText holds a text for the listing event that follows it, or for a sighting that came without one.
func (p *Pipeline) learnText(srv *server, e *emitter.Event) {
	if p.text(e.Pin) != "" {
		return
	}
	p.catalog.texts.put(e.Pin, e.Text, len(e.Text))
	if _, sighted := srv.history.Standing(baseline.Kind(e.Kind), e.ToolKey, e.Pin, baseline.Policy{}); sighted {
		p.ledger.keepText(e.Pin, e.Text)
	}
}

// relay starts the judge's copy of a tap's event, with who was involved and none of the tap's opinion.
func (id *identity) relay(e *emitter.Event) emitter.Event {
	out := id.event(e.Type, e.Timestamp)
	out.DeployVersion, out.ServerVersion = e.DeployVersion, e.ServerVersion
	out.SessionID, out.SessionSource, out.Protocol = capText(e.SessionID, maxLabel), capText(e.SessionSource, maxLabel), capText(e.Protocol, maxLabel)
	out.ClientName, out.ClientVersion = capText(e.ClientName, maxLabel), capText(e.ClientVersion, maxLabel)
	out.ClientAddr, out.ServerAddr = capText(e.ClientAddr, maxLabel), capText(e.ServerAddr, maxLabel)
	return out
}

func (p *Pipeline) relayCall(srv *server, id *identity, e *emitter.Event) {
	use, _ := p.usage.get(usageKey{srv.name, e.Pin, baseline.Tool})
	j := p.recall(srv, id, e.ToolKey, e.Pin, use)
	if j.Route != baseline.Page && (j.Route == baseline.None || !j.Verdict.Drifted()) {
		return
	}
	out := id.relay(e)
	out.ID, out.Kind, out.ToolName, out.ToolKey, out.Pin = p.eventID(e.Type, e.ID), string(baseline.Tool), e.ToolName, e.ToolKey, e.Pin
	out.Inferred = e.Inferred
	setJudgement(&out, &j)
	p.emit(&out)
}

// relaySpot reports the first blind spot of a window, and leaves the counting of repeats to the taps.
func (p *Pipeline) relaySpot(srv *server, id *identity, e *emitter.Event) (pagedUntil time.Time) {
	if id.policy.Dev {
		return pagedUntil
	}
	if len(p.blind) >= maxWindows && !e.Timestamp.Before(p.nextWindow) {
		p.nextWindow = e.Timestamp.Add(lossWindow)
		maps.DeleteFunc(p.blind, func(_ blindKey, w *window) bool { return w.ends.Before(e.Timestamp) })
	}
	out := id.relay(e)
	out.Reason, out.Route, out.Message = e.Reason, id.route(srv.blindRoute()), capText(e.Message, maxMessage)
	emitted := p.stats.Events[emitter.BlindSpot]
	p.spot(&out, e.ID)
	w := p.blind[blindKey{out.Server, out.Reason, out.Route}]
	w.repeats = emitter.Event{}
	if out.Route == string(baseline.Page) && p.stats.Events[emitter.BlindSpot] > emitted {
		pagedUntil = w.ends
	}
	return pagedUntil
}

// Paged restores the window of a blind spot that another judge has paged for.
func (p *Pipeline) Paged(server, reason string, until time.Time) {
	p.blind[blindKey{server, reason, string(baseline.Page)}] = &window{ends: until}
}

// CloseChanges emits the changes that have ended and those of the servers that are due, and returns their findings.
func (p *Pipeline) CloseChanges(due func(server string) bool) (findings []baseline.Finding) {
	// A finding in the store would pass for told, were the judge to lose the partition before its sinks had it.
	p.ledger.on = false
	p.closeChanges(func(srv *server) bool { return due(srv.name) })
	p.ledger.on = true
	for _, c := range p.changes.spooling {
		findings = append(findings, c.findings...)
	}
	p.changes.spooling = nil
	return findings
}

// Release says that the store now holds every lesson about a server.
func (p *Pipeline) Release(server string) {
	if srv := p.servers[server]; srv != nil {
		srv.held = false
	}
}

// Rewind forgets the lessons and the open changes that the store does not hold, so that their events can be read again.
func (p *Pipeline) Rewind() (err error) {
	clear(p.servers)
	clear(p.blind)
	p.changes, p.ledger.resident, p.ledger.unread = changes{}, 0, false
	// The cached texts would keep a replayed definition event from being a lesson again.
	p.catalog = newCatalog()
	if err := p.Save(); err != nil {
		return err
	}
	p.stats.Sightings, err = p.opts.Store.Count()
	return err
}
