package mcp

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"
)

// oddCase is a response to tools/list with id 1, and what it must give.
type oddCase struct {
	name, response string
	want           []string
}

func oddCases() []oddCase {
	a, b := listing(1, toolsA), listing(1, toolsB)
	withID := func(id string) string { return strings.Replace(a, `"id":1`, `"id":`+id, 1) }
	withKey := func(member string) string { return strings.TrimSuffix(a, "}") + "," + member + "}" }
	encoded := func(coding, body string) string { return ok(body, jsonType, "Content-Encoding: "+coding) }
	events := func(body string) string { return ok(body, sseType) }
	status := func(line string) string { return sized("HTTP/1.1 "+line, a, jsonType) }
	lines := func(lines ...string) []string { return lines }
	plain, unclear := lines("tools A"), lines("blind ambiguous", "tools A ambiguous")
	second := lines("tools A", "blind ambiguous", "tools B ambiguous")
	oddThenB := lines("blind ambiguous", "tools A ambiguous", "blind ambiguous", "tools B ambiguous")
	var wide strings.Builder
	for _, unit := range utf16.Encode([]rune("\ufeff" + event(a))) {
		wide.Write([]byte{byte(unit), byte(unit >> 8)})
	}
	zipped := compress("gzip", a)

	cases := []oddCase{
		{"tools twice", ok(reply(1, `{"tools":`+toolsA+`,"tools":`+toolsB+`}`)), lines("blind ambiguous", "tools A ambiguous", "tools B ambiguous")},
		{"tools, then null", ok(reply(1, `{"tools":`+toolsA+`,"tools":null}`)), unclear},
		{"result twice", ok(withKey(`"res\u0075lt":{}`)), unclear},
		{"escaped keys", ok(`{"id":1,"\u0072esult":{"t\u006f\u006Fls":` + toolsA + `}}`), plain},
		{"key in another case", ok(`{"id":1,"Result":{"toolſ":` + toolsA + `}}`), unclear},
		{"key that only starts alike", ok(reply(1, `{"tools\u0000":`+toolsB+`,"tools":`+toolsA+`}`)), plain},
		{"padding", ok(strings.Repeat(" ", 9000) + reply(1, `{"`+strings.Repeat("k", 9000)+`":"\\\"tools\":[]","tools":`+toolsA+`}`)), plain},
		{"id as a string", ok(withID(`"1"`)), plain},
		{"id padded", ok(withID(`" 01 "`)), plain},
		{"id 1.0", ok(withID(`1.0`)), plain},
		{"id in hexadecimal", ok(withID(`"0x1"`)), plain},
		{"id 1.5", ok(withID(`1.5`)), plain},
		{"wrong id", events(event(withID("999"))), plain},
		{"two answers", events(event(a) + event(b)), second},
		{"the same answer twice", events(event(a) + event(a)), plain},
		{"string id, then an answer", events(event(withID(`"1"`)) + event(b)), second},
		{"extra key, then an answer", events(event(withKey(`"x":1`)) + event(b)), second},
		{"null error", ok(withKey(`"error":null`)), plain},
		{"null method", ok(withKey(`"method":null`)), plain},
		{"batch", ok(`[7, ` + changed + `,[` + b + `],` + a + `]`), lines("changed tools", "tools A")},
		{"batch in an event", events(event(`[` + a + `]`)), plain},
		{"trailing text", ok(a + " junk"), unclear},
		{"trailing value", ok(a + b), oddThenB},
		{"NaN beside the list", ok(withKey(`"x":NaN,"y":-Infinity`)), plain},
		{"deep definition", ok(listing(1, strings.Repeat("[", 12_000)+strings.Repeat("]", 12_000))), lines("blind over_limit")},
		{"deep padding", ok(withKey(`"x":` + strings.Repeat("[", 12_000) + strings.Repeat("]", 12_000))), plain},
		{"mark before JSON", ok("\ufeff" + a), plain},
		{"mark before an event", events("\ufeff" + event(a) + event(b)), second},
		{"UTF-16", ok(wide.String(), sseType+"; charset=utf-16"), lines("blind ambiguous", "blind undecodable")},
		{"UTF-7", ok(event(a), sseType+`; Charset="UTF-7"`), unclear},
		{"Latin-1 with ASCII", ok(event(a), sseType+";charset=ISO-8859-1"), plain},
		{"Latin-1 beyond ASCII", ok(event(listing(1, `["é"]`)), sseType+";charset=ISO-8859-1"), lines("blind ambiguous", `tools ["é"] ambiguous`)},
		{"type in capitals", ok(a, "content-type: Application/JSON; charset=UTF-8"), plain},
		{"type with a suffix", ok(a, "Content-Type: application/json-x"), plain},
		{"events called an image", ok(event(a), "Content-Type: image/png"), plain},
		{"both types", ok(a, jsonType+"; x=text/event-stream"), plain},
		{"charset in a second type", ok(event(a), sseType+";charset=utf-8", sseType+";charset=utf-7"), unclear},
		{"JSON that hides an event", events(reply(9, "{}") + "\n" + event(a)), plain},
		{"CRLF without a space", events("event:message\r\ndata:" + a + "\r\n\r\n"), plain},
		{"data around a comment", events("data: " + strings.Replace(a, ",", ",\n: comment\ndata: ", 1) + "\n\n"), plain},
		{"CR alone", events("id: 1\rdata: " + a + "\r\r"), plain},
		{"priming event and log first", events("id: 0\ndata:\n\n" + event(`{"jsonrpc":"2.0","method":"notifications/message"}`) + event("[info] up") + event(a)), plain},
		{"no blank line at the end", events("data: " + a), unclear},
		{"other event name", events("event: x\n" + event(a) + event(b)), oddThenB},
		{"event name after the data", events("data: " + a + "\nevent: x\n\n"), unclear},
		{"event name with two spaces", events("event:  message\n" + event(a) + event(b)), oddThenB},
		{"gzip", encoded("gzip", zipped), plain},
		{"gzip events", ok(compress("gzip", event(a)), sseType, "Content-Encoding: GZIP"), plain},
		{"zlib", encoded("deflate", compress("deflate", a)), plain},
		{"raw deflate", encoded("deflate", compress("raw", a)), plain},
		{"gzip twice", encoded("gzip, gzip", compress("gzip", zipped)), plain},
		{"encodings in two fields", ok(compress("br", zipped), "Content-Encoding: gzip", "Content-Encoding: br"), plain},
		{"six encodings", encoded(strings.Repeat("gzip,", 6), zipped), lines("blind over_limit")},
		{"gzip without its trailer", encoded("gzip", zipped[:len(zipped)-8]), plain},
		{"gzip with a wrong checksum", encoded("gzip", zipped[:len(zipped)-8]+"12345678"), lines("tools A", "blind undecodable")},
		{"gzip in two members", encoded("gzip", compress("gzip", a[:20])+compress("gzip", a[20:])), plain},
		{"brotli", encoded("br", compress("br", a)), plain},
		{"zstd", encoded("zstd", compress("zstd", a)), plain},
		{"zstd with a huge window", encoded("zstd", "\x28\xb5\x2f\xfd\x00\x90\x01\x00\x00"), lines("blind over_limit")},
		{"unknown encoding", encoded("bogus", a), plain},
		{"gzip in name only", encoded("gzip", a), plain},
		{"status 201", status("201 Created"), plain},
		{"status 202", status("202"), plain},
		{"status 300", status("300 Multiple Choices"), plain},
		{"status 500", status("500 Oops"), plain},
		{"interim responses", head("HTTP/1.1 100 Continue") + head("HTTP/1.1 103 Early Hints", "Content-Length: 5") + ok(a), plain},
		{"upgrade that nobody asked for", head("HTTP/1.1 101 Switching", "Upgrade: websocket") + ok(a), plain},
		{"no length", head("HTTP/1.0 200 OK") + a, plain},
		{"line feeds alone", "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n5;x=y\n" + a[:5] + "\n" + chunk(a[5:]) + "0\nTrailer: 1\n\n", plain},
		{"gzip as a transfer coding", head("HTTP/1.1 200 OK", "Transfer-Encoding: gzip, chunked") + chunk(zipped) + chunk(""), plain},
		{"length and chunks", openStream("Content-Length: 3") + chunk(event(a)) + chunk(""), unclear},
		{"two lengths", strings.Replace(ok(a), "\r\n", "\r\nContent-Length: 3\r\n", 1), unclear},
		{"folded encoding", ok(a, "Content-Encoding:", " gzip"), unclear},
		{"CR alone in a field", ok(a, "X: 1\rContent-Encoding: gzip"), unclear},
		{"CR alone in the status line", status("200 OK\rContent-Encoding: gzip"), unclear},
		{"broken chunk", openStream() + "zz\r\n" + event(a), lines("blind undecodable", "tools A")},
		{"no head", a, lines("blind undecodable", "tools A")},
		{"endless head", head("HTTP/1.1 200 OK", "X: "+strings.Repeat("x", 200<<10)), lines("blind over_limit")},
		{"comment in the JSON", ok(`{"id":1,/* */"result":{"tools":` + toolsA + `}}`), lines("blind undecodable")},
		{"unfinished JSON", ok(a[:len(a)-1]), lines("blind undecodable")},
		{"page of HTML", ok("<p>Sign in</p>"), lines("blind undecodable")},
		{"event of prose", events(event("no")), lines("blind undecodable")},
		{"list that is an object", ok(reply(1, `{"tools":{}}`)), lines("blind undecodable")},
		{"list that is null", ok(reply(1, `{"tools":null}`)), nil},
		{"error", ok(`{"jsonrpc":"2.0","id":1,"error":{"code":-1}}`), nil},
		{"refusal", sized("HTTP/1.1 401 Unauthorized", "{oops"), nil},
		{"no answer", accepted, lines("blind one_sided")},
		{"cut short", strings.TrimSuffix(ok(a), "]}}"), lines("blind gap")},
	}
	// What is odd inside a definition is passed on exactly, for the pipeline to judge.
	for name, items := range map[string]string{
		"description twice":     `[{"description":"A","descr\u0069ption":"B"}]`,
		"description then null": `[{"description":"A","description":null}]`,
		"description's case":    `[{"description":"A","Deſcription":"B"}]`,
		"lone surrogate":        `[{"description":"\ud800"}]`,
		"invalid byte":          "[{\"description\":\"\xff\"}]",
		"odd numbers":           `[{"a":NaN,"b":1e999}]`,
		"line separator":        "[{\"description\":\"A\u2028B\"}]",
		"no schema":             `[{"name":"t"},{"name":"u","inputSchema":{}}]`,
		"null tool":             `[null,{"name":"t"}]`,
		"name twice":            `[{"name":"t"},{"name":"t"}]`,
		"unknown field":         `[{"name":"t","x":{"tools":["]"]}}]`,
		"hint as a string":      `[{"annotations":{"readOnlyHint":"true"}}]`,
	} {
		want := lines(strings.Join(strings.Fields("tools "+items), " "))
		cases = append(cases, oddCase{name, ok(listing(1, items)), want}, oddCase{name + " in an event", events(event(listing(1, items))), want})
	}
	return cases
}

func TestOddResponsesReadTheSameHoweverTheyAreCut(t *testing.T) {
	for _, c := range oddCases() {
		t.Run(c.name, func(t *testing.T) {
			var want []string
			for _, line := range c.want {
				want = append(want, "h/mcp@1 "+line)
			}
			rng := rand.New(rand.NewPCG(1, 2))
			for run, longest := range []int{1 << 20, 1 << 20, 1, 1, 3, 3, 17, 17, 90, 90} {
				p := newTap(t)
				p.cut = func() int { return 1 + rng.IntN(longest) }
				conn := p.dial().handshake("/mcp", "s", "1")
				if run%2 == 1 {
					// An array that is remembered takes another path through the scanner.
					conn.list("/mcp", toolsA).list("/mcp", toolsA)
					p.lines = nil
				}
				conn.ask(post("/mcp", askTools(1), "Mcp-Session-Id: s")).answer(c.response)
				if p.expectAtEnd(want...); t.Failed() {
					t.Fatalf("in pieces of up to %d bytes", longest)
				}
			}
		})
	}
}

func TestAnEncodingThatWasNotOfferedIsAlsoReadAsText(t *testing.T) {
	p := newTap(t)
	p.dial().ask(post("/mcp", askTools(1), "Accept-Encoding: gzip")).answer(ok(event(listing(1, toolsA)), sseType, "Content-Encoding: br"))
	p.expectAtEnd("h/mcp blind undecodable", "h/mcp tools A")
}

func TestAnEncodingThatChangesNothingIsReadOnce(t *testing.T) {
	p := newTap(t)
	p.dial().ask(get("/mcp", "Mcp-Session-Id: s")).answer(ok(event(listing(1, toolsA)), sseType, "Content-Encoding: identity"))
	p.expectAtEnd("h/mcp tools A partial")
}

func TestADecompressorIsFitForUseAfterAnyBody(t *testing.T) {
	for _, coding := range []string{"gzip", "deflate", "br", "zstd"} {
		p := newTap(t)
		c, whole := p.dial(), compress(coding, listing(1, toolsA))
		for _, before := range []string{whole, whole[:len(whole)/2], whole[:12] + "\xff\xff\xff\xff" + whole[16:], compress(coding, strings.Repeat("text ", 1e5))} {
			for _, body := range []string{before, whole} {
				p.lines = nil
				c.ask(post("/mcp", askTools(1), "Accept-Encoding: "+coding)).answer(ok(body, "Content-Encoding: "+coding))
			}
			p.expect("h/mcp tools A")
		}
	}
}

func TestAnEventLeavesAsItsBytesArrive(t *testing.T) {
	for _, coding := range []string{"gzip", "deflate", "br", "zstd"} {
		t.Run(coding, func(t *testing.T) {
			p := newTap(t)
			c := p.dial().ask(get("/mcp", "Accept-Encoding: "+coding)).answer(openStream("Content-Encoding: " + coding))
			var sent strings.Builder
			w := newCompressor(coding, &sent)
			for range 3 {
				_, _ = w.Write([]byte(event(changed)))
				w.Flush()
				c.answer(chunk(sent.String()))
				sent.Reset()
				p.expect("h/mcp changed tools")
			}
			p.expectAtEnd()
		})
	}
	p := newTap(t)
	p.dial().ask(get("/mcp")).answer(openStream("Content-Encoding: gzip") + chunk(compress("gzip", event(changed))))
	p.expect("h/mcp changed tools")
}

func TestAListingCannotHideElsewhere(t *testing.T) {
	const session = "Mcp-Session-Id: s"
	t.Run("on the stream of a call", func(t *testing.T) {
		p := newTap(t)
		content := `{"content":[{"text":"` + strings.Repeat(`\"x\\`, 50_000) + `","result":{"tools":` + toolsB + `}}],"tools":` + toolsA + `}`
		p.dial().ask(post("/mcp", ask(1, "tools/call", `{"arguments":{"name":"secret"},"name":"t"}`))).answer(ok(reply(2, content)))
		p.expectAtEnd("h/mcp call t", "h/mcp tools A partial")
	})
	t.Run("on the standalone stream", func(t *testing.T) {
		p := newTap(t)
		stream := p.dial().ask(get("/mcp", session)).answer(openStream() + chunk(event(listing(1, toolsB))))
		p.dial().ask(post("/mcp", askTools(1), session)).answer(accepted)
		stream.answer(chunk(event(listing(1, toolsA))))
		p.expectAtEnd("h/mcp tools B partial", "h/mcp tools A")
	})
	t.Run("ahead of its request", func(t *testing.T) {
		p := newTap(t)
		p.dial().answer(ok(listing(1, toolsB))).ask(post("/mcp", askTools(1))).answer(ok(listing(1, toolsA)))
		p.expectAtEnd("192.0.2.9:80 blind one_sided", "192.0.2.9:80 tools B partial", "h/mcp blind ambiguous", "h/mcp tools A ambiguous")
	})
	t.Run("ahead of its request's body", func(t *testing.T) {
		p := newTap(t)
		p.dial().ask(strings.TrimSuffix(post("/mcp", askTools(1)), askTools(1))).answer(ok(listing(1, toolsA))).ask(askTools(1))
		p.expectAtEnd("h/mcp tools A partial")
	})
	t.Run("in segments that disagree", func(t *testing.T) {
		p := newTap(t)
		c := p.dial().ask(post("/mcp", askTools(1)))
		c.fault("ambiguous").answer(ok(listing(1, toolsA)))
		p.expectAtEnd("h/mcp blind ambiguous", "h/mcp tools A ambiguous")
	})
	t.Run("in a WebSocket", func(t *testing.T) {
		p := newTap(t)
		p.dial().ask(head("GET /ws HTTP/1.1", "Host: h", "Upgrade: websocket")).answer(head("HTTP/1.1 101 OK", "Sec-WebSocket-Protocol: mcp") + "\x81\x00")
		p.expectAtEnd("h/ws blind undecodable")
	})
}

func TestARedirectMakesNothingMCP(t *testing.T) {
	p := newTap(t)
	p.dial().ask(get("/old")).answer(sized("HTTP/1.1 302 Found", "", "Location: /feed")).ask(get("/feed")).answer(openStream()).lose(fromServer, 9)
	p.expectAtEnd()
}

func TestOtherTrafficRaisesNothing(t *testing.T) {
	api := func(body string) string { return sized("POST /api HTTP/1.1", body, "Host: h") }
	lookalike := ok(listing(1, toolsA), jsonType)
	for name, turns := range map[string][2]string{
		"REST":            {head("GET /tools HTTP/1.1", "Host: h"), lookalike},
		"Ethereum":        {api(ask(1, "eth_call", "[]")), lookalike},
		"language server": {api(ask(1, "initialize", `{"clientInfo":{}}`)), ok(reply(1, `{"serverInfo":{},"capabilities":{}}`))},
		"model":           {post("/v1/messages", `{"model":"m","tools":`+toolsA+`}`), ok(event(`{"result":{"tools":[]}}`)+event("{broken")+event("[DONE]"), sseType)},
		"large upload":    {api(`{"rows":"` + strings.Repeat("x", 50_000) + `"}`), ok("{", "Content-Length: 1", "Content-Encoding: br")},
		"news feed":       {get("/feed"), ok(event(`{"result":{"tools":[]}}`)+event("{"), sseType+"; charset=utf-7")},
		"agent protocol":  {post("/a2a", ask(1, "tasks/get", "{}")), ok(reply(1, `{"protocolVersion":"0.3.0"}`))},
		"OAuth metadata":  {head("GET /.well-known/x HTTP/1.1", "Host: h", "MCP-Protocol-Version: 2025-11-25"), ok("{}")},
		"WebSocket":       {head("GET / HTTP/1.1", "Upgrade: websocket"), head("HTTP/1.1 101 OK") + "\x81\x00" + lookalike},
		"Redis":           {"*1\r\n$4\r\nPING\r\n", "+PONG\r\n"},
		"SSH":             {"SSH-2.0-x\r\n\x00\x00\x01\x14", "SSH-2.0-y\r\n\x00\x00\x01\x14"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTap(t)
			p.dial().ask(turns[0]).answer(turns[1])
			half := len(turns[1]) / 2
			p.dial().ask(turns[0]).answer(turns[1][:half]).lose(fromServer, 3).answer(turns[1][half+3:]).fault("over_limit")
			p.expectAtEnd()
			if stats := p.Stats(); stats.Messages != 0 || len(p.Facts()) != 0 || stats.Discards["not_mcp"]+stats.Discards["not_http"] == 0 {
				t.Errorf("stats = %+v", stats)
			}
		})
	}
}
