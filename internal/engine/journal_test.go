package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/journal"
	"mcptap/baseline/review"
	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/mcp"
	"mcptap/internal/must"
)

func TestARestartRepeatsNothingAndForgetsNothing(t *testing.T) {
	s := newDisk(t)
	first := newTap(t, s, nil)
	first.list("a=A", "b=B")
	first.later("2")
	first.list("a=A2", "b=B")
	first.equal(nil, first.stop())

	p := newTap(t, s, nil)
	p.later("2")
	p.list("a=A2", "b=B")
	p.equal(0, len(p.of(emitter.Definition)))
	p.later("2")
	p.list("a=A3")
	p.expect(emitter.Drift, "silent_drift page a b")
	p.equal([]string{"description"}, p.last(emitter.Drift).ChangedPaths)
}

func TestARunningTapSeesAnApproval(t *testing.T) {
	s := newDisk(t)
	p := newTap(t, s, nil)
	p.list("a=A")
	p.later("1")
	p.list("a=B")
	p.later("1")
	s.merge(p.decision(p.last(emitter.ToolsList), baseline.Approve))
	p.wait(time.Second)
	p.list("a=B")
	p.expect(emitter.ToolsList, "new_server review", "silent_drift page", "unchanged none")
}

func TestAToolAfterAnEmptyFirstListingIsNew(t *testing.T) {
	s := newDisk(t)
	first := newTap(t, s, nil)
	first.Instructions(&mcp.Instructions{Origin: first.next()})
	first.list()
	first.expect(emitter.Drift, "new_server review (instructions)")
	first.equal(nil, first.stop())
	restarted := newTap(t, s, nil)
	restarted.page(restarted.page("", false, "a=A"), true, "b="+poison)
	restarted.expect(emitter.ToolsList, "new_tool review", "new_tool page cue")

	noHandshake := newTap(t, nil, nil)
	noHandshake.list()
	noHandshake.list("a=" + poison)
	noHandshake.expect(emitter.Drift, "new_tool page cue a")
}

func TestASessionThatOutlivesItsTapCannotExtendTheFirstListing(t *testing.T) {
	s := newDisk(t)
	first := newTap(t, s, nil)
	first.page(first.page("", false, "a=A"), true, "b=B")
	first.equal(nil, first.stop())
	p := newTap(t, s, nil)
	p.page(p.page("", false, "a=A"), true, "b=B", "c="+poison)
	p.expect(emitter.Drift, "new_tool page cue c")
}

func TestAnOpenFirstListingOutlivesItsTap(t *testing.T) {
	d := newDisk(t)
	first := newTap(t, d, nil)
	chain := first.page("", false, "a=A")
	first.equal(nil, first.stop())
	p := newTap(t, d, nil)
	p.count = first.count
	p.page(chain, true, "b="+poison)
	p.expect(emitter.ToolsList, "new_server review")
}

func TestListingPromptsFirstReopensNoFirstListing(t *testing.T) {
	d := newDisk(t)
	d.merge(recordsOf(t, "a=A"))
	p := newTap(t, d, nil)
	o := p.next()
	p.Listing(&mcp.Listing{Origin: o, List: mcp.Prompts, Items: []byte(`[{"name":"summary"}]`), Chain: o.Position, Complete: true})
	p.list("a=A", "b="+poison)
	p.expect(emitter.ToolsList, "unchanged none", "new_tool page cue")
}

func TestASessionOutlivesItsTapAndItsPlaceInMemory(t *testing.T) {
	for name, interrupt := range map[string]func(*disk, *tap) *tap{
		"a restart": func(d *disk, p *tap) *tap {
			p.equal(nil, p.stop())
			next := newTap(t, d, nil)
			next.origin = p.origin
			return next
		},
		"an eviction": func(_ *disk, p *tap) *tap {
			p.wait(time.Minute)
			p.wait(time.Minute)
			p.EvictAll()
			return p
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			p := newTap(t, d, nil)
			p.origin.SessionSource = mcp.FromClient
			p.list("a=A")
			p.notify()
			p = interrupt(d, p)
			p.origin.ServerVersion = "2"
			p.list("a=B")
			p.equal([]string{"mid_session"}, p.last(emitter.ToolsList).Reasons)
		})
	}
}

func TestNoUseIsLost(t *testing.T) {
	d := newDisk(t)
	p := newTap(t, d, nil)
	for i := range 500 {
		p.origin.ClientName = fmt.Sprint("client ", i)
		p.origin.Server = fmt.Sprint("s", i%10)
		p.list("a=A")
		p.wait(100 * time.Millisecond)
	}
	p.equal(nil, p.stop())
	served := 0
	for i := range 10 {
		for _, use := range must.Get(d.open().Uses(fmt.Sprint("s", i))) {
			served += use.Served
		}
	}
	p.equal(500, served)
}

// interrupted runs a function in the midst of the next write.
type interrupted struct {
	journal.Journal
	during func() error
}

func (j *interrupted) Append(batches []baseline.Batch) ([]int64, error) {
	if during := j.during; during != nil {
		j.during = nil
		if err := during(); err != nil {
			return nil, err
		}
	}
	return j.Journal.Append(batches)
}

func TestTrafficGoesOnDuringAWrite(t *testing.T) {
	for name, outcome := range map[string]error{"that succeeds": nil, "that is kept out": journal.ErrBusy} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			j := new(interrupted)
			p := newTapWith(t, d, func(_ *engine.Config, parts *engine.Parts) {
				j.Journal = parts.Journal
				parts.Journal = j
			})
			j.during = func() error {
				p.list("a="+poison, "b=B")
				return outcome
			}
			p.list("a=A", "b=B")
			p.wait(time.Minute)
			p.equal(nil, p.stop())

			p.expect(emitter.Drift, "new_server review a b", "silent_drift page cue mid_session a")
			p.equal([]string{"description"}, p.last(emitter.Drift).ChangedPaths)
			s := d.open()
			stored := must.Get(s.Snapshots(host))[host]
			p.equal(3, len(stored.Sightings))
			p.equal(p.of(emitter.ToolsList)[2].Pin, stored.Listed[baseline.Tool][0].Pin)
			for _, seen := range stored.Sightings {
				p.equal(true, baseline.Pins(seen.Pin, must.Get(s.Text(seen.Pin))))
			}
			p.equal(0, len(must.Get(s.Unreported())))
		})
	}
}

func TestTwoTapsThatRaceStillPage(t *testing.T) {
	for name, c := range map[string]struct {
		before        []string
		first, second string
		want          string
	}{
		"at first sight":        {nil, "a=A", "a=B", "silent_drift page a"},
		"under one new version": {[]string{"a=A"}, "a=B", "a=C", "silent_drift page a"},
		"with another tool":     {nil, "a=A", "b=" + poison, "new_tool page cue b"},
	} {
		for _, earlierWritesFirst := range []bool{true, false} {
			d := newDisk(t)
			if c.before != nil {
				d.merge(recordsOf(t, c.before...))
			}
			earlier, later := newTap(t, d, nil), newTap(t, d, nil)
			earlier.later("2")
			later.later("2")
			later.origin.SessionID = "another"
			later.wait(time.Millisecond)
			earlier.list(c.first)
			later.list(c.second)
			taps := []*tap{later, earlier}
			if earlierWritesFirst {
				slices.Reverse(taps)
			}
			var pages []string
			for _, p := range taps {
				p.equal(nil, p.stop())
				pages = append(pages, slices.DeleteFunc(p.summaries(emitter.Drift), func(s string) bool { return !strings.Contains(s, "page") })...)
			}
			if len(pages) != 1 || !strings.HasPrefix(pages[0], c.want) {
				t.Errorf("%s, where the earlier writes first is %v: %q", name, earlierWritesFirst, pages)
			}
		}
	}
}

// recordsOf returns what an export would hold after one listing of tools.
func recordsOf(t *testing.T, tools ...string) baseline.Records {
	d := newDisk(t)
	p := newTap(t, d, nil)
	p.list(tools...)
	p.equal(nil, p.stop())
	return must.Get(must.Get(review.Load(review.Options{Store: d.open()})).Records())
}

func TestADefinitionThatLosesARaceForFirstSightPages(t *testing.T) {
	d := newDisk(t)
	earlier, later := newTap(t, d, nil), newTap(t, d, nil)
	earlier.later("1")
	later.later("1")
	later.origin.SessionID = "another"
	later.wait(time.Second)
	earlier.list("a=A")
	later.list("a=B")
	// The reference is served last, so the tool's current definition is in order.
	earlier.origin.Time = earlier.origin.Time.Add(48 * time.Hour)
	earlier.list("a=A")
	later.equal(nil, later.stop())
	earlier.equal(nil, earlier.stop())
	earlier.equal("silent_drift page a", earlier.summaries(emitter.Drift)[len(earlier.of(emitter.Drift))-1])
}
