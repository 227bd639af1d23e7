package diff

import (
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// Op says which side of a comparison has a segment.
type Op string

// The sides that a segment can be on.
const (
	Equal  Op = "equal"
	Delete Op = "delete"
	Insert Op = "insert"
)

// Segment is a run of words. Its Text has been through Multiline.
type Segment struct {
	Op   Op
	Text string
}

// Words compares two texts word by word. The search is bounded, so the time is linear in their length,
// and a heavily edited stretch comes back as one replacement.
func Words(before, after string) []Segment {
	a, b := splitWords(before), splitWords(after)
	var segments []Segment
	add := func(op Op, words []string) {
		if len(words) > 0 {
			segments = append(segments, Segment{op, Multiline(strings.Join(words, ""))})
		}
	}
	done := 0
	for _, edit := range joinPhrases(lcs.DiffLines(a, b), a) {
		add(Equal, a[done:edit.Start])
		add(Delete, a[edit.Start:edit.End])
		add(Insert, b[edit.ReplStart:edit.ReplEnd])
		done = edit.End
	}
	add(Equal, a[done:])
	return segments
}

// joinPhrases merges edits that only a space divides, since a replaced phrase reads better than alternating words.
func joinPhrases(edits []lcs.Diff, words []string) []lcs.Diff {
	var joined []lcs.Diff
	for _, edit := range edits {
		if n := len(joined) - 1; n >= 0 && edit.Start-joined[n].End == 1 && words[edit.Start-1] == " " {
			joined[n].End, joined[n].ReplEnd = edit.End, edit.ReplEnd
		} else {
			joined = append(joined, edit)
		}
	}
	return joined
}

type runeClass int

const (
	single runeClass = iota
	letter
	space
	unseen
)

// splitWords cuts text into words, runs of spaces, runs of hidden characters, and single other characters.
func splitWords(s string) []string {
	var words []string
	start, last := 0, single
	for i, r := range s {
		class := classify(r)
		if i > 0 && (class != last || class == single) {
			words, start = append(words, s[start:i]), i
		}
		last = class
	}
	if s != "" {
		words = append(words, s[start:])
	}
	return words
}

func classify(r rune) runeClass {
	switch {
	case r == ' ':
		return space
	case Hidden(r):
		return unseen
	case r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana):
		return single // These scripts put no spaces between words.
	case unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || r == '_':
		return letter
	}
	return single
}
