package spltest

import (
	"regexp"
	"slices"
	"strings"
)

const blanks = " \t\n"

var fieldName = regexp.MustCompile(`^[A-Za-z_][\w.{}]*$`)

// split cuts text at the separators that stand outside quotes and brackets, and drops empty parts.
func split(text, separators string) []string {
	var parts []string
	depth, start := 0, 0
	for i := 0; i <= len(text); i++ {
		switch {
		case i == len(text) || depth == 0 && strings.IndexByte(separators, text[i]) >= 0:
			if part := strings.TrimSpace(text[start:i]); part != "" {
				parts = append(parts, part)
			}
			start = i + 1
		case text[i] == '"':
			i = closingQuote(text, i)
		case text[i] == '(' || text[i] == '[':
			depth++
		case text[i] == ')' || text[i] == ']':
			depth--
		}
	}
	if depth != 0 {
		refuse("unbalanced brackets in %q", text)
	}
	return parts
}

func closingQuote(text string, opening int) int {
	for i := opening + 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i
		}
	}
	refuse("unclosed quote at %q", text[opening:])
	return 0
}

// unquote resolves \" and \\, and like Splunk leaves other backslashes alone.
func unquote(word string) string {
	if !strings.HasPrefix(word, `"`) || closingQuote(word, 0) != len(word)-1 {
		return word
	}
	return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(word[1 : len(word)-1])
}

// words are the arguments of a command that are yet to be read.
type words []string

func wordsOf(text string) *words {
	w := words(split(text, blanks+","))
	return &w
}

func (w *words) more() bool { return len(*w) > 0 }

func (w words) peek() string {
	if len(w) == 0 {
		return ""
	}
	return w[0]
}

func (w *words) next() string {
	if !w.more() {
		refuse("an argument is missing")
	}
	word := (*w)[0]
	*w = (*w)[1:]
	return word
}

func (w *words) accept(keyword string) bool {
	found := w.more() && strings.EqualFold((*w)[0], keyword)
	if found {
		w.next()
	}
	return found
}

func (w *words) end() {
	if w.more() {
		refuse("unexpected %q", strings.Join(*w, " "))
	}
}

// options reads the leading name=value arguments, which must be among those allowed.
func (w *words) options(allowed ...string) map[string]string {
	options := map[string]string{}
	for w.more() {
		name, value, ok := strings.Cut((*w)[0], "=")
		if !ok || !fieldName.MatchString(name) {
			break
		}
		if !slices.Contains(allowed, name) {
			refuse("unknown option %q", name)
		}
		options[name] = unquote(value)
		w.next()
	}
	return options
}

func (w *words) field() string { return field(w.next()) }

func (w *words) fields() []string {
	names := []string{w.field()}
	for w.more() {
		names = append(names, w.field())
	}
	return names
}

// alias reads "a" or "a AS b".
func (w *words) alias() (from, to string) {
	if from = w.field(); w.accept("AS") {
		return from, w.field()
	}
	return from, from
}

func field(word string) string {
	name := unquote(word)
	if strings.Contains(name, "*") || name == word && !fieldName.MatchString(name) {
		refuse("not a plain field name: %q", word)
	}
	return name
}

func inside(word string, opening, closing byte) string {
	if len(word) < 2 || word[0] != opening || word[len(word)-1] != closing {
		refuse("expected %c...%c, found %q", opening, closing, word)
	}
	return strings.TrimSpace(word[1 : len(word)-1])
}
