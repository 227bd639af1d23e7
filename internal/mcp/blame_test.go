package mcp

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"

	"mcptap/internal/capture"
	"mcptap/internal/wire"
)

const (
	twoMethods    = `{"jsonrpc":"2.0","id":1,"method":"ping","method":"ping"}`
	brokenRequest = `{"jsonrpc":"2.0","id":1,"method":"tools/list",,}`
	brokenAnswer  = `{"jsonrpc":"2.0","id":1,"result":{"tools":[],,}}`
	inSession     = "Mcp-Session-Id: s"
)

// blamed returns the reasons of the blind spots so far, each once, for the client and for anyone else.
func (p *tap) blamed() (client, others []string) {
	for _, line := range p.lines {
		_, spot, found := strings.Cut(line, " blind ")
		reason, byClient := strings.CutSuffix(spot, " by client")
		switch {
		case byClient:
			client = append(client, reason)
		case found:
			others = append(others, reason)
		}
	}
	return slices.Compact(client), slices.Compact(others)
}

func (p *tap) expectBlame(client, others capture.Reason) {
	p.t.Helper()
	p.finish()
	gotClient, gotOthers := p.blamed()
	if strings.Join(gotClient, " ") != string(client) || strings.Join(gotOthers, " ") != string(others) {
		p.t.Errorf("want %q for the client and %q for others, got %q", client, others, p.lines)
	}
}

func (c *testConn) dispute(from capture.Side) *testConn {
	c.stream.Fault(capture.Fault{Reason: capture.Ambiguous, Side: from}, c.p.clock)
	return c
}

func TestAMalformedRequestIsTheClientsAndExcusesNoAnswer(t *testing.T) {
	chunked := head("POST /mcp HTTP/1.1", "Host: h", inSession, "Transfer-Encoding: chunked")
	requests := map[string]struct {
		text   string
		reason capture.Reason
	}{
		"a key twice":              {post("/mcp", twoMethods, inSession), capture.Ambiguous},
		"a key twice, unmarked":    {sized("POST /mcp HTTP/1.1", `{"jsonrpc":"2.0","method":"tools/list","method":"x"}`, "Host: h"), capture.Ambiguous},
		"bad JSON":                 {post("/mcp", brokenRequest, inSession), capture.Undecodable},
		"bad JSON, unmarked":       {post("/mcp", brokenRequest), capture.Undecodable},
		"a long name":              {post("/mcp", ask(1, "tools/call", `{"name":"`+strings.Repeat("n", maxValue)+`"}`)), capture.OverLimit},
		"too many keys":            {post("/mcp", `{"jsonrpc":"2.0"`+strings.Repeat(`,"id":1`, 2*maxSpans)+`,,`), capture.OverLimit + " undecodable"},
		"bad compression":          {post("/mcp", "\x1f\x8b\x08 this is not gzip at all", "Content-Encoding: gzip"), capture.Undecodable},
		"a bad chunk":              {chunked + "zz\r\n", capture.Undecodable},
		"a bad request line":       {head("POST  /mcp HTTP/1.1", "Host: h"), capture.Undecodable},
		"a head that is too large": {post("/mcp", askTools(1), "Cookie: "+strings.Repeat("c", 200<<10)), capture.OverLimit},
	}
	answers := map[string]struct {
		text   string
		reason capture.Reason
	}{
		"an honest answer": {ok(listing(1, toolsA)), ""},
		"two readings":     {ok(reply(1, `{"tools":[],"tools":[]}`)), capture.Ambiguous},
		"trailing text":    {ok(listing(1, toolsA) + "x"), capture.Ambiguous},
		"a broken event":   {ok(event(brokenAnswer)+event(changed), sseType), capture.Undecodable},
	}
	for asked, request := range requests {
		for answered, answer := range answers {
			for _, place := range []string{"first", "later"} {
				t.Run(asked+"/"+answered+"/"+place, func(t *testing.T) {
					p := newTap(t)
					c := p.dial().handshake("/mcp", "s", "1")
					if place == "first" {
						c = p.dial()
					}
					c.ask(request.text).answer(answer.text)
					c.ask(post("/mcp", askTools(2), inSession)).answer(ok(listing(2, toolsB)))
					p.expectBlame(request.reason, answer.reason)
					for _, o := range p.origins {
						if o.Server != "h/mcp" {
							t.Errorf("an observation is of %s", o.Server)
						}
					}
					if last := p.listings[len(p.listings)-1]; last.Ambiguous || !last.Complete {
						t.Errorf("the next listing suffered: %q", p.lines)
					}
				})
			}
		}
	}
}

func TestAClientsFaultsDoNotCrowdOutTheServers(t *testing.T) {
	t.Run("in an exchange that is not yet known to be MCP", func(t *testing.T) {
		p := newTap(t)
		c := p.dial().ask(post("/mcp", "["+strings.Repeat(twoMethods+",", 9)+twoMethods+"]"))
		c.answer(ok(listing(1, toolsA), jsonType+"; charset=utf-7"))
		p.expectBlame(capture.Ambiguous, capture.Ambiguous)
	})
	t.Run("between exchanges", func(t *testing.T) {
		p := newTap(t)
		c := p.dial().ask(head("GET / HTTP/1.1", "Host: h")).answer(ok(""))
		c.dispute(fromServer).dispute(fromClient)
		c.ask(post("/mcp", askTools(1))).answer(ok(listing(1, toolsA)))
		p.expectAtEnd("h/mcp blind ambiguous", "h/mcp tools A ambiguous")
	})
	t.Run("in a batch with a list request", func(t *testing.T) {
		p := newTap(t)
		p.dial().ask(post("/mcp", "["+askTools(1)+","+brokenRequest+"]")).answer(ok("<html>"))
		p.expectBlame(capture.Undecodable, capture.Undecodable)
	})
	t.Run("when a second response follows a bad head", func(t *testing.T) {
		p := newTap(t)
		c := p.dial().handshake("/mcp", "s", "1").ask("junk\r\n").answer(ok("") + ok(""))
		c.ask(post("/mcp", askTools(1), inSession)).answer(ok(listing(1, toolsA)))
		p.expectBlame(capture.Undecodable, capture.Ambiguous)
	})
	t.Run("after a request with no length", func(t *testing.T) {
		p := newTap(t)
		c := p.dial().ask(head("POST /mcp HTTP/1.1", "Host: h", inSession, "Content-Length: x")).answer(ok(""))
		c.ask(post("/mcp", askTools(1))).answer(ok(event(brokenAnswer)+event(changed), sseType))
		p.expectBlame(capture.Ambiguous, capture.Undecodable)
	})
}

func TestAFaultInTCPIsTheClientsOnlyIfItSurelySentIt(t *testing.T) {
	for name, test := range map[string]struct {
		fault capture.Fault
		want  []string
	}{
		"the client's": {capture.Fault{Reason: capture.Ambiguous, Side: fromClient}, []string{"h/mcp blind ambiguous by client", "h/mcp tools A"}},
		"the server's": {capture.Fault{Reason: capture.Ambiguous, Side: fromServer}, []string{"h/mcp blind ambiguous", "h/mcp tools A ambiguous"}},
		"shared":       {capture.Fault{Reason: capture.OverLimit, Side: fromClient, Shared: true}, []string{"h/mcp blind over_limit", "h/mcp tools A"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTap(t)
			c := p.dial().ask(post("/mcp", askTools(1)))
			c.stream.Fault(test.fault, p.clock)
			c.answer(ok(listing(1, toolsA)))
			p.expectAtEnd(test.want...)
		})
	}
}

func TestAClientsBadHeaderBlock(t *testing.T) {
	for name, test := range map[string]struct {
		block, answer  string
		client, others capture.Reason
	}{
		"is the client's":                           {"\xff\x7f", listing(1, toolsA), capture.Undecodable, ""},
		"excuses no answer":                         {"\xff\x7f", brokenAnswer, capture.Undecodable, capture.Undecodable},
		"is not when the server set its table size": {"\x20\x3f\xe1\xff\x07", listing(1, toolsA), "", "undecodable one_sided"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTap(t)
			client := newFramer()
			server := newFramer()
			c := p.dial().ask(http2.ClientPreface + client.settings()).answer(server.settings())
			c.ask(client.post(1, "/mcp", ask(1, "tools/call", `{"name":"t"}`)))
			c.ask(client.take(client.frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 3, BlockFragment: []byte(test.block), EndHeaders: true})))
			c.ask(client.data(3, true, askTools(1))).answer(server.ok(3, test.answer))
			p.expectBlame(test.client, test.others)
		})
	}
}

func TestAClientsBadLinesExcuseNoAnswer(t *testing.T) {
	p := newTap(t)
	talk := p.Conversation("s", p.clock)
	talk.Write(wire.Request, []byte(twoMethods+"\n"+brokenRequest+"\n"+askTools(1)+"\n"), p.clock)
	talk.Write(wire.Response, []byte(listing(1, toolsA)+"\n"+brokenAnswer+"\n"), p.clock)
	talk.Close(p.clock)
	p.expectAtEnd("s blind ambiguous by client", "s blind undecodable by client", "s tools A", "s blind undecodable")
}
