// Package console shows findings to a person at a terminal.
package console

import (
	"fmt"
	"io"
	"strings"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/diff"
	"mcptap/baseline/review"
	"mcptap/emitter"
)

// Printer writes a few lines for each event that a person should see, and nothing for routine ones.
type Printer struct {
	Out    io.Writer
	Width  int
	Colour bool
	// Erase clears the line first, where a progress bar may stand.
	Erase bool
}

// Print shows one event.
func (p *Printer) Print(e *emitter.Event) {
	switch {
	case e.Type == emitter.Drift:
		p.heading(e, e.Verdict, "change "+review.Short(e.ChangeID))
		p.paragraph(e.Message)
	case e.Type == emitter.ToolCall && baseline.Verdict(e.Verdict).Drifted():
		p.heading(e, "tool_call", "")
		p.paragraph(fmt.Sprintf("%s called %q, which has drifted.", client(e), e.ToolName))
	case e.Type == emitter.ToolCall && e.Route == string(baseline.Page) && e.Verdict != string(baseline.Unknown):
		p.heading(e, "tool_call", "")
		p.paragraph(fmt.Sprintf("%s called %q, which has paged.", client(e), e.ToolName))
	case e.Type == emitter.ListChanged && e.Route != string(baseline.None):
		p.heading(e, "list_changed", "")
		p.paragraph(fmt.Sprintf("The server told %s that its %s changed.", client(e), e.List))
	case e.Type == emitter.BlindSpot, e.Type == emitter.Loss, e.Type == emitter.Denial:
		p.heading(e, string(e.Type), e.Reason)
		if e.Count > 1 {
			p.paragraph(fmt.Sprintf("%d times: %s", e.Count, e.Message))
		} else {
			p.paragraph(e.Message)
		}
	}
}

func client(e *emitter.Event) string {
	if e.ClientName == "" {
		return strings.TrimSpace("a client " + e.ClientAddr)
	}
	return e.ClientName
}

func (p *Printer) heading(e *emitter.Event, what, note string) {
	route := fmt.Sprintf("%-8s", strings.ToUpper(e.Route))
	if code := map[baseline.Route]string{baseline.Page: "1;31", baseline.Review: "1;33"}[baseline.Route(e.Route)]; p.Colour && code != "" {
		route = "\x1b[" + code + "m" + route + "\x1b[0m"
	}
	if p.Erase {
		fmt.Fprint(p.Out, "\r", strings.Repeat(" ", p.Width-1), "\r")
	}
	line := fmt.Sprintf("%s  %s %s  %s  %s", e.Timestamp.UTC().Format(time.TimeOnly), route, what, diff.Visible(e.Server), note)
	fmt.Fprintln(p.Out, strings.TrimSpace(line))
}

// paragraph starts under a heading's route.
func (p *Printer) paragraph(text string) {
	fmt.Fprint(p.Out, diff.Paragraph("          ", diff.Visible(text), p.Width))
}
