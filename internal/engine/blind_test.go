package engine_test

import (
	"testing"
	"time"

	"mcptap/emitter"
	"mcptap/internal/capture"
	"mcptap/internal/engine"
	"mcptap/internal/mcp"
)

func TestAnAmbiguousListingPagesOnlyAgainstAReference(t *testing.T) {
	p := newTap(t, nil, nil)
	p.Instructions(&mcp.Instructions{Origin: p.next()})
	p.raw(`[{"name":"a","description":"B","description":"A"}]`)
	p.equal([]any{true, "none"}, []any{p.last(emitter.ToolsList).Ambiguous, p.last(emitter.ToolsList).Reference})
	p.later("1")
	p.raw(`[{"name":"a","description":"A"}]`)
	p.later("1")
	p.raw(`[{"name":"a","description":"A"},{"name":"a","description":"B"}]`)
	p.expect(emitter.BlindSpot, "ambiguous review", "ambiguous page")
}

func TestBlindSpotsAreCountedPerWindow(t *testing.T) {
	p := newTap(t, nil, nil)
	p.list("a=A")
	for range 400 {
		p.BlindSpot(&mcp.BlindSpot{Origin: p.next(), Reason: capture.Gap})
		p.wait(time.Second)
	}
	p.expect(emitter.BlindSpot, "gap coverage", "gap coverage", "gap coverage", "gap coverage")
	var counts []int
	for _, e := range p.of(emitter.BlindSpot) {
		counts = append(counts, e.Count)
	}
	p.equal([]int{1, 299, 1, 99}, counts)
}

func TestTooManyToolsOnOnePageOrAcrossPages(t *testing.T) {
	for _, serve := range []func(*tap){
		func(p *tap) { p.list("a=A", "b=B", "c=C") },
		func(p *tap) { p.page(p.page("", false, "a=A", "b=B"), true, "c=C") },
	} {
		p := newTap(t, nil, func(c *engine.Tracking) { c.MaxTools = 2 })
		p.list("a=A", "z=Z")
		p.later("1")
		serve(p)
		p.expect(emitter.BlindSpot, "over_limit page")
		p.equal([]string(nil), p.last(emitter.Drift).RemovedTools)
	}
}

func TestAPageLostFromTheFirstListingMakesNoNewTool(t *testing.T) {
	p := newTap(t, nil, nil)
	p.page("", false, "a=A")
	p.BlindSpot(&mcp.BlindSpot{Origin: p.next(), Reason: capture.Gap})
	p.later("1")
	p.list("a=A2", "b=B")
	p.later("1")
	p.list("a=A", "b=B", "c=C")
	p.expect(emitter.ToolsList, "new_server review", "silent_drift page", "new_server review", "unchanged none", "unchanged none", "new_tool review")
}

func TestAnItemThatIsNoObjectIsFlaggedAndPassedOver(t *testing.T) {
	p := newTap(t, nil, nil)
	p.raw(`[null,{"name":"a"},7]`)
	p.expect(emitter.ToolsList, "new_server review")
	p.expect(emitter.BlindSpot, "ambiguous review")
	p.equal(`{"name":"a"}`, p.last(emitter.Definition).Text)
}

func TestASecondClientMayOvertakeTheFirstListing(t *testing.T) {
	p := newTap(t, nil, nil)
	p.page("", false, "a=A")
	p.origin.SessionID = "second"
	p.page(p.page("", false, "a=A"), false, "b=B")
	p.later("1")
	p.list("a=A", "b=B", "c=C")
	p.expect(emitter.Drift, "new_server review a b", "new_tool review c")
}

func TestAClientsFaultIsNotTheServersBlindSpot(t *testing.T) {
	p := newTap(t, nil, nil)
	p.list("a=A")
	p.BlindSpot(&mcp.BlindSpot{Origin: p.next(), Reason: capture.Ambiguous, ByClient: true})
	p.BlindSpot(&mcp.BlindSpot{Origin: p.next(), Reason: capture.Ambiguous})
	p.expect(emitter.BlindSpot, "ambiguous coverage", "ambiguous page")
}

func TestAnHourlyWindowOutlivesARestartButNotAClockThatIsSetBack(t *testing.T) {
	for back, want := range map[time.Duration]string{0: "undecodable review", 20 * time.Minute: "undecodable page", 9000 * time.Hour: "undecodable page"} {
		d := newDisk(t)
		first := newTap(t, d, nil)
		first.list("a=A")
		first.BlindSpot(&mcp.BlindSpot{Origin: first.next(), Reason: capture.Undecodable})
		first.equal(nil, first.stop())

		p := newTap(t, d, nil)
		p.list("a=A")
		p.wait(50 * time.Minute)
		p.wait(-back)
		p.BlindSpot(&mcp.BlindSpot{Origin: p.next(), Reason: capture.Undecodable})
		p.expect(emitter.BlindSpot, want)
	}
}
