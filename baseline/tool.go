package baseline

import (
	"cmp"
	"iter"
)

// tool is what the records say of one tool, prompt or set of instructions.
type tool struct {
	// Most tools have one definition, which then needs no map.
	initial *definition
	others  map[string]*definition
	// first and newest go by sightings, and current is the definition that was served last.
	first, newest, current *definition
	approved               []*definition
	// growth rises with each definition and version that the tool gains.
	growth  int
	holders holders
	guarded bool
}

// definition returns nil for a pin that no record names.
func (t *tool) definition(pin string) *definition {
	if t.initial != nil && t.initial.Pin == pin {
		return t.initial
	}
	return t.others[pin]
}

// definitions yields those that have a sighting.
func (t *tool) definitions() iter.Seq[*definition] {
	return func(yield func(*definition) bool) {
		if t.initial != nil && t.initial.seen && !yield(t.initial) {
			return
		}
		for _, d := range t.others {
			if d.seen && !yield(d) {
				return
			}
		}
	}
}

func (t *tool) remove(d *definition) {
	if t.initial == d {
		t.initial = nil
	}
	delete(t.others, d.Pin)
	if t.current == d {
		t.current = t.first
		for other := range t.definitions() {
			t.serve(other, other.served)
		}
	}
	if t.newest == d {
		t.newest = t.current
	}
}

func (t *tool) serve(d *definition, micros int64) {
	d.served = max(d.served, micros)
	if d.seen && d.Pin != EvictedPin && (t.current == nil || compareServed(d, t.current) > 0) {
		t.current = d
	}
}

func compareServed(a, b *definition) int {
	return cmp.Or(cmp.Compare(a.served, b.served), cmp.Compare(a.Pin, b.Pin))
}

// original returns the definition that the tool began with, or nil if it has no sighting.
//
// That is the first one, unless it paged. Its reference then came from a source that may since have gone out of view.
func (t *tool) original() *definition {
	if t.first == nil || t.first.departedFrom == "" || len(t.approved) > 0 {
		return t.first
	}
	reference := t.definition(t.first.departedFrom)
	switch {
	case reference == nil || !reference.seen:
		return &definition{Summary: Summary{Pin: t.first.departedFrom}}
	case reference.departedFrom != "":
		// Two taps each paged for the other's first sight.
		return new(definition)
	}
	return reference
}

// keeps reports whether no eviction may take a definition.
func (t *tool) keeps(d *definition) bool {
	return d.decisions > 0 || d == t.first || d == t.original()
}

// references returns the approved definitions or, while there are none, the original one if it is fit to be one.
func (t *tool) references(original *definition) []*definition {
	if len(t.approved) == 0 && original != nil && original.Unambiguous && original.outcome() != Reject {
		return []*definition{original}
	}
	return t.approved
}
