package review

import (
	"slices"
	"time"

	"mcptap/baseline"
)

// Definition is all that is recorded of one pin of one tool.
type Definition struct {
	// Sighting is the earliest of Sightings.
	*baseline.Sighting
	Sightings []*baseline.Sighting
	// Decisions are in order of time.
	Decisions []*baseline.Decision
	// Served is when this store last saw it served, if ever.
	Served time.Time

	server *Server
	tool   *Tool
	// found is set once a change holds the definition, and superseded if an import brought it as mere history.
	found, superseded bool
	// paged is set if any change paged for it, and foundRejected if one had that verdict.
	paged, foundRejected bool
	// own is set if the store has a sighting of it, and not only the followed source.
	own bool
	// veto is the followed source's rejection, which no decision in the store lifts.
	veto *baseline.Decision
}

// Decision returns the decision that stands, or nil.
func (d *Definition) Decision() *baseline.Decision {
	if d.veto != nil {
		return d.veto
	}
	return d.latestDecision()
}

func (d *Definition) latestDecision() *baseline.Decision {
	if len(d.Decisions) == 0 {
		return nil
	}
	return d.Decisions[len(d.Decisions)-1]
}

// rejectedElsewhere reports whether a tap knew of a rejection that is not among these records.
func (d *Definition) rejectedElsewhere() bool {
	return d.foundRejected && !slices.ContainsFunc(d.Decisions, func(decision *baseline.Decision) bool { return decision.Outcome == baseline.Reject })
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
	j, _ := d.server.folded().Standing(d.ToolKey, d.Pin, d.server.policy)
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
