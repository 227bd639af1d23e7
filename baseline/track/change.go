package track

import (
	"slices"
	"time"

	"mcptap/baseline"
)

// A change gathers until it has been quiet, but a server that never pauses must not put off its page.
const (
	quietTime   = 2 * time.Second
	longestTime = 30 * time.Second
	maxFindings = 50_000
	// ClockStep is how far time must go back to be a clock that was reset, for which a page must not wait.
	ClockStep = time.Minute
)

// gathering is the findings that will make one change.
type gathering struct {
	findings        []*baseline.Finding
	opened, changed time.Time
	// serverVersion is as of the latest finding, since the listing that closes a change may have another.
	serverVersion string
}

func (g *gathering) deadline() time.Time {
	return earliest(g.changed.Add(quietTime), g.opened.Add(longestTime))
}

func (g *gathering) endsBy(now time.Time) bool {
	return len(g.findings) >= maxFindings || len(g.findings) > 0 && !now.Before(g.deadline())
}

func (g *gathering) add(f *baseline.Finding) {
	if len(g.findings) == 0 {
		g.opened = f.At
	}
	g.changed = f.At
	g.findings = append(g.findings, f)
}

// close returns the findings, the gravest first and each with their change's id, and starts afresh.
func (g *gathering) close() []baseline.Finding {
	slices.SortFunc(g.findings, gravestFirst)
	closed := make([]baseline.Finding, len(g.findings))
	for i, f := range g.findings {
		closed[i] = *f
	}
	id := baseline.ChangeID(closed[0].Server, closed)
	for i := range closed {
		closed[i].ChangeID = id
	}
	*g = gathering{}
	return closed
}

// Gather splits a server's findings, which are in order of time, into the changes that a tap would have made of them.
func Gather(findings []baseline.Finding) (changes [][]baseline.Finding) {
	var g gathering
	for i := range findings {
		if g.endsBy(findings[i].At) {
			changes = append(changes, g.close())
		}
		g.add(&findings[i])
	}
	if len(findings) > 0 {
		changes = append(changes, g.close())
	}
	return changes
}

// find adds a finding to the server's change, if it is news.
func (st step) find(f *baseline.Finding) {
	if !st.isNews(f) {
		return
	}
	if st.change.endsBy(f.At) {
		st.closeChange()
	}
	st.record(f)
	st.change.add(f)
	st.change.serverVersion = st.serverVersion
}

// Gathering reports whether the server has a change that has not been reported yet.
func (s *Server) Gathering() bool { return len(s.change.findings) > 0 }

// CloseChange reports the change that is gathering without waiting for it to come to rest, so that it has an id.
func (s *Server) CloseChange(out *Result) { step{s, out}.closeChange() }

func (st step) closeChange() {
	if st.Gathering() {
		serverVersion := st.change.serverVersion
		st.announce(st.change.close(), serverVersion)
	}
}

func (st step) announce(findings []baseline.Finding, serverVersion string) {
	st.recordFindings(findings)
	e := st.settings.drift(findings)
	e.ServerVersion = serverVersion
	st.emit(&e)
	st.out.Announced = append(st.out.Announced, Announcement{findings: findings})
}

// recordFindings evicts again what was evicted while the change gathered. A store spares a finding until it is reported.
func (st step) recordFindings(findings []baseline.Finding) {
	for i := range findings {
		st.record(&findings[i])
	}
	for i := range findings {
		f := &findings[i]
		if st.history.Tool(f.ToolKey).Definition(f.Pin) == nil {
			st.record(&baseline.Eviction{ToolKey: f.ToolKey, Pin: f.Pin})
		}
	}
}

// Reported records that an event would now survive a crash.
func (s *Server) Reported(a Announcement, out *Result) {
	st := step{s, out}
	if a.window != nil {
		st.record(a.window)
	}
	reported := slices.Clone(a.findings)
	for i := range reported {
		reported[i].Reported = true
	}
	st.recordFindings(reported)
}

// Adopt reports the findings that a process stored and did not live to report, under the ids that it would have given.
func (s *Server) Adopt(findings []baseline.Finding, settings *Settings, out *Result) {
	if s.settings == nil {
		s.settings = settings
		s.now = findings[0].At
	}
	var changes []*gathering
	byID := map[string]*gathering{}
	for i := range findings {
		f := &findings[i]
		if byID[f.ChangeID] == nil {
			byID[f.ChangeID] = new(gathering)
			changes = append(changes, byID[f.ChangeID])
		}
		byID[f.ChangeID].add(f)
	}
	for _, g := range changes {
		step{s, out}.announce(g.close(), "")
	}
}
