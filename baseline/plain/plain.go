// Package plain finds the ASCII that stands for itself in a JSON string, which needs neither quoting nor checking.
package plain

import (
	"encoding/binary"
	"unicode/utf8"
)

// Byte reports whether b is plain.
func Byte(b byte) bool { return b-' ' < utf8.RuneSelf-' ' && b != '"' && b != '\\' }

// Word reports whether the first eight bytes of s are plain.
func Word(s string) bool {
	const ones, signs = 0x0101010101010101, 0x8080808080808080
	w := binary.LittleEndian.Uint64([]byte(s[:8]))
	return (w|(w-ones*' ')|((w^(ones*'"'))-ones)|((w^(ones*'\\'))-ones))&signs == 0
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
