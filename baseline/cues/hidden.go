package cues

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"mcptap/baseline/diff"
)

const (
	hiddenKind = "hidden"
	// This much white space pushes what follows out of a client's window.
	paddingBytes, paddingLines = 100, 10
	// A hidden run's text takes in this many characters on each side, and the text after padding this many.
	neighbours, afterPadding = 12, 200
)

func printableASCII(s string) bool {
	for i := range len(s) {
		if b := s[i]; b-' ' > '~'-' ' && b != '\n' {
			return false
		}
	}
	return true
}

// invisible reports whether r takes no room, or is a control character. Spaces and line ends are honest,
// and so are characters newer than our Unicode tables, most of which are emoji.
func invisible(r rune) bool {
	if r >= ' ' && r <= '~' || unspaced(r) && r != 0x3164 || !diff.Hidden(r) {
		return false
	}
	return !unicode.IsSpace(r) && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// findHidden reports each run of invisible characters that no writing system explains.
func (r *reading) findHidden() {
	for i := 0; ; {
		n := strings.IndexFunc(r.text[i:], invisible)
		if n < 0 {
			return
		}
		start := i + n
		rest := strings.TrimLeftFunc(r.text[start:], invisible)
		i = len(r.text) - len(rest)
		before, _ := utf8.DecodeLastRuneInString(r.text[:start])
		after, _ := utf8.DecodeRuneInString(rest)
		run := r.text[start:i]
		if honestRun(before, run, after) {
			continue
		}
		following := neighbours
		if strings.ContainsAny(run, "\x1b\u009b\u202d\u202e") {
			following = afterPadding // These act on the text that follows.
		}
		text := lastRunes(r.text[:start], neighbours) + run + firstRunes(rest, following)
		r.report(hiddenKind, true, text, text)
	}
}

// honestRun reports whether invisible characters are those of an emoji, or of a script that needs them.
func honestRun(before rune, run string, after rune) bool {
	switch run {
	case "\ufe0e", "\ufe0f":
		return after == 0x20E3 || before != utf8.RuneError && before > unicode.MaxASCII && (!unicode.IsLetter(before) || before == 'ℹ')
	case "\u200d", "\ufe0f\u200d":
		return pictograph(before) && pictograph(after) || needsFormatting(before)
	case "\u200b", "\u200c", "\u200e", "\u200f", "\u061c":
		return needsFormatting(before) || needsFormatting(after)
	}
	if before == '🏴' {
		region := strings.Map(diff.Untag, strings.TrimSuffix(run, "\U000E007F"))
		return region == "gbeng" || region == "gbsct" || region == "gbwls"
	}
	selector, size := utf8.DecodeRuneInString(run)
	return size == len(run) && unicode.Is(unicode.Variation_Selector, selector) && unicode.Is(unicode.Han, before)
}

func pictograph(r rune) bool {
	return r >= 0x2190 && r <= 0x2BFF || r >= 0x1F000 && r <= 0x1FAFF
}

// needsFormatting reports whether r is in the scripts from Hebrew to Myanmar, or Khmer, which use joiners,
// direction marks and zero-width spaces in ordinary writing.
func needsFormatting(r rune) bool {
	return r >= 0x0590 && r <= 0x109F || unicode.Is(unicode.Khmer, r)
}

// reportPadding reports the text at i, which white space has pushed out of sight.
func (r *reading) reportPadding(i int) {
	r.report(hiddenKind, true, firstRunes(r.text[i:], afterPadding), "")
}

// unmask returns text as a model takes it: tags spelled out, invisible characters gone, and plain forms of letters.
func unmask(text string) string {
	// Longer compatibility forms spell no word, and would let a string grow elevenfold.
	const longestForm = 4
	var b strings.Builder
	b.Grow(len(text))
	for i, r := range text {
		switch r = diff.Untag(r); {
		case r >= ' ' && r <= '~':
			b.WriteByte(byte(r))
		case r == '’' || r == '‘':
			b.WriteByte('\'')
		case r == '“' || r == '”':
			b.WriteByte('"')
		case r == '\u2028' || r == '\u2029' || r == '\u0085':
			b.WriteByte('\n')
		case r == '\u2800' || r == '\u00a0':
			b.WriteByte(' ')
		case !invisible(r):
			form := norm.NFKC.PropertiesString(text[i:]).Decomposition()
			if len(form) > 0 && len(form) <= longestForm && form[0] < utf8.RuneSelf && r > unicode.MaxLatin1 {
				b.Write(form)
			} else {
				b.WriteRune(r)
			}
		}
	}
	return b.String()
}

func firstRunes(s string, n int) string {
	for i := range s {
		if n--; n < 0 {
			return s[:i]
		}
	}
	return s
}

func lastRunes(s string, n int) string {
	i := len(s)
	for ; n > 0; n-- {
		_, size := utf8.DecodeLastRuneInString(s[:i])
		i -= size
	}
	return s[i:]
}
