package terminal

import (
	"cmp"
	"fmt"
	"strings"

	"mcptap/baseline/diff"
	"mcptap/baseline/review"
)

const (
	shownClients = 20
	shownCues    = 10
)

// Diff shows each change, its definitions beside their references, and who was served them.
// Unless limit is zero, it leaves out bystanders and stops after that many definitions.
func (v *View) Diff(b *review.Baseline, changes []*review.Change, limit int) error {
	shown, total := 0, 0
	for _, c := range changes {
		items := c.Items
		if total += len(items); limit > 0 {
			if shown == limit {
				continue
			}
			items = first(c.Focus(), limit-shown)
		}
		if shown > 0 {
			fmt.Fprintln(v.out)
		}
		shown += len(items)
		if err := v.change(b, c, items); err != nil {
			return err
		}
	}
	if total == 0 {
		v.total(b)
	}
	v.more("\n", total-shown, "definition", "--limit 0 shows them")
	return v.out.Flush()
}

func (v *View) change(b *review.Baseline, c *review.Change, items []review.Item) error {
	v.heading(c, b.Now)
	for _, it := range items {
		part, err := b.Part(it)
		if err == nil {
			err = v.part(part)
		}
		if err != nil {
			return err
		}
	}
	clients, err := b.Clients(c)
	if len(clients) == 0 {
		return err
	}
	rows := [][]string{{"SERVED TO", "ADDRESS", "LISTINGS", "LAST", "LAST SESSION", "CALLED"}}
	for _, client := range first(clients, shownClients) {
		rows = append(rows, []string{
			cmp.Or(client.Name, "-"), cmp.Or(client.Host, "-"), fmt.Sprint(client.Served), stamp(client.Last),
			cmp.Or(review.Short(client.SessionID), "-"), cmp.Or(client.Calls(), "nothing"),
		})
	}
	fmt.Fprintln(v.out)
	v.table("", rows)
	v.more("", len(clients)-len(rows)+1, "client", "the events name them all")
	return nil
}

func (v *View) part(p *review.Part) error {
	fmt.Fprintf(v.out, "\n%s  %s  %s\n", v.paint(bold, p.Definition.Label()), v.paint("", string(p.Verdict)), v.paint(faint, p.Pin))
	if d := p.Definition.Decision(); d != nil && p.Status() != review.Removed {
		v.paragraph("  ", diff.Visible(strings.TrimSuffix(fmt.Sprintf("%s by %s at %s: %s", d.Outcome, d.By, stamp(d.At), d.Reason), ": ")))
	}
	if p.Note != "" {
		v.paragraph("  ", diff.Visible(p.Note))
	}
	for _, cue := range first(p.Cues, shownCues) {
		strength := "weak cue"
		if cue.Strong {
			strength = "cue"
		}
		v.paragraph("  ", diff.Visible(fmt.Sprintf("%s (%s) in %s: %s", strength, cue.Kind, cue.Path, cue.Text)))
	}
	v.more("  ", len(p.Cues)-shownCues, "cue", "the text follows")
	if p.Before != nil {
		before, after := p.Headings()
		return diff.Render(v.out, p.Changes, diff.Style{Width: v.width, Colour: v.colour, Left: before, Right: after})
	}
	// With nothing to stand beside, a definition gets the whole width.
	for _, change := range p.Changes {
		if line := change.Path + ": " + change.After; len(line) < v.width && !strings.Contains(line, "\n") {
			v.paragraph("  ", line)
			continue
		}
		v.paragraph("  ", diff.Visible(change.Path)+":")
		v.paragraph("      ", change.After)
	}
	return nil
}
