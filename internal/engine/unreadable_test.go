package engine_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/journal"
	"mcptap/baseline/journal/store"
	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/must"
)

var errDisk = errors.New("input/output error")

const unreadable = "baseline_unreadable page"

func (p *tap) denial(tool string) string {
	if denial := p.Enforcer().Permit(new(p.next()), baseline.Tool, tool); denial != nil {
		return denial.Reason
	}
	return ""
}

func TestAFailedReadPagesAndIsJudgedLater(t *testing.T) {
	d := newDisk(t)
	d.merge(recordsOf(t, "a=A"))
	p := newTap(t, d, nil)
	d.read = errDisk
	p.list("a=B")
	p.call("a")
	p.equal(baseline.ReasonUnreadable, p.denial("a"))
	p.equal([]string{"unknown page baseline_unreadable"}, p.summaries(emitter.ToolsList))
	p.equal([]string{unreadable}, p.summaries(emitter.BlindSpot))
	p.equal(host, p.last(emitter.BlindSpot).Server)

	d.read = nil
	p.wait(time.Second)
	p.expect(emitter.Drift, "silent_drift page a")
	p.expect(emitter.ToolCall, "unknown page baseline_unreadable", "silent_drift page")
	p.equal("call", p.denial("a"))
}

func TestAStoreThatFailsLaterCostsNoPage(t *testing.T) {
	d := newDisk(t)
	p := newTap(t, d, nil)
	p.list("a=A")
	p.later("1")
	d.read = errDisk
	d.write = errDisk
	p.later("1")
	p.list("a=B")
	p.expect(emitter.Drift, "new_server review a", "silent_drift page a")
	p.equal(unreadable, p.summaries(emitter.BlindSpot)[0])
	if p.stop() == nil {
		t.Error("Close hid the fault")
	}
}

func TestARecordThatCannotBeStoredPagesAndIsDenied(t *testing.T) {
	d := newDisk(t)
	d.merge(recordsOf(t, "a=A"))
	p := newTap(t, d, nil)
	d.write = errDisk
	p.list("a=A")
	p.wait(time.Second)
	p.equal("", p.denial("a"))
	p.equal(0, len(p.of(emitter.BlindSpot)))

	p.origin.Server = "new.example/mcp"
	p.list("b=B")
	p.wait(time.Second)
	p.equal(baseline.ReasonUnreadable, p.denial("b"))
	p.equal([]string{unreadable}, p.summaries(emitter.BlindSpot))
	p.equal("new.example/mcp", p.last(emitter.BlindSpot).Server)

	d.write = nil
	p.wait(time.Second)
	p.equal("", p.denial("b"))
}

func TestABusyStorePagesOnlyAfterAMinuteOrAtTheEnd(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*disk, *tap)
		want []string
	}{
		"it clears": {func(d *disk, p *tap) {
			d.read = nil
			p.wait(time.Second)
		}, nil},
		"it lasts":     {func(_ *disk, p *tap) { p.wait(time.Minute) }, []string{unreadable}},
		"the tap ends": {func(_ *disk, p *tap) { _ = p.stop() }, []string{unreadable}},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			p := newTap(t, d, nil)
			d.read = journal.ErrBusy
			p.list("a=A")
			p.wait(30 * time.Second)
			p.equal(0, len(p.events))
			c.end(d, p)
			p.expect(emitter.BlindSpot, c.want...)
			p.equal(1, len(p.of(emitter.ToolsList)))
		})
	}
}

func TestALostStoreIsNeverFirstSight(t *testing.T) {
	for name, lose := range map[string]func(string) error{
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"deleted": os.Remove,
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			first := newTap(t, d, nil)
			first.list("a=A")
			first.equal(nil, first.stop())
			must.Succeed(t, lose(filepath.Join(d.dir, store.FileName)))

			p := newTap(t, d, nil)
			p.list("a=B")
			p.expect(emitter.Drift)
			p.expect(emitter.BlindSpot, unreadable)

			must.Succeed(t, must.Get(store.Restore(d.dir)).Close())
			d.merge(recordsOf(t, "a=A"))
			p.wait(time.Second)
			p.expect(emitter.Drift, "silent_drift page a")
		})
	}
}

func TestInventedNamesShareOnePage(t *testing.T) {
	d := newDisk(t)
	p := newTap(t, d, nil)
	d.read = errDisk
	for i := range 300 {
		p.origin.Server = fmt.Sprint(i, ".example/mcp")
		p.list("a=A")
	}
	p.equal([]any{101, ""}, []any{len(p.of(emitter.BlindSpot)), p.last(emitter.BlindSpot).Server})
}

// central is a remote source that a test edits.
type central struct {
	records baseline.Records
	err     error
}

func (c *central) Read(context.Context) (*baseline.Records, error) { return new(c.records), c.err }
func (*central) Identity() string                                  { return "central" }

// following returns a tap, and the function that has it read its source.
func following(t *testing.T, d *disk, source *central) (p *tap, refresh func()) {
	var dir string
	if d != nil {
		dir = d.dir
	}
	follower := journal.FollowRemote(source, dir)
	p = newTapWith(t, d, func(_ *engine.Config, parts *engine.Parts) { parts.Sources = []engine.Source{{Follower: follower}} })
	p.SetView(0, follower.Recall())
	return p, func() {
		view, _ := follower.Refresh(t.Context())
		p.SetView(0, view)
		must.Succeed(t, follower.Save())
		p.wait(time.Second)
	}
}

func TestASourceIsWaitedForAndThenPagesIfItCannotBeRead(t *testing.T) {
	source := &central{records: recordsOf(t, "a=A"), err: errDisk}
	p, refresh := following(t, newDisk(t), source)
	p.list("a=B")
	p.equal(0, len(p.events))
	refresh()
	p.expect(emitter.BlindSpot, unreadable)
	p.expect(emitter.Drift)
	source.err = nil
	refresh()
	p.expect(emitter.Drift, "silent_drift page a")
}

func TestTheLastGoodCopyStandsInWithoutAPage(t *testing.T) {
	d := newDisk(t)
	source := &central{records: recordsOf(t, "a=A")}
	first, refresh := following(t, d, source)
	refresh()
	first.equal(nil, first.stop())

	source.err = errDisk
	p, refresh := following(t, d, source)
	refresh()
	p.list("a=B")
	p.expect(emitter.Drift, "silent_drift page a")
	p.expect(emitter.BlindSpot)

	*source = central{}
	refresh()
	p.list("a=A")
	p.expect(emitter.BlindSpot, unreadable)
	p.equal(baseline.ReasonUnreadable, p.denial("a"))
}

func TestWhatASourceWithdrawsIsWithdrawn(t *testing.T) {
	for name, d := range map[string]*disk{"with a store": newDisk(t), "without": nil} {
		t.Run(name, func(t *testing.T) {
			source := &central{records: recordsOf(t, "a=A")}
			p, refresh := following(t, d, source)
			refresh()
			p.later("1")
			p.list("a=B")
			approved := p.decision(p.last(emitter.ToolsList), baseline.Approve).Decisions
			for _, decisions := range [][]baseline.Decision{approved, nil} {
				source.records.Decisions = decisions
				refresh()
				p.later("1")
				p.list("a=B")
			}
			p.expect(emitter.ToolsList, "silent_drift page", "unchanged none", "silent_drift page")
			p.expect(emitter.Drift, "silent_drift page a")
		})
	}
}

func TestALocalApprovalLiftsNoRejectionOfASource(t *testing.T) {
	d := newDisk(t)
	source := &central{records: recordsOf(t, "a=A")}
	p, refresh := following(t, d, source)
	refresh()
	p.list("a=A")
	source.records.Decisions = p.decision(p.last(emitter.ToolsList), baseline.Reject).Decisions
	refresh()
	d.merge(p.decision(p.last(emitter.ToolsList), baseline.Approve))
	p.later("1")
	p.list("a=A")
	p.expect(emitter.ToolsList, "unchanged none", "rejected page")
	p.equal(1, len(must.Get(d.open().Snapshots(host))[host].Decisions))
}

func TestASourceThatLearnsOfAServerLateShowsUpItsFirstSight(t *testing.T) {
	source := new(central)
	p, refresh := following(t, newDisk(t), source)
	refresh()
	p.later("1")
	p.list("a=B")
	p.later("1")
	source.records = recordsOf(t, "a=A")
	refresh()
	p.expect(emitter.Drift, "new_server review a", "silent_drift page a")
}
