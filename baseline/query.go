package baseline

import (
	"iter"
	"maps"
	"slices"
	"time"
)

// Knows reports whether a sighting says nothing that this journal's own records do not.
func (h *History) Knows(seen *Sighting) bool {
	t, d := h.find(seen.ToolKey, seen.Pin)
	switch {
	case d == nil || !d.own:
		return false
	case seen.MidSession && !d.MidSession, !seen.Ambiguous && !d.Unambiguous:
		return false
	case seen.Version != "" && !h.hasOwnVersion(t, d, seen.Version):
		return false
	}
	return !slices.ContainsFunc(seen.Cues, func(cue string) bool { return !slices.Contains(d.Cues, cue) })
}

// Date returns a sighting's time, moved past the records that it came after, so that no clock can unseat a reference.
func (h *History) Date(seen *Sighting) time.Time {
	return time.UnixMicro(h.dateOf(h.tools[seen.ToolKey], seen)).UTC()
}

func (h *History) dateOf(t *tool, seen *Sighting) int64 {
	micros := seen.First.UnixMicro()
	if t != nil && t.current != nil {
		micros = max(micros, t.current.served+1)
	}
	if opening, ok := h.openings[seen.Kind]; ok && opening.ListingID != seen.ListingID {
		micros = max(micros, opening.Micros+1)
	}
	return micros
}

// Opening returns the ListingID of the earliest sighting of a kind, if there is one.
func (h *History) Opening(kind Kind) (listingID string, ok bool) {
	opening, ok := h.openings[kind]
	return opening.ListingID, ok
}

// Decided reports whether a person has approved or rejected anything of the server's.
func (h *History) Decided() bool { return len(h.decisions) > 0 }

// HasReference reports whether the server has a reference, beyond first-seen instructions that every handshake leaves.
func (h *History) HasReference() bool { return h.guarded > 0 }

// Size is how much a history holds.
type Size struct {
	// Tools counts prompts and instructions too, and Variants the further definitions that they have.
	Tools, Variants int
	// Sightings counts this journal's: one for each definition and version.
	Sightings int
}

// Size returns how much the history holds.
func (h *History) Size() Size { return Size{len(h.tools), h.variants, h.sightings} }

// Summaries yields every definition that has a sighting, in no order. The caller must not change them.
func (h *History) Summaries() iter.Seq[*Summary] {
	return func(yield func(*Summary) bool) {
		for _, t := range h.tools {
			for d := range t.definitions() {
				if !yield(&d.Summary) {
					return
				}
			}
		}
	}
}

// ToolKeys yields the key of every tool, prompt and set of instructions, in no order.
func (h *History) ToolKeys() iter.Seq[string] { return maps.Keys(h.tools) }

// Tool returns a view of one tool, which is empty if it has no record.
func (h *History) Tool(toolKey string) ToolHistory {
	t := h.tools[toolKey]
	if t == nil {
		t = new(tool)
	}
	return ToolHistory{h, t, toolKey}
}

// ToolHistory is a view of what a History holds of one tool, prompt or set of instructions.
type ToolHistory struct {
	history *History
	tool    *tool
	key     string
}

// Definition returns the summary of a pin, or nil if it has no sighting.
func (v ToolHistory) Definition(pin string) *Summary {
	_, d := v.history.find(v.key, pin)
	if d == nil || !d.seen {
		return nil
	}
	return &d.Summary
}

// Current returns the definition that was served last, or nil if the tool has no sighting.
func (v ToolHistory) Current() *Summary {
	if v.tool.current == nil {
		return nil
	}
	return &v.tool.current.Summary
}

// References returns the pins that the tool's definitions are compared with.
func (v ToolHistory) References() []string {
	var pins []string
	for _, d := range v.tool.references(v.tool.original()) {
		pins = append(pins, d.Pin)
	}
	return pins
}

// Relatives returns the pins that a new definition most likely derives from: the references, and then the latest.
func (v ToolHistory) Relatives() []string {
	pins := v.References()
	for _, d := range []*definition{v.tool.current, v.tool.newest} {
		if d != nil && !slices.Contains(pins, d.Pin) {
			pins = append(pins, d.Pin)
		}
	}
	return pins
}

// LastServedFirst returns the pins that have a sighting, from the current one backwards.
func (v ToolHistory) LastServedFirst() []string {
	var pins []string
	for _, d := range slices.Backward(slices.SortedFunc(v.tool.definitions(), compareServed)) {
		if d.Pin != EvictedPin {
			pins = append(pins, d.Pin)
		}
	}
	return pins
}

// Served returns when a definition that has a sighting was last recorded as served.
func (v ToolHistory) Served(pin string) time.Time {
	_, d := v.history.find(v.key, pin)
	return time.UnixMicro(d.served).UTC()
}

// HasVersion reports whether any definition was seen under a version.
func (v ToolHistory) HasVersion(version string) bool {
	return v.tool.holders.of(version).definition != nil
}

// Undecided reports whether a pin is a variant that only this journal holds, and that nobody has decided on.
func (v ToolHistory) Undecided(pin string) bool {
	_, d := v.history.find(v.key, pin)
	return d != nil && d.own && !d.followed && !v.tool.keeps(d) && pin != EvictedPin
}

// Growth differs between two histories of a server if the tool gained a definition or a version.
func (v ToolHistory) Growth() int { return v.tool.growth }
