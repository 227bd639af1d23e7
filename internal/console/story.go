package console

import (
	"fmt"
	"slices"

	"mcptap/baseline"
	"mcptap/baseline/diff"
	"mcptap/emitter"
)

// Story keeps the events of a short capture, to show them in the order in which things happened.
type Story struct {
	events []emitter.Event
}

// Add keeps an event.
func (s *Story) Add(e *emitter.Event) { s.events = append(s.events, *e) }

// Tell shows the findings, with the diff of each change that pages.
func (s *Story) Tell(p *Printer) error {
	slices.SortStableFunc(s.events, func(a, b emitter.Event) int { return a.Timestamp.Compare(b.Timestamp) })
	texts, changes := map[string]string{}, 0
	var paged []*emitter.Event
	for i := range s.events {
		e := &s.events[i]
		p.Print(e)
		switch {
		case e.Type == emitter.Definition:
			texts[e.Pin] = e.Text
		case e.Type.Lists() && e.Route == string(baseline.Page):
			paged = append(paged, e)
		case e.Type == emitter.Drift:
			changes++
			for _, tool := range paged {
				if texts[tool.Pin] == "" {
					continue
				}
				fmt.Fprintln(p.Out)
				style := diff.Style{Width: p.Width, Colour: p.Colour, Left: "before", Right: "after"}
				if err := diff.Render(p.Out, diff.Changes(texts[tool.ReferencePin], texts[tool.Pin]), style); err != nil {
					return err
				}
				fmt.Fprintln(p.Out)
			}
			paged = nil
		}
	}
	if changes == 0 {
		fmt.Fprintln(p.Out, "No change is new to this baseline. See what waits with: mcptap baseline list")
	}
	return nil
}
