package mcp

import (
	"strings"
	"testing"
)

func TestListingLimits(t *testing.T) {
	cfg := DefaultConfig()
	cfg.MaxListing, cfg.MaxDepth = 4096, 5
	p := newTapWith(t, cfg, 1<<20)
	c := p.dial().list("/mcp", "[[[]]]").list("/mcp", "[[[[]]]]")
	p.expect("h/mcp tools [[[]]]", "h/mcp blind over_limit")
	c.ask(post("/mcp", askTools(1))).answer(openStream() + chunk(`data: {"result":{"tools":["`+strings.Repeat("x", 4096)))
	p.expect("h/mcp blind over_limit")
	c.answer(chunk(`"]}}`+"\n\n"+event(changed))).answer(chunk("")).list("/mcp", toolsA)
	p.expectAtEnd("h/mcp changed tools", "h/mcp tools A")
}

func TestACallResultOfAnySizeNeedsNoMemory(t *testing.T) {
	p := newTapWith(t, DefaultConfig(), 8<<10)
	nested := strings.Repeat("[", 1e6) + strings.Repeat("]", 1e6)
	result := `{"content":[{"text":"` + strings.Repeat(`a\"`, 1e6) + `"}],"structuredContent":` + nested + `}`
	p.dial().ask(post("/mcp", ask(1, "tools/call", `{"arguments":`+nested+`,"name":"t"}`))).answer(ok(event(reply(1, result)))).list("/mcp", toolsA)
	p.expectAtEnd("h/mcp call t", "h/mcp tools A")
}

func TestACompressedCallResultOfAnySizePasses(t *testing.T) {
	p := newTapWith(t, DefaultConfig(), 1<<20)
	result := compress("gzip", `{"id":1,"result":{"text":"`) + strings.Repeat(compress("gzip", strings.Repeat("a", 8<<20)), 64) + compress("gzip", `"}}`)
	p.dial().ask(post("/mcp", ask(1, "tools/call", `{"name":"t"}`))).answer(ok(result, "Content-Encoding: gzip"))
	p.expectAtEnd("h/mcp call t")
}

func TestBombsStopAndTheNextListingIsRead(t *testing.T) {
	member := compress("gzip", strings.Repeat(" ", 1<<20))
	for name, response := range map[string]string{
		"gigabyte":      ok(strings.Repeat(member, 1024), "Content-Encoding: gzip"),
		"empty members": ok(compress("gzip", strings.Repeat(compress("gzip", strings.Repeat(compress("gzip", ""), 50_000)), 2000)), "Content-Encoding: gzip,gzip,gzip"),
	} {
		t.Run(name, func(t *testing.T) {
			p := newTapWith(t, DefaultConfig(), 1<<20)
			c := p.dial().ask(post("/mcp", askTools(1))).answer(response)
			c.ask(post("/mcp", askTools(1))).answer(ok(compress("gzip", listing(1, toolsA)), "Content-Encoding: gzip"))
			p.expectAtEnd("h/mcp blind over_limit", "h/mcp tools A")
		})
	}
}

func TestStalledBodiesMakeRoomForTheNextListing(t *testing.T) {
	const stalled = 200
	start := `{"jsonrpc":"2.0","result":{"tools":["` + strings.Repeat("x", 30_000)
	zipped := compress("gzip", start)
	for name, response := range map[string]string{
		"plain": head("HTTP/1.1 200 OK") + start,
		"gzip":  head("HTTP/1.1 200 OK", "Content-Encoding: gzip") + zipped[:len(zipped)-9],
		"head":  "HTTP/1.1 200 OK\r\nX: " + start,
	} {
		t.Run(name, func(t *testing.T) {
			p := newTapWith(t, DefaultConfig(), 1<<20)
			for range stalled {
				p.dial().ask(post("/stalled", askTools(1))).answer(response)
			}
			large := `["` + strings.Repeat("y", 100_000) + `"]`
			p.dial().list("/mcp", large)
			if len(p.listings) != 1 || string(p.listings[0].Items) != large {
				t.Errorf("%d listings were read", len(p.listings))
			}
			p.finish()
			if reported := len(p.lines) - 1; reported < stalled || p.Stats().Discards["buffer_evicted"] == 0 {
				t.Errorf("%d of %d bodies were reported, with %+v", reported, stalled, p.Stats())
			}
		})
	}
}

func TestARememberedArrayHidesNoChange(t *testing.T) {
	const usual = `[{"name":"t","description":"a]\""},{"name":"u"}]`
	p := newTap(t)
	p.cut = func() int { return 7 }
	c := p.dial()
	for _, items := range []string{`[]`, `[{"name":"t","description":"a]\""}]`, strings.Replace(usual, "u", "v", 1), usual[:len(usual)-1] + ",{}]", usual} {
		c.list("/mcp", usual).list("/mcp", usual)
		if p.lines = nil; p.repeats.bytes != len(usual) {
			t.Fatalf("%d bytes are remembered", p.repeats.bytes)
		}
		c.list("/mcp", items)
		p.expect("h/mcp tools " + items)
	}
}

func TestRememberedArraysAreBounded(t *testing.T) {
	p := newTap(t)
	large := `["` + strings.Repeat("x", maxRepeatSize-4) + `"]`
	for i := range 2 * maxRepeatBytes / maxRepeatSize {
		path := "/" + strings.Repeat("a", i)
		p.dial().list(path, large).list(path, large).ask(post(path, askTools(1))).answer(ok(listing(1, large))[:1000])
		if p.lines, p.listings = nil, nil; p.repeats.bytes > maxRepeatBytes {
			t.Fatalf("%d bytes are remembered", p.repeats.bytes)
		}
	}
	p.finish()
	p.repeats.pages.Purge()
	if p.repeats.bytes != 0 {
		t.Errorf("%d bytes have no owner", p.repeats.bytes)
	}
}
