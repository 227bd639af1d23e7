package outputs

import (
	"testing"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/secret"
	"mcptap/sinks/sinktest"
)

// appendAlternating appends pages numbered from start to end, each after an event of the environment, numbered 1000 higher.
func appendAlternating(d appender, environment string, start, end int) {
	for n := start; n < end; n++ {
		e := sinktest.Event(1000 + n)
		e.Environment = environment
		d.Append(e)
		d.Append(sinktest.Finding(n))
	}
}

func eventsAt(r *sinktest.Receiver) (events []emitter.Event) {
	for _, e := range r.Events() {
		events = append(events, e.Event)
	}
	return events
}

func TestARefusedIndexHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for index, point := range map[string]func(*Config, string){
		"mcp_dev": func(c *Config, url string) { c.HEC.URLs, c.HEC.Token = []secret.URL{secret.URL(url)}, sinktest.Token },
		"logs-mcptap.events-dev": func(c *Config, url string) {
			c.Elastic.URLs, c.Elastic.APIKey = []secret.URL{secret.URL(url)}, sinktest.Token
		},
	} {
		t.Run(index, func(t *testing.T) {
			t.Parallel()
			r, cfg, opts := sinktest.NewReceiver(t), DefaultConfig(), Options{StateDir: t.TempDir()}
			r.Bar(index)
			point(&cfg, r.URL)
			for run := range 2 {
				d := open(t, cfg, opts)
				for _, start := range []int{run * 100, run*100 + 50} {
					appendAlternating(d, emitter.Dev, start, start+50)
					sinktest.Eventually(t, "the pages arrive, and the fault shows", func() bool {
						s := d.Stats().Sinks
						return len(r.Events()) == start+50 && len(s) == 1 && s[0].Pending == uint64(start+50) && s[0].LastError != ""
					})
				}
				wantError(t, exit(d), "00 events not delivered, kept in")
			}
			r.Bar("")
			must.Succeed(t, open(t, cfg, opts).Close(t.Context()))
			wantIDs(t, eventsAt(r)[:200], 0, 200)
			wantIDs(t, eventsAt(r)[200:], 1000, 1200)
		})
	}
}

func TestARecordingGivesUpOnlyTheRefusedIndex(t *testing.T) {
	t.Parallel()
	r, cfg := sinktest.NewReceiver(t), deadHEC(t)
	cfg.HEC.URLs = []secret.URL{secret.URL(r.URL)}
	r.Bar("mcp_dev")
	d := open(t, cfg, Options{Policy: RecordingPolicy()})
	for range 10 {
		appendAlternating(d.Blocking(), emitter.Dev, 0, 500)
	}
	must.Succeed(t, d.Err())
	wantError(t, d.Close(t.Context()), "5000 events not delivered and not kept", `create the index "mcp_dev"`)
	if n := len(r.Events()); n != 5000 {
		t.Errorf("%d of 5000 pages arrived", n)
	}
}

func TestAnEnvironmentThatLosesItsIndexIsMovedToTheMainOne(t *testing.T) {
	t.Parallel()
	opts, cfg, s := Options{StateDir: t.TempDir()}, deadHEC(t), hecSubject(t)
	cfg.HEC.Indexes = []string{"staging=absent"}
	d := open(t, cfg, opts)
	appendAlternating(d, "staging", 0, 1000)
	stored(t, d)
	wantError(t, exit(d), "kept in")
	k := keeper(t, s.cfg, opts)
	must.Succeed(t, k.Move(must.Get(k.Find("hec"))))
	must.Succeed(t, open(t, s.cfg, opts).Close(t.Context()))
	if n := len(s.received()); n != 2000 {
		t.Errorf("%d of 2000 events arrived", n)
	}
}
