package mcp

import "testing"

const endpointURL = "/messages?sessionId=0123456789abcdef"

func (c *testConn) subscribe() *testConn {
	return c.ask(get("/sse")).answer(openStream() + chunk("event: endpoint\n"+event(endpointURL)))
}

func TestBothLegsOfAProxiedStreamAreAnswered(t *testing.T) {
	const proxy, upstream = "192.0.2.9:80", "192.0.2.9:8080"
	p := newTap(t)
	inner, outer := p.connect(upstream, true).subscribe(), p.connect(proxy, true).subscribe()
	for _, address := range []string{proxy, upstream} {
		p.connect(address, true).ask(post(endpointURL, askTools(1))).answer(accepted)
	}
	inner.answer(chunk(event(listing(1, toolsA))))
	outer.answer(chunk(event(listing(1, toolsB))))
	p.expectAtEnd("h/sse tools A", "h/sse tools B")
}
