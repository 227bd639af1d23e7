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

	own, followed baseline.Records
	findings      []baseline.Finding
	policy        baseline.Policy
	definitions   map[definitionKey]*Definition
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
}

// closeCall is too little time between two servings for the taps' clocks to overrule the last complete listing.
const closeCall = 2 * time.Second

func newServer(name string, snapshot *baseline.Snapshot, followed baseline.Records, rule policy.Rule, now time.Time) *Server {
	s := &Server{
		Name: name, Owner: rule.Owner, own: snapshot.Records, followed: followed, findings: snapshot.Findings, policy: rule.Policy(),
		definitions: make(map[definitionKey]*Definition, len(snapshot.Sightings)),
	}
	tools := s.gatherTools(snapshot.Served)
	s.gatherDecisions()
	for _, t := range s.Tools {
		t.order()
		_, t.Removed = snapshot.Listed[t.Definitions[0].Kind]
		t.Current = slices.MaxFunc(t.Definitions, compareLastSeen)
	}
	for _, entries := range snapshot.Listed {
		for _, e := range entries {
			if t := tools[e.ToolKey]; t != nil {
				t.Removed = false
				if d := s.definitions[definitionKey{e.ToolKey, e.Pin}]; d != nil && t.Current.Served.Sub(d.Served) < closeCall {
					t.Current = d
				}
			}
		}
	}
	slices.SortFunc(s.Tools, func(a, b *Tool) int { return compareNames(a.Definitions[0], b.Definitions[0]) })
	s.gatherChanges(now)
	return s
}

func (s *Server) sources() []*baseline.Records { return []*baseline.Records{&s.own, &s.followed} }

func (s *Server) gatherTools(served map[string]time.Time) map[string]*Tool {
	tools := make(map[string]*Tool, len(s.own.Sightings))
	for _, records := range s.sources() {
		for i := range records.Sightings {
			seen := &records.Sightings[i]
			if seen.Pin == baseline.EvictedPin {
				continue
			}
			if tools[seen.ToolKey] == nil {
				tools[seen.ToolKey] = new(Tool)
				s.Tools = append(s.Tools, tools[seen.ToolKey])
			}
			d := s.addSighting(tools[seen.ToolKey], seen)
			d.Served = served[seen.Pin]
			d.own = d.own || records == &s.own
		}
	}
	return tools
}

func (s *Server) addSighting(t *Tool, seen *baseline.Sighting) *Definition {
	key := definitionKey{seen.ToolKey, seen.Pin}
	d := s.definitions[key]
	if d == nil {
		d = &Definition{Sighting: seen, server: s, tool: t}
		s.definitions[key] = d
		t.Definitions = append(t.Definitions, d)
	}
	d.Sightings = append(d.Sightings, seen)
	if seen.Earlier(d.Sighting) {
		d.Sighting = seen
	}
	return d
}

func (s *Server) gatherDecisions() {
	for _, records := range s.sources() {
		for i := range records.Decisions {
			decision := &records.Decisions[i]
			if d := s.definitions[definitionKey{decision.ToolKey, decision.Pin}]; d != nil {
				d.Decisions = append(d.Decisions, decision)
			}
		}
	}
	for _, rejection := range baseline.Rejections(s.followed.Decisions) {
		if d := s.definitions[definitionKey{rejection.ToolKey, rejection.Pin}]; d != nil {
			d.veto = rejection
		}
	}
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

// References returns the definitions that the tool's others are compared with.
func (t *Tool) References() []*Definition {
	first := t.Definitions[0]
	pins := first.server.folded().Tool(first.ToolKey).References()
	return slices.DeleteFunc(slices.Clone(t.Definitions), func(d *Definition) bool { return !slices.Contains(pins, d.Pin) })
}

// restored reports whether the server has gone back to a reference.
func (t *Tool) restored() bool {
	return len(t.Definitions) > 1 && slices.Contains(t.References(), t.Current)
}

// folded returns the history of all the server's records.
func (s *Server) folded() *baseline.History {
	if s.history == nil {
		s.history = s.historyOf(s.followed, s.own)
	}
	return s.history
}

func (s *Server) historyOf(followed, own baseline.Records) *baseline.History {
	history := baseline.NewHistory()
	history.Follow(followed)
	history.Merge(own)
	for i := range s.findings {
		history.Apply(&s.findings[i])
	}
	return history
}
