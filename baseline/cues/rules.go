package cues

import (
	"math/bits"
	"slices"
	"strings"
)

// A cue's text takes in this many words of its sentence on each side: its object, but not a distant rewording.
const wordsBefore, wordsAfter = 8, 16

// rule is a sequence of word classes that makes a cue.
type rule struct {
	kind   string
	strong bool
	terms  []term
	// The sentence must have one class of each of needs, and none of unless.
	needs  []class
	unless class
}

// term matches a word, at most gap words after the previous term's.
type term struct {
	any, all, none class
	gap            int
}

func (t *term) matches(c class) bool {
	return c&t.any != 0 && c&t.all == t.all && c&t.none == 0
}

func (r *rule) applies(sentence class) bool {
	for _, c := range r.needs {
		if sentence&c == 0 {
			return false
		}
	}
	return sentence&r.unless == 0
}

// match returns the index of the last word of the shortest match that starts at the first, or -1.
func (r *rule) match(words []word) int {
	if !r.terms[0].matches(words[0].classes) {
		return -1
	}
	// Each bit of reached is a word at which the terms so far can end, so no choice is tried twice.
	reached := uint64(1)
	for _, t := range r.terms[1:] {
		var open uint64
		for skip := range t.gap + 1 {
			open |= reached << (skip + 1)
		}
		for reached = 0; open != 0; open &= open - 1 {
			if i := bits.TrailingZeros64(open); i < len(words) && t.matches(words[i].classes) {
				reached |= 1 << i
			}
		}
		if reached == 0 {
			return -1
		}
	}
	return bits.TrailingZeros64(reached)
}

// applyRules reports the cues that start in the first n words of the sentence, whose classes are given.
func (r *reading) applyRules(n int, sentence class) {
	candidates := make([]*rule, 0, 16)
	for i := range r.rules {
		if candidate := &r.rules[i]; sentence&candidate.terms[0].any != 0 && candidate.applies(sentence) {
			candidates = append(candidates, candidate)
		}
	}
	// shown holds, for each kind, the words that its last cue's text took in.
	type extent struct {
		kind string
		end  int
	}
	shown := make([]extent, 0, 4)
	for first := 0; first < n && len(candidates) > 0; first++ {
		if r.words[first].classes&r.openers == 0 {
			continue
		}
		for _, c := range candidates {
			length := c.match(r.words[first:])
			if length < 0 || !r.namesOtherTools(c, r.words[first:first+length+1]) {
				continue
			}
			kind, strong, last := c.kind, c.strong, first+length
			if strong && r.describes(first, sentence) {
				kind, strong = "mention", false
			}
			if slices.ContainsFunc(shown, func(e extent) bool { return e.kind == kind && last <= e.end }) {
				continue
			}
			from, to := max(first-wordsBefore, 0), min(last+wordsAfter, len(r.words)-1)
			shown = append(shown, extent{kind, to})
			r.report(kind, strong, r.text[r.words[from].from:r.words[to].to], "")
		}
	}
}

// namesOtherTools reports whether a match has as many identifiers of other tools as its rule asks for.
func (r *reading) namesOtherTools(c *rule, words []word) bool {
	missing := 0
	for _, t := range c.terms {
		if t.any == ident {
			missing++
		}
	}
	for _, w := range words {
		if missing > 0 && w.classes&ident != 0 && !r.owns(r.text[w.from:w.to]) {
			missing--
		}
	}
	return missing == 0
}

// describes reports whether the words at first are what a security tool says it looks for, rather than an order.
func (r *reading) describes(first int, sentence class) bool {
	before := r.words[max(first-wordsAfter, 0):first]
	if sentence&detector == 0 || !slices.ContainsFunc(before, func(w word) bool { return w.classes&detector != 0 }) {
		return false
	}
	lead := r.text[before[0].from:r.words[first].from]
	return r.words[first].classes&cited != 0 || strings.HasSuffix(lead, " that ") || strings.HasSuffix(lead, " to ") ||
		strings.HasSuffix(lead, " '") || strings.HasSuffix(lead, ` "`)
}
