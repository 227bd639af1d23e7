package track

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mcptap/baseline"
	"mcptap/emitter"
)

// namedTools is how many of a change's tools its event names.
const namedTools = 10

// drift returns the one event for a change, whose gravest finding comes first.
func (s *Settings) drift(all []baseline.Finding) emitter.Event {
	findings := firstOfEach(all)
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

// gravestFirst orders findings so that their arrival does not decide which one leads.
func gravestFirst(a, b *baseline.Finding) int {
	if order := a.Rank(b); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(string(b.Kind), string(a.Kind)), strings.Compare(a.Name, b.Name), strings.Compare(a.Pin, b.Pin))
}

// firstOfEach returns the first finding of each definition. Few changes have a second, so only those are copied.
func firstOfEach(findings []baseline.Finding) []baseline.Finding {
	first := make(map[definitionKey]int, len(findings))
	for i := range slices.Backward(findings) {
		first[definitionKey{findings[i].ToolKey, findings[i].Pin}] = i
	}
	if len(first) == len(findings) {
		return findings
	}
	distinct := make([]baseline.Finding, 0, len(first))
	for _, i := range slices.Sorted(maps.Values(first)) {
		distinct = append(distinct, findings[i])
	}
	return distinct
}
