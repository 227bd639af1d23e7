package judge_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcptap/baseline/journal"
	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/engine/enginetest"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
)

func TestFleet(t *testing.T) {
	f := newFleet(t)
	f.round()
	victim, survivor := f.startJudge(), f.startJudge("--kafka-findings-topic", "findings")
	f.share(victim, survivor)
	f.upgrade(2, "2")
	f.round()
	f.settle()
	firstSights := slices.DeleteFunc(append(victim.findings(), survivor.findings()...), func(e emitter.Event) bool { return e.Verdict != "new_server" })

	// The victim dies with one server's later changes published, behind others' that are still gathering.
	f.upgrade(4, "3")
	for i := 1; i < servers; i += 2 {
		f.rogue[i] = true
	}
	f.round()
	f.upgrade(4, "4")
	f.round()
	f.eventually("the victim has reported the third version", func() bool {
		return slices.ContainsFunc(victim.findings(), func(e emitter.Event) bool { return e.Version == "3" })
	})
	f.upgrade(2, "5")
	f.round()
	victim.kill()
	f.upgrade(4, "6")
	f.round()
	f.eventually("the survivor has every partition", func() bool { return survivor.partitions() == 3 })
	successor := f.startJudge()
	f.share(survivor, successor)

	// The broker restarts too, while changes are gathering.
	f.upgrade(2, "7")
	f.round()
	f.kafka.Stop()
	f.kafka.Start()
	f.round()
	f.settle()
	f.share(survivor, successor)

	pages := f.compare(victim, survivor, successor)
	f.approve(pages, firstSights, survivor, successor)

	published := f.kafka.Messages(events + ".baseline")
	if last := published[len(published)-1]; int64(len(published)) > last.Offset {
		t.Error("the baseline topic was never compacted")
	}
	if len(f.kafka.Messages("findings")) < len(survivor.findings()) {
		t.Error("the findings topic lacks findings")
	}
}

// upgrade gives every nth server a version in which its last tool differs.
func (f *fleet) upgrade(nth int, version string) {
	for i := 0; i < servers; i += nth {
		f.servers[i].Version = version
		f.servers[i].Tools[tools-1] = traffic.Tool(fmt.Sprint("tool_", tools-1), "Does the task of release "+version+".")
	}
}

// byID holds events as a sink that keeps one for each id would, less the name of the judge.
type byID map[string]string

func (all byID) Append(e *emitter.Event) {
	anonymous := *e
	anonymous.Sensor, anonymous.Instance = "", ""
	all[e.ID] = string(anonymous.AppendFlat(nil))
}

// compare checks the judges against one engine that reads the topic in order, and returns each server's paging change.
func (f *fleet) compare(judges ...*judge) map[string]string {
	want := byID{}
	got := byID{}
	parts := engine.Parts{Journal: journal.None{}, Output: &enginetest.Output{Take: want.Append}, JudgedBy: "fleet"}
	oracle := must.Get(engine.New(engine.DefaultConfig(), parts))
	for _, m := range f.kafka.Messages(events) {
		var e emitter.Event
		must.Succeed(f.t, emitter.ParseFlat(m.Value, &e))
		if e.Route == "page" || e.JudgedBy != "" {
			f.t.Fatalf("no tap can see the drift, and no judge writes here: %s", m.Value)
		}
		if e.Type.Lists() || e.Type == emitter.Definition || e.Type == emitter.ToolCall {
			must.Succeed(f.t, oracle.Fleet().Judge([]emitter.Event{e}))
		}
	}
	oracle.Finish()

	pages, delivered := map[string]string{}, 0
	for _, j := range judges {
		for _, e := range j.findings() {
			earlier, repeated := got[e.ID]
			if got.Append(&e); repeated && earlier != got[e.ID] {
				f.t.Errorf("two findings share an id:\n%s\n%s", earlier, got[e.ID])
			}
			if delivered++; !repeated && e.Type == emitter.Drift && e.Route == "page" {
				if pages[e.Server] != "" {
					f.t.Errorf("%s paged twice", e.Server)
				}
				pages[e.Server] = e.ChangeID
			}
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		f.t.Error(diff)
	}
	if len(pages) != len(f.rogue) {
		f.t.Errorf("%d servers paged, and %d have a rogue replica", len(pages), len(f.rogue))
	}
	f.t.Logf("%d findings, %d duplicates, %d pages", len(got), delivered-len(got), len(pages))
	return pages
}

// approve approves all changes but one, after which the judges must report calls to that one alone.
func (f *fleet) approve(pages map[string]string, firstSights []emitter.Event, judges ...*judge) {
	const control = "server-1.example/mcp"
	if diff := f.run("baseline", "diff", pages[control]); !strings.Contains(diff, "quite another") {
		f.t.Errorf("the diff lacks the new text:\n%s", diff)
	}
	args := []string{"baseline", "approve", "--by", "analyst"}
	// An approval ends a first sight's standing as a reference, so the other replicas' definitions are approved too.
	for _, e := range firstSights {
		args = append(args, e.ChangeID)
	}
	for server, change := range pages {
		if server != control {
			args = append(args, change)
		}
	}
	called := func() (each [][]string) {
		f.round()
		f.settle()
		for _, j := range judges {
			var servers []string
			for _, e := range j.findings() {
				if !e.Timestamp.Before(f.now) {
					servers = append(servers, e.Server)
				}
			}
			each = append(each, servers)
		}
		return each
	}
	if slices.ContainsFunc(called(), func(servers []string) bool { return len(servers) < 2 }) {
		f.t.Fatal("each judge must have a definition to be silenced")
	}
	f.run(args...)
	const limit = 2 * time.Second
	time.Sleep(limit)
	if reported := slices.Concat(called()...); !slices.Equal(reported, []string{control}) {
		f.t.Errorf("%s after the approval, the judges report calls to %v", limit, reported)
	}
}
