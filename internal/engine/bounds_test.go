package engine_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/review"
	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/must"
)

func withMaxDefinitions(n int) func(*engine.Tracking) {
	return func(c *engine.Tracking) { c.MaxDefinitions = n }
}

func TestTheOldestVariantsGoAndWhatMattersStays(t *testing.T) {
	d := newDisk(t)
	p := newTap(t, d, withMaxDefinitions(1000))
	serve := func(version, description string) string {
		p.later(version)
		p.list("a=" + description)
		return p.last(emitter.ToolsList).Pin
	}
	reference := serve("1", "A")
	oldest := serve("2", "An upgrade")
	firstPaged := serve("1", "A rug pull")
	withCue := serve("1", poison)
	rejected := serve("1", "Rejected")
	p.later("1")
	d.merge(p.decision(p.last(emitter.ToolsList), baseline.Reject))
	var newest string
	for i := range 300 {
		newest = serve("1", fmt.Sprint("Variant ", i))
	}
	p.equal(nil, p.stop())

	queue := must.Get(review.Load(review.Options{Store: d.open(), Now: p.origin.Time}))
	var held []string
	for _, definition := range queue.Servers[0].Tools[0].Definitions {
		held = append(held, definition.Pin)
	}
	for _, pin := range []string{reference, firstPaged, withCue, rejected, newest} {
		p.equal(true, slices.Contains(held, pin))
	}
	p.equal([]any{5 + 8, false}, []any{len(held), slices.Contains(held, oldest)})
	p.equal(1, len(must.Get(queue.Select([]string{p.last(emitter.Drift).ChangeID}))))
	p.expect(emitter.BlindSpot)

	restarted := newTap(t, d, withMaxDefinitions(1000))
	restarted.origin.SessionID = "restarted"
	restarted.origin.ServerVersion = "2"
	restarted.list("a=Under the evicted upgrade's version")
	restarted.expect(emitter.Drift, "silent_drift page a")
}

func TestAServerAtItsShareStillGetsChangesThatCanBeDecided(t *testing.T) {
	d := newDisk(t)
	p := newTap(t, d, withMaxDefinitions(50))
	for i := range 12 {
		p.later("1")
		p.list("a=A", fmt.Sprint("t", i, "=T"))
	}
	p.equal("new_tool page baseline_unreadable", p.summaries(emitter.ToolsList)[23])
	p.equal(baseline.ReasonUnreadable, p.denial("t11"))
	// A version that cannot be recorded excuses nothing.
	for i := range 20 {
		p.later(fmt.Sprint("2.", i))
		p.list(fmt.Sprint("a=", i))
	}
	p.equal(nil, p.stop())
	p.equal("unversioned_drift page a", p.summaries(emitter.Drift)[len(p.of(emitter.Drift))-1])
	p.equal(unreadable, p.summaries(emitter.BlindSpot)[0])
	queue := must.Get(review.Load(review.Options{Store: d.open(), Now: p.origin.Time}))
	p.equal(1, len(must.Get(queue.Select([]string{p.last(emitter.Drift).ChangeID}))))
	if size := p.Stats().Verdicts.Sightings; size > 10+4 {
		t.Errorf("the server has %d sightings", size)
	}
}

func TestAFullBaselineMutesNoServer(t *testing.T) {
	p := newTap(t, nil, withMaxDefinitions(100))
	p.list("a=A")
	for i := range 150 {
		p.origin.Server = fmt.Sprint(i, ".flood.example/mcp")
		p.list(fmt.Sprint("t=", i))
	}
	p.equal("new_server page baseline_unreadable", p.summaries(emitter.ToolsList)[150])
	p.origin.Server = host
	p.later("2")
	p.events = nil
	p.list("a=B")
	p.later("2")
	p.list("a=C")
	p.expect(emitter.Drift, "version_drift review a", "silent_drift page a")
	p.equal(102, p.Stats().Verdicts.Sightings)
}

func TestAFloodOfSessionsCostsAnotherServerNone(t *testing.T) {
	p := newTap(t, nil, func(c *engine.Tracking) { c.Definitions = false })
	p.list("a=A")
	victim := p.origin
	p.origin.Server = "flood.example/mcp"
	p.out.Take = func(*emitter.Event) {}
	for i := range 60_000 {
		p.origin.SessionID = fmt.Sprint(i)
		p.call("t")
	}
	p.out.Take = p.take
	p.origin = victim
	p.wait(time.Minute)
	p.origin.ServerVersion = "2"
	p.list("a=B")
	p.expect(emitter.ToolsList, "new_server review", "version_drift page mid_session")
	p.equal(true, p.Stats().Verdicts.Discards["session_forgotten"] > 0)
}

func TestTheFirstVariantThatPagedOutlastsAnImportAndAClockThatIsSetBack(t *testing.T) {
	first := newDisk(t)
	p := newTap(t, first, nil)
	p.later("1")
	p.list("a=A")
	p.later("1")
	p.list("a=A rug pull")
	firstPaged := p.last(emitter.ToolsList).Pin
	p.equal(nil, p.stop())
	imported := newDisk(t)
	for _, snapshot := range must.Get(first.open().Snapshots("")) {
		imported.merge(snapshot.Records)
	}

	for _, d := range []*disk{first, imported} {
		p := newTap(t, d, withMaxDefinitions(1000))
		p.wait(-48 * time.Hour)
		for i := range 30 {
			p.later("1")
			p.list(fmt.Sprint("a=Variant ", i))
		}
		p.equal(nil, p.stop())
		queue := must.Get(review.Load(review.Options{Store: d.open(), Now: p.origin.Time}))
		var held []string
		for _, definition := range queue.Servers[0].Tools[0].Definitions {
			held = append(held, definition.Pin)
		}
		p.equal([]any{3 + 8, true}, []any{len(held), slices.Contains(held, firstPaged)})
	}
}
