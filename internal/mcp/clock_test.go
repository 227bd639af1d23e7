package mcp

import (
	"strings"
	"testing"
	"time"
)

func TestNoWaitOutlivesAClockThatIsSetBack(t *testing.T) {
	redirect := sized("HTTP/1.1 307 Temporary Redirect", "", "Location: /moved")
	pass := func(p *tap, d time.Duration) {
		p.clock = p.clock.Add(d)
		p.Tick(p.clock)
	}
	for name, script := range map[string]func(p *tap, setBack func()){
		"a list request waits as long as ever": func(p *tap, setBack func()) {
			p.dial().ask(post("/before", askTools(1)))
			setBack()
			p.dial().ask(post("/after", askTools(1)))
			pass(p, answerTimeout/2)
			p.expect()
			pass(p, answerTimeout)
			p.expect("h/before blind one_sided", "h/after blind one_sided")
		},
		"an old loss excuses nothing": func(p *tap, setBack func()) {
			p.connect("192.0.2.7:80", true).lose(fromServer, 1)
			setBack()
			pass(p, time.Second)
			p.dial().ask(post("/mcp", askTools(1))).answer(redirect)
			p.expectAtEnd("h/mcp blind undecodable")
		},
		"a redirect is followed and then expires": func(p *tap, setBack func()) {
			for range 2 {
				p.dial().ask(post("/mcp", ask(1, "ping", "{}"))).answer(redirect)
			}
			setBack()
			p.dial().ask(post("/moved", askTools(1))).answer(ok(listing(1, toolsA)))
			pass(p, 2*redirectLife)
			p.dial().ask(post("/moved", askTools(1))).answer(ok(listing(1, toolsA)))
			p.expect("h/mcp tools A", "h/moved tools A")
		},
		"an unfinished listing expires": func(p *tap, setBack func()) {
			c := p.dial().ask(post("/mcp", askTools(1))).answer(ok(reply(1, `{"tools":[],"nextCursor":"2"}`)))
			setBack()
			pass(p, 2*answerTimeout)
			c.ask(post("/mcp", ask(2, "tools/list", `{"cursor":"2"}`))).answer(ok(listing(2, toolsA)))
			p.expect("h/mcp tools [] partial", "h/mcp tools A partial")
		},
		"an old handshake yields to a newer one": func(p *tap, setBack func()) {
			c := p.dial().handshake("/mcp", "", "1")
			setBack()
			pass(p, 2*freshClaim)
			p.dial().handshake("/mcp", "", "2", "User-Agent: other")
			c.ask(post("/mcp", askTools(1))).answer(ok(listing(1, toolsA)))
			p.expect("h/mcp@2 tools A")
		},
	} {
		for _, step := range []time.Duration{time.Hour, 365 * 24 * time.Hour} {
			t.Run(strings.Join([]string{name, step.String()}, "/"), func(t *testing.T) {
				p := newTap(t)
				script(p, func() { pass(p, -step) })
			})
		}
	}
}
