// Package plain finds the ASCII that stands for itself in a JSON string, which needs neither quoting nor checking.
package plain

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// Byte reports whether b is plain.
func Byte(b byte) bool { return b-' ' < utf8.RuneSelf-' ' && b != '"' && b != '\\' }

// Word reports whether the first eight bytes of s are plain.
func Word(s string) bool { return marks(s) == 0 }

// marks sets the top bit of the first byte that is not plain, if any of the first eight is.
func marks(s string) uint64 {
	const ones, signs = 0x0101010101010101, 0x8080808080808080
	w := binary.LittleEndian.Uint64([]byte(s[:8]))
	return (w | (w - ones*' ') | ((w ^ (ones * '"')) - ones) | ((w ^ (ones * '\\')) - ones)) & signs
}

// Prefix returns the number of plain bytes that s starts with.
func Prefix(s string) int {
	n := 0
	for ; n+8 <= len(s); n += 8 {
		if found := marks(s[n:]); found != 0 {
			return n + bits.TrailingZeros64(found)/8
		}
	}
	for n < len(s) && Byte(s[n]) {
		n++
	}
	return n
}

// String reports whether all of s is plain.
func String(s string) bool {
	if len(s) < 8 {
		for i := range len(s) {
			if !Byte(s[i]) {
				return false
			}
		}
		return true
	}
	for last := s[len(s)-8:]; ; s = s[8:] {
		if len(s) <= 8 {
			return Word(last)
		}
		if !Word(s) {
			return false
		}
	}
}
