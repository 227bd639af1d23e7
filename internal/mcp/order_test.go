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

func TestPagesWithoutTheirRequestsStayOneListing(t *testing.T) {
	first, last := ok(reply(1, `{"tools":[],"nextCursor":"2"}`)), ok(listing(2, toolsA))
	p := newTap(t)
	p.dial().answer(first + first + last + last)
	for i, starts := range []int{0, 1, 1, 3} {
		if l := p.listings[i]; l.Chain != p.listings[starts].Position || l.Complete {
			t.Errorf("page %d is of the listing at %s, complete %v", i, l.Chain, l.Complete)
		}
	}
}

func TestARequestThatOvertakesItsCursorContinuesTheListing(t *testing.T) {
	p := newTap(t)
	stream := p.dial().subscribe()
	p.dial().ask(post(endpointURL, askTools(1))).answer(accepted).ask(post(endpointURL, ask(2, "tools/list", `{"cursor":"2"}`)))
	stream.answer(chunk(event(reply(1, `{"tools":[],"nextCursor":"2"}`)) + event(listing(2, toolsA))))
	if p.expectAtEnd("h/sse tools [] partial", "h/sse tools A partial"); p.listings[0].Chain != p.listings[1].Chain {
		t.Error("the pages are of two listings")
	}
}

func TestAnAnswerThatOvertakesItsRequestIsNotWaitedFor(t *testing.T) {
	p := newTap(t)
	p.dial().subscribe().answer(chunk(event(listing(1, toolsA))))
	p.dial().ask(post(endpointURL, askTools(1))).answer(accepted).ask(post(endpointURL, askTools(2))).answer(accepted)
	p.expect("h/sse tools A partial")
	p.expectAtEnd("h/sse blind one_sided")
}
