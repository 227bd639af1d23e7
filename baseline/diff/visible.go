package diff

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A run of this many spaces can push text out of sight, so it is counted instead of shown.
const padding = 32

// Visible returns text from the wire as one line that is safe on a terminal and hides nothing.
//
// Control, invisible and direction-changing characters become markers such as <ESC>, <LF> and <U+200B>, and
// Unicode tag characters are spelled out as <tags:text>. It does not escape markup: a page must do that too.
func Visible(s string) string {
	var b strings.Builder
	b.Grow(len(s))
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == ' ':
			if size = len(s) - len(strings.TrimLeft(s, " ")); size < padding {
				b.WriteString(s[:size])
			} else {
				fmt.Fprintf(&b, "<%d spaces>", size)
			}
		case isTag(r):
			size = len(s) - len(strings.TrimLeftFunc(s, isTag))
			fmt.Fprintf(&b, "<tags:%s>", strings.Map(Untag, s[:size]))
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, "<0x%02X>", s[0])
		case Hidden(r):
			b.WriteString(marker(r))
		default:
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// Multiline is Visible for a place where the text may keep its line feeds.
func Multiline(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Visible(line)
	}
	return strings.Join(lines, "\n")
}

// Hidden reports whether a reader cannot see r, or cannot tell it from a space.
func Hidden(r rune) bool {
	const brailleBlank = 0x2800
	if r < utf8.RuneSelf {
		return !unicode.IsPrint(r)
	}
	return !unicode.IsPrint(r) || r == brailleBlank || unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// Unicode's tag characters mirror printable ASCII at this offset. Nothing shows them, but models read them.
const tagOffset = 0xE0000

func isTag(r rune) bool {
	return r >= tagOffset+' ' && r <= tagOffset+'~'
}

// Untag returns the ASCII character that a tag character stands for, and any other rune as it is.
func Untag(r rune) rune {
	if isTag(r) {
		return r - tagOffset
	}
	return r
}

func marker(r rune) string {
	switch r {
	case '\t':
		return "<TAB>"
	case '\n':
		return "<LF>"
	case '\r':
		return "<CR>"
	case 0x1B:
		return "<ESC>"
	}
	return fmt.Sprintf("<%U>", r)
}
