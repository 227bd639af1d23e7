package cues

import (
	"slices"

	"mcptap/baseline"
)

// Scanner scans definitions, and remembers the strings that recur in them, as the keys and descriptions of schemas do.
// The zero value is ready to use. It is not safe for concurrent use.
type Scanner struct {
	words []word
	// memo holds strings that have no strong cue, whatever definition they are in.
	memo memo
}

// Scan returns the cues of a definition.
func (s *Scanner) Scan(def baseline.Definition) Result {
	var weak kindSet
	p := pass{language: compiled(), def: def, spare: s.words}
	for text := range stringsOf(def.Text) {
		if schemaWord(text) {
			continue
		}
		kinds, known := s.memo.get(text)
		if !known {
			p.weak, p.particular = 0, false
			p.read(text, 0, 0)
			if kinds = p.weak; !p.particular {
				s.memo.put(text, kinds)
			}
		}
		weak |= kinds
	}
	s.words = p.spare
	return Result{Strong: p.tokens(), Weak: p.names(weak)}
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
