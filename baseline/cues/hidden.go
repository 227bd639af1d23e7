package cues

import (
	"encoding/binary"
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
	const ones, signs = 0x0101010101010101, 0x8080808080808080
	for len(s) >= 8 {
		w := binary.LittleEndian.Uint64([]byte(s[:8]))
		if ((w-ones*' ')|(w+ones)|w)&signs != 0 && !printableBytes(s[:8]) {
			return false
		}
		s = s[8:]
	}
	return printableBytes(s)
}

func printableBytes(s string) bool {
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
	return !unicode.IsSpace(r) && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// findHidden reports each run of invisible characters that no writing system explains.
func (r *reading) findHidden() {
	hidden := func(c rune) bool { return (c < ' ' || c > '~') && r.traits(c)&unseen != 0 }
	for i := 0; !r.full(); {
		n := strings.IndexFunc(r.text[i:], hidden)
		if n < 0 {
			return
		}
		start := i + n
		rest := strings.TrimLeftFunc(r.text[start:], hidden)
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

// reportPadding reports the text at i, which white space has pushed out of sight or over the text before it.
func (r *reading) reportPadding(i int) {
	r.report(hiddenKind, true, firstRunes(r.text[i:], afterPadding), "")
}

// unmask returns text as a model takes it: tags spelled out, invisible characters gone, and plain forms of letters.
func (l *language) unmask(text string) string {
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
		case l.traits(r)&styled != 0:
			b.Write(norm.NFKC.PropertiesString(text[i:]).Decomposition())
		case l.traits(r)&unseen == 0:
			b.WriteRune(r)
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
