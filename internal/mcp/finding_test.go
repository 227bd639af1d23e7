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

func TestAListingIsFoundByItsShapeAlone(t *testing.T) {
	const items = `[{"name":"t","inputSchema":{}}]`
	p := newTap(t)
	p.dial().answer(ok(`{"id":1,"result":{"tools":["saw"]}}`) + ok(`{"result":{"tools":`+items+`}}`))
	p.expect()
	p.dial().answer(ok(`{"id":1,"result":{"tools":` + items + `}}`))
	p.expectAtEnd("192.0.2.9:80 blind one_sided", "192.0.2.9:80 tools "+items+" partial")
}
