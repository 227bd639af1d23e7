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

// Unknown is for what could not be judged: a tool that no listing has shown, or anything while the baseline cannot be read.
const Unknown Verdict = "unknown"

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
	// ReasonUnreadable says that the baseline could not be read, or could not take a record.
	ReasonUnreadable = "baseline_unreadable"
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
	// LookAlike is the known server that ReferencePin and NewCues are about, for a first sight that resembles one.
	LookAlike string `json:"look_alike,omitzero"`
	// NewCues are the strong cues that no other reference has.
	NewCues []string `json:"new_cues,omitempty"`
	// Decisions counts the decisions on the definition, each of which lets its change reopen.
	Decisions int `json:"decisions,omitzero"`
}

// Judge returns the verdict on a sighting that comes after the records, and changes nothing.
func (h *History) Judge(seen *Sighting, policy Policy) Judgement {
	t, known := h.find(seen.ToolKey, seen.Pin)
	if t == nil {
		t = &tool{}
	}
	var d definition
	if known != nil {
		d = *known
	}
	repeat := d.seen
	first := d.First
	summary := seen.summary(h.dateOf(t, seen))
	d.absorb(&summary)
	if repeat {
		d.First = first
	}
	if holder := t.holders.of(seen.Version).definition; holder != nil && holder != known {
		d.sharesVersion = true
	}
	j := h.standing(t, &d, policy)
	if repeat {
		return j.asRepeat()
	}
	return j
}

// Recall returns the verdict on a definition from the records alone, as for a call to it.
func (h *History) Recall(kind Kind, toolKey, pin string, policy Policy) Judgement {
	j, recorded := h.Standing(toolKey, pin, policy)
	if recorded {
		return j.asRepeat()
	}
	// An ambiguous sighting with no version adds nothing to the records.
	return h.Judge(&Sighting{Kind: kind, ToolKey: toolKey, Pin: pin, Ambiguous: true}, policy)
}

// asRepeat makes first sight unchanged when it is served again, unless it pages.
func (j *Judgement) asRepeat() Judgement {
	if j.Verdict == NewServer && j.Reference == FirstSeen && len(j.Reasons) == 0 {
		return Judgement{Verdict: Unchanged, Route: None, Reference: FirstSeen, Decisions: j.Decisions}
	}
	return *j
}

// Standing returns the verdict on a recorded definition as a review queue shows it, where first sight is still new_server.
func (h *History) Standing(toolKey, pin string, policy Policy) (Judgement, bool) {
	t, d := h.find(toolKey, pin)
	if d == nil || !d.seen {
		return Judgement{}, false
	}
	return h.standing(t, d, policy), true
}

func (h *History) standing(t *tool, d *definition, policy Policy) Judgement {
	first := t.original()
	if first == nil || first.Pin == d.Pin {
		first = d
	}
	references := t.references(first)
	j := Judgement{Reference: NoReference, Decisions: d.decisions}
	if len(t.approved) > 0 {
		j.Reference = Approved
	} else if len(references) > 0 {
		j.Reference = FirstSeen
	}
	original := first == d && len(t.approved) == 0

	switch {
	case d.outcome() == Reject:
		j.Verdict = Rejected
	case d.outcome() == Approve:
		j.Verdict = Unchanged
		j.Route = None
		return j
	case h.inOpening(d) && (original || len(references) == 0 && !d.Unambiguous):
		j.Verdict = NewServer
	case original:
		j.Verdict = NewTool
	case d.sharesVersion:
		j.Verdict = SilentDrift
	case d.Version == "" || !slices.ContainsFunc(references, func(r *definition) bool { return r.Version != "" }):
		j.Verdict = UnversionedDrift
	default:
		j.Verdict = VersionDrift
	}

	if j.Verdict != NewServer {
		h.compare(&j, d, references)
	} else if c := d.comparison; c != nil {
		j.LookAlike = c.LookAlike
		j.ReferencePin = c.ReferencePin
		j.NewCues = c.NewCues
	}
	if len(j.NewCues) > 0 {
		j.Reasons = append(j.Reasons, ReasonCue)
	}
	if j.Verdict.Drifted() && d.MidSession {
		j.Reasons = append(j.Reasons, ReasonMidSession)
	}
	versionedEarlier := func(r *definition) bool { return r.Version != "" && r.VersionedAt < d.First.Micros }
	wasUnversioned := d.First.Version == "" || !versionedEarlier(first) && !slices.ContainsFunc(references, versionedEarlier)
	if j.Verdict == VersionDrift && first != d && wasUnversioned && !policy.UninformativeVersion {
		j.Reasons = append(j.Reasons, ReasonWasUnversioned)
	}
	j.Route = policy.route(&j)
	return j
}

// inOpening reports whether a definition came in the server's first listing of its kind.
func (h *History) inOpening(d *definition) bool {
	if d.pagedAsChange || strings.HasPrefix(d.First.ListingID, LaterListing) {
		return false
	}
	opening, opened := h.openings[d.Kind]
	return !opened || opening.ListingID == d.First.ListingID
}

// compare gives a judgement the cues that d adds, and the reference that was approved last.
func (h *History) compare(j *Judgement, d *definition, references []*definition) {
	var nearest *definition
	j.NewCues = slices.Sorted(slices.Values(d.Cues))
	for _, r := range references {
		if r.Pin == d.Pin {
			continue
		}
		j.NewCues = slices.DeleteFunc(j.NewCues, func(cue string) bool { return h.vouchesFor(r, cue) })
		if nearest == nil || r.supersedes(nearest) {
			nearest = r
		}
	}
	if nearest != nil {
		j.ReferencePin = nearest.Pin
		j.PreviousVersion = nearest.Version
	}
}

// vouchesFor reports whether a reference has a cue, other than one for which it paged and that nobody has approved.
func (h *History) vouchesFor(reference *definition, cue string) bool {
	pagedAsNewTool := !h.inOpening(reference)
	pagedAsLookAlike := reference.comparison != nil && slices.Contains(reference.comparison.NewCues, cue)
	if reference.outcome() != Approve && (pagedAsNewTool || pagedAsLookAlike) {
		return false
	}
	return slices.Contains(reference.Cues, cue)
}

// supersedes orders references by their approval, and then by their age.
func (d *definition) supersedes(other *definition) bool {
	if d.decision != nil && other.decision != nil && !d.decision.At.Equal(other.decision.At) {
		return d.decision.At.After(other.decision.At)
	}
	return cmp.Or(cmp.Compare(d.First.Micros, other.First.Micros), cmp.Compare(d.Pin, other.Pin)) > 0
}

// Contrast compares a new server's definition with the references of the tool that has its name here.
// It returns false if there is nothing to learn: the definition is one of them, or no listing of its kind was seen.
func (h *History) Contrast(toolKey string, other *Summary) (Judgement, bool) {
	var j Judgement
	if _, listed := h.openings[other.Kind]; !listed {
		return j, false
	}
	var trusted []*definition
	if t := h.tools[toolKey]; t != nil {
		// A definition that waits on a page of its own must not vouch for its copy under a third name.
		trusted = slices.DeleteFunc(slices.Clone(t.references(t.original())), func(r *definition) bool {
			return len(r.Cues) > 0 && h.standing(t, r, Policy{}).Route == Page
		})
	}
	if slices.ContainsFunc(trusted, func(r *definition) bool { return r.Pin == other.Pin }) {
		return j, false
	}
	h.compare(&j, &definition{Summary: *other}, trusted)
	return j, true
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
