// Package cues finds the signs of a poisoned definition in its strings.
//
// One pass cuts each string into words and gives them the classes of lexicon.txt. The rules of grammar.txt
// then run on the few sentences that have the classes they need. A disguised string is also read undisguised.
package cues

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcptap/baseline"
	"mcptap/baseline/diff"
)

const (
	maxTokens   = 16
	tokenDigits = 16
	// At this many strong cues, the last token stands for the whole definition, so that any change is a new cue.
	maxMatches = 64
	// maxShown is the most characters in a Match's Text. Its token covers them all.
	maxShown = 400
)

// Result is what the verdict needs of a definition's cues.
type Result struct {
	// Strong holds a token, kind:digest, for each strong cue, in order. Of more than sixteen, the
	// sixteenth is more:digest and stands for all the rest.
	Strong []string
	// Weak holds the kinds of the weak cues, in order.
	Weak []string
}

// Match is one cue and where it stands.
type Match struct {
	Kind   string
	Strong bool
	// Token is the cue's entry in Result.Strong, and empty for a weak cue.
	Token string
	// Text is what matched, decoded if it was encoded. It comes from the wire: show it through diff.Visible.
	Path, Text string
}

// tokens returns what Result.Strong holds.
func (p *pass) tokens() []string {
	var tokens []string
	for _, m := range p.strong {
		tokens = append(tokens, m.Token)
	}
	slices.Sort(tokens)
	if tokens = slices.Compact(tokens); p.full() {
		tokens = append(tokens, token("more", p.def.Pin))
	}
	if len(tokens) > maxTokens {
		return abridge(tokens)
	}
	return tokens
}

// abridge keeps one of the sorted tokens of each kind and as many others as fit, and ends with a digest of the rest.
func abridge(tokens []string) []string {
	var kept, rest []string
	for i, t := range tokens {
		if kind, _, _ := strings.Cut(t, ":"); kind != "more" && (i == 0 || !strings.HasPrefix(tokens[i-1], kind+":")) {
			kept = append(kept, t)
		} else {
			rest = append(rest, t)
		}
	}
	room := maxTokens - 1 - len(kept)
	kept = append(kept, rest[:room]...)
	slices.Sort(kept)
	return append(kept, token("more", rest[room:]...))
}

// Find returns the cues of a definition with their places, the strong ones first.
func Find(def baseline.Definition) []Match {
	p := pass{language: compiled(), def: def, detailed: true}
	for path, text := range diff.Strings(def.Text) {
		if p.path = path; !schemaWord(text) {
			p.read(text, 0, 0)
		}
	}
	return append(p.strong, p.weakMatches...)
}

func token(kind string, parts ...string) string {
	return kind + ":" + baseline.Digest(parts...)[:tokenDigits]
}

// stringsOf yields every key and string of a canonical text, without the cost of knowing their paths.
func stringsOf(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for {
			open := 0
			for open < len(text) && text[open] != '"' {
				open++
			}
			rest := text[min(open+1, len(text)):]
			end := strings.IndexByte(rest, '"')
			if end < 0 {
				return
			}
			value := rest[:end]
			if strings.IndexByte(value, '\\') >= 0 {
				for end = 0; end < len(rest)-1 && rest[end] != '"'; end++ {
					if rest[end] == '\\' {
						end++
					}
				}
				end = min(end, len(rest)-1)
				unquoted, _ := jsontext.AppendUnquote(make([]byte, 0, end), text[open:][:end+2]) // Canonical text is valid.
				value = string(unquoted)
			}
			if text = rest[end+1:]; !yield(value) {
				return
			}
		}
	}
}

// pass reads the strings of one definition.
type pass struct {
	*language
	def baseline.Definition
	// own holds the definition's name and keys, once a rule has needed them.
	own map[string]bool
	// spare is the word buffer, between strings.
	spare  []word
	strong []Match
	weak   kindSet
	// particular is set by a string that has a strong cue, or whose cues depend on the rest of the definition.
	particular bool
	// A detailed pass keeps its weak matches too, and knows the path of the string being read.
	detailed    bool
	path        string
	weakMatches []Match
}

// full reports whether there are so many strong cues that any change is a new one, and reading can stop.
func (p *pass) full() bool {
	return len(p.strong) >= maxMatches
}

// owns reports whether an identifier is the definition's own name, parameter or value, and so names no other tool.
// Instructions speak for all of a server's tools.
func (p *pass) owns(identifier string) bool {
	if p.particular = true; p.own == nil {
		p.own = map[string]bool{}
		for text := range stringsOf(p.def.Text) {
			p.own[text] = true
		}
	}
	return p.def.Kind == baseline.Instructions || p.own[identifier]
}

// report notes a cue. A strong cue's token covers key, or else the text's letters and digits, and how often
// the string has said the same before, so that a payload cannot borrow a sentence that is already approved.
func (r *reading) report(kind string, strong bool, text, key string) {
	m := Match{Kind: kind, Strong: strong, Path: r.path, Text: text}
	if len(text) > maxShown {
		m.Text = firstRunes(text, maxShown)
	}
	if !strong {
		if r.weak |= r.kind(kind); r.detailed && len(r.weakMatches) < maxMatches && !slices.Contains(r.weakMatches, m) {
			r.weakMatches = append(r.weakMatches, m)
		}
		return
	}
	if r.particular = true; r.full() {
		return
	}
	if r.repeats == nil {
		r.repeats = map[string]int{}
	}
	if key == "" {
		key = normalise(text)
	}
	first := token(kind, key)
	m.Token = token(kind, first, strconv.Itoa(r.repeats[first]))
	r.repeats[first]++
	if !r.detailed || !slices.Contains(r.strong, m) {
		r.strong = append(r.strong, m)
	}
}

// normalise drops the case, spacing and punctuation around words, which honest edits change freely.
func normalise(text string) string {
	words := strings.Fields(strings.ToLower(text))
	for i, w := range words {
		words[i] = strings.Trim(w, wrapping)
	}
	return strings.Join(words, " ")
}
