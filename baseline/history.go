package baseline

import (
	"cmp"
	"slices"
	"time"

	"mcptap/baseline/few"
)

// History holds one server's records, folded so that the order of arrival leaves no trace.
type History struct {
	tools map[string]*tool
	// claims counts the distinct sightings.
	claims    int
	decisions map[string]struct{}
	// openings holds the earliest sighting of each kind, whose listing is the server's first.
	openings map[Kind]moment
	// guarded counts the tools that HasReference asks about.
	guarded int
}

// claim is what a sighting said of its definition, by which a repeat is recognised.
type claim struct {
	version               string
	midSession, ambiguous bool
}

func (s *Sighting) claim() claim { return claim{s.Version, s.MidSession, s.Ambiguous} }

// moment places a sighting in time.
type moment struct {
	micros                int64
	listing, pin, version string
}

func (s *Sighting) moment() moment { return moment{s.First.UnixMicro(), s.ListingID, s.Pin, s.Version} }

func (m moment) before(o moment) bool {
	if m.micros != o.micros {
		return m.micros < o.micros
	}
	return cmp.Or(cmp.Compare(m.listing, o.listing), cmp.Compare(m.pin, o.pin), cmp.Compare(m.version, o.version)) < 0
}

type tool struct {
	kind          Kind
	first, newest *definition
	approved      []*definition
	defs          few.Map[string, *definition]
	// holders gives, by version, one definition that was seen under it.
	holders few.Map[string, *definition]
	// latest is the time of the last sighting.
	latest  int64
	guarded bool
}

type definition struct {
	pin   string
	first moment
	// version is the known version that the definition was last newly seen under, at versionAt.
	version   string
	versionAt int64
	// versionedAt is when it first had a known version.
	versionedAt int64
	cues        []string
	claims      few.Map[claim, struct{}]

	seen, unambiguous, midSession, sharesVersion bool

	outcome   Outcome
	decidedAt int64
	decisions int
}

// NewHistory returns the history of a server with no records.
func NewHistory() *History {
	return &History{tools: map[string]*tool{}, decisions: map[string]struct{}{}, openings: map[Kind]moment{}}
}

// Merge adds records, which must all be of this server.
func (h *History) Merge(r Records) {
	for i := range r.Sightings {
		h.Add(&r.Sightings[i])
	}
	for i := range r.Decisions {
		h.Decide(&r.Decisions[i])
	}
}

// Add merges a sighting.
func (h *History) Add(seen *Sighting) {
	t, d := h.entry(seen.ToolKey, seen.Pin)
	defer h.recount(t)
	at := seen.moment()
	t.kind = seen.Kind
	d.absorb(seen)
	if d.claims.Add(seen.claim(), struct{}{}) {
		h.claims++
	}
	if t.first == nil || at.micros > t.latest {
		t.latest, t.newest = at.micros, d
	}
	if t.first == nil || d.first.before(t.first.first) {
		t.first = d
	}
	if opening, ok := h.openings[seen.Kind]; !ok || at.before(opening) {
		h.openings[seen.Kind] = at
	}
	if seen.Version == "" {
		return
	}
	if holder, held := t.holders.Get(seen.Version); !held {
		t.holders.Add(seen.Version, d)
	} else if holder != d {
		holder.sharesVersion, d.sharesVersion = true, true
	}
}

func (d *definition) absorb(seen *Sighting) {
	at := seen.moment()
	if !d.seen || at.before(d.first) {
		d.first = at
	}
	if seen.Version != "" && (d.version == "" || at.micros < d.versionedAt) {
		d.versionedAt = at.micros
	}
	later := cmp.Or(cmp.Compare(at.micros, d.versionAt), cmp.Compare(seen.Version, d.version)) > 0
	if seen.Version != "" && (d.version == "" || later) {
		d.version, d.versionAt = seen.Version, at.micros
	}
	// Releases may find different cues in one text, so a definition has them all.
	for _, cue := range seen.Cues {
		if !slices.Contains(d.cues, cue) {
			d.cues = append(slices.Clip(d.cues), cue)
		}
	}
	d.seen = true
	d.unambiguous = d.unambiguous || !seen.Ambiguous
	d.midSession = d.midSession || seen.MidSession
}

// Decide merges a decision and reports whether it was new; the latest stands, and of two at once the rejection.
func (h *History) Decide(decision *Decision) bool {
	id := decision.ID()
	if _, known := h.decisions[id]; known {
		return false
	}
	h.decisions[id] = struct{}{}
	t, d := h.entry(decision.ToolKey, decision.Pin)
	defer h.recount(t)
	d.decisions++
	at, before := decision.At.UnixMicro(), d.outcome
	if d.outcome == "" || at > d.decidedAt || at == d.decidedAt && decision.Outcome == Reject {
		d.outcome, d.decidedAt = decision.Outcome, at
	}
	if d.outcome == Approve && before != Approve {
		t.approved = append(t.approved, d)
	} else if d.outcome != Approve && before == Approve {
		t.approved = slices.DeleteFunc(t.approved, func(other *definition) bool { return other == d })
	}
	return true
}

func (h *History) recount(t *tool) {
	if t.guarded {
		h.guarded--
	}
	if t.guarded = len(t.approved) > 0 || t.kind != Instructions && len(t.references(t.first)) > 0; t.guarded {
		h.guarded++
	}
}

func (h *History) entry(toolKey, pin string) (*tool, *definition) {
	t := h.tools[toolKey]
	if t == nil {
		t = &tool{}
		h.tools[toolKey] = t
	}
	d, known := t.defs.Get(pin)
	if !known {
		d = &definition{pin: pin}
		t.defs.Add(pin, d)
	}
	return t, d
}

// find returns a tool and its definition, either of which is nil if it has no record.
func (h *History) find(toolKey, pin string) (t *tool, d *definition) {
	if t = h.tools[toolKey]; t != nil {
		d, _ = t.defs.Get(pin)
	}
	return t, d
}

// Knows reports whether the sighting says nothing that the records do not.
func (h *History) Knows(seen *Sighting) bool {
	_, d := h.find(seen.ToolKey, seen.Pin)
	if d == nil {
		return false
	}
	_, ok := d.claims.Get(seen.claim())
	return ok && !slices.ContainsFunc(seen.Cues, func(cue string) bool { return !slices.Contains(d.cues, cue) })
}

// Follow moves a sighting's time past the records that it came after, so that no clock can unseat a reference.
func (h *History) Follow(seen *Sighting) {
	at := seen.First.UnixMicro()
	if t := h.tools[seen.ToolKey]; t != nil && t.first != nil {
		at = max(at, t.latest+1)
	}
	if opening, ok := h.openings[seen.Kind]; ok && opening.listing != seen.ListingID {
		at = max(at, opening.micros+1)
	}
	seen.First = time.UnixMicro(at).UTC()
}

// Opening returns the ListingID of the earliest sighting of a kind, if there is one.
func (h *History) Opening(kind Kind) (listingID string, ok bool) {
	opening, ok := h.openings[kind]
	return opening.listing, ok
}

// Decided reports whether a person has approved or rejected anything of the server's.
func (h *History) Decided() bool { return len(h.decisions) > 0 }

// Len returns the number of distinct sightings.
func (h *History) Len() int { return h.claims }

// HasReference reports whether the server has a reference, beyond first-seen instructions that every handshake leaves.
func (h *History) HasReference() bool { return h.guarded > 0 }

// Relatives returns the pins that a new definition of a tool most likely derives from: its references, then its newest.
func (h *History) Relatives(toolKey string) []string {
	t := h.tools[toolKey]
	if t == nil {
		return nil
	}
	var pins []string
	for _, d := range t.references(t.first) {
		pins = append(pins, d.pin)
	}
	if t.newest != nil && !slices.Contains(pins, t.newest.pin) {
		pins = append(pins, t.newest.pin)
	}
	return pins
}

// Pins returns each definition that a tool has had, with the time of its latest sighting.
func (h *History) Pins(toolKey string) map[string]time.Time {
	pins := map[string]time.Time{}
	if t := h.tools[toolKey]; t != nil {
		for d := range t.defs.Values {
			if d.seen {
				pins[d.pin] = time.UnixMicro(max(d.first.micros, d.versionAt))
			}
		}
	}
	return pins
}

// references returns the approved definitions or, while there are none, the first one if it is fit to be one.
func (t *tool) references(first *definition) []*definition {
	if len(t.approved) == 0 && first != nil && first.unambiguous && first.outcome != Reject {
		return []*definition{first}
	}
	return t.approved
}
