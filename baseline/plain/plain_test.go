package plain

import (
	"bytes"
	"testing"
)

func TestEveryByteInEveryPlace(t *testing.T) {
	for size := range 26 {
		for at := range size {
			for c := range 256 {
				text := bytes.Repeat([]byte("#"), size)
				text[at] = byte(c)
				if want := c >= 0x20 && c < 0x80 && c != '"' && c != '\\'; String(string(text)) != want {
					t.Fatalf("%q should be plain: %t", text, want)
				}
			}
		}
	}
}
