package review

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/cues"
	"mcptap/baseline/diff"
)

// Part is what a reviewer needs to decide on one item. Its strings are text from the wire.
type Part struct {
	Item
	// Before is the reference that Changes start from; with none, they hold the whole definition.
	Before  *Definition
	Changes []diff.Change
	// Cues are those that Before lacks: one of each kind for a path, the strong first.
	Cues []cues.Match
	// Note says why there is less to show than there should be.
	Note string
}

// Part compares an item with its reference: today's while it is pending, and otherwise that of the time.
func (b *Baseline) Part(it Item) (*Part, error) {
	p := &Part{Item: it}
	d := it.Definition
	if it.Verdict == baseline.Removed {
		return p, nil
	}
	compared := it.comparison()
	pin := compared.ReferencePin
	after, err := b.Text(d.Pin)
	if err != nil || after == "" {
		p.Note = "The text of this definition is not in the baseline, so there is no diff."
		return p, err
	}
	before, err := b.Text(pin)
	switch {
	case before != "":
		p.Before = d.server.definitions[definitionKey{d.ToolKey, pin}]
		if p.Before == nil {
			// The reference is a look-alike's, or belongs to a source that the tap follows.
			p.Before = &Definition{Sighting: &baseline.Sighting{Pin: pin, Version: compared.PreviousVersion}}
		}
	case pin != "":
		p.Note = "The text of its reference is not in the baseline, so the whole definition is shown."
	}
	if compared.LookAlike != "" {
		p.Note = strings.TrimSpace(fmt.Sprintf("This first sight is compared with the look-alike %q. %s", compared.LookAlike, p.Note))
	}
	if d.ambiguous() {
		p.Note = "Clients can read this definition in more than one way, and only one reading is shown."
	}
	p.Changes = diff.Changes(before, after)
	p.Cues = newCues(d.Kind, before, after)
	return p, err
}

// comparison returns the judgement whose reference the item is shown beside.
func (it Item) comparison() baseline.Judgement {
	d := it.Definition
	if it.Status() != Pending || len(d.tool.Definitions) == 1 && len(d.server.own.Comparisons) == 0 {
		return it.Judgement
	}
	standing := d.Standing()
	// Where the tap had a followed source's reference, this store's first sight may itself be the rug pull.
	followed := it.ReferencePin != "" && it.LookAlike == "" && d.server.definitions[definitionKey{d.ToolKey, it.ReferencePin}] == nil
	if followed && standing.Reference != baseline.Approved || standing.ReferencePin == "" && standing.LookAlike == "" {
		return it.Judgement
	}
	return standing
}

func newCues(kind baseline.Kind, before, after string) []cues.Match {
	// A strong cue is told by its token, as in the verdict; a weak one has only its text.
	identity := func(m cues.Match) [2]string { return [2]string{m.Kind, cmp.Or(m.Token, m.Text)} }
	known := map[[2]string]bool{}
	for _, m := range cues.Find(baseline.Parse(kind, []byte(before))) {
		known[identity(m)] = true
	}
	added := slices.DeleteFunc(cues.Find(baseline.Parse(kind, []byte(after))), func(m cues.Match) bool { return known[identity(m)] })
	shown := map[[2]string]bool{}
	return slices.DeleteFunc(added, func(m cues.Match) bool {
		repeated := shown[[2]string{m.Kind, m.Path}]
		shown[[2]string{m.Kind, m.Path}] = true
		return repeated
	})
}

// Headings returns the titles of the reference's column and the item's.
func (p *Part) Headings() (before, after string) {
	heading := func(status Status, pin, version string) string {
		return fmt.Sprintf("%s %s, version %s", status, Short(pin), cmp.Or(version, baseline.UnknownVersion))
	}
	if d := p.Before; d != nil {
		switch {
		case d.server == nil:
			before = "reference " + Short(d.Pin)
		case d.Decision() == nil:
			before = heading("first seen", d.Pin, d.Version)
		default:
			before = heading(d.Status(), d.Pin, d.Version)
		}
	}
	return before, heading(p.Status(), p.Pin, p.Version)
}

// Client is one client's exposure to a change.
type Client struct {
	Name, Host, SessionID string
	First, Last           time.Time
	// Served counts listings.
	Served int
	called []string
}

// Calls names the tools that the client called, if any.
func (c *Client) Calls() string { return strings.Join(c.called, ", ") }

// Clients returns who was served a change's Focus: callers first, and then from the most recent.
func (b *Baseline) Clients(c *Change) (clients []*Client, err error) {
	s := c.Server
	if s.uses == nil && b.store != nil {
		s.uses, err = b.store.Uses(s.Name)
		if err != nil {
			return nil, err
		}
	}
	wanted := make(map[definitionKey]bool, len(c.Items))
	for _, it := range c.Focus() {
		wanted[definitionKey{it.ToolKey, it.Pin}] = it.Verdict != baseline.Removed
	}
	byAddress, hit := map[[2]string]*Client{}, -1
	for i := range s.uses {
		u := &s.uses[i]
		if i == 0 || !slices.Equal(u.Entries, s.uses[i-1].Entries) {
			hit = slices.IndexFunc(u.Entries, func(e baseline.Entry) bool { return wanted[definitionKey{e.ToolKey, e.Pin}] })
		}
		if hit < 0 {
			continue
		}
		address := [2]string{u.ClientName, u.ClientHost}
		if byAddress[address] == nil {
			byAddress[address] = &Client{Name: u.ClientName, Host: u.ClientHost, First: u.First}
			clients = append(clients, byAddress[address])
		}
		byAddress[address].add(u, u.Entries[hit].Name)
	}
	slices.SortStableFunc(clients, func(a, b *Client) int {
		return cmp.Or(trueFirst(a.called != nil, b.called != nil), b.Last.Compare(a.Last))
	})
	return clients, nil
}

func (c *Client) add(u *baseline.Use, tool string) {
	if u.First.Before(c.First) {
		c.First = u.First
	}
	if u.Last.After(c.Last) {
		c.Last = u.Last
		c.SessionID = u.SessionID
	}
	c.Served += u.Served
	if at, known := slices.BinarySearch(c.called, tool); u.Called > 0 && !known {
		c.called = slices.Insert(c.called, at, tool)
	}
}
