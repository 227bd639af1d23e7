package review

import (
	"cmp"
	"slices"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/policy"
)

// Server is one server's tools and changes.
type Server struct {
	Name, Owner string
	// Tools holds prompts and instructions too, by kind and name.
	Tools []*Tool
	// Changes are in order of time.
	Changes []*Change

	records     baseline.Records
	policy      baseline.Policy
	definitions map[definitionKey]*Definition
	// history and uses are filled when first needed, since most commands need neither of most servers.
	history *baseline.History
	uses    []baseline.Use
}

type definitionKey struct{ toolKey, pin string }

// Tool is every definition that one tool, prompt or set of instructions has had, the oldest first.
type Tool struct {
	Definitions []*Definition
	// Removed is set when the server's last complete listing lacks the tool.
	Removed bool
	// Current is the definition that was served last or, where the store cannot tell, that appeared last.
	Current *Definition

	// restored is set when Current is a reference.
	restored bool
}

// Definition is all that is recorded of one pin of one tool.
type Definition struct {
	// Sighting is the earliest of Sightings.
	*baseline.Sighting
	Sightings []*baseline.Sighting
	// Decisions end with the one that stands.
	Decisions []*baseline.Decision
	// Served is when this store last saw it served, if ever.
	Served time.Time

	server *Server
	tool   *Tool
	// found is set once a change holds the definition, and superseded if an import brought it as mere history.
	found, superseded bool
	// paged is set if any change paged for it.
	paged bool
}

// closeCall is too little time between two servings for the taps' clocks to overrule the last complete listing.
const closeCall = 2 * time.Second

func newServer(name string, snapshot *baseline.Snapshot, rule policy.Rule, now time.Time) *Server {
	s := &Server{
		Name: name, Owner: rule.Owner, records: snapshot.Records, policy: rule.Policy(),
		definitions: make(map[definitionKey]*Definition, len(snapshot.Sightings)),
	}
	tools := s.gatherTools(snapshot.Served)
	for i := range snapshot.Decisions {
		decision := &snapshot.Decisions[i]
		if d := s.definitions[definitionKey{decision.ToolKey, decision.Pin}]; d != nil {
			d.Decisions = append(d.Decisions, decision)
		}
	}
	for _, t := range s.Tools {
		t.order()
		_, t.Removed = snapshot.Listed[t.Definitions[0].Kind]
		t.settle(slices.MaxFunc(t.Definitions, compareLastSeen))
	}
	for _, entries := range snapshot.Listed {
		for _, e := range entries {
			if t := tools[e.ToolKey]; t != nil {
				t.Removed = false
				if d := s.definitions[definitionKey{e.ToolKey, e.Pin}]; d != nil && t.Current.Served.Sub(d.Served) < closeCall {
					t.settle(d)
				}
			}
		}
	}
	slices.SortFunc(s.Tools, func(a, b *Tool) int { return compareNames(a.Definitions[0], b.Definitions[0]) })
	s.gatherChanges(snapshot.Findings, now)
	return s
}

func (s *Server) gatherTools(served map[string]time.Time) map[string]*Tool {
	tools := make(map[string]*Tool, len(s.records.Sightings))
	for i := range s.records.Sightings {
		seen := &s.records.Sightings[i]
		key := definitionKey{seen.ToolKey, seen.Pin}
		d := s.definitions[key]
		if d == nil {
			t := tools[seen.ToolKey]
			if t == nil {
				t = &Tool{}
				tools[seen.ToolKey], s.Tools = t, append(s.Tools, t)
			}
			d = &Definition{Sighting: seen, Served: served[seen.Pin], server: s, tool: t}
			s.definitions[key], t.Definitions = d, append(t.Definitions, d)
		}
		if d.Sightings = append(d.Sightings, seen); seen.Earlier(d.Sighting) {
			d.Sighting = seen
		}
	}
	return tools
}

func (t *Tool) order() {
	slices.SortFunc(t.Definitions, compareAge)
	for _, d := range t.Definitions {
		// Of two at once the rejection stands, and "rejected" sorts after "approved".
		slices.SortFunc(d.Decisions, func(a, b *baseline.Decision) int {
			return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Outcome, b.Outcome), cmp.Compare(a.By, b.By))
		})
		d.Decisions = slices.CompactFunc(d.Decisions, func(a, b *baseline.Decision) bool { return a.ID() == b.ID() })
	}
}

func compareAge(a, b *Definition) int {
	if order := a.First.Compare(b.First); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.ListingID, b.ListingID), cmp.Compare(a.Pin, b.Pin))
}

// compareNames puts tools before prompts, and those before instructions.
func compareNames(a, b *Definition) int {
	switch {
	case a.Kind != b.Kind:
		return cmp.Compare(b.Kind, a.Kind)
	case a.Name != b.Name:
		return cmp.Compare(a.Name, b.Name)
	}
	return cmp.Or(cmp.Compare(a.ToolKey, b.ToolKey), compareAge(a, b))
}

func compareLastSeen(a, b *Definition) int {
	return cmp.Or(a.LastSeen().Compare(b.LastSeen()), compareAge(a, b))
}

func (t *Tool) settle(current *Definition) {
	t.Current = current
	t.restored = len(t.Definitions) > 1 && slices.Contains(t.References(), current)
}

// References returns the approved definitions or, while there are none, the first one if it is fit to be one.
func (t *Tool) References() []*Definition {
	var approved []*Definition
	for _, d := range t.Definitions {
		if d.Status() == Approved {
			approved = append(approved, d)
		}
	}
	if first := t.Definitions[0]; approved == nil && first.Status() != Rejected && !first.ambiguous() {
		return []*Definition{first}
	}
	return approved
}

// Decision returns the decision that stands, or nil.
func (d *Definition) Decision() *baseline.Decision {
	if len(d.Decisions) == 0 {
		return nil
	}
	return d.Decisions[len(d.Decisions)-1]
}

// Status says where the definition stands in review.
func (d *Definition) Status() Status {
	switch decision := d.Decision(); {
	case decision != nil:
		return Status(decision.Outcome)
	case d.superseded:
		return Superseded
	}
	return Pending
}

// Standing returns the verdict on the definition under today's records.
func (d *Definition) Standing() baseline.Judgement {
	s := d.server
	if s.history == nil {
		s.history = baseline.NewHistory()
		s.history.Merge(s.records)
	}
	j, _ := s.history.Standing(d.Kind, d.ToolKey, d.Pin, s.policy)
	return j
}

// Latest returns the definition's last sighting, which has its newest version.
func (d *Definition) Latest() *baseline.Sighting {
	return slices.MaxFunc(d.Sightings, func(a, b *baseline.Sighting) int { return a.First.Compare(b.First) })
}

// LastSeen returns the last time that the definition is known to have been served.
func (d *Definition) LastSeen() time.Time {
	if latest := d.Latest().First; latest.After(d.Served) {
		return latest
	}
	return d.Served
}

// Label names the definition for a person; it is text from the wire.
func (d *Definition) Label() string {
	switch d.Kind {
	case baseline.Instructions:
		return "(instructions)"
	case baseline.Prompt:
		return d.Name + " (prompt)"
	}
	return d.Name
}

func (d *Definition) ambiguous() bool {
	return !slices.ContainsFunc(d.Sightings, func(s *baseline.Sighting) bool { return !s.Ambiguous })
}
