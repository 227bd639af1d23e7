package review

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"mcptap/baseline"
)

// Status says where a definition or a change stands in review.
type Status string

// Only Pending waits for a person.
const (
	Pending  Status = "pending"
	Approved        = Status(baseline.Approve)
	Rejected        = Status(baseline.Reject)
	// Superseded is an imported, undecided definition that came before an approved one and never paged.
	Superseded Status = "superseded"
	Removed    Status = "removed"
)

// Change is the findings that one drift event reported, or would have.
type Change struct {
	ID     string
	Server *Server
	// Items has each definition once: the pending first, and then by gravity.
	Items  []Item
	Status Status
	At     time.Time
	// Reverted says that the server has gone back to a reference, and ServedAgain that it served a definition after its rejection.
	Overdue, Reverted, ServedAgain bool

	cues bool
}

// Item is one definition's part in a change.
type Item struct {
	*baseline.Finding
	Definition *Definition
	// Bystander marks a first sight that shares its change with drift only because the drift came within seconds,
	// or with a look-alike's definition that paged.
	Bystander bool
}

// Status says where the item stands in review.
func (it Item) Status() Status {
	if it.Verdict == baseline.Removed {
		return Removed
	}
	return it.Definition.Status()
}

func (it Item) pagedAtFirstSight() bool {
	return it.Verdict == baseline.NewServer && it.Route == baseline.Page
}

// awaitsPage reports whether a definition that paged in this change has no decision yet.
func (c *Change) awaitsPage() bool {
	return slices.ContainsFunc(c.Items, func(it Item) bool { return it.Route == baseline.Page && it.Status() == Pending })
}

// Lead returns the item that speaks for the change.
func (c *Change) Lead() Item { return c.Items[0] }

// Findings returns those that are pending or, once none is, all of them.
func (c *Change) Findings() []baseline.Finding {
	findings := make([]baseline.Finding, 0, len(c.Items))
	for _, it := range c.Items {
		if status := it.Status(); c.Status != Pending || status == Pending || status == Removed {
			findings = append(findings, *it.Finding)
		}
	}
	return findings
}

// Focus returns the items to show first: without the bystanders, unless only they are left to decide.
func (c *Change) Focus() []Item {
	if c.Lead().Bystander {
		return c.Items
	}
	return slices.DeleteFunc(slices.Clone(c.Items), func(it Item) bool { return it.Bystander })
}

// Summary says in one sentence, with text from the wire, what happened.
func (c *Change) Summary() string { return baseline.Explain(c.Findings()) }

// Marks returns the words that qualify the change's status.
func (c *Change) Marks() []string {
	var marks []string
	for _, mark := range []struct {
		set  bool
		word string
	}{{c.Overdue, "overdue"}, {c.Reverted, "reverted"}, {c.ServedAgain, "served again"}, {c.cues, "has cues"}} {
		if mark.set {
			marks = append(marks, mark.word)
		}
	}
	return marks
}

func (s *Server) gatherChanges(now time.Time) {
	byID := map[string]*Change{}
	var gathering []baseline.Finding
	for i := range s.findings {
		f := &s.findings[i]
		if f.ChangeID == "" {
			gathering = append(gathering, *f)
			continue
		}
		s.place(byID, f.ChangeID, f)
	}
	s.placeTogether(byID, gathering)
	for _, imported := range s.unfound() {
		for i := range imported {
			s.place(byID, imported[i].ChangeID, &imported[i])
		}
	}
	for _, c := range s.Changes {
		c.order()
		c.assess(now)
	}
	slices.SortFunc(s.Changes, func(a, b *Change) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.ID, b.ID)) })
}

// placeTogether makes a change of findings that no tap has closed, under the id that one would give it.
func (s *Server) placeTogether(byID map[string]*Change, findings []baseline.Finding) {
	id := baseline.ChangeID(s.Name, findings)
	for i := range findings {
		s.place(byID, id, &findings[i])
	}
}

func (s *Server) place(byID map[string]*Change, id string, f *baseline.Finding) {
	d := s.definitions[definitionKey{f.ToolKey, f.Pin}]
	if d == nil {
		return // A finding is never stored before its sighting.
	}
	c := byID[id]
	if c == nil {
		c = &Change{ID: id, Server: s, At: f.At}
		byID[id] = c
		s.Changes = append(s.Changes, c)
	}
	if f.At.Before(c.At) {
		c.At = f.At
	}
	d.found = d.found || f.Verdict != baseline.Removed
	d.paged = d.paged || f.Route == baseline.Page
	d.foundRejected = d.foundRejected || f.Verdict == baseline.Rejected
	c.Items = append(c.Items, Item{Finding: f, Definition: d})
}

// order keeps each definition's gravest finding, and puts first what most needs a reviewer.
func (c *Change) order() {
	slices.SortFunc(c.Items, func(a, b Item) int {
		if a.Definition != b.Definition {
			return compareNames(a.Definition, b.Definition)
		}
		return cmp.Or(a.Rank(b.Finding), a.At.Compare(b.At))
	})
	c.Items = slices.CompactFunc(c.Items, func(a, b Item) bool { return a.Definition == b.Definition })
	suspect := slices.ContainsFunc(c.Items, func(it Item) bool { return it.Verdict.Drifted() || it.pagedAtFirstSight() })
	for i, it := range c.Items {
		c.Items[i].Bystander = suspect && it.Verdict == baseline.NewServer && !it.pagedAtFirstSight()
	}
	slices.SortStableFunc(c.Items, func(a, b Item) int {
		return cmp.Or(trueFirst(a.Status() == Pending, b.Status() == Pending), a.Rank(b.Finding),
			trueFirst(len(a.Definition.Cues) > 0, len(b.Definition.Cues) > 0), trueFirst(len(a.WeakCues) > 0, len(b.WeakCues) > 0))
	})
}

// assess sets the status and the marks.
func (c *Change) assess(now time.Time) {
	precedence := []Status{Removed, Superseded, Approved, Rejected, Pending}
	var stillServed, wentBack bool
	c.Status = Removed
	for _, it := range c.Items {
		d := it.Definition
		status := it.Status()
		if slices.Index(precedence, status) > slices.Index(precedence, c.Status) {
			c.Status = status
		}
		// A replayed capture's times come before the decision, and then only the finding shows what followed it.
		foundAgain := it.Verdict == baseline.Rejected && it.Decisions == len(d.Decisions)
		c.ServedAgain = c.ServedAgain || status == Rejected && (foundAgain || d.Served.After(d.Decision().At))
		if status != Pending {
			continue
		}
		c.cues = c.cues || len(it.WeakCues) > 0 || len(d.Cues) > 0 && it.Verdict == baseline.NewServer
		stillServed = stillServed || !it.Bystander && !d.tool.Removed && d.tool.Current == d
		wentBack = wentBack || it.Verdict.Drifted() && !d.Served.IsZero() && d.tool.restored()
	}
	c.Reverted = wentBack && !stillServed
	c.Overdue = c.Status == Pending && c.Lead().Route != baseline.None && now.Sub(c.At) >= baseline.Overdue
}

// definitionsOf yields each definition in the changes once, unless it was only removed.
func definitionsOf(changes []*Change) iter.Seq[*Definition] {
	return func(yield func(*Definition) bool) {
		seen := map[*Definition]bool{}
		for _, c := range changes {
			for _, it := range c.Items {
				if it.Verdict == baseline.Removed || seen[it.Definition] {
					continue
				}
				seen[it.Definition] = true
				if !yield(it.Definition) {
					return
				}
			}
		}
	}
}

func compareUrgency(a, b *Change) int {
	if a.Status == Pending && b.Status == Pending {
		return cmp.Or(cmp.Compare(b.Lead().Route.Gravity(), a.Lead().Route.Gravity()), trueFirst(a.cues, b.cues),
			a.At.Compare(b.At), cmp.Compare(a.ID, b.ID))
	}
	return cmp.Or(trueFirst(a.Status == Pending, b.Status == Pending), trueFirst(a.ServedAgain, b.ServedAgain), b.At.Compare(a.At), cmp.Compare(a.ID, b.ID))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
