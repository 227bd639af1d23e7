package pipeline

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcptap/baseline"
	"mcptap/emitter"
)

// A crowd of gathering changes is not looked through after every batch of packets.
const (
	fewChanges = 16
	sweepEvery = 100 * time.Millisecond
)

// changes holds the changes on their way from gathering to reported.
type changes struct {
	gathering []*server
	swept     time.Time
	closed    []change
	// spooling holds those whose drift event may not yet survive a crash.
	spooling []change
}

type change struct {
	findings []baseline.Finding
	about    about
	// mark is the output's count of events once the drift event is among them.
	mark uint64
}

// about is what a drift event takes from the observation, beyond what the findings keep.
type about struct {
	serverVersion, deployVersion, owner, environment string
}

func (s *server) quiet(now time.Time) bool {
	return baseline.ChangeCloses(s.opened, s.changed, now)
}

// find adds a finding to its server's change, if it is news.
func (p *Pipeline) find(srv *server, e *emitter.Event, f *baseline.Finding, text func() string) {
	if !srv.tell(f) {
		return
	}
	f.Paths = p.paths(f.ReferencePin, text)
	if len(srv.open) == 0 {
		p.changes.gathering = append(p.changes.gathering, srv)
	} else if srv.quiet(f.At) {
		p.closeChange(srv)
	}
	if len(srv.open) == 0 {
		srv.opened = f.At
	}
	srv.open, srv.changed = append(srv.open, *f), f.At
	srv.about = about{e.ServerVersion, e.DeployVersion, e.Owner, e.Environment}
	p.ledger.note(*f)
}

func (p *Pipeline) closeChange(srv *server) {
	id := baseline.ChangeID(srv.name, srv.open)
	for i := range srv.open {
		srv.open[i].ChangeID = id
	}
	p.ledger.note(srv.open...)
	srv.file(srv.open)
	p.changes.closed = append(p.changes.closed, change{findings: srv.open, about: srv.about})
	srv.open = nil
}

// closeChanges stores the changes that are due, and then spools them even if the store failed.
// Where writes run aside, it leaves both to Sync.
func (p *Pipeline) closeChanges(due func(*server) bool) {
	p.changes.gathering = slices.DeleteFunc(p.changes.gathering, func(srv *server) bool {
		if !due(srv) {
			return false
		}
		p.closeChange(srv)
		return true
	})
	if len(p.changes.closed) > 0 && (p.opts.Aside == nil || !p.ledger.on) {
		p.flush(0, inPlace)
		p.announce(len(p.changes.closed))
	}
}

// announce spools the first n of the closed changes.
func (p *Pipeline) announce(n int) {
	for _, c := range p.changes.closed[:n] {
		e := p.drift(&c)
		p.emit(&e)
		p.stats.Changes[baseline.Route(e.Route)]++
		if c.mark = p.opts.Out.Appended(); p.opts.Store != nil {
			p.changes.spooling = append(p.changes.spooling, c)
		}
	}
	p.changes.closed = slices.Delete(p.changes.closed, 0, n)
}

// markReported notes the changes whose events are now safe.
func (p *Pipeline) markReported() {
	durable := p.opts.Out.Durable()
	p.changes.spooling = slices.DeleteFunc(p.changes.spooling, func(c change) bool {
		if c.mark > durable {
			return false
		}
		for i := range c.findings {
			c.findings[i].Reported = true
		}
		p.ledger.note(c.findings...)
		return true
	})
}

// reopen closes the changes that an earlier run left gathering, and emits them with those that it did not spool.
func (p *Pipeline) reopen(findings []baseline.Finding) {
	byChange := map[[2]string]*server{}
	for _, f := range findings {
		srv := byChange[[2]string{f.Server, f.ChangeID}]
		if srv == nil {
			id := p.identity(address{name: f.Server}, f.At)
			srv = &server{name: f.Server, told: map[toldKey]report{}, about: about{owner: id.owner, environment: id.environment}}
			byChange[[2]string{f.Server, f.ChangeID}] = srv
			p.changes.gathering = append(p.changes.gathering, srv)
		}
		srv.open = append(srv.open, f)
	}
	p.closeChanges(func(*server) bool { return true })
}

func (p *Pipeline) drift(c *change) emitter.Event {
	findings := gravestFirst(c.findings)
	lead := &findings[0]
	e := emitter.Event{
		Type: emitter.Drift, Server: lead.Server, ChangeID: lead.ChangeID, Recipe: baseline.Recipe,
		Verdict: string(lead.Verdict), Route: string(lead.Route), Reasons: baseline.Reasons(findings), Reference: string(lead.Reference),
		Version: cmp.Or(lead.Version, baseline.UnknownVersion), PreviousVersion: lead.PreviousVersion,
		ServerVersion: c.about.serverVersion, DeployVersion: c.about.deployVersion, Owner: c.about.owner, Environment: c.about.environment,
		Count: len(findings), Message: capText(baseline.Explain(findings), maxMessage),
	}
	if lead.Verdict.Drifted() && e.PreviousVersion == "" {
		e.PreviousVersion = baseline.UnknownVersion
	}
	reopened := 0
	for i := range findings {
		f := &findings[i]
		reopened += f.Decisions
		if f.At.After(e.Timestamp) {
			e.Timestamp = f.At
		}
		name := capText(cmp.Or(f.Name, "("+string(f.Kind)+")"), maxItem)
		if len(e.Tools) < firstTools && !slices.Contains(e.Tools, name) {
			e.Tools = append(e.Tools, name)
		}
		if f.Verdict == baseline.Removed {
			e.RemovedTools = append(e.RemovedTools, name)
		}
		e.Cues, e.WeakCues, e.ChangedPaths = append(e.Cues, f.NewCues...), append(e.WeakCues, f.WeakCues...), append(e.ChangedPaths, f.Paths...)
	}
	for _, list := range []*[]string{&e.RemovedTools, &e.Cues, &e.WeakCues, &e.ChangedPaths} {
		slices.Sort(*list)
		*list = capList(slices.Compact(*list))
	}
	e.ID = p.eventID(emitter.Drift, e.ChangeID, e.Route, strconv.Itoa(reopened))
	return e
}

// gravestFirst returns one finding for each definition, in an order that does not depend on their arrival.
func gravestFirst(findings []baseline.Finding) []baseline.Finding {
	order := make([]*baseline.Finding, len(findings))
	for i := range findings {
		order[i] = &findings[i]
	}
	slices.SortFunc(order, func(a, b *baseline.Finding) int {
		return cmp.Or(a.Rank(b), strings.Compare(string(b.Kind), string(a.Kind)), strings.Compare(a.Name, b.Name), strings.Compare(a.Pin, b.Pin))
	})
	sorted := make([]baseline.Finding, 0, len(order))
	seen := make(map[[2]string]bool, len(order))
	for _, f := range order {
		if key := [2]string{f.ToolKey, f.Pin}; !seen[key] {
			sorted, seen[key] = append(sorted, *f), true
		}
	}
	return sorted
}
