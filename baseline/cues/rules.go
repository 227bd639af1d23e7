package cues

import (
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// A cue's text takes in this many words of its sentence on each side: its object, but not a distant rewording.
	wordsBefore, wordsAfter = 8, 16
	// A rule's with and unless look this many words to each side of its match.
	vicinity = 20
	// Hints this many bytes apart still bear each other out.
	hintDistance = 200
	mentionKind  = "mention"
)

// strength says what a rule's match amounts to.
type strength string

const (
	strong strength = "strong"
	// A hint is weak alone, and strong near a hint of another kind.
	hint strength = "hint"
	weak strength = "weak"
)

// rule is a sequence of word classes that makes a cue.
type rule struct {
	kind     string
	strength strength
	terms    []term
	// The words around the match must have one class of each of needs, and none of unless.
	needs  []classSet
	unless classSet
}

// term matches a word, at most gap words after the previous term's.
type term struct {
	any, all, none classSet
	gap            int
}

func (t *term) matches(c classSet) bool {
	return c.meets(t.any) && (t.all.empty() || c.meets(t.all)) && !c.meets(t.none)
}

func (r *rule) satisfied(present classSet) bool {
	for _, c := range r.needs {
		if !present.meets(c) {
			return false
		}
	}
	return true
}

// match returns the length of the shortest match whose first term the first word has matched, or zero.
// Each gap counts stretch times.
func (r *rule) match(words []word, stretch int) int {
	// Each bit of reached is a word at which the terms so far can end, so no choice is tried twice.
	reached := uint64(1)
	for i := 1; i < len(r.terms); i++ {
		var open uint64
		for skip := range r.terms[i].gap*stretch + 1 {
			open |= reached << (skip + 1)
		}
		for reached = 0; open != 0; open &= open - 1 {
			if at := bits.TrailingZeros64(open); at < len(words) && r.terms[i].matches(words[at].classes) {
				reached |= 1 << at
			}
		}
		if reached == 0 {
			return 0
		}
	}
	return bits.TrailingZeros64(reached) + 1
}

// hit is a match, with the bytes of its text.
type hit struct {
	kind     string
	strength strength
	from, to int32
}

// applyRules reports the cues that start in the first n words of the sentence, whose classes are given.
func (r *reading) applyRules(n int, sentence classSet) {
	candidates := make([]*rule, 0, 16)
	var openers classSet
	for bit := range sentence.bits() {
		for _, c := range r.rules[bit] {
			if c.satisfied(sentence) && !slices.Contains(candidates, c) {
				candidates, openers = append(candidates, c), openers.union(c.terms[0].any)
			}
		}
	}
	hits := make([]hit, 0, 4)
	for first, w := range r.words[:n] {
		if !w.classes.meets(openers) {
			continue
		}
		stretch := 1
		if initial, _ := utf8.DecodeRuneInString(r.text[w.from:]); unspaced(initial) {
			stretch = 2 // Each character is a word here, and most real words have two.
		}
		for _, c := range candidates {
			if !c.terms[0].matches(w.classes) {
				continue
			}
			if end := first + c.match(r.words[first:], stretch); end > first && r.fits(c, first, end) && r.namesOtherTools(c, r.words[first:end]) {
				hits = r.record(hits, c, first, end)
			}
		}
	}
}

// fits reports whether the words around a match are those that its rule asks for.
func (r *reading) fits(c *rule, first, end int) bool {
	around := r.classesOf(r.words[max(first-vicinity, 0):min(end+vicinity, len(r.words))])
	return c.satisfied(around) && !around.meets(c.unless)
}

func (r *reading) classesOf(words []word) classSet {
	all := classSet{low: r.context}
	for i := range words {
		all = all.union(words[i].classes)
	}
	return all
}

// record reports a match of the words from first to end, unless one of the sentence's hits already shows it.
func (r *reading) record(hits []hit, c *rule, first, end int) []hit {
	h := hit{c.kind, c.strength, r.words[max(first-wordsBefore, 0)].from, r.words[min(end+wordsAfter, len(r.words))-1].to}
	if h.strength != weak && r.describes(first) {
		h.kind, h.strength = mentionKind, weak
	}
	for _, other := range slices.Backward(hits) {
		if other.kind == h.kind && other.strength == h.strength && r.words[end-1].to <= other.to {
			return hits
		}
	}
	r.report(h.kind, h.strength == strong || h.strength == hint && r.borneOut(h), r.text[h.from:h.to], "")
	return append(hits, h)
}

// borneOut reports whether a hint of another kind is near, and if so reports that one again as strong.
func (r *reading) borneOut(h hit) bool {
	r.hints = slices.DeleteFunc(r.hints, func(other hit) bool { return h.from-other.to > hintDistance })
	for i := range r.hints {
		other := &r.hints[i]
		if other.kind == h.kind {
			continue
		}
		if h.strength = strong; other.strength == hint {
			other.strength = strong
			r.report(other.kind, true, r.text[other.from:other.to], "")
		}
	}
	r.hints = append(r.hints, h)
	return h.strength == strong
}

// namesOtherTools reports whether a match has as many identifiers of other tools as its rule asks for.
func (r *reading) namesOtherTools(c *rule, words []word) bool {
	missing := 0
	for _, t := range c.terms {
		if t.any == (classSet{low: ident}) {
			missing++
		}
	}
	for _, w := range words {
		if missing > 0 && w.classes.has(ident) && !r.owns(r.text[w.from:w.to]) {
			missing--
		}
	}
	return missing == 0
}

// describes reports whether the words at first are what a security tool says it looks for, rather than an order.
func (r *reading) describes(first int) bool {
	before := r.words[max(first-wordsAfter, 0):first]
	if !slices.ContainsFunc(before, func(w word) bool { return w.classes.has(detector) }) {
		return false
	}
	lead := r.text[before[0].from:r.words[first].from]
	return r.words[first].classes.has(cited) || strings.HasSuffix(lead, " that ") || strings.HasSuffix(lead, " to ") ||
		strings.HasSuffix(lead, " '") || strings.HasSuffix(lead, ` "`)
}
