// Package pretty writes JSON that a person can read and trust: indented, and with no character hidden.
package pretty

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/baseline/diff"
)

const (
	// A tab is one byte, which leaves more of a ConfigMap for definitions.
	indent = "\t"
	// A value that nests deeper stays on one line, or its margins would grow with the square of its size.
	maxDepth = 32
)

// WriteArray writes n values, one at a time, as an array that stands at the given depth.
func WriteArray(w io.Writer, n int, value func(i int) any, depth int) error {
	if n == 0 {
		_, err := io.WriteString(w, "[]")
		return err
	}
	margin := strings.Repeat(indent, depth)
	separator := "["
	for i := range n {
		text, err := format(value(i), margin+indent)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(w, "%s\n%s%s", separator, margin+indent, escapeHidden(text))
		if err != nil {
			return err
		}
		separator = ","
	}
	_, err := fmt.Fprintf(w, "\n%s]", margin)
	return err
}

// format returns a value as JSON whose further lines start with margin.
func format(value any, margin string) (jsontext.Value, error) {
	var text jsontext.Value
	text, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err != nil || tooDeep(text) {
		return text, err
	}
	err = text.Indent(jsontext.WithIndentPrefix(margin), jsontext.WithIndent(indent))
	return text, err
}

func tooDeep(text jsontext.Value) bool {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text))
	for decoder.StackDepth() <= maxDepth {
		_, err := decoder.ReadToken()
		if err != nil {
			return false
		}
	}
	return true
}

// escapeHidden needs no parser, since in JSON only a string can hold a character above ~.
func escapeHidden(text []byte) []byte {
	escaped := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r <= '~' || !diff.Hidden(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}
