package baseline

import (
	"cmp"
	"slices"
)

// History holds one server's records, folded so that the order of arrival leaves no trace.
type History struct {
	tools map[string]*tool
	// sharers holds this journal's sightings under a version that another definition holds.
	sharers   map[definitionVersion]struct{}
	decisions map[string]struct{}
	// openings holds the earliest sighting of each kind, whose listing is the server's first.
	openings map[Kind]Moment
	// sightings counts this journal's, and variants the definitions that are not a tool's only one.
	sightings, variants int
	// guarded counts the tools that HasReference asks about.
	guarded int
}

type definitionVersion struct {
	definition *definition
	version    string
}

// NewHistory returns the history of a server with no records.
func NewHistory() *History {
	return &History{tools: map[string]*tool{}, openings: map[Kind]Moment{}}
}

// Merge adds records of this server as this journal's own.
func (h *History) Merge(r Records) { h.merge(&r, true) }

// Follow adds a followed source's records of this server. No decision from elsewhere lifts a rejection among them.
func (h *History) Follow(r Records) {
	h.merge(&r, false)
	for _, rejection := range Rejections(r.Decisions) {
		t, d := h.entry(rejection.ToolKey, rejection.Pin)
		before := d.outcome()
		d.vetoed = true
		h.decided(t, d, before)
	}
}

func (h *History) merge(r *Records, own bool) {
	for i := range r.Sightings {
		h.addSighting(&r.Sightings[i], own)
	}
	for i := range r.Comparisons {
		h.Apply(&r.Comparisons[i])
	}
	for i := range r.Decisions {
		h.Apply(&r.Decisions[i])
	}
}

// Apply adds one of this journal's records, and passes over those that no verdict depends on.
func (h *History) Apply(record Record) {
	switch r := record.(type) {
	case *Sighting:
		h.addSighting(r, true)
	case *Summary:
		t, d := h.addSummary(r, true)
		t.holders.expect(len(r.Versions))
		d.Versions = slices.Grow(d.Versions, len(r.Versions))
		for _, version := range r.Versions {
			h.addVersion(t, d, version, true)
		}
	case *Decision:
		h.addDecision(r)
	case *Comparison:
		_, d := h.entry(r.ToolKey, r.Pin)
		held := d.comparison
		if held == nil || cmp.Or(len(r.NewCues)-len(held.NewCues), cmp.Compare(held.LookAlike, r.LookAlike)) > 0 {
			d.comparison = r
		}
	case *Finding:
		h.addFinding(r)
	case *Serving:
		t, d := h.entry(r.ToolKey, r.Pin)
		t.serve(d, r.At.UnixMicro())
	case *Eviction:
		h.evict(r)
	}
}

func (h *History) addSighting(seen *Sighting, own bool) {
	summary := seen.summary(seen.First.UnixMicro())
	t, d := h.addSummary(&summary, own)
	if seen.Version != "" {
		h.addVersion(t, d, seen.Version, own)
	}
}

func (h *History) addSummary(s *Summary, own bool) (*tool, *definition) {
	t, d := h.entry(s.ToolKey, s.Pin)
	if !d.seen {
		t.growth++
	}
	d.absorb(s)
	if own && !d.own {
		h.sightings++
	}
	d.own = d.own || own
	d.followed = d.followed || !own
	if d.Pin == EvictedPin {
		return t, d
	}
	if t.first == nil || d.First.before(t.first.First) {
		t.first = d
	}
	if t.newest == nil || d.Latest > t.newest.Latest {
		t.newest = d
	}
	t.serve(d, s.Latest)
	if opening, ok := h.openings[s.Kind]; !ok || s.First.before(opening) {
		h.openings[s.Kind] = s.First
	}
	h.recount(t)
	return t, d
}

func (h *History) addVersion(t *tool, d *definition, version string, own bool) {
	known := h.hasOwnVersion(t, d, version)
	held := t.holders.of(version)
	if held.definition == nil || held.definition == d {
		t.holders.set(version, holder{d, own || held.own})
	} else {
		held.definition.sharesVersion = true
		d.sharesVersion = true
		if own {
			h.addSharer(d, version)
		}
	}
	if !known {
		t.growth++
	}
	if own && !known {
		d.Versions = append(d.Versions, version)
		// The first version came with the sighting that was counted for the definition.
		h.sightings += min(len(d.Versions)-1, 1)
	}
}

func (h *History) addSharer(d *definition, version string) {
	if h.sharers == nil {
		h.sharers = map[definitionVersion]struct{}{}
	}
	h.sharers[definitionVersion{d, version}] = struct{}{}
}

func (h *History) hasOwnVersion(t *tool, d *definition, version string) bool {
	if held := t.holders.of(version); held.definition == d && held.own {
		return true
	}
	_, shares := h.sharers[definitionVersion{d, version}]
	return shares
}

func (h *History) addDecision(decision *Decision) {
	id := decision.ID()
	if _, known := h.decisions[id]; known {
		return
	}
	if h.decisions == nil {
		h.decisions = map[string]struct{}{}
	}
	h.decisions[id] = struct{}{}
	t, d := h.entry(decision.ToolKey, decision.Pin)
	before := d.outcome()
	d.decisions++
	if d.decision == nil || decision.Overrules(d.decision) {
		d.decision = decision
	}
	h.decided(t, d, before)
}

// addFinding keeps a change that paged from becoming first sight once the records that it paged against are withdrawn.
func (h *History) addFinding(f *Finding) {
	if f.Route != Page || f.Verdict == NewServer || f.Verdict == Rejected {
		return
	}
	t, d := h.entry(f.ToolKey, f.Pin)
	d.pagedAsChange = true
	d.departedFrom = max(d.departedFrom, f.ReferencePin)
	h.recount(t)
}

// decided keeps a tool's approved definitions in step with a change of outcome.
func (h *History) decided(t *tool, d *definition, before Outcome) {
	if d.outcome() == Approve && before != Approve {
		t.approved = append(t.approved, d)
	} else if d.outcome() != Approve && before == Approve {
		t.approved = slices.DeleteFunc(t.approved, func(other *definition) bool { return other == d })
	}
	h.recount(t)
}

// evict forgets a definition, whose versions pass to EvictedPin. One that has since been decided stays.
func (h *History) evict(e *Eviction) {
	t, d := h.find(e.ToolKey, e.Pin)
	if d == nil || t.keeps(d) {
		return
	}
	_, heir := h.entry(e.ToolKey, EvictedPin)
	for _, version := range d.Versions {
		delete(h.sharers, definitionVersion{d, version})
		if t.holders.of(version).definition == d {
			t.holders.set(version, holder{definition: heir})
		}
	}
	if d.own {
		h.sightings -= max(len(d.Versions), 1)
	}
	h.variants--
	t.remove(d)
}

func (h *History) recount(t *tool) {
	if t.guarded {
		h.guarded--
	}
	t.guarded = len(t.approved) > 0 || len(t.references(t.original())) > 0 && t.first.Kind != Instructions
	if t.guarded {
		h.guarded++
	}
}

func (h *History) entry(toolKey, pin string) (*tool, *definition) {
	t, d := h.find(toolKey, pin)
	if d != nil {
		return t, d
	}
	d = &definition{Summary: Summary{ToolKey: toolKey, Pin: pin}}
	if t == nil {
		t = &tool{initial: d}
		h.tools[toolKey] = t
		return t, d
	}
	if t.others == nil {
		t.others = map[string]*definition{}
	}
	t.others[pin] = d
	h.variants++
	return t, d
}

// find returns a tool and its definition, either of which is nil if it has no record.
func (h *History) find(toolKey, pin string) (*tool, *definition) {
	t := h.tools[toolKey]
	if t == nil {
		return nil, nil
	}
	return t, t.definition(pin)
}
