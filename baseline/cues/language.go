package cues

import (
	_ "embed"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

var (
	//go:embed lexicon.txt
	lexiconText string
	//go:embed grammar.txt
	grammarText string
)

//nolint:gochecknoglobals // The embedded files, compiled on first use.
var compiled = sync.OnceValue(func() *language { return compile(lexiconText, grammarText) })

// language is the lexicon and the grammar, ready to match.
type language struct {
	// slots is an open-addressed table of indexes into entries, whose first is the unknown word.
	slots   [1 << slotBits]uint16
	entries []entry
	// leads holds the words before the last of every phrase.
	leads   []uint16
	folds   [256]uint8
	classes []string
	kinds   []string
	// characters holds the traits of each character of the first two planes, from when it is first met.
	characters [1 << 17]atomic.Uint32
	// rules lists each rule under the rarest classes that it needs, and triggers are the classes that have any.
	rules    [maxClasses][]*rule
	triggers classSet
}

const (
	slotBits = 15
	// A word this long is unlikely to be another word rotated or backwards.
	tellingLength = 6
)

type entry struct {
	hash    uint64
	classes classSet
	// phrases are those that end in this word, and follows has the followsBit of each one's word before it.
	phrases []phrase
	follows uint64
}

func followsBit(entry uint16) uint64 {
	return 1 << (entry % 64)
}

type phrase struct {
	// from and to are its place in leads.
	from, to int32
	classes  classSet
}

// compile panics on a fault in either file, as regexp.MustCompile does.
func compile(lexicon, grammar string) *language {
	l := &language{entries: make([]entry, 1, 6000), classes: strings.Fields(builtinClasses), kinds: []string{mentionKind}, folds: asciiFolds()}
	for name, line := range sections(lexicon) {
		if !slices.Contains(l.classes, name) {
			l.classes = append(l.classes, name)
		}
		c := l.class(name)
		for item := range strings.SplitSeq(line, ",") {
			l.expand("", strings.TrimSpace(item), c)
		}
	}
	for heading, line := range sections(grammar) {
		r := l.parseRule(line)
		level, kind, _ := strings.Cut(heading, " ")
		r.kind, r.strength = kind, strength(level)
		if !slices.Contains(l.kinds, kind) {
			l.kinds = append(l.kinds, kind)
		}
		// The lexicon goes from common words to rare ones.
		rarest := slices.MaxFunc(r.needs, func(a, b classSet) int { return a.first() - b.first() })
		for bit := range rarest.bits() {
			l.rules[bit] = append(l.rules[bit], &r)
		}
		l.triggers = l.triggers.union(rarest)
	}
	return l
}

// sections yields each line that is no comment, with the [heading] above it.
func sections(file string) iter.Seq2[string, string] {
	return func(yield func(heading, line string) bool) {
		heading := ""
		for line := range strings.Lines(file) {
			switch line = strings.TrimSpace(line); {
			case line == "" || line[0] == '#':
			case line[0] == '[':
				heading = strings.Trim(line, "[]")
			case !yield(heading, line):
				return
			}
		}
	}
}

// expand defines each spelling of an item's (a|b) choices, behind the part that is already spelled out.
func (l *language) expand(done, item string, c classSet) {
	before, rest, found := strings.Cut(item, "(")
	if found {
		choices, after, _ := strings.Cut(rest, ")")
		for choice := range strings.SplitSeq(choices, "|") {
			l.expand(done+before+choice, after, c)
		}
		return
	}
	text := done + item
	if l.define(text, c); len(text) >= tellingLength && !strings.Contains(text, " ") && printableASCII(text) {
		l.define(strings.Map(rotate, text), classSet{low: scrambled})
		l.define(reverse(text), classSet{low: scrambled})
	}
}

// define gives a word or a phrase a class.
func (l *language) define(text string, c classSet) {
	words := make([]uint16, 0, 16)
	for i := 0; i < len(text); {
		hash, end := l.wordAt(text, i)
		if end > i {
			words = append(words, l.intern(hash))
		}
		i = max(end, i+1)
	}
	last := &l.entries[words[len(words)-1]]
	if len(words) == 1 {
		last.classes = last.classes.union(c)
	} else {
		start := len(l.leads)
		l.leads = append(l.leads, words[:len(words)-1]...)
		last.phrases = append(last.phrases, phrase{int32(start), int32(len(l.leads)), c})
		last.follows |= followsBit(words[len(words)-2])
	}
}

func (l *language) intern(hash uint64) uint16 {
	slot := l.slot(hash)
	if *slot == 0 {
		*slot = uint16(len(l.entries))
		l.entries = append(l.entries, entry{hash: hash})
	}
	return *slot
}

// slot returns where the word's index is, or would be.
func (l *language) slot(hash uint64) *uint16 {
	for i := hash * hashFactor >> (64 - slotBits); ; i++ {
		if slot := &l.slots[i%(1<<slotBits)]; *slot == 0 || l.entries[*slot].hash == hash {
			return slot
		}
	}
}

// class returns the classes named in a|b|c.
func (l *language) class(names string) classSet {
	var c classSet
	for name := range strings.SplitSeq(names, "|") {
		bit := slices.Index(l.classes, name)
		if bit < 0 || bit >= maxClasses {
			panic("cues: no class, or no room for the class, " + name)
		}
		c = c.union(single(bit))
	}
	return c
}

// parseRule reads a line of the grammar, whose head explains the notation.
func (l *language) parseRule(line string) rule {
	var r rule
	line, unless, found := strings.Cut(line, " unless ")
	if found {
		r.unless = l.class(unless)
	}
	line, with, found := strings.Cut(line, " with ")
	if found {
		for _, names := range strings.Fields(with) {
			r.needs = append(r.needs, l.class(names))
		}
	}
	gap := 0
	for _, field := range strings.Fields(line) {
		if n, err := strconv.Atoi(field); err == nil {
			gap = n
			continue
		}
		t := term{gap: gap}
		field, none, found := strings.Cut(field, "-")
		if found {
			t.none = l.class(none)
		}
		field, all, found := strings.Cut(field, "&")
		if found {
			t.all = l.class(all)
			r.needs = append(r.needs, t.all)
		}
		t.any = l.class(field)
		r.terms, r.needs, gap = append(r.terms, t), append(r.needs, t.any), 0
	}
	return r
}
