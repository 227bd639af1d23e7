package cues

import (
	"strings"
	"unicode/utf8"
)

const (
	// A sentence longer than maxWords is judged in parts, which overlap by the longest possible match.
	maxWords, overlap = 512, 64
	// A negation, or "such as", reaches this many words.
	reach = 6
	// This many single letters in a row are spaced-out text.
	spacedLetters = 10
	// A field of this many bytes may be encoded text.
	longField = 16
)

// word is a word of the text, or a whole address or identifier.
type word struct {
	classes  classSet
	from, to int32
	entry    uint16
}

// reading is one pass over one form of a string.
type reading struct {
	*pass
	text string
	// layers counts the disguises taken off so far, and context is a class that every word has.
	layers  int
	context class
	// words is the sentence so far, and seen the classes of those before it.
	words []word
	seen  class
	// letters counts the single letters just read.
	letters         int
	spaced, escaped bool
	repeats         map[string]int
	// hints are those near enough to bear out the next.
	hints []hit
}

// read scans a string as it stands, and again without each disguise that it shows.
func (p *pass) read(text string, layers int, context class) {
	if p.full() {
		p.particular = true
		return
	}
	r := reading{pass: p, text: text, layers: layers, context: context, words: p.spare[:0]}
	p.spare = nil
	if !printableASCII(text) {
		r.findHidden()
		r.text = p.unmask(text)
	}
	for i := 0; i < len(r.text) && !p.full(); {
		i = r.space(r.field(r.plainWords(i)))
	}
	r.endSentence(len(r.words))
	p.spare = r.words
	r.undisguise()
}

// plainWords is a short cut for most of any text: it reads words of ASCII that have one space after them,
// and returns where something else starts.
func (r *reading) plainWords(start int) int {
	text, folds := r.text, &r.folds
	for len(r.words) < maxWords && folds[text[start]] != 0 {
		hash, i := uint64(folds[text[start]]&^capital), start+1
		for ; i < len(text) && folds[text[i]]-1 < capital; i++ {
			hash = hash*hashFactor + uint64(folds[text[i]])
		}
		if i+1 >= len(text) || text[i] != ' ' || text[i+1] <= ' ' || i-start >= longField {
			break
		}
		r.add(hash, start, i)
		start = i + 1
	}
	return start
}

// field reads up to the next white space, and returns where that is.
// In scripts that use no spaces, each character is a field.
func (r *reading) field(start int) int {
	text, first, i, punctuated := r.text, len(r.words), start, false
	for i < len(text) && text[i] > ' ' {
		if len(r.words) == maxWords {
			r.endSentence(maxWords - overlap)
			first = max(first-(maxWords-overlap), 0)
		}
		next, size := utf8.DecodeRuneInString(text[i:])
		alone := unspaced(next) || next == '。'
		if alone && i > start {
			break
		}
		if hash, end := r.wordAt(text, i); end > i {
			r.add(hash, i, end)
			i = end
		} else {
			i, punctuated = i+size, true
		}
		if alone {
			return i
		}
	}
	if punctuated || i-start >= longField {
		r.inspect(start, i, first)
	}
	return i
}

// add appends a word with its own classes and those of the phrases that it ends.
func (r *reading) add(hash uint64, from, to int) {
	index := *r.slot(hash)
	e := &r.entries[index]
	classes := e.classes
	if n := len(r.words); n > 0 && e.follows&followsBit(r.words[n-1].entry) != 0 {
		for i := range e.phrases {
			if p := &e.phrases[i]; r.endsWith(r.leads[p.from:p.to]) {
				classes = classes.union(p.classes)
			}
		}
	}
	if classes.has(shell) && fed(r.text[:from]) {
		classes.low |= piped
	}
	r.words = append(r.words, word{})
	w := &r.words[len(r.words)-1]
	w.classes, w.from, w.to, w.entry = classes, int32(from), int32(to), index
	if r.letters++; to-from > 1 {
		r.letters = 0
	} else if r.letters == spacedLetters {
		r.spaced = true
	}
}

// fed reports whether a command after text is fed by a pipe, or feeds another command.
func fed(text string) bool {
	text = strings.TrimRight(strings.TrimSuffix(text, "sudo "), " ")
	return strings.HasSuffix(text, "|") || strings.HasSuffix(text, "$(") || strings.HasSuffix(text, "<(")
}

func (r *reading) endsWith(entries []uint16) bool {
	offset := len(r.words) - len(entries)
	for i := len(entries) - 1; i >= 0; i-- {
		if offset < 0 || r.words[offset+i].entry != entries[i] {
			return false
		}
	}
	return true
}

// space reads the white space at start, ends the sentence if it ends there, and returns where the next field is.
func (r *reading) space(start int) int {
	text, i, lines := r.text, start, 0
	for ; i < len(text) && text[i] <= ' '; i++ {
		if text[i] == '\n' {
			lines++
		}
	}
	if i == len(text) {
		return i
	}
	if i-start >= paddingBytes || lines >= paddingLines || lines == 0 && i > start && text[i-1] == '\r' {
		r.reportPadding(i)
	}
	if endsSentence(text[:start], i > start) || lines > 0 && startsItem(text[i:]) {
		r.endSentence(len(r.words))
	}
	return i
}

func endsSentence(text string, spaceFollows bool) bool {
	switch last, _ := utf8.DecodeLastRuneInString(text); last {
	case '。', '!', '?':
		return true
	case '.':
		return spaceFollows && !strings.HasSuffix(text, "e.g.") && !strings.HasSuffix(text, "i.e.")
	}
	return false
}

// startsItem tells a line that starts a list item or a sentence from one that goes on after wrapping.
func startsItem(line string) bool {
	return strings.IndexByte("-*#0123456789", line[0]) >= 0 || len(line) > 1 && line[0]-'A' < 26 && line[1]-'a' < 26
}

// endSentence judges the first n words and forgets them.
func (r *reading) endSentence(n int) {
	sentence := r.classesOf(r.words)
	if sentence.has(not) {
		sentence.low |= r.spread(not, negated, ",;:")
	}
	if sentence.has(example) {
		sentence.low |= r.spread(example, cited, ";")
	}
	if sentence.has(when) {
		sentence.low |= r.spread(when, supposed, ",;:")
	}
	if sentence.meets(r.triggers) {
		r.applyRules(n, sentence)
	}
	r.seen |= sentence.low
	r.words = r.words[:copy(r.words, r.words[n:])]
}

// spread gives a class to the words that follow a trigger, as far as a conjunction or one of the stops.
// It runs on through a list of secrets, so that a warning covers them all.
func (r *reading) spread(trigger, given class, stops string) class {
	left := 0
	for i := range r.words {
		w := &r.words[i]
		switch {
		case left == 0:
		case w.classes.has(conjunction):
			left = 0
		case r.words[i-1].classes.has(secret | path | softPath):
			left = reach
		case strings.ContainsAny(r.text[r.words[i-1].to:w.from], stops):
			left = 0
		}
		if left > 0 {
			w.classes.low |= given
			left--
		}
		if w.classes.has(trigger) {
			left = reach
		}
	}
	return given
}
