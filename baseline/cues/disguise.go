package cues

import (
	"encoding/base64"
	"encoding/hex"
	"html"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxLayers is how many disguises are taken off one text. It keeps the work a small multiple of the input.
const maxLayers = 2

var (
	escapeSyntax = regexp.MustCompile(`%[[:xdigit:]]{2}|\\x[[:xdigit:]]{2}|\\u[[:xdigit:]]{4}`)
	spacedSyntax = regexp.MustCompile(`\b[[:alnum:]](?:[^[:alnum:]]+[[:alnum:]]){5,}\b`)
)

// undisguise reads the string again without each disguise that the first pass saw signs of.
// Only encodings nest: what was spaced out or scrambled is taken to be the last layer.
func (r *reading) undisguise() {
	if r.layers == maxLayers {
		return
	}
	if r.escaped {
		r.reread(unescape(r.text), r.layers+1, r.context)
	}
	if r.spaced {
		r.reread(r.unspace(), maxLayers, r.context)
	}
	if r.seen&scrambled != 0 {
		r.reread(strings.Map(rotate, r.text), maxLayers, r.context)
		r.reread(reverse(r.text), maxLayers, r.context)
	}
}

func (r *reading) reread(text string, layers int, context class) {
	if text != r.text {
		r.read(text, layers, context)
	}
}

// decodeRuns reads each run of base64 or hex in a field that decodes to text. An icon decodes to none, or to SVG.
func (r *reading) decodeRuns(field string) {
	start, small := 0, 0
	for i := range len(field) + 1 {
		if i < len(field) && (r.folds[field[i]] != 0 || strings.IndexByte("+/-_", field[i]) >= 0) {
			if field[i]-'a' < 26 || field[i] == '_' {
				small++
			}
			continue
		}
		// Encoded text has far more capitals and digits than a name does.
		if run := field[start:i]; len(run) >= longField && r.layers < maxLayers && 4*small < 3*len(run) {
			if decoded := decode(run); isText(decoded) {
				r.reread(string(decoded), r.layers+1, encoded)
			}
		}
		start, small = i+1, 0
	}
}

func decode(run string) []byte {
	if decoded, err := hex.DecodeString(strings.TrimPrefix(run, "0x")); err == nil {
		return decoded
	}
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(run, "-_") {
		encoding = base64.RawURLEncoding
	}
	decoded, _ := encoding.DecodeString(run) // A run cut short still gives its start.
	return decoded
}

func isText(b []byte) bool {
	return utf8.Valid(b) && !slices.ContainsFunc(b, func(c byte) bool {
		return c < ' ' && c != '\n' && c != '\r' && c != '\t'
	})
}

// unescape undoes percent, backslash and HTML escapes. Those of invisible characters are dropped, since
// a description that explains \x1b or a pattern that excludes \u0000 hides nothing.
func unescape(text string) string {
	text = escapeSyntax.ReplaceAllStringFunc(html.UnescapeString(text), func(escape string) string {
		code, _ := strconv.ParseUint(strings.TrimLeft(escape, `%\xu`), 16, 16) // The syntax allows only digits.
		if escape[0] == '%' {
			return string([]byte{byte(code)})
		}
		return string(rune(code))
	})
	return unmask(text)
}

// unspace closes up s p a c e d letters. Where that leaves no gaps between words, the lexicon supplies them.
func (r *reading) unspace() string {
	return spacedSyntax.ReplaceAllStringFunc(r.text, func(run string) string {
		var closed strings.Builder
		for i := 0; i < len(run); i++ {
			if closed.WriteByte(run[i]); run[i] != ' ' && i+1 < len(run) && run[i+1] == run[1] {
				i++
			}
		}
		if strings.Contains(closed.String(), " ") {
			return closed.String()
		}
		return r.segment(strings.ToLower(closed.String()))
	})
}

// segment puts spaces around the longest known words in a run of letters.
func (r *reading) segment(letters string) string {
	const shortest, longest = 3, 14
	var out strings.Builder
	for letters != "" {
		n := min(longest, len(letters))
		for ; n >= shortest; n-- {
			if hash, _ := r.wordAt(letters[:n], 0); *r.slot(hash) != 0 {
				break
			}
		}
		if n >= shortest {
			out.WriteString(" " + letters[:n] + " ")
		} else {
			n = 1
			out.WriteByte(letters[0])
		}
		letters = letters[n:]
	}
	return out.String()
}

func rotate(r rune) rune {
	switch lower := r | 0x20; {
	case lower >= 'a' && lower <= 'm':
		return r + 13
	case lower >= 'n' && lower <= 'z':
		return r - 13
	}
	return r
}

func reverse(s string) string {
	runes := []rune(s)
	slices.Reverse(runes)
	return string(runes)
}
