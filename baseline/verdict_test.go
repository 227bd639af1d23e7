package baseline_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"mcptap/baseline"
	"mcptap/baseline/cases"
)

func TestVerdictCases(t *testing.T) {
	all, err := cases.All()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range all {
		t.Run(c.Name, func(t *testing.T) {
			h := baseline.NewHistory()
			h.Merge(c.Records)
			before := h.Size()
			j := h.Judge(&c.Event, c.Policy)
			if diff := cmp.Diff(c.Want, cases.Want{Verdict: j.Verdict, Route: j.Route, Reasons: j.Reasons}); diff != "" {
				t.Error(diff)
			}
			if h.Size() != before {
				t.Errorf("judging left %+v of %+v", h.Size(), before)
			}
			h.Apply(&c.Event)
			standing, _ := h.Standing(c.Event.ToolKey, c.Event.Pin, c.Policy)
			if j.Verdict != baseline.Unchanged && !cmp.Equal(j, standing) {
				t.Errorf("once recorded, the definition stands otherwise: %s", cmp.Diff(j, standing))
			}
		})
	}
}

func randomSighting(r *rand.Rand) baseline.Sighting {
	pick := func(values ...string) string { return values[r.IntN(len(values))] }
	seen := baseline.Sighting{
		Kind: baseline.Tool, ToolKey: pick("t", "u"), Pin: pick("A", "B", "C"), Version: pick("", "1", "2", "3"),
		First: time.Unix(r.Int64N(4), 0), ListingID: pick("x", "y", "z"), MidSession: r.IntN(6) == 0, Ambiguous: r.IntN(6) == 0,
	}
	if r.IntN(4) == 0 {
		seen.Cues = []string{pick("a:1", "b:2")}
	}
	return seen
}

func TestRecordsMergeInAnyOrder(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for round := range 3000 {
		var records []func(*baseline.History)
		for range r.IntN(10) {
			seen := randomSighting(r)
			records = append(records, func(h *baseline.History) { h.Apply(&seen) })
			if r.IntN(3) == 0 {
				decision := baseline.Decision{ToolKey: seen.ToolKey, Pin: seen.Pin, At: time.Unix(r.Int64N(3), 0), Outcome: baseline.Approve}
				if r.IntN(2) == 0 {
					decision.Outcome = baseline.Reject
				}
				records = append(records, func(h *baseline.History) { h.Apply(&decision) })
			}
		}
		ordered := baseline.NewHistory()
		shuffled := baseline.NewHistory()
		for _, add := range records {
			add(ordered)
		}
		for _, i := range r.Perm(2 * len(records)) {
			records[i/2](shuffled)
		}
		for range 8 {
			seen := randomSighting(r)
			if diff := cmp.Diff(ordered.Judge(&seen, baseline.Policy{}), shuffled.Judge(&seen, baseline.Policy{}), cmpopts.EquateEmpty()); diff != "" {
				t.Fatalf("round %d, %+v: %s", round, seen, diff)
			}
		}
	}
}

func TestAPageIsNeverDemotedWithoutADecision(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for round := range 3000 {
		h := baseline.NewHistory()
		paged := map[string]bool{}
		for range 12 {
			seen := randomSighting(r)
			// A first sight that is later read one way becomes a reference, and its cues then count as old.
			seen.Ambiguous = false
			seen.Cues = []string{"cue:" + seen.Pin}[:round%2]
			route := h.Judge(&seen, baseline.Policy{}).Route
			id := fmt.Sprint(seen.ToolKey, seen.Pin)
			if paged[id] && route != baseline.Page {
				t.Fatalf("round %d: %+v fell from page to %s", round, seen, route)
			}
			paged[id] = route == baseline.Page
			seen.First = h.Date(&seen)
			h.Apply(&seen)
		}
	}
}

func TestAnEarlierClockCannotUnseatAReference(t *testing.T) {
	h := baseline.NewHistory()
	h.Apply(&baseline.Sighting{Kind: baseline.Tool, ToolKey: "t", Pin: "B", Version: "1", ListingID: "y", First: time.Unix(100, 0)})
	old := baseline.Sighting{Kind: baseline.Tool, ToolKey: "t", Pin: "A", Version: "1", ListingID: "x", First: time.Unix(50, 0)}
	old.First = h.Date(&old)
	h.Apply(&old)
	if j := h.Judge(&old, baseline.Policy{}); j.Verdict != baseline.SilentDrift || j.ReferencePin != "B" {
		t.Errorf("got %+v, want silent drift from B", j)
	}
}

func TestDeployVersion(t *testing.T) {
	const padded = " Latest\n"
	for given, want := range map[string]string{
		"latest": "", padded: "", "ghcr.io/acme/files:latest": "", "pkg@latest": "",
		"1.2.3": "1.2.3", "files:latest@sha256:ab": "files:latest@sha256:ab", "latest-2": "latest-2",
	} {
		if got := baseline.DeployVersion(given); got != want {
			t.Errorf("DeployVersion(%q) = %q, want %q", given, got, want)
		}
	}
}

func TestHasReferenceFollowsTheRecords(t *testing.T) {
	h := baseline.NewHistory()
	see := func(kind baseline.Kind, ambiguous bool) func() {
		return func() { h.Apply(&baseline.Sighting{Kind: kind, ToolKey: string(kind), Pin: "A", Ambiguous: ambiguous}) }
	}
	decide := func(kind baseline.Kind, outcome baseline.Outcome, at int64) func() {
		return func() {
			h.Apply(&baseline.Decision{ToolKey: string(kind), Pin: "A", Outcome: outcome, At: time.Unix(at, 0)})
		}
	}
	for i, step := range []struct {
		add  func()
		want bool
	}{
		{see(baseline.Instructions, false), false},
		{see(baseline.Tool, true), false},
		{see(baseline.Tool, false), true},
		{decide(baseline.Tool, baseline.Reject, 1), false},
		{decide(baseline.Instructions, baseline.Approve, 2), true},
		{decide(baseline.Instructions, baseline.Approve, 3), true},
		{decide(baseline.Instructions, baseline.Reject, 4), false},
	} {
		step.add()
		if h.HasReference() != step.want {
			t.Errorf("after step %d, HasReference is not %v", i, step.want)
		}
	}
}
