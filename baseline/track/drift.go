package track

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"mcptap/baseline"
	"mcptap/emitter"
)

// namedTools is how many of a change's tools its event names.
const namedTools = 10

// drift returns the one event for a change.
func (s *Settings) drift(all []baseline.Finding) emitter.Event {
	findings := gravestFirst(all)
	lead := &findings[0]
	e := s.event(emitter.Drift, lead.At)
	e.ChangeID = lead.ChangeID
	e.Recipe = baseline.Recipe
	e.Verdict = string(lead.Verdict)
	e.Route = string(lead.Route)
	e.Reasons = baseline.Reasons(findings)
	e.Reference = string(lead.Reference)
	e.DeployVersion = s.Rule.DeployVersion
	e.Version = cmp.Or(lead.Version, baseline.UnknownVersion)
	if lead.Verdict.Drifted() {
		e.PreviousVersion = cmp.Or(lead.PreviousVersion, baseline.UnknownVersion)
	}
	e.Count = len(findings)
	e.Message = baseline.Cap(baseline.Explain(findings), baseline.MaxMessage)

	decisions := 0
	for i := range findings {
		addToDrift(&e, &findings[i])
		decisions += findings[i].Decisions
	}
	for _, list := range []*[]string{&e.RemovedTools, &e.Cues, &e.WeakCues, &e.ChangedPaths} {
		slices.Sort(*list)
		*list = baseline.CapList(slices.Compact(*list))
	}
	e.ID = s.EventID(emitter.Drift, e.ChangeID, e.Route, strconv.Itoa(decisions))
	return e
}

func addToDrift(e *emitter.Event, f *baseline.Finding) {
	if f.At.After(e.Timestamp) {
		e.Timestamp = f.At
	}
	name := baseline.Cap(f.Name, baseline.MaxItem)
	if name == "" {
		name = "(" + string(f.Kind) + ")"
	}
	if len(e.Tools) < namedTools && !slices.Contains(e.Tools, name) {
		e.Tools = append(e.Tools, name)
	}
	if f.Verdict == baseline.Removed {
		e.RemovedTools = append(e.RemovedTools, name)
	}
	e.LookAlike = cmp.Or(e.LookAlike, f.LookAlike)
	e.Cues = append(e.Cues, f.NewCues...)
	e.WeakCues = append(e.WeakCues, f.WeakCues...)
	e.ChangedPaths = append(e.ChangedPaths, f.Paths...)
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
	seen := make(map[definitionKey]bool, len(order))
	for _, f := range order {
		if key := (definitionKey{f.ToolKey, f.Pin}); !seen[key] {
			seen[key] = true
			sorted = append(sorted, *f)
		}
	}
	return sorted
}
