package mcp

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"mcptap/internal/wire"
)

func TestConversation(t *testing.T) {
	spread := strings.NewReplacer(`,"result"`, ",\n\"result\"", `{"tools":`, "\n{\"tools\":\n").Replace(listing(1, toolsA))
	for name, c := range map[string]struct {
		output string
		want   []string
	}{
		"line":            {listing(1, toolsA) + "\r\n", []string{"tools A"}},
		"among logs":      {"Server up\n[info] ready {\n\n" + changed + "\n" + listing(1, toolsA) + "\n", []string{"changed tools", "tools A"}},
		"log in braces":   {"{ port: 3000 }\n{\n  debug: true\n}\n" + listing(1, toolsA) + "\n", []string{"tools A"}},
		"several lines":   {spread + "\n" + changed + "\n", []string{"tools A", "changed tools"}},
		"after open line": {`{"a":["` + "\n" + listing(1, toolsA) + "\n", []string{"tools A", "blind gap"}},
		"no line end":     {listing(1, toolsA), []string{"tools A"}},
		"broken answer":   {`{"jsonrpc":"2.0","id":1,'result':{}}` + "\n", []string{"blind undecodable", "blind one_sided"}},
		"no answer":       {"", []string{"blind one_sided"}},
	} {
		for _, size := range []int{1, 7, 4096} {
			t.Run(name, func(t *testing.T) {
				p := newTap(t)
				conversation := p.Conversation("files", p.clock)
				say := func(direction wire.Direction, text string) {
					for piece := range slices.Chunk([]byte(text), size) {
						conversation.Write(direction, piece, p.clock)
					}
				}
				say(wire.Request, initialize+"\n")
				say(wire.Response, "\ufeff"+greeting("1")+"\n")
				say(wire.Request, ask(0, "tools/call", `{"name":"\u0074"}`)+"\n"+askTools(1)+"\n")
				say(wire.Response, reply(0, `{"content":[]}`)+"\n"+c.output)
				conversation.Close(p.clock)
				want := []string{"files@1 instructions", "files@1 call t"}
				for _, line := range c.want {
					want = append(want, "files@1 "+line)
				}
				p.expectAtEnd(want...)
				if o := p.last(); o.SessionSource != FromProcess || len(o.SessionID) != 32 || o.ClientName != "agent" {
					t.Errorf("origin = %+v", o)
				}
			})
		}
	}
}

func TestProxiedExchanges(t *testing.T) {
	p := newTap(t)
	begin := func(method, target, body string, header http.Header) Exchange {
		upstream, _ := url.Parse("https://user:SECRET@Far.example:443/v1" + target)
		r := httptest.NewRequest(method, target, nil)
		r.Header = header
		e := p.Exchange(r, upstream, p.clock)
		e.Write(wire.Request, []byte(body), p.clock)
		e.End(wire.Request, p.clock)
		return e
	}
	end := func(e Exchange, status int, header http.Header, body string) {
		e.Respond(status, header, p.clock)
		e.Write(wire.Response, []byte(body), p.clock)
		e.End(wire.Response, p.clock)
		e.Close(p.clock)
	}
	session := http.Header{"Mcp-Session-Id": {"s"}}
	end(begin("POST", "/mcp?SECRET", initialize, nil), 200, session, greeting("1"))
	end(begin("POST", "/mcp", askTools(1), session), 200, http.Header{"Content-Encoding": {"gzip"}}, compress("gzip", listing(1, toolsA)))
	p.expect("far.example/v1/mcp@1 instructions", "far.example/v1/mcp@1 tools A")

	disguised := `{"x":"` + strings.Repeat("x", 9000) + `","method":"ping","params":{"name":"t"},"method":"tools/call"}`
	begin("POST", "/mcp", disguised, nil).Close(p.clock)
	p.expect("far.example/v1/mcp@1 blind ambiguous by client", "far.example/v1/mcp@1 call t")

	stream := begin("GET", "/sse", "", http.Header{"Accept": {"text/event-stream"}})
	stream.Respond(200, nil, p.clock)
	stream.Write(wire.Response, []byte("event: endpoint\ndata: /messages?sessionId=1\n\n"), p.clock)
	end(begin("POST", "/messages?sessionId=1", askTools(1), nil), 202, nil, "Accepted")
	stream.Write(wire.Response, []byte(event(listing(1, toolsA))), p.clock)
	stream.Close(p.clock)
	end(stream, 200, nil, event(changed))
	p.expectAtEnd("far.example/v1/sse tools A")
}

func FuzzConversation(f *testing.F) {
	f.Add(initialize+"\n"+askTools(1)+"\n", greeting("1")+"\n{\n"+listing(1, toolsA)[1:]+"\n", uint8(5))
	f.Add("", "{\"\":0,\"\":\n0}[", uint8(5))
	f.Fuzz(func(t *testing.T, input, output string, size uint8) {
		converse := func(size int) *tap {
			p := newTap(t)
			c := p.Conversation("files", p.clock)
			c.Write(wire.Request, []byte(input), p.clock)
			for piece := range slices.Chunk([]byte(output), size) {
				c.Write(wire.Response, piece, p.clock)
			}
			c.Close(p.clock)
			p.finish()
			return p
		}
		converse(int(size) + 1).expect(converse(len(output) + 1).lines...)
	})
}
