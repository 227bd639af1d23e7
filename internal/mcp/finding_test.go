package mcp

import (
	"strings"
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

func TestAListingIsFoundBehindAPaddedRequest(t *testing.T) {
	p := newTap(t)
	padded := strings.Repeat(" ", 10*skimAfter) + askTools(1)
	p.dial().ask(sized("POST /mcp HTTP/1.1", padded, "Host: h")).answer(ok(listing(1, toolsA)))
	p.expectAtEnd("h/mcp tools A partial")
}
