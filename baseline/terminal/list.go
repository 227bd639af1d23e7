package terminal

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"mcptap/baseline"
	"mcptap/baseline/review"
)

// What a list shows unless it is asked for everything.
const (
	listedPending = 50
	listedSettled = 10
	listedItems   = 8
	listedPaths   = 3
)

// List shows the pending changes and then the latest others, or with all, every change and definition.
func (v *View) List(b *review.Baseline, all bool) error {
	maxPending, maxSettled, maxItems := listedPending, listedSettled, listedItems
	if all {
		maxPending, maxSettled, maxItems = 0, 0, 0
	}
	pending := b.Pending()
	for _, c := range first(pending, maxPending) {
		v.heading(c, b.Now)
		v.items(c, maxItems)
		fmt.Fprintln(v.out)
	}
	v.more("", len(pending)-len(first(pending, maxPending)), "pending change", "--all shows them")
	if settled := b.Changes[len(pending):]; len(settled) > 0 {
		rows := [][]string{{"CHANGE", "STATUS", "VERDICT", "FOUND", "SIZE", "SERVER"}}
		for _, c := range first(settled, maxSettled) {
			status := strings.Join(append([]string{string(c.Status)}, c.Marks()...), ", ")
			rows = append(rows, []string{review.Short(c.ID), status, string(c.Lead().Verdict), stamp(c.At), fmt.Sprint(len(c.Items)), c.Server.Name})
		}
		v.table("", rows)
		v.more("", len(settled)-len(rows)+1, "change", "--all shows them")
		fmt.Fprintln(v.out)
	}
	v.total(b)
	return v.out.Flush()
}

func (v *View) items(c *review.Change, limit int) {
	var rows [][]string
	for _, it := range first(c.Items, limit) {
		state := string(it.Verdict)
		if status := it.Status(); status != review.Pending {
			state = string(status)
		}
		paths := strings.Join(first(it.Paths, listedPaths), ", ")
		if len(it.Paths) > listedPaths {
			paths += ", ..."
		}
		rows = append(rows, []string{review.Short(it.Pin), state, it.Definition.Label(), paths})
	}
	v.table("    ", rows)
	v.more("    ", len(c.Items)-len(rows), "definition", "--all shows them")
}

// total ends a list with its sum and the next step.
func (v *View) total(b *review.Baseline) {
	pending := b.Pending()
	if rest := b.Changes[len(pending):]; len(rest) > 0 && rest[0].ServedAgain {
		fmt.Fprintln(v.out, v.paint(red, "A rejected definition was served again: mcptap baseline diff "+review.Short(rest[0].ID)))
	}
	if len(pending) == 0 {
		fmt.Fprintf(v.out, "Nothing is pending on %s.\n", english.Plural(len(b.Servers), "server", ""))
		return
	}
	paged := slices.IndexFunc(pending, func(c *review.Change) bool { return c.Lead().Route != baseline.Page })
	if paged < 0 {
		paged = len(pending)
	}
	fmt.Fprintf(v.out, "%s pending, of which %d paged. Next: mcptap baseline diff %s\n", english.Plural(len(pending), "change", ""), paged, review.Short(pending[0].ID))
}

// History shows who decided what.
func (v *View) History(rulings []review.Ruling) error {
	rows := [][]string{{"WHEN", "DECISION", "BY", "TOOL_SHA256", "SERVER", "TOOL", "REASON"}}
	for _, r := range rulings {
		rows = append(rows, []string{stamp(r.At), string(r.Outcome), r.By, review.Short(r.Pin), r.Server, r.Definition.Label(), r.Reason})
	}
	if len(rulings) == 0 {
		rows = [][]string{{"Nothing has been decided."}}
	}
	v.table("", rows)
	return v.out.Flush()
}

// Decided says what a request came to.
func (v *View) Decided(outcome baseline.Outcome, result *review.Result) error {
	var rows [][]string
	for _, d := range first(result.Decided, listedPending) {
		rows = append(rows, []string{string(outcome), review.Short(d.Pin), d.Server, d.Label()})
	}
	v.table("", rows)
	v.more("", len(result.Decided)-len(rows), "definition", "mcptap baseline history shows them")
	fmt.Fprintf(v.out, "%s %s", english.Plural(len(result.Decided), "definition", ""), outcome)
	for _, note := range []struct {
		n    int
		text string
	}{
		{result.Paged, ", of which %d had paged"},
		{result.Repeated, "; %d already so"},
		{result.Opposed, "; %d left as decided before (name a tool_sha256 to overturn that)"},
		{result.Vetoed, "; %d left rejected by the baseline file (only a decision in that file lifts that)"},
		{result.Overruled, "; %d rejected by a source that the tap follows (only a decision in that source lifts that)"},
		{result.Deferred, "; %d left pending for having paged in another change"},
		{result.Spared, "; %d from the server's first listing left as they were (approving the change now covers only those)"},
		{result.Ambiguous, "; %d left pending as ambiguous (name a tool_sha256 to decide)"},
	} {
		if note.n > 0 {
			fmt.Fprintf(v.out, note.text, note.n)
		}
	}
	fmt.Fprintln(v.out, ".")
	v.left(result.Left)
	return v.out.Flush()
}

// left names every change that --all did not approve, since each needs a decision of its own.
func (v *View) left(changes []*review.Change) {
	if len(changes) == 0 {
		return
	}
	fmt.Fprintf(v.out, "\n%s paged and stayed pending. See each with mcptap baseline diff ID, and decide on it by its id.\n",
		english.Plural(len(changes), "change", ""))
	var rows [][]string
	for _, c := range changes {
		rows = append(rows, []string{review.Short(c.ID), c.Server.Name, string(c.Lead().Verdict), c.Lead().Definition.Label()})
	}
	v.table("", rows)
}
