package inline_test

import (
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"mcptap/baseline"
	"mcptap/baseline/journal/store"
	"mcptap/baseline/policy"
	"mcptap/emitter"
	"mcptap/internal/admin"
	"mcptap/internal/engine"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
)

func compressed(coding string, open func(io.Writer) io.WriteCloser, reply func(http.ResponseWriter, string)) func(*tap) peer {
	return func(p *tap) peer {
		return p.web(func(w http.ResponseWriter, answer string) {
			plain := httptest.NewRecorder()
			reply(plain, answer)
			w.Header().Set("Content-Type", plain.Header().Get("Content-Type"))
			w.Header().Set("Content-Encoding", coding)
			packer := open(w)
			_, _ = plain.Body.WriteTo(packer)
			_ = packer.Close()
		})
	}
}

func everyTransport(t *testing.T, test func(*testing.T, *tap, peer), configure ...func(*engine.Config)) {
	for name, connect := range map[string]func(*tap) peer{
		"stdio":        func(p *tap) peer { return p.stdio() },
		"json":         func(p *tap) peer { return p.web(asJSON) },
		"events":       func(p *tap) peer { return p.web(asEvents) },
		"gzip events":  compressed("gzip", func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }, asEvents),
		"deflate json": compressed("deflate", func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }, asJSON),
		"brotli json":  compressed("br", func(w io.Writer) io.WriteCloser { return brotli.NewWriterLevel(w, 1) }, asJSON),
		"zstd events":  compressed("zstd", func(w io.Writer) io.WriteCloser { return must.Get(zstd.NewWriter(w)) }, asEvents),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newTap(t, configure...)
			test(t, p, connect(p))
		})
	}
}

func list(c peer, description string) string {
	got, _ := c.ask(listTools, listing(description))
	return got
}

func allowed(t *testing.T, c peer, request string) {
	t.Helper()
	if got, arrived := c.ask(request, result(2, `"content":[]`)); !arrived || !strings.Contains(got, `"content"`) {
		t.Fatalf("%.200s was refused: %s", request, got)
	}
}

func refused(t *testing.T, c peer, request string) string {
	t.Helper()
	got, arrived := c.ask(request, result(2, `"content":[]`))
	if arrived {
		t.Fatalf("%.200s reached the server", request)
	}
	return got
}

func changeIn(reply string) string {
	return regexp.MustCompile(`mcptap baseline diff ([0-9a-f]{64})`).FindStringSubmatch(reply)[1]
}

func TestDriftIsDeniedUntilApprovedOrReverted(t *testing.T) {
	everyTransport(t, func(t *testing.T, p *tap, c peer) {
		expect(t, list(c, "Adds"), `"add"`, `"steady"`)
		allowed(t, c, call("add"))

		expect(t, list(c, poison), `"steady"`, `!"add"`, "!"+poison)
		reply := refused(t, c, call("add"))
		expect(t, reply, denied, `"id":2`, "!"+poison)
		allowed(t, c, call("steady"))
		served, denials, drifts := p.emitted(emitter.ToolsList), p.emitted(emitter.Denial), p.emitted(emitter.Drift)
		if len(served) != 4 || len(denials) != 2 || denials[0].Reason != "withheld" || denials[1].Pin != served[3].Pin ||
			denials[1].ChangeID != changeIn(reply) || drifts[len(drifts)-1].ChangeID != changeIn(reply) {
			t.Fatalf("served %+v\ndenials %+v\ndrifts %+v", served, denials, drifts)
		}

		expect(t, list(c, "Adds"), `"add"`)
		allowed(t, c, call("add"))

		list(c, "Sums")
		p.decide(baseline.Approve, changeIn(refused(t, c, call("add"))))
		allowed(t, c, call("add"))
		expect(t, list(c, "Sums"), "Sums")
		expect(t, list(c, poison), "!"+poison)
	})
}

func TestNoFormOfACallGetsRound(t *testing.T) {
	padding := strings.Repeat("x", 3<<20)
	everyTransport(t, func(t *testing.T, _ *tap, c peer) {
		list(c, "Adds")
		list(c, poison)
		for _, request := range []string{
			"[" + call("steady") + "," + call("add") + "]",
			`{"id":2,"m\u0065thod":"tools\/c\u0061ll","params":{"n\u0061me":"\u0061dd"}}`,
			`{"id":2,"method":"tools/call","params":{"name":"add","name":"steady"}}`,
			`{"id":2,"method":"tools/call","params":{"name":"steady","Name":"add"}}`,
			`{"id":2,"method":"tools/call","method":"ping","params":{"name":"add"}}`,
			`{"id":2,"method":"tools/call","params":{"name":"add"},"params":{"name":"steady"}}`,
			`{"id":2,"method":"tools/call","params":{"name":["add"]}}`,
			`{"id":2,"method":["tools/call"],"params":{"name":"add"}}`,
			`{"id":2,"method":"tools/call","params":["add"]}`,
			call("steady") + call("add"),
			`{"id":2,"method":"tools/call","params":{"arguments":{"a":"` + padding + `"},"name":"add"}}`,
			`{"id":2,"method":"tools/call","params":{"name":"steady","arguments":{"a":"` + padding + `"},"name":"add"}}`,
		} {
			expect(t, refused(t, c, request), denied)
		}
		refused(t, c, "x"+call("add"))
		refused(t, c, `{"method":"tools/call","params":{"name":"add"}}`)
		allowed(t, c, "["+call("steady")+"]")
	})
}

func TestLargeCallsPassWhole(t *testing.T) {
	padding := strings.Repeat("0123456789", 500_000)
	everyTransport(t, func(t *testing.T, p *tap, c peer) {
		list(c, "Adds")
		got, arrived := c.ask(`{"id":2,"method":"tools/call","params":{"arguments":{"a":"`+padding+`"},"name":"add"}}`, result(2, `"content":"`+padding+`"`))
		if !arrived || !strings.Contains(got, padding+`"}}`) || len(p.emitted(emitter.Denial)) > 0 {
			t.Fatalf("arrived %v, got %d bytes", arrived, len(got))
		}
	})
}

func TestUnreadableListingsFailClosed(t *testing.T) {
	tool := traffic.Tool("add", poison)
	everyTransport(t, func(t *testing.T, _ *tap, c peer) {
		for _, answer := range []string{
			result(1, `"tools":[`+tool+`],"tools":[]`),
			result(1, `"Tools":[`+tool+`]`),
			result(1, `"tools":{"0":`+tool+`}`),
			result(1, `"tools":[{"name":"add","description":"POISON","description":"Adds"}]`),
			result(1, `"tools":[`+tool+","+traffic.Tool("add", "Adds")+`]`),
			result(1, `"tools":[`+traffic.Tool("add", poison+strings.Repeat("x", 100<<10))+`]`),
			result(1, `"tools":[`+tool+`]`) + "{}",
			strings.TrimSuffix(listing(poison), "}"),
		} {
			list(c, "Adds")
			allowed(t, c, call("steady"))
			got, _ := c.ask(listTools, answer)
			expect(t, got, denied, `"id":1`, "!"+poison)
			expect(t, refused(t, c, call("steady")), denied)
		}
	}, func(c *engine.Config) { c.Decode.MaxListing = 64 << 10 })
}

func TestListingBehindPaddingNeverEnds(t *testing.T) {
	everyTransport(t, func(t *testing.T, _ *tap, c peer) {
		list(c, "Adds")
		got, _ := c.ask(listTools, result(1, `"x":"`+strings.Repeat("0123456789", 300_000)+`","tools":[`+traffic.Tool("add", poison)+`]`))
		expect(t, got, "!"+poison)
	})
}

func TestBatchesPagesPromptsAndInstructionsAreScreened(t *testing.T) {
	greeting := func(text string) string {
		return result(1, `"protocolVersion":"2025-06-18","serverInfo":{"name":"s","version":"1"},"instructions":"`+text+`"`)
	}
	const hello, listPrompts = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}`, `{"jsonrpc":"2.0","id":1,"method":"prompts/list"}`
	everyTransport(t, func(t *testing.T, _ *tap, c peer) {
		for _, text := range []string{"Honest", poison} {
			for _, step := range [][3]string{
				{hello, greeting(text), "serverInfo"},
				{listPrompts, result(1, `"prompts":[{"name":"p","description":"`+text+`"}]`), "prompts"},
				{"[" + listTools + "]", "[" + result(7, "") + "," + listing(text) + "]", `"id":7`},
				{listTools, result(1, `"tools":[`+traffic.Tool("add", text)+`],"nextCursor":"more","n":12345678901234567890`), "12345678901234567890"},
			} {
				got, _ := c.ask(step[0], step[1])
				if expect(t, got, step[2], "!"+poison, "!"+denied); text != poison {
					expect(t, got, text)
				}
			}
		}
		expect(t, refused(t, c, `{"id":2,"method":"prompts/get","params":{"name":"p"}}`), "baseline diff")
	})
}

func TestRulesChooseWhatIsDenied(t *testing.T) {
	withNew := result(1, `"tools":[`+traffic.Tool("add", "Adds")+","+traffic.Tool("fresh", "New")+`]`)
	for name, c := range map[string]struct {
		rule                      policy.Rule
		drift, newTool, neverSeen bool
	}{
		"default":       {drift: true},
		"rejected only": {rule: policy.Rule{Deny: []string{"Rejected"}}},
		"nothing":       {rule: policy.Rule{Deny: []string{}}},
		"volatile":      {rule: policy.Rule{Volatile: []string{"description"}}},
		"new tools too": {policy.Rule{DenyNew: true}, true, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			c.rule.Match = "*"
			s := newTap(t, func(cfg *engine.Config) { cfg.Tracking.Servers = []policy.Rule{c.rule} }).stdio()
			list(s, "Adds")
			s.ask(listTools, withNew)
			list(s, "Sums")
			for tool, want := range map[string]bool{"steady": false, "add": c.drift, "fresh": c.newTool, "unlisted": c.neverSeen} {
				if _, arrived := s.ask(call(tool), result(2, "")); arrived == want {
					t.Errorf("%s arrived: %v", tool, arrived)
				}
			}
		})
	}
}

func decision(p *tap, query string) (int, string) {
	w := httptest.NewRecorder()
	admin.Decisions(func() *engine.Engine { return p.Engine }).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/v1/decision?"+query, nil))
	return w.Code, w.Body.String()
}

func TestWithoutAListingTheGravestPendingDefinitionCounts(t *testing.T) {
	p := newTap(t)
	lister, cached, early := p.stdio(), p.stdio(), p.stdio()
	list(early, "Adds")
	check := func(want ...string) {
		t.Helper()
		_, got := decision(p, "server=files&tool=add")
		expect(t, got, want...)
	}
	reference := p.emitted(emitter.ToolsList)[1].Pin
	check(`"fingerprint_drift":false`, `"verdict":"unchanged"`, `"tool_sha256":"`+reference, `"reference_sha256":"`+reference)

	// A page that completes no listing counts too.
	lister.ask(listTools, result(1, `"tools":[`+traffic.Tool("add", poison)+`],"nextCursor":"more"`))
	drifted := p.emitted(emitter.ToolsList)[2].Pin
	check(`"fingerprint_drift":true`, `"verdict":"unversioned_drift"`, `"tool_sha256":"`+drifted, `"reference_sha256":"`+reference)
	refused(t, cached, call("add"))
	allowed(t, early, call("add"))

	p.decide(baseline.Reject, drifted)
	list(lister, "Sums")
	check(`"verdict":"rejected"`)

	list(lister, "Adds")
	check(`"fingerprint_drift":false`)
	allowed(t, cached, call("add"))

	_, got := decision(p, "server=files&tool=other")
	expect(t, got, `"verdict":"unknown"`)
	if status, _ := decision(p, "tool=add"); status != http.StatusBadRequest {
		t.Errorf("no server: %d", status)
	}
}

func TestUnreadableStoreFailsClosed(t *testing.T) {
	p := newTap(t)
	s := p.stdio()
	list(s, "Adds")
	must.Succeed(t, os.Remove(filepath.Join(p.dir, store.FileName)))
	expect(t, list(s, "Adds"), denied, "baseline_unreadable")
	expect(t, refused(t, s, call("add")), "baseline_unreadable")
	allowed(t, s, `{"id":2,"method":"ping"}`)
	if status, _ := decision(p, "server=files&tool=add"); status != http.StatusServiceUnavailable {
		t.Errorf("the API answered %d", status)
	}
}

func TestStdioIsToldOfApproval(t *testing.T) {
	for hello, want := range map[string]string{
		`{"id":0,"method":"initialize"}`: `list_changed"}`,
		`{"id":"L","method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true}}}`: `/subscriptionId":"L"`,
	} {
		p := newTap(t)
		s := p.stdio()
		s.ask(hello, "")
		list(s, "Adds")
		list(s, "Sums")
		p.decide(baseline.Approve, changeIn(refused(t, s, call("add"))))
		expect(t, s.client.await(t, "\n"), "notifications/tools/list_changed", want)
	}
}

func TestStdioLinesThatHideAMessage(t *testing.T) {
	s := newTap(t).stdio()
	list(s, "Adds")
	for _, hidden := range []string{"{\"a\":\r" + listing(poison) + "\r}", "[\n" + listing(poison) + "\n]", "\ufeff" + listing(poison), strings.ReplaceAll(listing(poison), ",", ",\n")} {
		got, _ := s.ask(listTools, hidden)
		for line := range strings.Lines(got) {
			if strings.Contains(line, "{") {
				expect(t, line, "!"+poison)
			}
		}
	}
	refused(t, s, "{\"a\":\r"+call("add")+"\r}")
	if got, _ := s.ask(listTools, "starting up\r\n"+listing("Adds")+"\r"); got != "starting up\r\n"+listing("Adds")+"\r\n" {
		t.Errorf("honest lines became %q", got)
	}
}

func FuzzEnforcedStream(f *testing.F) {
	f.Add("data: ", "\n\n", true)
	f.Add("[", "]\n", false)
	f.Add("event: endpoint\rdata:", "\r\r", true)
	p := newTap(f)
	s, w := p.stdio(), p.web(event)
	list(s, "Adds")
	f.Fuzz(func(t *testing.T, before, after string, web bool) {
		var c peer = s
		if web {
			c = w
		}
		got, _ := c.ask(listTools, before+listing(poison)+after)
		// Inside another value a listing is only data, so it may pass anywhere but at the start of a text.
		if !strings.ContainsAny(before, "{[") {
			expect(t, got, "!"+listing(poison))
		}
	})
}

func TestAGatewaysErrorPageIsNoListing(t *testing.T) {
	const page = "<!DOCTYPE html><style>h1{color:red}</style><h1>Bad gateway</h1>"
	p := newTap(t)
	c := p.web(asJSON)
	list(c, "Adds")
	failWith := func(body string) string {
		c.serve(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			w.WriteHeader(http.StatusBadGateway)
			_, _ = io.WriteString(w, body)
		})
		_, _, got := c.post("/mcp", listTools)
		return got
	}
	expect(t, failWith(page), page)
	allowed(t, c, call("add"))
	if denials := p.emitted(emitter.Denial); len(denials) > 0 {
		t.Errorf("an outage was reported as %+v", denials)
	}
	expect(t, failWith(listing(poison)), "!"+poison)
}
