package mcp

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"mcptap/internal/capture"
	"mcptap/internal/traffic"
)

func TestPickingUpAfterALoss(t *testing.T) {
	const unnamed = "192.0.2.9:80 "
	a, b := listing(1, toolsA), listing(1, toolsB)
	askA, askB := post("/a", askTools(1)), post("/b", askTools(1))
	for name, script := range map[string]func(p *tap){
		"inside a body of known length": func(p *tap) {
			whole := ok(a)
			p.dial().ask(askA+askB).answer(whole[:len(whole)-20]).lose(fromServer, 5).answer(whole[len(whole)-15:] + ok(b))
			p.expectAtEnd("h/a blind gap", "h/b tools B")
		},
		"a whole response": func(p *tap) {
			p.dial().ask(askA).lose(fromServer, len(ok(a))).ask(askB).answer(ok(b))
			p.expectAtEnd("h/a blind gap", "h/b tools B")
		},
		"a response's head": func(p *tap) {
			p.dial().ask(askA).lose(fromServer, 40).answer(a).ask(askB).answer(ok(b))
			p.expectAtEnd("h/a blind gap", "h/a tools A", "h/b tools B")
		},
		"a whole request": func(p *tap) {
			p.dial().lose(fromClient, len(askA)).answer(ok(a)).ask(askB).answer(ok(b))
			p.expectAtEnd(unnamed+"blind gap", "h/b tools B")
		},
		"a request to an address with one server": func(p *tap) {
			p.dial().handshake("/a", "", "1")
			c := p.dial().lose(fromClient, len(askA)).answer(ok(a))
			p.expect("h/a blind gap", "h/a tools A partial")
			c.lose(fromClient, 200).answer(ok(greeting("2"))).lose(fromClient, len(askB)).answer(ok(b))
			p.expectAtEnd("h/a blind gap", unnamed+"blind gap")
		},
		"a part of a one-sided capture": func(p *tap) {
			p.dial().lose(fromServer, 100).answer(ok(a))
			p.expectAtEnd(unnamed+"blind one_sided", unnamed+"tools A partial")
		},
		"a request whose response names the session": func(p *tap) {
			const id = "0123456789abcdef"
			p.dial().handshake("/a", id, "1").handshake("/b", "other", "2").lose(fromClient, len(askA)).answer(ok(a, "Mcp-Session-Id: "+id))
			p.expectAtEnd("h/a@1 blind gap", "h/a@1 tools A partial")
		},
		"a request and its response": func(p *tap) {
			p.dial().lose(fromClient, len(askA)).lose(fromServer, len(ok(a))).ask(askB).answer(ok(b))
			p.expectAtEnd("h/b blind gap", "h/b tools B")
		},
		"a response and the next request": func(p *tap) {
			p.dial().handshake("/b", "", "").ask(askA).lose(fromServer, len(ok(a))).lose(fromClient, len(askB)).answer(ok(b))
			p.expectAtEnd("h/a blind gap", unnamed+"blind gap", unnamed+"blind gap")
		},
		"the first of two pipelined responses": func(p *tap) {
			p.dial().ask(askA+askB).lose(fromServer, len(ok(a))).answer(ok(b))
			p.expectAtEnd("h/a blind gap", "h/b blind gap", unnamed+"blind gap", unnamed+"blind gap")
		},
		"the first of two pipelined requests": func(p *tap) {
			p.dial().handshake("/a", "", "").lose(fromClient, len(askA)).ask(askB).answer(ok(a))
			p.expectAtEnd("h/b blind gap", unnamed+"blind gap")
		},
		"the end of one listing and the start of the next": func(p *tap) {
			c := p.dial().handshake("/b", "", "").ask(askA).answer(ok(reply(1, `{"tools":[],"nextCursor":"2"}`)))
			c.lose(fromClient, 400).lose(fromServer, 400).ask(post("/a", ask(4, "tools/list", `{"cursor":"2"}`))).answer(ok(listing(4, toolsB)))
			p.expectAtEnd("h/a tools [] partial", unnamed+"blind gap", "h/a tools B partial")
		},
		"a request's body, whose id an earlier client left unanswered": func(p *tap) {
			marked := post("/a", askTools(1), "Mcp-Protocol-Version: 2025-11-25")
			p.dial().ask(marked).lose(fromServer, len(ok(a)))
			p.dial().ask(marked[:len(marked)-9]).lose(fromClient, 9).answer(ok(b))
			p.expectAtEnd("h/a blind gap", "h/a blind gap", "h/a tools B partial")
		},
		"a chunk boundary": func(p *tap) {
			second := event(b)
			c := p.dial().ask(askA).answer(openStream()+chunk(event(a))[:30]).lose(fromServer, 500)
			c.answer(`lost"}]}}` + "\n\n" + second[:25] + "\r\n" + chunk(second[25:]) + chunk("")).ask(askB).answer(ok(b))
			p.expectAtEnd("h/a blind gap", "h/a tools B", "h/b tools B")
		},
		"a compressed stream": func(p *tap) {
			zipped := compress("gzip", event(a)+strings.Repeat(event(changed), 3))
			p.dial().ask(askA).answer(head("HTTP/1.1 200 OK", "Content-Encoding: gzip")+zipped[:20]).lose(fromServer, 1).answer(zipped[21:])
			p.expectAtEnd("h/a blind gap")
		},
		"the start of a chunked stream": func(p *tap) {
			p.join().answer(chunk(event(a)[:40]) + chunk(event(a)[40:]))
			p.expect(unnamed+"blind mid_stream", unnamed+"tools A partial")
		},
		"the start of a plain stream": func(p *tap) {
			p.join().answer("\"}}\r\n\r\ndata: " + a + "\r\n\r\n")
			p.expect(unnamed+"blind mid_stream", unnamed+"tools A partial")
		},
		"the start of a connection": func(p *tap) {
			p.join().ask(`"}}` + askA).answer(ok(a))
			p.expectAtEnd("h/a blind mid_stream", "h/a tools A")
		},
		"the server's side": func(p *tap) {
			p.dial().ask(askA + askB)
			p.expectAtEnd("h/a blind one_sided", "h/b blind one_sided")
		},
		"the client's side": func(p *tap) {
			c := p.dial().answer(ok(greeting("1")) + ok(a))
			p.expect(unnamed+"blind one_sided", "192.0.2.9:80@1 instructions", "192.0.2.9:80@1 blind one_sided", "192.0.2.9:80@1 tools A partial")
			c.answer(ok(strings.Replace(greeting("2"), "claimed", "neighbour", 1)) + ok(a))
			if p.last().ServerVersion != "" {
				t.Errorf("two servers share the address, yet the version is %q", p.last().ServerVersion)
			}
		},
	} {
		for _, size := range []int{1, 11, 1448} {
			t.Run(name, func(t *testing.T) {
				p := newTap(t)
				p.cut = func() int { return size }
				script(p)
			})
		}
	}
}

// sentPage is the truth about one page, whose tools occur nowhere else.
type sentPage struct {
	server, version string
	client          netip.AddrPort
	// before holds the earlier pages of its listing.
	before []string
	last   bool
}

// pooled scripts connections on which several servers answer, as they do behind a gateway.
func pooled(rng *rand.Rand) ([]traffic.Packet, map[string]sentPage) {
	sent := map[string]sentPage{}
	return traffic.Record(time.Unix(1e9, 0), func(n *traffic.Network) {
		for port := range uint16(4) {
			n.MSS = 150 + rng.IntN(1300)
			client := netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), 40_000+port)
			conn := n.Dial(client, netip.MustParseAddrPort("192.0.2.9:80"))
			var wire traffic.Wire = conn
			if port == 3 {
				wire = newOverHTTP2(conn)
			}
			for range 4 {
				which := fmt.Sprint(rng.IntN(3))
				server := &traffic.Server{Host: "h" + which, Version: which, PageSize: 1, SSE: rng.IntN(2) == 0, Gzip: rng.IntN(4) == 0}
				session := traffic.Connect(wire, server, "agent", flag(rng.IntN(3) > 0, fmt.Sprintf("%020d", rng.Uint64())))
				for range 2 {
					var pages []string
					server.Tools = nil
					for left := rng.IntN(3); left >= 0; left-- {
						tool := traffic.Tool(fmt.Sprint("t", len(sent)), strings.Repeat("HTTP/1.1 200 OK\r\ndata: {}\n", rng.IntN(90)))
						sent["["+tool+"]"] = sentPage{server.Host + "/mcp", which, client, slices.Clone(pages), left == 0}
						server.Tools, pages = append(server.Tools, tool), append(pages, "["+tool+"]")
					}
					session.ListTools()
					session.Call("t", strings.Repeat("text ", rng.IntN(600)))
				}
			}
			conn.Close()
		}
	}), sent
}

func TestRandomLossNeverMisleads(t *testing.T) {
	var read, total int
	for seed := range uint64(80) {
		rng := rand.New(rand.NewPCG(seed, 5))
		packets, sent := pooled(rng)
		p := newTap(t)
		assemble(traffic.Drop(rng, packets, []float64{0.01, 0.01, 0.05, 0.2}[seed%4]), p.budget, p.Open)
		p.finish()

		chains := map[string]string{}
		for _, l := range p.listings {
			page, genuine := sent[string(l.Items)]
			whole := page.last && !slices.ContainsFunc(page.before, func(items string) bool { return chains[items] != l.Chain })
			if !genuine || l.Ambiguous || l.Complete && !whole || l.Server != page.server || l.ServerVersion != page.version && l.ServerVersion != "" {
				t.Fatalf("seed %d: %.40s of %s@%s was read as %+v, complete %v", seed, l.Items, page.server, page.version, l.Origin, l.Complete)
			}
			chains[string(l.Items)] = l.Chain
		}
		covered := map[netip.AddrPort]bool{}
		for i, line := range p.lines {
			if _, reason, blind := strings.Cut(line, " blind "); blind {
				covered[p.origins[i].ClientAddr] = true
				if !slices.Contains([]capture.Reason{capture.Gap, capture.OneSided, capture.MidStream}, capture.Reason(reason)) {
					t.Fatalf("seed %d: a loss was blamed on the server: %s", seed, line)
				}
			}
		}
		for items, page := range sent {
			if chains[items] == "" && !covered[page.client] {
				t.Fatalf("seed %d: %.40s was lost in silence", seed, items)
			}
		}
		if seed%4 < 2 {
			read, total = read+len(p.listings), total+len(sent)
		}
	}
	if read < total*9/10 {
		t.Errorf("only %d of %d pages were read at 1%% loss", read, total)
	}
}

func TestAnyCutOfThePacketsGivesTheSameObservations(t *testing.T) {
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 6))
		packets, sent := pooled(rng)
		whole, cut := newTap(t), newTap(t)
		assemble(packets, whole.budget, whole.Open)
		assemble(traffic.Duplicate(rng, traffic.Recut(rng, packets, 2+rng.IntN(100)), 0.1), cut.budget, cut.Open)
		whole.finish()
		cut.expectAtEnd(whole.lines...)
		if len(whole.listings) != len(sent) || !slices.EqualFunc(whole.origins, cut.origins, func(a, b Origin) bool { return a.Position == b.Position }) {
			t.Fatalf("seed %d: %d of %d pages were read, or their positions differ", seed, len(whole.listings), len(sent))
		}
	}
}

// FuzzConnection plays turns that are parted by 0xf5, of which the first byte picks the sender and a loss.
func FuzzConnection(f *testing.F) {
	for _, c := range oddCases() {
		if len(c.response) < 1000 {
			f.Add("\x00"+post("/mcp", askTools(1))+"\xf5\x01"+c.response, true)
		}
	}
	client, server := newFramer(), newFramer()
	f.Add("\x00"+http2.ClientPreface+client.post(1, "/", initialize)+"\xf5\x01"+server.ok(1, greeting("1"))+"\xf5\x13"+server.ok(3, changed), false)
	f.Add("\x00PROXY TCP4 ::1\r\n"+get("/")+"\xf5\x01"+ok("event: endpoint\ndata: /m?a\n\n", "Location: /x")+"\xf5\x02"+post("/m?a", initialize), true)
	f.Fuzz(func(t *testing.T, script string, handshake bool) {
		for _, memory := range []int{64 << 20, 3 << 10} {
			p := newTapWith(t, DefaultConfig(), memory)
			c := p.connect("192.0.2.9:80", handshake)
			for turn := range strings.SplitSeq(script, "\xf5") {
				if turn == "" {
					continue
				}
				from := capture.Side(turn[0] & 1)
				if turn[0]&2 != 0 {
					c.lose(from, int(turn[0]>>2)-1)
				}
				c.send(from, turn[1:])
			}
			p.finish()
		}
	})
}
