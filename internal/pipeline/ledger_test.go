package pipeline_test

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/store"
	"mcptap/emitter"
	"mcptap/internal/mcp"
	"mcptap/internal/must"
	"mcptap/internal/pipeline"
)

func TestARestartRepeatsNothingAndForgetsNothing(t *testing.T) {
	s := openStore(t)
	first := newTap(t, s, nil)
	first.list("a=A", "b=B")
	first.later("2")
	first.list("a=A2", "b=B")
	first.Finish()
	first.equal(nil, first.Save())

	p := newTap(t, s, nil)
	p.later("2")
	p.list("a=A2", "b=B")
	p.equal(0, len(p.of(emitter.Definition)))
	p.later("2")
	p.list("a=A3")
	p.expect(emitter.Drift, "silent_drift page a b")
	p.equal([]string{"description"}, p.last(emitter.Drift).ChangedPaths)
}

func TestStartUpEmitsWhatACrashLeftUnreported(t *testing.T) {
	for name, wait := range map[string]time.Duration{"while gathering": time.Second, "before the spool had it": time.Minute} {
		t.Run(name, func(t *testing.T) {
			s := openStore(t)
			crashed := newTap(t, s, nil)
			crashed.list("a=A")
			crashed.later("1")
			crashed.stalled = true
			crashed.list("a=B")
			crashed.wait(wait)

			p := newTap(t, s, nil)
			p.expect(emitter.Drift, "silent_drift page a")
			p.equal(nil, p.Save())
			newTap(t, s, nil).expect(emitter.Drift)
			crashed.Finish()
			p.equal(crashed.last(emitter.Drift).ID, p.last(emitter.Drift).ID)
		})
	}
}

func TestARunningTapSeesAnApproval(t *testing.T) {
	s := openStore(t)
	p := newTap(t, s, nil)
	p.list("a=A")
	p.later("1")
	p.list("a=B")
	p.later("1")
	p.equal(nil, s.Merge(p.decision(p.last(emitter.ToolsList), baseline.Approve)))
	p.wait(time.Second)
	p.list("a=B")
	p.expect(emitter.ToolsList, "new_server review", "silent_drift page", "unchanged none")
}

func TestAFailedStoreCostsNoPage(t *testing.T) {
	s := openStore(t)
	p := newTap(t, s, nil)
	p.list("a=A")
	p.later("1")
	s.Close()
	p.list("a=B")
	p.expect(emitter.Drift, "new_server review a", "silent_drift page a")
	if p.Save() == nil {
		t.Error("Save hid the fault")
	}
}

func TestAToolAfterAnEmptyFirstListingIsNew(t *testing.T) {
	s := openStore(t)
	first := newTap(t, s, nil)
	first.Instructions(&mcp.Instructions{Origin: first.next()})
	first.list()
	first.expect(emitter.Drift, "new_server review (instructions)")
	first.equal(nil, first.Save())
	restarted := newTap(t, s, nil)
	restarted.page(restarted.page("", false, "a=A"), true, "b="+poison)
	restarted.expect(emitter.ToolsList, "new_tool review", "new_tool page cue")

	noHandshake := newTap(t, nil, nil)
	noHandshake.list()
	noHandshake.list("a=" + poison)
	noHandshake.expect(emitter.Drift, "new_tool page cue a")
}

func TestASessionThatOutlivesItsTapCannotExtendTheFirstListing(t *testing.T) {
	s := openStore(t)
	first := newTap(t, s, nil)
	first.page(first.page("", false, "a=A"), true, "b=B")
	first.Finish()
	first.equal(nil, first.Save())
	p := newTap(t, s, nil)
	p.page(p.page("", false, "a=A"), true, "b=B", "c="+poison)
	p.expect(emitter.Drift, "new_tool page cue c")
}

func TestUsesAreWrittenAFewAtATimeAndNoneIsLost(t *testing.T) {
	s := openStore(t)
	p := newTap(t, s, nil)
	for i := range 500 {
		p.origin.ClientName, p.origin.Server = fmt.Sprint("client ", i), fmt.Sprint("s", i%10)
		p.list("a=A")
	}
	served := func() (total int) {
		for i := range 10 {
			uses, err := s.Uses(fmt.Sprint("s", i))
			p.equal(nil, err)
			for _, use := range uses {
				total += use.Served
			}
		}
		return total
	}
	p.wait(time.Second)
	p.equal(400, served())
	p.wait(250 * time.Millisecond)
	p.equal(500, served())
}

func TestTrafficGoesOnDuringAWriteThatRunsAside(t *testing.T) {
	for name, fails := range map[string]bool{"and succeeds": false, "and fails": true} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			s := must.Get(store.Open(dir))
			defer s.Close()
			other := must.Get(sql.Open("sqlite", filepath.Join(dir, store.FileName)))
			defer other.Close()
			p, writes := newTap(t, nil, nil), 0
			p.Pipeline = must.Get(pipeline.New(pipeline.DefaultConfig(), pipeline.Options{Out: p, Store: s, Aside: func(write func()) {
				if writes++; writes == 1 {
					p.list("a="+poison, "b=B")
					p.equal(0, len(p.of(emitter.Drift)))
					if fails {
						lock := must.Get(other.BeginTx(t.Context(), nil))
						must.Get(lock.ExecContext(t.Context(), "UPDATE totals SET seq = seq"))
						defer func() { must.Succeed(t, lock.Rollback()) }()
					}
				}
				write()
			}}))
			p.list("a=A", "b=B")
			p.wait(time.Minute)
			p.equal(1, len(p.of(emitter.Drift)))
			p.Finish()
			must.Succeed(t, p.Save())

			p.equal([]string{"description"}, p.of(emitter.Drift)[1].ChangedPaths)
			stored, served := must.Get(s.Load(host)), 0
			p.equal(3, len(stored.Sightings))
			p.equal(p.of(emitter.ToolsList)[2].Pin, stored.Listed[baseline.Tool][0].Pin)
			for _, seen := range stored.Sightings {
				p.equal(true, baseline.Pins(seen.Pin, must.Get(s.Text(seen.Pin))))
			}
			for _, use := range must.Get(s.Uses(host)) {
				served += use.Served
			}
			p.equal(2, served)
			p.equal(0, len(must.Get(s.Unreported())))
		})
	}
}

func TestSyncLeavesAJudgesChangeToTheJudge(t *testing.T) {
	source := newTap(t, nil, nil)
	source.list("a=A")
	source.later("1")
	source.list("a=B")
	s := openStore(t)
	p := newTap(t, s, nil)
	for _, e := range source.of(emitter.ToolsList) {
		must.Get(p.Rejudge(&e))
	}
	for range 2 {
		p.Sync(time.Now())
	}
	p.equal(0, len(must.Get(s.Load(host)).Findings))
	p.equal(2, len(p.CloseChanges(func(string) bool { return true })))
}
