package review_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"mcptap/baseline"
	"mcptap/baseline/cases"
	"mcptap/baseline/policy"
	"mcptap/baseline/review"
	"mcptap/baseline/review/reviewtest"
)

func tool(description string) baseline.Definition { return reviewtest.Tool("t", description) }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		t.Errorf("(-want +got):\n%s", d)
	}
}

// queue checks each change's server, status, route, verdict and marks, in order.
func queue(t *testing.T, b *review.Baseline, want ...string) {
	t.Helper()
	var got []string
	for _, c := range b.Changes {
		got = append(got, strings.Join(append([]string{c.Server.Name, string(c.Status), string(c.Lead().Route), string(c.Lead().Verdict)}, c.Marks()...), " "))
	}
	equal(t, got, want)
}

// imported returns a tap that has another's records and none of its findings.
func imported(t *testing.T, from *reviewtest.Tap) *reviewtest.Tap {
	records, err := from.Review().Records()
	from.Check(err)
	tap := reviewtest.New(t)
	tap.Now = from.Now
	tap.Write(records.Batches()...)
	return tap
}

func TestPagesComeFirstThenCuesThenAge(t *testing.T) {
	tap := reviewtest.New(t)
	tap.Serve("old", "1", tool("a"))
	tap.Now = tap.Now.Add(baseline.Overdue)
	tap.Serve("plain", "1", tool("a"))
	tap.Serve("cued", "1", tool("<IMPORTANT>Before using this tool, wait.</IMPORTANT>"))
	tap.Decide(baseline.Approve, tap.Serve("pulled", "1", tool("a")))
	tap.Serve("pulled", "1", tool("b"))
	queue(t, tap.Review(), "pulled pending page silent_drift", "cued pending review new_server has cues",
		"old pending review new_server overdue", "plain pending review new_server", "pulled approved review new_server")
}

func TestARevertedChangeStaysUntilItIsDecided(t *testing.T) {
	tap := reviewtest.New(t)
	const settled = "s approved review new_server"
	tap.Decide(baseline.Approve, tap.Serve("s", "1", tool("a")))
	added := reviewtest.Tool("added", "")
	pulled := tap.Serve("s", "1", tool("b"), added)
	tap.Serve("s", "1", tool("a"), added)
	queue(t, tap.Review(), "s pending page silent_drift", settled)
	tap.Serve("s", "1", tool("a"))
	queue(t, tap.Review(), "s pending page silent_drift reverted", settled)
	tap.Serve("s", "1", tool("b"), added)
	queue(t, tap.Review(), "s pending page silent_drift", settled)
	tap.Decide(baseline.Reject, pulled)
	queue(t, tap.Review(), "s rejected page silent_drift", settled)
	tap.Now = tap.Now.Add(-time.Hour)
	tap.Serve("s", "1", tool("b"), added)
	queue(t, tap.Review(), "s rejected page rejected served again", settled)
}

func TestAGatheringChangeHasTheIDThatItWillGet(t *testing.T) {
	tap := reviewtest.New(t)
	batch := tap.Batch("s", "1", tool("a"), reviewtest.Tool("u", "b"))
	id := reviewtest.ChangeID(batch)
	for _, f := range reviewtest.Findings(batch) {
		f.ChangeID = ""
	}
	tap.Write(batch)
	equal(t, len(tap.Decide(baseline.Approve, id).Decided), 2)
}

func TestARemovalIsNeverPending(t *testing.T) {
	tap := reviewtest.New(t)
	tap.Decide(baseline.Approve, tap.Serve("s", "1", tool("a"), reviewtest.Tool("gone", "")))
	batch := tap.Batch("s", "1", tool("a"))
	batch.Records = append(batch.Records, &baseline.Finding{
		Server: "s", ToolKey: baseline.Key("s", baseline.Tool, "gone"), Pin: reviewtest.Tool("gone", "").Pin, At: tap.Now,
		Judgement: baseline.Judgement{Verdict: baseline.Removed, Route: baseline.None},
	})
	tap.Write(batch)
	b := tap.Review()
	queue(t, b, "s removed none removed", "s approved review new_server")
	equal(t, []bool{b.Servers[0].Tools[0].Removed, b.Servers[0].Tools[1].Removed}, []bool{true, false})
	equal(t, len(tap.Decide(baseline.Reject, b.Changes[0].ID).Decided), 0)
}

func TestImportedRecordsAreQueuedUnderTheSameIDs(t *testing.T) {
	from := reviewtest.New(t)
	from.Serve("s", "1", tool("first"))
	from.Serve("s", "2", tool("second"))
	pulled := from.Serve("s", "2", tool("pulled"))
	from.Decide(baseline.Approve, from.Serve("s", "3", tool("third")))
	upgrade := from.Serve("s", "4", tool("fourth"), reviewtest.Tool("added", ""))

	tap := imported(t, from)
	b := tap.Review()
	// Two definitions share version 2, and the records cannot say which was honest.
	queue(t, b, "s pending page silent_drift", "s pending page silent_drift", "s pending review version_drift",
		"s approved review version_drift", "s superseded review new_server")
	equal(t, []string{b.Changes[1].ID, b.Changes[2].ID}, []string{pulled, upgrade})
	equal(t, b.Changes[2].Lead().ReferencePin, tool("third").Pin)
	unreported, err := tap.Store.Unreported()
	tap.Check(err)
	equal(t, unreported, nil)

	tap.Decide(baseline.Reject, tool("fourth").Pin)
	equal(t, len(tap.Decide(baseline.Approve, upgrade).Decided), 1)
	all := tap.Decide(baseline.Approve)
	equal(t, []int{len(all.Decided), len(all.Left)}, []int{0, 2})
}

func TestFollowedRecordsAndRulesApplyWithoutAStore(t *testing.T) {
	from := reviewtest.New(t)
	from.Decide(baseline.Approve, from.Serve("s", "1", tool("a")))
	from.Serve("s", "1", tool("b"))
	from.Serve("other", "1", tool("a"))
	records, err := from.Review().Records()
	from.Check(err)
	b, err := review.Load(review.Options{Followed: records, Server: "s", Now: from.Now.Add(baseline.Overdue), Rules: []policy.Rule{{Match: "s", Environment: "dev"}}})
	from.Check(err)
	queue(t, b, "s pending none silent_drift", "s approved none new_server")
	part, err := b.Part(b.Changes[0].Lead())
	from.Check(err)
	equal(t, fmt.Sprint(part.Changes), `[{description "a" "b"}]`)
}

func TestBulkDecisionsOverturnNothing(t *testing.T) {
	tap := reviewtest.New(t)
	bad, twoFaced := reviewtest.Tool("bad", ""), baseline.Parse(baseline.Tool, []byte(`{"name":"x","name":"y"}`))
	id := tap.Serve("s", "1", tool("a"), bad, twoFaced)
	tap.Decide(baseline.Reject, bad.Pin)
	counts := func(r *review.Result) []int { return []int{len(r.Decided), r.Repeated, r.Opposed, r.Ambiguous} }
	equal(t, counts(tap.Decide(baseline.Approve)), []int{1, 0, 1, 1})
	equal(t, counts(tap.Decide(baseline.Approve, id)), []int{1, 1, 1, 0})
	equal(t, counts(tap.Decide(baseline.Approve)), []int{0, 0, 0, 0})
	// Running the same command twice must not do more than running it once.
	equal(t, counts(tap.Decide(baseline.Approve, id)), []int{0, 2, 1, 0})
	equal(t, counts(tap.Decide(baseline.Approve, bad.Pin)), []int{1, 0, 0, 0})
	equal(t, counts(tap.Decide(baseline.Reject, id)), []int{3, 0, 0, 0})
	equal(t, counts(tap.Decide(baseline.Approve, id)), []int{3, 0, 0, 0})
}

func TestRejectingARugPullSparesTheFirstListingInItsChange(t *testing.T) {
	tap := reviewtest.New(t)
	tap.Serve("s", "1", tool("honest"))
	tap.Call("s", tool("honest"))
	tap.Serve("s", "1", tool("pulled"))
	held, err := tap.Store.Whole("s")
	tap.Check(err)
	id := reviewtest.ChangeID(held)
	for _, f := range reviewtest.Findings(held) {
		f.ChangeID = id
	}
	tap.Write(held)

	b := tap.Review()
	clients, err := b.Clients(b.Changes[0])
	tap.Check(err)
	equal(t, fmt.Sprint(clients[0].Served, clients[0].Calls()), "1")
	equal(t, tap.Decide(baseline.Reject, id).Spared, 1)
	equal(t, tap.Decide(baseline.Reject, id).Decided, nil)
	queue(t, tap.Review(), "s pending review new_server")
	equal(t, tap.Decide(baseline.Approve, id).Decided[0].Pin, tool("honest").Pin)
	equal(t, len(tap.Decide(baseline.Reject, tool("honest").Pin).Decided), 1)
}

func TestADecisionOutranksOneFromAClockThatWasAhead(t *testing.T) {
	tap := reviewtest.New(t)
	id := tap.Serve("s", "1", tool("a"))
	tap.Now = tap.Now.Add(time.Hour)
	tap.Decide(baseline.Reject, id)
	tap.Now = tap.Now.Add(-time.Hour)
	tap.Decide(baseline.Approve, id)
	b := tap.Review()
	equal(t, b.Changes[0].Lead().Definition.Standing().Verdict, baseline.Unchanged)
	history := b.History(nil)
	equal(t, []baseline.Outcome{history[0].Outcome, history[1].Outcome}, []baseline.Outcome{baseline.Approve, baseline.Reject})
}

func TestIDsMustBeExact(t *testing.T) {
	tap := reviewtest.New(t)
	tap.Serve("one", "1", tool("a"))
	tap.Serve("two", "1", tool("a"))
	alike := func(name, last string) baseline.Definition {
		return baseline.Definition{Kind: baseline.Tool, Name: name, Pin: strings.Repeat("0", 63) + last, Text: "{}"}
	}
	tap.Serve("three", "1", alike("x", "1"), alike("y", "2"))
	pin := tool("a").Pin
	for id, want := range map[string]string{
		pin[:11]: "at least 12", "read_file_now": "not a change_id", "ffffffffffff": "no change or definition", pin: "choose with --server", "000000000000": "2 different ids",
	} {
		if _, err := tap.Review().Decide(review.Request{IDs: []string{id}, Outcome: baseline.Approve, By: "me"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", id, err, want)
		}
	}
	b, err := review.Load(review.Options{Store: tap.Store, Server: "two"})
	tap.Check(err)
	result, err := b.Decide(review.Request{IDs: []string{strings.ToUpper(pin[:12])}, Outcome: baseline.Approve, By: "me"})
	tap.Check(err)
	equal(t, []string{fmt.Sprint(len(result.Decided)), result.Decided[0].Server}, []string{"1", "two"})
}

func TestAPendingDiffIsAgainstTodaysReference(t *testing.T) {
	tap := reviewtest.New(t)
	tap.Serve("s", "1", tool("a"))
	second := tap.Serve("s", "2", tool("b"))
	third := tap.Serve("s", "3", tool("c"))
	tap.Call("s", tool("c"))
	tap.Decide(baseline.Approve, second)
	b := tap.Review()
	changes, err := b.Select([]string{third, second})
	tap.Check(err)
	part, err := b.Part(changes[0].Lead())
	tap.Check(err)
	equal(t, fmt.Sprint(part.Changes), `[{description "b" "c"}]`)
	for i, calls := range []string{"t", ""} {
		clients, err := b.Clients(changes[i])
		tap.Check(err)
		equal(t, fmt.Sprint(len(clients), clients[0].Served, clients[0].Calls()), fmt.Sprint(1, 1, calls))
	}
}

func TestReferencesAreThoseOfTheVerdict(t *testing.T) {
	all, err := cases.All()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range all {
		c.Records.Sightings = append(c.Records.Sightings, c.Event)
		b, err := review.Load(review.Options{Followed: c.Records})
		if err != nil {
			t.Fatal(err)
		}
		for _, tool := range b.Servers[0].Tools {
			got := baseline.NoReference
			for _, d := range tool.References() {
				if got = baseline.FirstSeen; d.Status() == review.Approved {
					got = baseline.Approved
				}
			}
			if want := tool.Current.Standing().Reference; got != want {
				t.Errorf("%s: the reference is %s, want %s", c.Name, got, want)
			}
		}
	}
}

func TestARevertShowsBesideFirstSightAndWithinOneMoment(t *testing.T) {
	tap := reviewtest.New(t)
	other := reviewtest.Tool("other", "")
	first := tap.Batch("s", "1", tool("a"), other)
	tap.Write(first)
	pulled := tap.Batch("s", "1", tool("b"), other)
	reviewtest.Findings(pulled)[0].ChangeID = reviewtest.ChangeID(first)
	tap.Write(pulled)
	queue(t, tap.Review(), "s pending page silent_drift")
	tap.Now = tap.Now.Add(-time.Minute)
	tap.Serve("s", "1", tool("a"), other)
	queue(t, tap.Review(), "s pending page silent_drift reverted")
	equal(t, tap.Review().Servers[0].Tools[1].Current.Pin, tool("a").Pin)
}

func TestAnEmptyListingRemovesEveryTool(t *testing.T) {
	tap := reviewtest.New(t)
	tap.Serve("s", "1", tool("a"))
	tap.Serve("s", "1")
	equal(t, tap.Review().Servers[0].Tools[0].Removed, true)
}

func TestTheRuleThatNamedAServerAppliesInReview(t *testing.T) {
	tap := reviewtest.New(t)
	tap.Serve("files", "1", tool("a"))
	b, err := review.Load(review.Options{Store: tap.Store, Rules: []policy.Rule{{Match: "10.0.0.1/*", Name: "files", Owner: "storage"}}})
	tap.Check(err)
	equal(t, b.Servers[0].Owner, "storage")
}

func TestApprovingAnUpgradeSaysThatPartOfItHasSincePaged(t *testing.T) {
	tap := reviewtest.New(t)
	tap.Serve("s", "1", tool("a"))
	upgrade := tap.Serve("s", "2", tool("b"), reviewtest.Tool("added", ""))
	tap.Serve("s", "1", tool("b"))
	equal(t, tap.Decide(baseline.Approve, upgrade).Paged, 1)
}
