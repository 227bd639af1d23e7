// Package terminal shows the review queue, its diffs and its history as text that is safe on a terminal.
package terminal

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"mcptap/baseline"
	"mcptap/baseline/diff"
	"mcptap/baseline/review"
)

const bold, faint, red, yellow, reset = "\x1b[1m", "\x1b[2m", "\x1b[1;31m", "\x1b[1;33m", "\x1b[0m"

// View writes to a terminal. Each method flushes, and returns the first error.
type View struct {
	out    *bufio.Writer
	width  int
	colour bool
}

// New returns a view that is width cells wide.
func New(w io.Writer, width int, colour bool) *View {
	return &View{out: bufio.NewWriter(w), width: max(width, 40), colour: colour}
}

// paint is the way in for all text that is not a fixed phrase.
func (v *View) paint(style, text string) string {
	if text = diff.Visible(text); v.colour && style != "" {
		return style + text + reset
	}
	return text
}

func (v *View) paragraph(margin, text string) {
	fmt.Fprint(v.out, diff.Paragraph(margin, text, v.width))
}

// table aligns rows behind a margin.
func (v *View) table(margin string, rows [][]string) {
	aligned := tabwriter.NewWriter(v.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = diff.Visible(row[i])
		}
		fmt.Fprintln(aligned, margin+strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	_ = aligned.Flush() // The buffer beneath keeps the error.
}

// more says how many things were left out, and how to see them.
func (v *View) more(margin string, n int, noun, how string) {
	if n > 0 {
		fmt.Fprintln(v.out, margin+v.paint(faint, fmt.Sprintf("and %s; %s", english.Plural(n, "more "+noun, ""), how)))
	}
}

// heading introduces a change.
func (v *View) heading(c *review.Change, now time.Time) {
	lead := c.Lead()
	style := map[baseline.Route]string{baseline.Page: red, baseline.Review: yellow}[lead.Route]
	fmt.Fprintf(v.out, "%s  %s  %s\n", v.paint(style, strings.ToUpper(string(lead.Route))), v.paint(bold, c.Server.Name), v.paint("", string(lead.Verdict)))
	facts := append([]string{"change " + review.Short(c.ID), string(c.Status)}, c.Marks()...)
	facts = append(facts, "found "+humanize.RelTime(c.At, now, "ago", "from now"))
	if c.Server.Owner != "" {
		facts = append(facts, "owner "+c.Server.Owner)
	}
	v.paragraph("  ", strings.Join(facts, ", "))
	v.paragraph("  ", diff.Visible(c.Summary()))
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// first returns at most n of a list's first elements, and all of them for zero.
func first[T any](list []T, n int) []T {
	if n > 0 && len(list) > n {
		return list[:n]
	}
	return list
}
