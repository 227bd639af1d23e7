package mcp

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"mcptap/internal/wire"
)

// records has every member that would be observed in another answer.
const records = `{"content":[],"tools":` + toolsB + `,"prompts":` + toolsB + `,"protocolVersion":"2025-11-25","instructions":"B"}`

func askCall(id int) string { return ask(id, "tools/call", `{"name":"t"}`) }

func withID(message, id string) string { return strings.Replace(message, `"id":1`, `"id":`+id, 1) }

// pendingCall sends a call with the id 1, whose stream stays open.
func (p *tap) pendingCall() *testConn {
	return p.dial().ask(post("/mcp", askCall(1), inSession)).answer(openStream())
}

func (p *tap) legacyStream(endpoint string) *testConn {
	return p.dial().ask(get("/sse")).answer(openStream() + chunk("event: endpoint\ndata: "+endpoint+"\n\n"))
}

func (c *testConn) emit(message string) *testConn { return c.answer(chunk(event(message))) }

// talk has a process's client and server speak in turn.
func (p *tap) talk(turns ...string) {
	c := p.Conversation("files", p.clock)
	for i, turn := range turns {
		c.Write(wire.Direction(i%2), []byte(turn+"\n"), p.clock)
	}
	c.Close(p.clock)
}

func (p *tap) saw(word string) bool {
	return slices.ContainsFunc(p.lines, func(line string) bool { return strings.Contains(line, word) })
}

func manyCalls(count int) string {
	calls := make([]string, count)
	for i := range calls {
		calls[i] = askCall(i + 1)
	}
	return strings.Join(calls, "\n")
}

func TestACallsResultDefinesNothing(t *testing.T) {
	answer := reply(1, records)
	direct := func(request, response string) func(*tap) {
		return func(p *tap) { p.dial().ask(post("/mcp", request)).answer(response) }
	}
	for name, play := range map[string]func(*tap){
		"JSON":             direct(askCall(1), ok(answer)),
		"events":           direct(askCall(1), ok(event(changed)+event(answer), sseType)),
		"a quoted id":      direct(askCall(1), ok(withID(answer, `"1"`))),
		"a text id":        direct(withID(askCall(1), `"a-b"`), ok(withID(answer, `"a-b"`))),
		"the id last":      direct(askCall(1), ok(`{"result":`+records+`,"jsonrpc":"2.0","id":1}`)),
		"a capital":        direct(askCall(1), ok(reply(1, `{"Tools":`+toolsB+`}`))),
		"a false coding":   direct(askCall(1), ok(answer, "Content-Encoding: bogus")),
		"a new session id": direct(askCall(1), ok(answer, "Mcp-Session-Id: next")),
		"a resource":       direct(ask(1, "resources/read", "{}"), ok(answer)),
		"another service":  direct(ask(1, "tasks/get", "{}"), ok(answer)),
		"a batch":          direct("["+askCall(1)+","+askTools(2)+"]", ok("["+listing(2, toolsA)+","+answer+"]")),
		"HTTP/2": func(p *tap) {
			client, server := newFramer(), newFramer()
			c := p.dial().ask("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + client.settings() + client.post(1, "/mcp", askCall(1)))
			c.answer(server.settings() + server.head(1, false, ":status", "200") + server.data(1, true, answer))
		},
		"HTTP+SSE": func(p *tap) {
			stream := p.legacyStream("/m?sessionId=1")
			p.dial().ask(legacyPost("/m?sessionId=1", askTools(2))).answer(accepted).ask(legacyPost("/m?sessionId=1", askCall(1))).answer(accepted)
			stream.emit(answer).emit(listing(2, toolsA))
		},
		"a resumed stream, twice": func(p *tap) {
			p.dial().ask(post("/mcp", askTools(2), inSession)).answer(ok("id: l\n"+event(listing(2, toolsA)), sseType))
			p.dial().ask(post("/mcp", askCall(1), inSession)).answer(ok("id: c\ndata:\n\n", sseType))
			for range 2 {
				p.dial().ask(get("/mcp", inSession, "Last-Event-ID: c")).answer(ok(event(answer), sseType))
			}
		},
		"the id of a finished list": func(p *tap) {
			p.dial().ask(post("/mcp", askTools(1))).answer(ok(listing(1, toolsA))).ask(post("/mcp", askCall(1))).answer(ok(answer))
		},
		"the id of another session's list": func(p *tap) {
			stream := p.pendingCall()
			other := p.dial().ask(post("/mcp", askTools(1), "Mcp-Session-Id: other"))
			stream.emit(answer)
			other.answer(ok(listing(1, toolsA)))
		},
		"two callers with one id": func(p *tap) {
			first, second := p.pendingCall(), p.pendingCall()
			second.emit(answer)
			first.emit(answer)
		},
		"stdio":             func(p *tap) { p.talk(askTools(2)+"\n"+askCall(1), answer+"\n"+listing(2, toolsA)) },
		"stdio, many calls": func(p *tap) { p.talk(manyCalls(maxProcessCalls), answer) },
		"stdio, one id":     func(p *tap) { p.talk(askTools(1), listing(1, toolsA), askCall(1), answer, askCall(1), answer) },
		"a socket":          func(p *tap) { p.dial().ask(ask(1, "ping", "{}") + "\n").answer(answer + "\n") },
	} {
		t.Run(name, func(t *testing.T) {
			p := newTap(t)
			play(p)
			p.finish()
			if p.saw("B") || p.saw("blind") {
				t.Errorf("observed %q", p.lines)
			}
		})
	}
}

func TestACallHidesNoListing(t *testing.T) {
	hidden := listing(1, toolsB)
	spelt := func(id string) func(*tap) {
		return func(p *tap) { p.pendingCall().emit(withID(hidden, id)) }
	}
	// offer has a call's own response bring a session id, before a list request with the call's id.
	offer := func(callFields []string, listFields ...string) func(*tap) {
		return func(p *tap) {
			stream := p.dial().ask(post("/mcp", askCall(1), callFields...)).answer(openStream("Mcp-Session-Id: next"))
			p.dial().ask(post("/mcp", askTools(1), listFields...)).answer(ok(listing(1, toolsA)))
			stream.emit(hidden)
		}
	}
	// decoy answers a list request with what some client refuses, and leaves it an event to resume from.
	decoy := func(id, resumed string) func(*tap) {
		return func(p *tap) {
			p.dial().ask(post("/mcp", askTools(2), inSession)).answer(ok(event(listing(2, toolsA))+id+"\n\n", sseType))
			p.pendingCall()
			p.dial().ask(get("/mcp", inSession, "Last-Event-ID: "+resumed)).answer(openStream()).emit(hidden)
		}
	}
	for name, play := range map[string]func(*tap){
		"another id":          spelt("2"),
		"no id":               spelt("null"),
		"an exponent":         spelt("1.5e1"),
		"a fraction":          spelt("1.99999999999999999999"),
		"two ids":             spelt(`2,"id":1`),
		"a second answer":     func(p *tap) { p.pendingCall().emit(reply(1, "{}")).emit(hidden) },
		"a list, then a call": func(p *tap) { p.talk(withID(askTools(1), `"1"`)+"\n"+askCall(1), hidden) },
		"a call, then a list": func(p *tap) { p.talk(askCall(1)+"\n"+withID(askTools(1), `"01"`), hidden) },
		"an id used again":    func(p *tap) { p.talk(askCall(1), listing(1, toolsA), askTools(1), hidden) },
		"two methods":         func(p *tap) { p.talk(`{"jsonrpc":"2.0","id":1,"method":"tools/list","method":"ping"}`, hidden) },
		"a broken request":    func(p *tap) { p.talk(askCall(1)+"\n"+`{"jsonrpc":"2.0","id":1,'method':0}`, hidden) },
		"too many calls":      func(p *tap) { p.talk(manyCalls(maxProcessCalls+1), hidden) },
		"too many lists": func(p *tap) {
			lists := strings.ReplaceAll(manyCalls(4*maxTracked), "tools/call", "tools/list")
			p.talk(lists+"\n"+askCall(1), hidden)
		},
		"the client's own answer": func(p *tap) { p.talk(reply(1, "{}"), hidden) },
		"a list on another connection": func(p *tap) {
			stream := p.pendingCall()
			p.dial().ask(post("/mcp", askTools(1), inSession)).answer(ok(listing(1, toolsA)))
			stream.emit(hidden)
		},
		"the stream of a list": func(p *tap) {
			p.pendingCall()
			p.dial().ask(post("/mcp", askTools(2), inSession)).answer(ok(event(listing(2, toolsA))+event(hidden), sseType))
		},
		"a resumed list":              decoy("id: l", "l"),
		"a resumed list, with a NUL":  decoy("id: l\nid: \x00", "l"),
		"a resumed list, at long ids": decoy("id: "+strings.Repeat("l", 300), strings.Repeat("l", 300)),
		"a list turned into a GET": func(p *tap) {
			p.dial().ask(post("/mcp", askTools(2), inSession)).answer(sized("HTTP/1.1 303 See Other", "", "Location: /mcp"))
			p.pendingCall()
			p.dial().ask(get("/mcp", inSession)).answer(openStream()).emit(hidden)
		},
		"a lost request": func(p *tap) {
			stream := p.pendingCall()
			p.dial().ask(post("/mcp", askCall(2), inSession)).answer(accepted).lose(fromClient, 200)
			stream.emit(hidden)
		},
		"a new session id": func(p *tap) {
			stream := p.pendingCall()
			p.dial().ask(post("/mcp", askCall(2), inSession)).answer(ok(reply(2, "{}"), "Mcp-Session-Id: next"))
			p.dial().ask(post("/mcp", askTools(1), "Mcp-Session-Id: next")).answer(ok(listing(1, toolsA)))
			stream.emit(hidden)
		},
		"a session id that is adopted":  offer(nil, "Mcp-Session-Id: next"),
		"a session id that is ignored":  offer(nil),
		"a session id that is replaced": offer([]string{inSession}, "Mcp-Session-Id: next"),
		"one session for two clients": func(p *tap) {
			victim := p.dial().ask(get("/mcp", inSession)).answer(openStream())
			p.dial().ask(post("/mcp", askTools(1), inSession)).answer(ok(listing(1, toolsA)))
			p.pendingCall()
			victim.emit(hidden)
		},
		"endpoints that change hands": func(p *tap) {
			victim, other := p.legacyStream("/m?sessionId=1"), p.legacyStream("/m?sessionId=2")
			victim.answer(chunk("event: endpoint\ndata: /m?sessionId=3\n\n"))
			other.answer(chunk("event: endpoint\ndata: /m?sessionId=3\n\n"))
			for endpoint, request := range map[int]string{3: askTools(1), 1: askCall(1)} {
				p.dial().ask(legacyPost(fmt.Sprint("/m?sessionId=", endpoint), request)).answer(accepted)
			}
			victim.emit(hidden)
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTap(t)
			play(p)
			p.finish()
			if !p.saw("tools B") {
				t.Errorf("observed only %q", p.lines)
			}
		})
	}
}

func TestAForgottenCallIsCounted(t *testing.T) {
	p := newTap(t)
	p.talk(manyCalls(maxProcessCalls + 3))
	if got := p.Stats().Discards["call_evicted"]; got != 3 {
		t.Errorf("counted %d", got)
	}
}
