package mcp

import (
	"testing"

	"mcptap/internal/capture"
)

func TestASilentStreamIsFoundByItsURL(t *testing.T) {
	p := newTap(t)
	p.dial().handshake("/mcp", "", "1")
	for path, want := range map[string]capture.Interest{"/mcp": capture.Wanted, "/feed": capture.Undecided} {
		if got := p.dial().ask(get(path)).answer(openStream()).stream.Interest(); got != want {
			t.Errorf("the interest in %s is %d, want %d", path, got, want)
		}
	}
	p.expectAtEnd()
}
