package diff

import (
	"io"
	"strings"

	"github.com/rivo/uniseg"
)

const (
	minWidth = 40
	// context is how many unchanged lines are kept on each side of a changed one.
	context = 2

	bold, faint, red, green, reset = "\x1b[1m", "\x1b[2m", "\x1b[31m", "\x1b[32m", "\x1b[0m"
)

// Style says how Render lays out its two columns.
type Style struct {
	// Width is the terminal's, in cells.
	Width  int
	Colour bool
	// Left and Right are the columns' headings, if any.
	Left, Right string
}

// Render writes changes side by side. Removed words stand in [-brackets-] and added ones in {+braces+},
// and the divider is a bar only on lines that changed, so nothing depends on colour.
func Render(w io.Writer, changes []Change, style Style) error {
	t := table{Style: style, column: (max(style.Width, minWidth) - len("   | ")) / 2}
	if style.Left != "" || style.Right != "" {
		t.write(row{left: []run{{Visible(style.Left), bold}}, right: []run{{Visible(style.Right), bold}}})
	}
	for _, change := range changes {
		t.out.WriteString(t.paint(run{Visible(change.Path), bold}) + "\n")
		t.writeAroundChanges(rows(Words(change.Before, change.After)))
	}
	_, err := io.WriteString(w, t.out.String())
	return err
}

// run is text within one line, and its colour.
type run struct{ text, colour string }

// row is a line of each side, before wrapping.
type row struct {
	left, right []run
	changed     bool
}

// rows pairs the lines of both sides, so that they are level again after each unchanged line feed.
func rows(segments []Segment) []row {
	all := []row{{}}
	left, right := 0, 0
	for _, s := range segments {
		text, colour := s.Text, ""
		switch s.Op {
		case Delete:
			text, colour = "[-"+text+"-]", red
		case Insert:
			text, colour = "{+"+text+"+}", green
		}
		for i, line := range strings.Split(text, "\n") {
			if i > 0 {
				left, right = s.Op.nextLine(left, right)
			}
			if max(left, right) == len(all) {
				all = append(all, row{})
			}
			if r := &all[left]; s.Op != Insert {
				r.left, r.changed = append(r.left, run{line, colour}), r.changed || s.Op == Delete
			}
			if r := &all[right]; s.Op != Delete {
				r.right, r.changed = append(r.right, run{line, colour}), r.changed || s.Op == Insert
			}
		}
	}
	return all
}

// nextLine returns the row of each side after a line feed in a segment.
func (op Op) nextLine(left, right int) (int, int) {
	switch op {
	case Delete:
		return left + 1, right
	case Insert:
		return left, right + 1
	}
	next := max(left, right) + 1
	return next, next
}

type table struct {
	Style
	column int
	out    strings.Builder
}

// writeAroundChanges writes the changed rows with their context, and an ellipsis for each stretch of others.
func (t *table) writeAroundChanges(all []row) {
	skipping := false
	for i, r := range all {
		near := false
		for _, other := range all[max(0, i-context):min(len(all), i+context+1)] {
			near = near || other.changed
		}
		if near {
			t.write(r)
		} else if !skipping {
			t.write(row{left: []run{{"...", faint}}, right: []run{{"...", faint}}})
		}
		skipping = !near
	}
}

func (t *table) write(r row) {
	divider := " : "
	if r.changed {
		divider = " | "
	}
	left, right := t.wrap(r.left), t.wrap(r.right)
	for i := range max(len(left), len(right)) {
		var l, r line
		if i < len(left) {
			l = left[i]
		}
		if i < len(right) {
			r = right[i]
		}
		text := "  " + l.text + strings.Repeat(" ", t.column-l.width) + divider + r.text
		t.out.WriteString(strings.TrimRight(text, " ") + "\n")
	}
}

// line is painted text that fits a column.
type line struct {
	text  string
	width int
}

// Paragraph returns text from the wire made visible and wrapped behind a margin, so that none of it can pose as a line of ours.
func Paragraph(margin, text string, width int) string {
	t := table{column: max(width, minWidth) - len(margin)}
	for unwrapped := range strings.SplitSeq(Multiline(text), "\n") {
		for _, l := range t.wrap([]run{{text: unwrapped}}) {
			t.out.WriteString(strings.TrimRight(margin+l.text, " ") + "\n")
		}
	}
	return t.out.String()
}

// wrap breaks runs into lines, after a space where it can and otherwise between characters.
func (t *table) wrap(runs []run) []line {
	lines := []line{{}}
	for _, r := range runs {
		var pending strings.Builder
		flush := func() {
			lines[len(lines)-1].text += t.paint(run{pending.String(), r.colour})
			pending.Reset()
		}
		put := func(text string, width int) {
			if lines[len(lines)-1].width+width > t.column {
				flush()
				lines = append(lines, line{})
			}
			pending.WriteString(text)
			lines[len(lines)-1].width += width
		}
		for word := range strings.SplitAfterSeq(r.text, " ") {
			if width := uniseg.StringWidth(word); width <= t.column {
				put(word, width)
				continue
			}
			for characters := uniseg.NewGraphemes(word); characters.Next(); {
				put(characters.Str(), min(characters.Width(), t.column))
			}
		}
		flush()
	}
	return lines
}

func (t *table) paint(r run) string {
	if !t.Colour || r.colour == "" || r.text == "" {
		return r.text
	}
	return r.colour + r.text + reset
}
