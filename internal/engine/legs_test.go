package engine_test

import (
	"net/netip"
	"testing"
	"time"

	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/mcp"
)

func (p *tap) between(client, server string) {
	p.origin.ClientAddr, p.origin.ServerAddr = netip.MustParseAddrPort(client), netip.MustParseAddrPort(server)
}

func TestAListingOnTwoLegsIsReportedOnce(t *testing.T) {
	for name, c := range map[string]struct {
		inner, outer [2]string
		// lead is how long before the inner request the outer one came.
		lead time.Duration
		tool string
		want int
	}{
		"a mesh":            {[2]string{"127.0.0.6:1", "192.0.2.1:80"}, [2]string{"192.0.2.2:2", "192.0.2.1:80"}, time.Millisecond, "a=A", 1},
		"a proxy":           {[2]string{"192.0.2.9:1", "192.0.2.1:80"}, [2]string{"192.0.2.2:2", "192.0.2.9:80"}, time.Millisecond, "a=A", 1},
		"a rewriting proxy": {[2]string{"192.0.2.9:1", "192.0.2.1:80"}, [2]string{"192.0.2.2:2", "192.0.2.9:80"}, time.Millisecond, "a=B", 2},
		"a later request":   {[2]string{"127.0.0.6:1", "192.0.2.1:80"}, [2]string{"192.0.2.2:2", "192.0.2.1:80"}, -time.Millisecond, "a=A", 2},
		"two clients":       {[2]string{"127.0.0.1:1", "127.0.0.1:80"}, [2]string{"127.0.0.1:2", "127.0.0.1:80"}, time.Millisecond, "a=A", 2},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTap(t, nil, nil)
			p.origin.Asked = p.origin.Time
			p.between(c.inner[0], c.inner[1])
			p.list("a=A")
			p.origin.Asked = p.origin.Asked.Add(-c.lead)
			p.wait(5 * time.Millisecond)
			p.between(c.outer[0], c.outer[1])
			p.list(c.tool)
			p.equal(c.want, len(p.of(emitter.ToolsList)))
		})
	}
}

func TestServerPortLeavesOutboundCallsTheirOwnName(t *testing.T) {
	p := newTap(t, nil, func(c *engine.Tracking) { c.ServerName, c.ServerPort = "files", 80 })
	p.list("a=A")
	p.equal("files", p.last(emitter.ToolsList).Server)
	p.between("192.0.2.1:5000", "192.0.2.7:80")
	p.list("a=B")
	p.equal(host, p.last(emitter.ToolsList).Server)
}

func TestServersThatSayTheSameAtOnceKeepTheirOwnLegs(t *testing.T) {
	p := newTap(t, nil, nil)
	p.origin.Asked, p.origin.SessionSource = p.origin.Time, mcp.FromClient
	for _, client := range []string{"127.0.0.6:1", "192.0.2.2:2"} {
		p.between(client, "192.0.2.1:80")
		for _, p.origin.Server = range []string{"a.example", "b.example"} {
			p.Instructions(&mcp.Instructions{Origin: p.next()})
		}
	}
	p.equal(2, len(p.of(emitter.Instructions)))
}
