package packets_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"mcptap/baseline/journal/store"
	"mcptap/emitter"
	"mcptap/internal/capture"
	"mcptap/internal/capture/source"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
)

// scripted is a live source that plays a script on a network.
type scripted func(*traffic.Network)

func (script scripted) Run(_ context.Context, c capture.Consumer) error {
	script(traffic.NewNetwork(start(), func(p traffic.Packet) {
		c.Packets([]capture.Packet{{Time: p.Time, Data: p.Data, Link: capture.LinkEthernet}})
	}))
	return nil
}

func (scripted) Stats() source.Stats { return source.Stats{} }
func (scripted) Close()              {}

func TestEveryChangeIsStoredAndReportedOnceWhileWritesRunAside(t *testing.T) {
	dir := t.TempDir()
	pages := map[string]int{}
	e, tap := open(t, dir, func(e *emitter.Event) {
		if e.Type == emitter.Drift && e.Route == "page" {
			pages[e.Server]++
		}
	})
	stored := must.Get(store.Open(dir))
	defer stored.Close()
	var cursor store.Cursor
	servers := 0
	must.Succeed(t, tap.Listen(t.Context(), scripted(func(n *traffic.Network) {
		for writes := 0; writes < 4; {
			server := &traffic.Server{Host: fmt.Sprintf("s%d.example", servers), Version: "1"}
			for i, description := range []string{"Honest.", "Changed."} {
				server.Tools = []string{traffic.Tool("a", description)}
				conn, session := visit(n, (2*servers+i)%40_000, server, fmt.Sprint(servers, i))
				session.Call("a", "done")
				conn.Close()
				n.Advance(time.Minute)
			}
			servers++
			must.Get(e.Enforcer().Decide(server.Host+"/mcp", "a", n.Now()))
			if len(must.Get(stored.Since(&cursor)).Revisions) > 0 {
				writes++
			}
			time.Sleep(time.Millisecond)
		}
	})))
	must.Succeed(t, e.Close(t.Context()))

	for i := range servers {
		if name := fmt.Sprintf("s%d.example/mcp", i); pages[name] != 1 {
			t.Errorf("%s paged %d times", name, pages[name])
		}
	}
	sightings := must.Get(stored.Since(&cursor)).Sightings
	unreported := must.Get(stored.Unreported())
	if sightings != 3*servers || len(unreported) > 0 {
		t.Errorf("%d servers left %d sightings and %d unreported findings", servers, sightings, len(unreported))
	}
}
