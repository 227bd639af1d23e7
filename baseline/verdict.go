package baseline

import (
	"cmp"
	"slices"
	"strings"
)

// Verdict says how a definition relates to the baseline.
type Verdict string

// The verdicts, from the mildest to the gravest.
const (
	Unchanged        Verdict = "unchanged"
	Removed          Verdict = "removed"
	NewServer        Verdict = "new_server"
	NewTool          Verdict = "new_tool"
	VersionDrift     Verdict = "version_drift"
	UnversionedDrift Verdict = "unversioned_drift"
	SilentDrift      Verdict = "silent_drift"
	Rejected         Verdict = "rejected"
)

// Gravity orders verdicts.
func (v Verdict) Gravity() int {
	return slices.Index([]Verdict{Unchanged, Removed, NewServer, NewTool, VersionDrift, UnversionedDrift, SilentDrift, Rejected}, v)
}

// Drifted reports whether the tool differs from what it should be.
func (v Verdict) Drifted() bool { return v.Gravity() >= VersionDrift.Gravity() }

// Route says who is told.
type Route string

// The routes, from the quietest to the loudest.
const (
	None     Route = "none"
	Coverage Route = "coverage"
	Review   Route = "review"
	Page     Route = "page"
)

// Gravity orders routes.
func (r Route) Gravity() int { return slices.Index([]Route{None, Coverage, Review, Page}, r) }

// The reasons for which a change pages whatever its version says.
const (
	ReasonCue        = "cue"
	ReasonMidSession = "mid_session"
	// ReasonWasUnversioned keeps the page of a definition that gained a version only after it drifted.
	ReasonWasUnversioned = "was_unversioned"
)

// Reference says what a definition was compared with.
type Reference string

// First sight is a reference but no approval.
const (
	NoReference Reference = "none"
	FirstSeen   Reference = "first_seen"
	Approved    Reference = "approved"
)

// Policy is the part of a server's rules that changes routes.
type Policy struct {
	Dynamic              bool `json:"dynamic,omitzero"`
	UninformativeVersion bool `json:"uninformative_version,omitzero"`
	Dev                  bool `json:"dev,omitzero"`
}

// Judgement is the verdict on one definition, with its grounds.
type Judgement struct {
	Verdict   Verdict   `json:"verdict"`
	Route     Route     `json:"route"`
	Reasons   []string  `json:"reasons,omitempty"`
	Reference Reference `json:"reference"`
	// ReferencePin is the other reference to show a diff against, and PreviousVersion its version.
	ReferencePin    string `json:"reference_sha256,omitzero"`
	PreviousVersion string `json:"previous_version,omitzero"`
	// NewCues are the strong cues that no other reference has.
	NewCues []string `json:"new_cues,omitempty"`
	// Decisions counts the decisions on the definition, each of which lets its change reopen.
	Decisions int `json:"decisions,omitzero"`
}

// Judge returns the verdict on a sighting that comes after the records, and changes nothing.
func (h *History) Judge(seen *Sighting, policy Policy) Judgement {
	t, d := tool{}, definition{pin: seen.Pin}
	if knownTool, known := h.find(seen.ToolKey, seen.Pin); known != nil {
		t, d = *knownTool, *known
	} else if knownTool != nil {
		t = *knownTool
	}
	repeat, first := d.seen, d.first
	later := *seen
	h.Follow(&later)
	d.absorb(&later)
	if repeat {
		d.first = first
	}
	if holder, held := t.holders.Get(seen.Version); held && holder.pin != d.pin {
		d.sharesVersion = true
	}
	j := h.standing(seen.Kind, &t, &d, policy)
	if repeat && j.Verdict == NewServer && j.Reference == FirstSeen {
		j.Verdict, j.Route = Unchanged, None
	}
	return j
}

// Standing returns the verdict on a recorded definition as a review queue shows it, where first sight is still new_server.
func (h *History) Standing(kind Kind, toolKey, pin string, policy Policy) (Judgement, bool) {
	t, d := h.find(toolKey, pin)
	if d == nil || !d.seen {
		return Judgement{}, false
	}
	return h.standing(kind, t, d, policy), true
}

func (h *History) standing(kind Kind, t *tool, d *definition, policy Policy) Judgement {
	first := t.first
	if first == nil || first.pin == d.pin {
		first = d
	}
	references := t.references(first)
	j := Judgement{Reference: NoReference, Decisions: d.decisions}
	if len(t.approved) > 0 {
		j.Reference = Approved
	} else if len(references) > 0 {
		j.Reference = FirstSeen
	}
	opening, opened := h.openings[kind]
	inOpening := (!opened || opening.listing == d.first.listing) && !strings.HasPrefix(d.first.listing, LaterListing)
	original := first == d && len(t.approved) == 0

	switch {
	case d.outcome == Reject:
		j.Verdict = Rejected
	case d.outcome == Approve:
		j.Verdict, j.Route = Unchanged, None
		return j
	case inOpening && (original || len(references) == 0 && !d.unambiguous):
		j.Verdict = NewServer
	case original:
		j.Verdict = NewTool
	case d.sharesVersion:
		j.Verdict = SilentDrift
	case d.version == "" || !slices.ContainsFunc(references, func(r *definition) bool { return r.version != "" }):
		j.Verdict = UnversionedDrift
	default:
		j.Verdict = VersionDrift
	}

	if j.Verdict != NewServer {
		j.compare(d, references)
	}
	if j.Verdict.Drifted() && d.midSession {
		j.Reasons = append(j.Reasons, ReasonMidSession)
	}
	versionedEarlier := func(r *definition) bool { return r.version != "" && r.versionedAt < d.first.micros }
	wasUnversioned := d.first.version == "" || !versionedEarlier(first) && !slices.ContainsFunc(references, versionedEarlier)
	if j.Verdict == VersionDrift && first != d && wasUnversioned && !policy.UninformativeVersion {
		j.Reasons = append(j.Reasons, ReasonWasUnversioned)
	}
	j.Route = policy.route(&j)
	return j
}

// compare finds the cues that d adds, and the reference that was approved last.
func (j *Judgement) compare(d *definition, references []*definition) {
	var nearest *definition
	j.NewCues = slices.Sorted(slices.Values(d.cues))
	for _, r := range references {
		if r.pin == d.pin {
			continue
		}
		j.NewCues = slices.DeleteFunc(j.NewCues, func(cue string) bool { return slices.Contains(r.cues, cue) })
		if nearest == nil || cmp.Or(cmp.Compare(r.decidedAt, nearest.decidedAt),
			cmp.Compare(r.first.micros, nearest.first.micros), cmp.Compare(r.pin, nearest.pin)) > 0 {
			nearest = r
		}
	}
	if nearest != nil {
		j.ReferencePin, j.PreviousVersion = nearest.pin, nearest.version
	}
	if len(j.NewCues) > 0 {
		j.Reasons = append(j.Reasons, ReasonCue)
	}
}

func (p Policy) route(j *Judgement) Route {
	switch {
	case p.Dev:
		return None
	case j.Verdict == Rejected, len(j.Reasons) > 0:
		return Page
	case j.Verdict == NewTool && p.Dynamic:
		return None
	case (j.Verdict == SilentDrift || j.Verdict == UnversionedDrift) && !p.UninformativeVersion:
		return Page
	}
	return Review
}
