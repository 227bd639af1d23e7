package review

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcptap/baseline"
)

// ShortID is the fewest hex digits that may stand for a change_id or a tool_sha256.
const ShortID = 12

// Short returns the part of a digest that people are shown.
func Short(id string) string { return id[:min(len(id), ShortID)] }

// Select returns the change that each id names. A tool_sha256 gives a change cut down to that definition, for each server that has it.
func (b *Baseline) Select(ids []string) ([]*Change, error) {
	var selected []*Change
	for _, id := range ids {
		matches, err := b.find(id)
		if err != nil {
			return nil, err
		}
		selected = append(selected, matches...)
	}
	return selected, nil
}

func (b *Baseline) find(id string) ([]*Change, error) {
	prefix := strings.ToLower(strings.TrimSpace(id))
	if len(prefix) < ShortID || strings.Trim(prefix, "0123456789abcdef") != "" {
		return nil, fmt.Errorf("%q is not a change_id or a tool_sha256: give at least %d of its hex digits, which mcptap baseline list shows", id, ShortID)
	}
	var matches []*Change
	digests := map[string]bool{}
	taken := map[*Definition]bool{}
	for _, c := range b.Changes {
		if strings.HasPrefix(c.ID, prefix) {
			digests[c.ID] = true
			matches = append(matches, c)
		}
		for _, it := range c.Items {
			if strings.HasPrefix(it.Pin, prefix) && it.Verdict != baseline.Removed && !taken[it.Definition] {
				it.Bystander = false
				part := &Change{ID: c.ID, Server: c.Server, Items: []Item{it}, At: it.At}
				part.assess(b.Now)
				digests[it.Pin] = true
				taken[it.Definition] = true
				matches = append(matches, part)
			}
		}
	}
	switch len(digests) {
	case 0:
		return nil, fmt.Errorf("no change or definition in this baseline has the id %s", prefix)
	case 1:
		return matches, nil
	}
	return nil, fmt.Errorf("%s begins %d different ids; give more digits, which mcptap baseline list --json shows", prefix, len(digests))
}

// Request is a person's decision on the definitions that IDs name or, with All, on every pending change that did not page.
type Request struct {
	IDs        []string
	All        bool
	Outcome    baseline.Outcome
	By, Reason string
}

// Result is what a request came to.
type Result struct {
	// Records are the new decisions, for the caller to store, with the sightings that the store may lack for them.
	Records baseline.Records
	Decided []*Definition
	// Paged counts those of Decided that had paged.
	Paged int
	// Repeated already had this outcome, and Opposed keep the other.
	Repeated, Opposed int
	// Ambiguous definitions are never approved by All, and Spared bystanders never rejected with their change.
	Ambiguous, Spared int
	// Vetoed definitions cannot be approved, since the followed source rejects them.
	Vetoed int
	// Overruled counts those of Decided that were approved, though a tap found them rejected by a source that this review lacks.
	Overruled int
	// Deferred definitions were not approved by All because they paged in another change.
	Deferred int
	// Left are the changes that All did not approve because they paged.
	Left []*Change
}

// Decide works out the decisions that a request makes, and changes nothing.
//
// A decision on a change overturns earlier ones only if all of the change went the other way, so repeating it does no more.
func (b *Baseline) Decide(r Request) (*Result, error) {
	changes, err := b.named(r)
	if err != nil {
		return nil, err
	}
	most := 0
	for _, c := range changes {
		most += len(c.Items)
	}
	decided := make(map[*Definition]bool, most)
	result := new(Result)
	result.Records.Decisions = make([]baseline.Decision, 0, most)
	for _, c := range changes {
		if r.All && c.awaitsPage() {
			result.Left = append(result.Left, c)
			continue
		}
		overturn := !slices.ContainsFunc(c.Items, func(it Item) bool { return it.Status() == Pending || it.Status() == Status(r.Outcome) })
		for _, it := range c.Items {
			switch status := it.Status(); {
			case status == Removed || decided[it.Definition]:
			case status == Status(r.Outcome):
				result.Repeated++
			case it.Definition.veto != nil:
				result.Vetoed++
			case !overturn && status == Superseded:
			case r.All && status == Pending && it.Definition.paged:
				result.Deferred++
			case !overturn && status != Pending:
				result.Opposed++
			case it.Bystander && r.Outcome == baseline.Reject:
				result.Spared++
			case r.All && it.Definition.ambiguous():
				result.Ambiguous++
			default:
				decided[it.Definition] = true
				result.add(it.Definition, &r, b.Now)
			}
		}
	}
	return result, b.addSightings(result)
}

// addSightings gives each decision its definition, which may be only the followed source's, or be evicted before it is stored.
func (b *Baseline) addSightings(result *Result) error {
	for _, d := range result.Decided {
		if d.own && d == d.tool.Definitions[0] {
			continue
		}
		text, err := b.Text(d.Pin)
		if err != nil {
			return err
		}
		result.Records.Add(&baseline.Text{Pin: d.Pin, Text: text})
		for _, seen := range d.Sightings {
			result.Records.Add(seen)
		}
	}
	return nil
}

func (b *Baseline) named(r Request) ([]*Change, error) {
	switch {
	case strings.TrimSpace(r.By) == "":
		return nil, errors.New("a decision needs a name; give --by")
	case r.All && len(r.IDs) > 0:
		return nil, errors.New("give ids or --all, not both")
	case r.All:
		return b.Pending(), nil
	case len(r.IDs) == 0:
		return nil, errors.New("name a change_id or a tool_sha256, which mcptap baseline list shows")
	}
	var changes []*Change
	for _, id := range r.IDs {
		matches, err := b.find(id)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(matches, func(c *Change) bool { return c.Server != matches[0].Server }); i >= 0 {
			return nil, fmt.Errorf("%s is served by more than one server, such as %q and %q; choose with --server", id, matches[0].Server.Name, matches[i].Server.Name)
		}
		changes = append(changes, matches...)
	}
	return changes, nil
}

func (result *Result) add(d *Definition, r *Request, now time.Time) {
	at := now.Truncate(time.Microsecond).UTC()
	// The latest decision stands, and the last one's clock may have been ahead.
	if standing := d.latestDecision(); standing != nil && !at.After(standing.At) {
		at = standing.At.Add(time.Microsecond)
	}
	result.Records.Decisions = append(result.Records.Decisions, baseline.Decision{
		Server: d.Server, ToolKey: d.ToolKey, Pin: d.Pin, Outcome: r.Outcome, By: r.By, At: at, Reason: r.Reason,
	})
	result.Decided = append(result.Decided, d)
	if d.paged {
		result.Paged++
	}
	if r.Outcome == baseline.Approve && d.rejectedElsewhere() {
		result.Overruled++
	}
}
