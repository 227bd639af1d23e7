package mcp

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"mcptap/internal/capture"
)

func (c *testConn) list(path, items string, fields ...string) *testConn {
	return c.ask(post(path, askTools(1), fields...)).answer(ok(listing(1, items)))
}

func TestSessionSpansConnections(t *testing.T) {
	p := newTap(t)
	p.dial().handshake("/mcp", "wire-id", "1").handshake("/mcp", "other", "2").handshake("/b", "wire-id", "3")
	p.dial().list("/mcp/", toolsA, "Mcp-Session-Id: wire-id")
	sum := sha256.Sum256([]byte("wire-id"))
	if o := p.last(); o.SessionID != hex.EncodeToString(sum[:16]) || o.SessionSource != FromHeader || o.ClientName != "agent" || o.ClientVersion != "7" || o.Protocol != "2025-11-25" {
		t.Errorf("origin = %+v", o)
	}
	p.dial().list("/mcp", toolsA, "Mcp-Session-Id: began-before-the-capture")
	p.expectAtEnd("h/mcp@1 tools A", "h/mcp tools A")
}

func TestInstructions(t *testing.T) {
	p := newTap(t)
	with := func(text string) string {
		return strings.Replace(greeting("1"), `"serverInfo"`, `"instructions":`+text+`,"serverInfo"`, 1)
	}
	c := p.dial().ask(post("/mcp", initialize)).answer(ok(greeting("1")))
	c.ask(post("/mcp", initialize)).answer(ok(event(with(`"a\n"`))+event(with(`"b"`)), sseType))
	c.ask(post("/mcp", ask(3, "tools/call", `{"name":"t"}`))).answer(ok(reply(3, `{"instructions":"part of a result"}`)))
	p.expectAtEnd("h/mcp@1 instructions", `h/mcp@1 instructions "a\n"`, "h/mcp@1 blind ambiguous", `h/mcp@1 instructions "b" ambiguous`, "h/mcp@1 call t")
}

func TestAServerCannotShedASessionsVersion(t *testing.T) {
	p := newTap(t)
	c := p.dial().handshake("/mcp", "s", "1")
	c.ask(post("/mcp", ask(5, "ping", "{}"), "Mcp-Session-Id: s")).answer(ok(event(greeting("2")), "Mcp-Session-Id: rotated"))
	c.list("/mcp", toolsA, "Mcp-Session-Id: s").list("/mcp", toolsA, "Mcp-Session-Id: rotated")
	p.expectAtEnd("h/mcp@2 instructions", "h/mcp@1 tools A", "h/mcp@1 tools A")
}

func TestSessionlessClientsBehindAProxy(t *testing.T) {
	p := newTap(t)
	pool := []*testConn{p.dial(), p.dial()}
	basic := func(pair string) string {
		return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(pair))
	}
	ids := map[string]int{}
	for client, fields := range [][2]string{
		{"X-Forwarded-For: 198.51.100.1:5000, 10.0.0.1", `Forwarded: For="198.51.100.1:6000";proto=https`},
		{"X-Forwarded-For: 198.51.100.2", "X-Real-IP: 198.51.100.2"},
		{"Authorization: Bearer a", "authorization: Bearer a"},
		{"User-Agent: other", "User-Agent: other"},
		{basic("ann:old"), basic("ann:new")},
	} {
		for i, field := range fields {
			pool[i].list("/mcp", toolsA, field)
			if first, seen := ids[p.last().SessionID]; seen != (i == 1) || seen && first != client || p.last().SessionSource != FromClient {
				t.Errorf("%s has the session %+v", field, p.last())
			}
			ids[p.last().SessionID] = client
		}
	}
}

func TestVersionComesFromTheReplicaThatServed(t *testing.T) {
	p := newTap(t)
	old, fresh, unheard := p.connect("192.0.2.10:80", true), p.connect("192.0.2.11:80", true), p.connect("192.0.2.12:80", true)
	old.handshake("/mcp", "", "1").handshake("/mcp", "roaming", "1")
	fresh.handshake("/mcp", "", "2")
	old.list("/mcp", toolsA)
	fresh.list("/mcp", toolsB).list("/mcp", toolsB, "Mcp-Session-Id: roaming")
	unheard.list("/mcp", toolsB)
	p.expect("h/mcp@1 tools A", "h/mcp@2 tools B", "h/mcp@2 tools B", "h/mcp tools B")

	// Two clients reach two replicas behind one address, and later the old one is gone.
	old.handshake("/mcp", "", "1", "User-Agent: x").handshake("/mcp", "", "2", "User-Agent: y").list("/mcp", toolsA, "User-Agent: x")
	p.clock = p.clock.Add(time.Hour)
	old.list("/mcp", toolsB, "User-Agent: x")
	p.expectAtEnd("h/mcp@1 tools A", "h/mcp@2 tools B")
}

func TestStatelessRevision(t *testing.T) {
	p := newTap(t)
	meta := func(client string) string {
		return `{"_meta":{"io.modelcontextprotocol/clientInfo":{"name":"` + client + `"},"io.modelcontextprotocol\/protocolVersion":"2026-07-28"}}`
	}
	info := func(version string) string {
		return `"_meta":{"io.modelcontextprotocol/serverInfo":{"version":"` + version + `"}}`
	}
	c := p.dial().ask(post("/mcp", ask(1, "server/discover", meta("x")))).answer(ok(reply(1, `{"supportedVersions":[],`+info("1")+`}`)))
	listener := p.dial().ask(post("/mcp", ask(2, "subscriptions/listen", meta("x")))).answer(openStream())
	c.ask(post("/mcp", ask(1, "tools/list", meta("x"))))
	p.dial().ask(post("/mcp", ask(1, "tools/call", meta("y")))).answer(ok(reply(1, `{"content":[]}`)))
	c.answer(ok(reply(1, `{"tools":`+toolsA+`,`+info("2")+`}`)))
	if o := p.last(); o.ClientName != "x" || o.Protocol != "2026-07-28" || o.SessionID != p.origins[0].SessionID {
		t.Errorf("origin = %+v", o)
	}
	p.clock = p.clock.Add(72 * time.Hour)
	listener.answer(chunk(event(changed)))
	p.expectAtEnd("h/mcp@1 instructions", "h/mcp@1 call", "h/mcp@2 tools A", "h/mcp@2 changed tools")
}

func legacyPost(target, body string) string {
	return sized("POST "+target+" HTTP/1.1", body, "Host: h")
}

func TestAnswersOnAnotherConnection(t *testing.T) {
	const token = "0123456789abcdef"
	for name, c := range map[string]struct{ announced, posted string }{
		"relative":        {"messages?sessionId=" + token, "/v1/messages?sessionId=" + token},
		"absolute":        {"https://H:443/m?session_id=" + token, "/m?session_id=" + token},
		"stripped prefix": {"/public/m?sessionid=" + token, "/m?sessionid=" + token},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTap(t)
			stream := p.dial().ask(get("/v1/sse")).answer(openStream() + chunk("event: endpoint\r\ndata: "+c.announced+"\r\n\r\n"))
			posts := p.dial().ask(legacyPost(c.posted, initialize)).answer(ok("OK"))
			stream.answer(chunk(event(greeting("1"))))
			posts.ask(legacyPost(c.posted, askTools(1))).answer(ok("OK"))
			stream.answer(chunk(event(listing(1, toolsA))))
			posts.ask(legacyPost(c.posted, ask(2, "tools/call", `{"name":"t"}`))).answer(accepted)
			p.expectAtEnd("h/v1/sse@1 instructions", "h/v1/sse@1 tools A", "h/v1/sse@1 call t")
			sum := sha256.Sum256([]byte(token))
			if o := p.last(); o.SessionID != hex.EncodeToString(sum[:16]) || o.SessionSource != FromEndpoint || o.ClientName != "agent" {
				t.Errorf("origin = %+v", o)
			}
		})
	}
}

func TestAnEndpointCannotClaimAnotherServer(t *testing.T) {
	p := newTap(t)
	p.dial().ask(get("/hostile")).answer(openStream() + chunk("event: endpoint\ndata: /mcp\n\n"))
	p.dial().list("/mcp", toolsA)
	p.expectAtEnd("h/mcp tools A")
}

func TestResumedStream(t *testing.T) {
	const session = "Mcp-Session-Id: s"
	p := newTap(t)
	c := p.dial().handshake("/mcp", "s", "1").ask(post("/mcp", askTools(1), session)).answer(ok("id: 1\ndata:\n\n", sseType))
	rest := "id: 2\n" + event(changed) + "id: 3\n" + event(listing(1, toolsA))
	c.ask(get("/mcp", session, "Last-Event-ID: 1")).answer(ok(rest, sseType))
	c.ask(get("/mcp", session, "Last-Event-ID: 1")).answer(ok(rest+"id: 3\n"+event(listing(1, toolsB)), sseType))
	p.expectAtEnd("h/mcp@1 changed tools", "h/mcp@1 tools A", "h/mcp@1 blind ambiguous", "h/mcp@1 tools B ambiguous")
}

func TestRedirectsKeepTheFirstName(t *testing.T) {
	moved := func(status, to string) string { return sized("HTTP/1.1 "+status, "", "Location: "+to) }
	p := newTap(t)
	c := p.dial().handshake("/mcp", "", "1")
	c.ask(post("/mcp", askTools(1))).answer(moved("307", "/a/../%62?x=1"))
	c.ask(post("/b?x=1", askTools(1))).answer(moved("308", "//elsewhere/c"))
	c.ask(post("http://elsewhere/c", askTools(1))).answer(ok(listing(1, toolsA)))
	c.ask(post("/mcp", askTools(2))).answer(moved("303", "/d"))
	c.ask(head("GET /d HTTP/1.1", "Host: h")).answer(ok(listing(2, toolsB)))
	c.ask(post("/mcp", askTools(1))).answer(moved("307", "/mcp/")).list("/mcp/", toolsA)
	c.list("/b", toolsA)
	p.expect("h/mcp@1 tools A", "h/mcp@1 tools B", "h/mcp@1 tools A", "h/b tools A")
	c.ask(post("/mcp", askTools(3))).answer(moved("307", "https://unmirrored.example/"))
	p.expectAtEnd("h/mcp@1 blind undecodable")
}

func TestPagination(t *testing.T) {
	p := newTap(t)
	c := p.dial()
	page := func(list, cursor, next string) {
		c.ask(post("/mcp", ask(1, list+"/list", `{"cursor":`+cursor+`}`))).answer(ok(reply(1, `{"`+list+`":[],"nextCursor":`+next+`}`)))
	}
	page("tools", "null", `""`)
	page("prompts", "null", `""`)
	c.ask(post("/mcp", ask(1, "tools/list", `{"cursor":""}`))).answer(sized("HTTP/1.1 429 Later", ""))
	page("tools", `""`, `"\u003c"`)
	page("tools", `"<"`, "null")
	page("prompts", `""`, "null")
	page("tools", `"<"`, "null")
	p.expectAtEnd("h/mcp tools [] partial", "h/mcp prompts [] partial", "h/mcp tools [] partial", "h/mcp tools []", "h/mcp prompts []", "h/mcp tools [] partial")
	for i, first := range []int{0, 1, 0, 0, 1, 5} {
		if p.listings[i].Chain != p.listings[first].Position {
			t.Errorf("page %d is not in the chain of page %d", i, first)
		}
	}
}

func TestAnUnansweredListIsReportedInTime(t *testing.T) {
	p := newTap(t)
	p.dial().ask(post("/mcp", "["+ask(0, "ping", "{}")+","+askTools(1)+"]")).answer(openStream())
	p.Tick(p.clock.Add(answerTimeout))
	p.expect()
	p.Tick(p.clock.Add(answerTimeout + time.Second))
	p.expect("h/mcp blind one_sided")
	p.expectAtEnd()
}

func TestFloodsSpareTheSessionsThatMatter(t *testing.T) {
	cfg := DefaultConfig()
	cfg.MaxSessions = 8
	p := newTapWith(t, cfg, 1<<20)
	c := p.dial().handshake("/mcp", "streaming", "1").handshake("/mcp", "idle", "1")
	stream := p.dial().ask(get("/mcp", "Mcp-Session-Id: streaming")).answer(openStream())
	for i := range 100 {
		c.ask(post("/mcp", ask(1, "ping", "{}"), fmt.Sprint("Mcp-Session-Id: ", i))).answer(accepted)
	}
	c.list("/mcp", toolsA, "Mcp-Session-Id: idle")
	for i := range 100 {
		c.handshake("/mcp", fmt.Sprint(i), "2")
	}
	p.clock = p.clock.Add(100 * time.Hour)
	stream.answer(chunk(event(changed)))
	c.list("/mcp", toolsA, "Mcp-Session-Id: streaming")
	if n := p.Stats().Sessions; n > 11 {
		t.Errorf("%d sessions are held", n)
	}
	p.expectAtEnd("h/mcp@1 tools A", "h/mcp@1 changed tools", "h/mcp@1 tools A")
}

func TestFactsOutliveARestart(t *testing.T) {
	before := newTap(t)
	c := before.dial().handshake("/mcp?key=SECRET", "SECRET", "1")
	revision := before.Revision()
	c.list("/mcp", toolsA, "Mcp-Session-Id: SECRET")
	if before.Revision() != revision {
		t.Error("a listing changed a fact")
	}
	c.handshake("/plain", "", "2", "Authorization: SECRET")
	if facts := before.Facts(); before.Revision() == revision || len(facts) != 4 || facts[3].Server != "h/plain" {
		t.Errorf("two handshakes left %+v, want a session and a replica of each", facts)
	}
	saved, _ := json.Marshal(before.Facts())
	var facts []Fact
	if err := json.Unmarshal(saved, &facts); err != nil || strings.Contains(string(saved), "SECRET") {
		t.Fatalf("saved %s: %v", saved, err)
	}
	after := newTap(t)
	after.Restore(append(facts, Fact{ID: "damaged"}))
	after.dial().list("/plain", toolsA).list("/mcp", toolsA, "Mcp-Session-Id: SECRET")
	after.expectAtEnd("h/plain@2 tools A", "h/mcp@1 tools A")
	if after.last().ClientName != "agent" {
		t.Errorf("origin = %+v", after.last())
	}
}

func TestPreamblesAndTunnels(t *testing.T) {
	connect, established := head("CONNECT inner.example:443 HTTP/1.1"), head("HTTP/1.1 200 Connection established")
	const block = "\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c\xc6\x33\x64\x01\xc0\x00\x02\x09\x10\x00\x00\x50"
	for _, size := range []int{1, 1448} {
		p := newTap(t)
		p.cut = func() int { return size }
		p.dial().ask("PROXY TCP4 198.51.100.1 192.0.2.9 4096 80\r\n").list("/mcp", toolsA)
		p.dial().ask(block).list("/mcp", toolsA)
		p.dial().ask(connect).answer(established).list("/mcp", toolsA)
		if ids := [3]string{p.origins[0].SessionID, p.origins[1].SessionID, p.origins[2].SessionID}; ids[0] != ids[1] || ids[0] == ids[2] {
			t.Errorf("sessions %v do not follow the proxied client", ids)
		}
		p.dial().list("http://user:SECRET@far.example:81/mcp?SECRET", toolsA)
		p.dial().ask(connect).answer(established).ask("\x16\x03\x01\x00\x05hello")
		p.dial().ask(block + "\x16\x03\x01\x00\x05hello")
		p.expectAtEnd("h/mcp tools A", "h/mcp tools A", "h/mcp tools A", "far.example:81/mcp tools A", "inner.example blind encrypted", "192.0.2.9:80 blind encrypted")
	}
}

func TestFaultsOfTheCapture(t *testing.T) {
	p := newTap(t)
	for server, sni := range map[string]string{"192.0.2.9:443": "A.example", "192.0.2.9:8443": "b.example", "[2001:db8::1]:443": ""} {
		p.connect(server, true).stream.Fault(capture.Fault{Reason: capture.Encrypted, SNI: sni}, p.clock)
		p.expect(map[string]string{"A.example": "a.example", "b.example": "b.example:8443", "": server}[sni] + " blind encrypted")
	}
	p.dial().fault(capture.Undecodable)
	p.dial().handshake("/mcp", "s", "1").fault(capture.OverLimit)
	p.expectAtEnd("192.0.2.9:80 blind undecodable", "h/mcp@1 blind over_limit")
}

func TestInterest(t *testing.T) {
	p := newTap(t)
	noise := strings.Repeat("\x01noise", 5000)
	for i, c := range []struct {
		conn *testConn
		want capture.Interest
	}{
		{p.dial().ask(noise), capture.Ignored},
		{p.join().answer(noise), capture.Undecided},
		{p.dial().ask(get("/")).answer(ok(noise)), capture.Undecided},
		{p.dial().list("/mcp", toolsA), capture.Wanted},
	} {
		if got := c.conn.stream.Interest(); got != c.want {
			t.Errorf("connection %d has interest %d, want %d", i, got, c.want)
		}
	}
}
