package cues

import (
	"hash/maphash"
	"slices"
	"strings"

	"mcptap/baseline"
)

const (
	// The memo is emptied when it holds this many bytes, counting memoOverhead for each string.
	memoBytes, memoOverhead = 4 << 20, 64
	// A Scanner starts its memo after this many strings, so that one used for a few definitions stays small.
	memoAfter = 1000
	// metSlots is how many of the latest strings can be told to have come before.
	metSlots = 1 << 16
)

// Scanner scans definitions, and remembers the strings that recur in them, as the keys and descriptions of schemas do.
// The zero value is ready to use. It is not safe for concurrent use.
type Scanner struct {
	words []word
	reads int
	// memo holds the weak kinds of strings that have no strong cue, whatever definition they are in.
	memo map[string]kindSet
	size int
	// met holds hashes of strings read once, so that the many which never recur are not copied into the memo.
	met  []uint32
	seed maphash.Seed
}

// Scan returns the cues of a definition.
func (s *Scanner) Scan(def baseline.Definition) Result {
	var weak kindSet
	p := pass{language: compiled(), def: def, spare: s.words}
	for text := range stringsOf(def.Text) {
		if schemaWord(text) {
			continue
		}
		kinds, known := s.memo[text]
		if !known {
			p.weak, p.particular = 0, false
			p.read(text, 0, 0)
			if kinds = p.weak; !p.particular {
				s.remember(text, kinds)
			}
		}
		weak |= kinds
	}
	s.words = p.spare
	return Result{Strong: p.tokens(), Weak: p.names(weak)}
}

func (s *Scanner) remember(text string, kinds kindSet) {
	if s.reads++; s.reads < memoAfter || len(text) > memoBytes/64 {
		return
	}
	if s.memo == nil {
		s.memo, s.met, s.seed = map[string]kindSet{}, make([]uint32, metSlots), maphash.MakeSeed()
	}
	hash := maphash.String(s.seed, text)
	if slot := &s.met[hash%metSlots]; *slot != uint32(hash>>32) {
		*slot = uint32(hash >> 32)
		return
	}
	if s.size > memoBytes {
		clear(s.memo)
		s.size = 0
	}
	s.memo[strings.Clone(text)] = kinds
	s.size += len(text) + memoOverhead
}

// schemaWord reports whether text is one of the words of JSON Schema that most strings are.
func schemaWord(text string) bool {
	switch text {
	case "type", "description", "properties", "required", "string", "object", "array", "number", "integer", "boolean", "name", "title",
		"items", "enum", "default", "minimum", "maximum", "inputSchema", "additionalProperties", "$schema", "http://json-schema.org/draft-07/schema#":
		return true
	}
	return false
}

// kindSet has a bit for each of a language's kinds.
type kindSet uint32

func (l *language) kind(name string) kindSet {
	return 1 << slices.Index(l.kinds, name)
}

// names returns the kinds in the set, in order.
func (l *language) names(set kindSet) []string {
	var names []string
	for i := 0; set>>i != 0; i++ {
		if set>>i&1 != 0 {
			names = append(names, l.kinds[i])
		}
	}
	slices.Sort(names)
	return names
}
