package cues

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"html"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxLayers is how many disguises are taken off one text. It keeps the work a small multiple of the input.
const maxLayers = 2

// undisguise reads the string again without each disguise that the first pass saw signs of.
// Only encodings nest: what was spaced out or scrambled is taken to be the last layer.
func (r *reading) undisguise() {
	if r.layers == maxLayers {
		return
	}
	if r.escaped {
		r.reread(r.unmask(unescape(r.text)), r.layers+1, r.context)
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

// unescape undoes percent, backslash and HTML escapes. The caller drops those of invisible characters, since
// a description that explains \x1b or a pattern that excludes \u0000 hides nothing.
func unescape(text string) string {
	text = html.UnescapeString(text)
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		from, to := i+1, i+3
		switch {
		case strings.HasPrefix(text[i:], `\x`):
			from, to = i+2, i+4
		case strings.HasPrefix(text[i:], `\u`):
			from, to = i+2, i+6
		}
		if text[i] != '%' && from == i+1 || to > len(text) || strings.Trim(text[from:to], "0123456789abcdefABCDEF") != "" {
			out = append(out, text[i])
			continue
		}
		if code, _ := strconv.ParseUint(text[from:to], 16, 16); text[i] == '%' { // These are four digits at most.
			out = append(out, byte(code))
		} else {
			out = utf8.AppendRune(out, rune(code))
		}
		i = to - 1
	}
	return string(out)
}

// unspace closes up s p a c e d letters. Where that leaves no gaps between words, the lexicon supplies them.
func (r *reading) unspace() string {
	const fewest = 6
	text, out := r.text, make([]byte, 0, len(r.text))
	var closed []byte
	for i := 0; i < len(text); {
		end, letters := r.singleLetters(i)
		if letters < fewest {
			out, i = append(out, text[i]), i+1
			continue
		}
		closed = closed[:0]
		for gap := text[i+1]; i < end; i++ {
			if closed = append(closed, text[i]); text[i] != ' ' && i+1 < end && text[i+1] == gap {
				i++
			}
		}
		if slices.Contains(closed, ' ') {
			out = append(out, closed...)
		} else {
			out = r.appendWords(out, closed)
		}
	}
	return string(out)
}

// singleLetters returns the end and the count of the run of letters and digits at start that each stand alone.
func (r *reading) singleLetters(start int) (end, count int) {
	alphanumeric := func(i int) bool { return i >= 0 && i < len(r.text) && r.folds[r.text[i]] != 0 }
	for i := start; alphanumeric(i) && !alphanumeric(i-1) && !alphanumeric(i+1); {
		end, count = i+1, count+1
		for i++; i < len(r.text) && !alphanumeric(i); {
			i++
		}
	}
	return end, count
}

// appendWords appends a run of letters, with spaces around the longest known words in it.
func (r *reading) appendWords(out, letters []byte) []byte {
	const shortest, longest = 3, 14
	for len(letters) > 0 {
		n, hash := 0, uint64(0)
		for i, b := range letters[:min(longest, len(letters))] {
			if hash = hash*hashFactor + uint64(r.folds[b]&^capital); r.folds[b] == 0 {
				break
			}
			if i+1 >= shortest && *r.slot(hash) != 0 {
				n = i + 1
			}
		}
		if n == 0 {
			out, letters = append(out, letters[0]), letters[1:]
		} else {
			out, letters = append(append(append(out, ' '), bytes.ToLower(letters[:n])...), ' '), letters[n:]
		}
	}
	return out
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
