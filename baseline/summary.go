package baseline

import (
	"cmp"
	"slices"
)

// Summary is all that a verdict needs of a definition's sightings. A checkpoint holds it in their place.
// Its times are Unix microseconds.
type Summary struct {
	Kind               Kind
	Name, ToolKey, Pin string
	First              Moment
	// Latest is the time of the last sighting.
	Latest int64
	// Version is the known version that the definition was last newly seen under, at VersionAt.
	Version   string
	VersionAt int64
	// VersionedAt is when it first had a known version.
	VersionedAt int64
	// Versions are all that this journal has seen it under.
	Versions []string
	Cues     []string
	// Unambiguous and MidSession are set if they hold for any one sighting.
	Unambiguous, MidSession bool
}

// Key implements Record.
func (s *Summary) Key() string { return SightingsKey(s.ToolKey, s.Pin) }

// Moment places a sighting in time, and breaks ties the same way everywhere.
type Moment struct {
	Micros                  int64
	ListingID, Pin, Version string
}

func (s *Sighting) moment() Moment { return Moment{s.First.UnixMicro(), s.ListingID, s.Pin, s.Version} }

func (m Moment) before(o Moment) bool {
	if m.Micros != o.Micros {
		return m.Micros < o.Micros
	}
	return cmp.Or(cmp.Compare(m.ListingID, o.ListingID), cmp.Compare(m.Pin, o.Pin), cmp.Compare(m.Version, o.Version)) < 0
}

// summary returns the sighting as if it had been made at a time, less its Versions.
func (s *Sighting) summary(micros int64) Summary {
	return Summary{
		Kind: s.Kind, Name: s.Name, ToolKey: s.ToolKey, Pin: s.Pin,
		First: Moment{micros, s.ListingID, s.Pin, s.Version}, Latest: micros,
		Version: s.Version, VersionAt: micros, VersionedAt: micros,
		Cues: s.Cues, Unambiguous: !s.Ambiguous, MidSession: s.MidSession,
	}
}

// definition is what the records say of one pin of one tool.
type definition struct {
	Summary
	// seen is unset while only other records name the definition.
	seen bool
	// own and followed say whose sightings it has: this journal's, and a followed source's.
	own, followed bool
	sharesVersion bool
	// served is when it last became the tool's current definition.
	served     int64
	comparison *Comparison
	// pagedAsChange is set once it has paged as a new tool or as drift, and departedFrom is then the pin of its reference, if any.
	pagedAsChange bool
	departedFrom  string

	// decision is the latest of so many decisions, and vetoed is set while a followed source's own latest is a rejection.
	decision  *Decision
	decisions int
	vetoed    bool
}

func (d *definition) outcome() Outcome {
	switch {
	case d.vetoed:
		return Reject
	case d.decision == nil:
		return ""
	}
	return d.decision.Outcome
}

// absorb adds what further sightings say, apart from their Versions.
func (d *definition) absorb(s *Summary) {
	if !d.seen {
		d.Summary = *s
		d.Versions = nil
		d.seen = true
		return
	}
	if s.First.before(d.First) {
		d.First = s.First
	}
	d.Latest = max(d.Latest, s.Latest)
	if s.Version != "" {
		d.absorbVersion(s)
	}
	// Releases may find different cues in one text, so a definition has them all.
	for _, cue := range s.Cues {
		if !slices.Contains(d.Cues, cue) {
			d.Cues = append(slices.Clip(d.Cues), cue)
		}
	}
	d.Unambiguous = d.Unambiguous || s.Unambiguous
	d.MidSession = d.MidSession || s.MidSession
}

func (d *definition) absorbVersion(s *Summary) {
	if d.Version == "" || s.VersionedAt < d.VersionedAt {
		d.VersionedAt = s.VersionedAt
	}
	later := cmp.Or(cmp.Compare(s.VersionAt, d.VersionAt), cmp.Compare(s.Version, d.Version)) > 0
	if d.Version == "" || later {
		d.Version = s.Version
		d.VersionAt = s.VersionAt
	}
}
