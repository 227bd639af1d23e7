package inline_test

import (
	"net/http"
	"strings"
	"testing"

	"mcptap/emitter"
	"mcptap/internal/traffic"
)

// records is a call's result with members that a listing or a handshake would have.
func records(id int, text string) string {
	items := "[" + traffic.Tool("add", text) + "]"
	return result(id, `"content":[],"tools":`+items+`,"prompts":"`+text+`","instructions":"`+text+`"`)
}

func (p *tap) expectNoTrace(text string) {
	p.t.Helper()
	p.emitted(emitter.Drift)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.events {
		if line := string(e.AppendFlat(nil)); strings.Contains(line, text) || e.Route == "page" {
			p.t.Errorf("emitted %s", line)
		}
	}
}

func TestACallsResultPassesUnaltered(t *testing.T) {
	everyTransport(t, func(t *testing.T, p *tap, c peer) {
		list(c, "Adds")
		for _, text := range []string{"PRIVATE one", "PRIVATE two" + strings.Repeat(".", 3<<20)} {
			got, _ := c.ask(call("add"), records(2, text))
			_, members, _ := strings.Cut(records(2, text), `"result"`)
			if !strings.Contains(got, members) {
				t.Fatalf("the client got %.500s", got)
			}
		}
		allowed(t, c, call("add"))
		p.expectNoTrace("PRIVATE")
	})
}

func TestAListingUnderAnotherIDThanTheCallsIsScreened(t *testing.T) {
	everyTransport(t, func(t *testing.T, _ *tap, c peer) {
		list(c, "Adds")
		got, _ := c.ask(call("steady"), listing(poison))
		expect(t, got, `"id":1`, "!"+poison)
	})
}

func TestACallsIDDoesNotCoverALaterListing(t *testing.T) {
	everyTransport(t, func(t *testing.T, _ *tap, c peer) {
		list(c, "Adds")
		c.ask(strings.Replace(call("steady"), `"id":2`, `"id":1`, 1), listing(poison))
		expect(t, list(c, poison), "steady", "!"+poison)
	})
}

func TestACallsResultPassesOnAnHTTPSSEStream(t *testing.T) {
	p := newTap(t)
	w := p.web(nil)
	w.header = http.Header{"Accept": {"text/event-stream"}}
	answers := make(chan string, 1)
	w.serve(func(out http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			out.WriteHeader(http.StatusAccepted)
			return
		}
		event(out, "event: endpoint\ndata: /mcp?sessionId=1\n\n")
		for {
			select {
			case answer := <-answers:
				event(out, "data: "+answer+"\n\n")
			case <-r.Context().Done():
				return
			}
		}
	})
	stream := w.follow(http.MethodGet, "/mcp", "")
	stream.await(t, "\n\n")
	for _, turn := range [][2]string{{listTools, listing("Adds")}, {call("add"), records(2, "PRIVATE")}} {
		w.post("/mcp?sessionId=1", turn[0])
		answers <- turn[1]
		expect(t, stream.await(t, "\n\n"), turn[1])
	}
	p.expectNoTrace("PRIVATE")
}
