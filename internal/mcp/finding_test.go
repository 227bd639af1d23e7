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

func TestALossIsReportedOnceItsServerIsFoundToSpeakMCP(t *testing.T) {
	p := newTap(t)
	p.join().answer(listing(1, toolsA)[40:])
	p.connect("192.0.2.10:80", false).answer(listing(1, toolsA)[40:])
	p.dial().handshake("/mcp", "", "1")
	p.expectAtEnd("192.0.2.9:80 blind mid_stream")
}

func TestHTTPIsFoundAfterAnotherProtocol(t *testing.T) {
	p := newTap(t)
	for range 2 {
		socks := p.dial().ask("\x05\x01\x00").answer("\x05\x00").ask("\x05\x01\x00\x01\xc0\x00\x02\x09\x00\x50")
		socks.answer("\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00").list("/mcp", toolsA)
	}
	p.expectAtEnd("h/mcp tools A", "h/mcp tools A")
}

func TestLinesAreFoundOnARawConnection(t *testing.T) {
	const server = "192.0.2.9:80@1 "
	for _, size := range []int{1, 1448} {
		p := newTap(t)
		p.cut = func() int { return size }
		other := p.dial().ask(ask(1, "eth_call", "[]") + "\n")
		if other.stream.Interest() != capture.Ignored {
			t.Error("another protocol's lines are still read")
		}
		c := p.dial().ask(initialize + "\n").answer(greeting("1") + "\n").ask(askTools(1) + "\n").answer(listing(1, toolsA) + "\n")
		p.expect(server+"instructions", server+"tools A")
		cut := listing(2, toolsB) + "\n"
		c.ask(askTools(2)+"\n"+askTools(3)+"\n").answer(cut[:40]).lose(fromServer, 5).answer(cut[45:] + listing(3, toolsB) + "\n")
		p.expectAtEnd(server+"blind gap", server+"tools B", server+"blind gap")
	}
}
