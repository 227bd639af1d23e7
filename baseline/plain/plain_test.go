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
				want := at
				if c >= 0x20 && c < 0x80 && c != '"' && c != '\\' {
					want = size
				}
				if Prefix(string(text)) != want || String(string(text)) != (want == size) {
					t.Fatalf("%q should start with %d plain bytes", text, want)
				}
			}
		}
	}
}
