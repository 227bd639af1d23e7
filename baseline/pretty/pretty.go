// Package pretty writes JSON that a person can read and trust: indented, and with no character hidden.
package pretty

import (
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
	// An object or array this short stays on one line.
	shortValue = 80
	// Deeper values stay on one line too, or their margins would grow with the square of their size.
	maxDepth = 24
)

// appendValue appends a value as JSON whose further lines are indented from the given depth.
func appendValue(dst []byte, value any, depth int) ([]byte, error) {
	src, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	margin := "\n" + strings.Repeat("  ", maxDepth)
	// inline counts the open brackets of a value that stays on one line.
	inline := 0
	for i := 0; i < len(src); i++ {
		switch b := src[i]; {
		case b == '"':
			end := stringEnd(src, i)
			dst, i = appendEscaped(dst, src[i:end]), end-1
		case b == '{' || b == '[':
			if dst = append(dst, b); inline > 0 || depth >= maxDepth || closes(src[i:min(len(src), i+shortValue)]) {
				inline++
			} else {
				depth++
				dst = append(dst, margin[:1+2*depth]...)
			}
		case (b == '}' || b == ']') && inline > 0:
			inline--
			dst = append(dst, b)
		case b == '}' || b == ']':
			depth--
			dst = append(append(dst, margin[:1+2*depth]...), b)
		case b == ',' && inline == 0:
			dst = append(append(dst, b), margin[:1+2*depth]...)
		case b == ',' || b == ':':
			dst = append(dst, b, ' ')
		default:
			dst = append(dst, b)
		}
	}
	return dst, nil
}

// stringEnd returns the index after the string that opens at i, or beyond src if it does not end there.
func stringEnd(src []byte, i int) int {
	for i++; i < len(src) && src[i] != '"'; i++ {
		if src[i] == '\\' {
			i++
		}
	}
	return i + 1
}

// closes reports whether the bracket that opens src is closed within it.
func closes(src []byte) bool {
	open := 0
	for i := 0; i < len(src); i++ {
		switch src[i] {
		case '"':
			i = stringEnd(src, i) - 1
		case '{', '[':
			open++
		case '}', ']':
			if open--; open == 0 {
				return true
			}
		}
	}
	return false
}

func appendEscaped(dst, literal []byte) []byte {
	copied := 0
	for i := 0; i < len(literal); i++ {
		if literal[i] <= '~' {
			continue
		}
		r, size := utf8.DecodeRune(literal[i:])
		if diff.Hidden(r) {
			dst, copied = append(dst, literal[copied:i]...), i+size
			for _, unit := range utf16.AppendRune(nil, r) {
				dst = fmt.Appendf(dst, `\u%04x`, unit)
			}
		}
		i += size - 1
	}
	return append(dst, literal[copied:]...)
}

// WriteArray writes n values, one at a time, as an array that stands at the given depth.
func WriteArray(w io.Writer, n int, value func(i int) any, depth int) error {
	margin := "\n" + strings.Repeat("  ", depth)
	var out []byte
	before, closing := "[", "[]"
	for i := range n {
		var err error
		if out, err = appendValue(append(out[:0], before+margin+"  "...), value(i), depth+1); err != nil {
			return err
		}
		if _, err := w.Write(out); err != nil {
			return err
		}
		before, closing = ",", margin+"]"
	}
	_, err := io.WriteString(w, closing)
	return err
}
