package sensor_test

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"mcptap/baseline/store"
	"mcptap/emitter"
	"mcptap/internal/capture"
	"mcptap/internal/capture/source"
	"mcptap/internal/must"
	"mcptap/internal/pipeline"
	"mcptap/internal/sensor"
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
	dir, pages := t.TempDir(), map[string]int{}
	s := must.Get(sensor.Open(sensor.DefaultConfig(), sensor.Options{Mode: sensor.Mirror, StateDir: dir, Lines: io.Discard, Watch: func(e *emitter.Event) {
		if e.Type == emitter.Drift && e.Route == "page" {
			pages[e.Server]++
		}
	}}))
	servers := 0
	must.Succeed(t, s.Listen(t.Context(), scripted(func(n *traffic.Network) {
		for writes := map[int64]bool{}; len(writes) < 4; writes[must.Get(s.Store.Cursor())] = true {
			server := &traffic.Server{Host: fmt.Sprintf("s%d.example", servers), Version: "1"}
			for i, description := range []string{"Honest.", "Changed."} {
				server.Tools = []string{traffic.Tool("a", description)}
				conn, session := visit(n, (2*servers+i)%40_000, server, fmt.Sprint(servers, i))
				session.Call("a", "done")
				conn.Close()
				n.Advance(time.Minute)
			}
			servers++
			s.Judge(func(p *pipeline.Pipeline) { p.Decide(server.Host+"/mcp", "a", n.Now()) })
			time.Sleep(time.Millisecond)
		}
	})))
	must.Succeed(t, s.Close(t.Context()))

	for i := range servers {
		if name := fmt.Sprintf("s%d.example/mcp", i); pages[name] != 1 {
			t.Errorf("%s paged %d times", name, pages[name])
		}
	}
	stored := must.Get(store.Open(dir))
	defer stored.Close()
	if sightings, unreported := must.Get(stored.Count()), must.Get(stored.Unreported()); sightings != 3*servers || len(unreported) > 0 {
		t.Errorf("%d servers left %d sightings and %d unreported findings", servers, sightings, len(unreported))
	}
}
