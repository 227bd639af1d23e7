package terminal_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcptap/baseline"
	"mcptap/baseline/diff"
	"mcptap/baseline/review"
	"mcptap/baseline/review/reviewtest"
	"mcptap/baseline/terminal"
)

//nolint:gochecknoglobals // The test runner parses flags before any test starts.
var update = flag.Bool("update", false, "rewrite testdata/story.txt")

func everyView(tap *reviewtest.Tap, b *review.Baseline, colour bool) string {
	var out strings.Builder
	view := terminal.New(&out, 100, colour)
	tap.Check(view.List(b, false))
	tap.Check(view.Diff(b, b.Changes, 0))
	tap.Check(view.History(b.History(nil)))
	result, err := b.Decide(review.Request{All: true, Outcome: baseline.Approve, By: "reviewer"})
	tap.Check(err)
	tap.Check(view.Decided(baseline.Approve, result))
	return out.String()
}

func TestStory(t *testing.T) {
	tap := reviewtest.Story(t)
	b, err := review.Load(review.Options{Store: tap.Store, Server: "files.example.com/mcp", Now: tap.Now})
	tap.Check(err)
	got := everyView(tap, b, false)
	if *update {
		tap.Check(os.WriteFile("testdata/story.txt", []byte(got), 0o600))
	}
	want, err := os.ReadFile("testdata/story.txt")
	tap.Check(err)
	if d := cmp.Diff(string(want), got); d != "" {
		t.Error(d)
	}
}

func TestTextFromTheWireStaysText(t *testing.T) {
	tap := reviewtest.Story(t)
	out := regexp.MustCompile("\x1b\\[[0-9;]+m").ReplaceAllString(everyView(tap, tap.Review(), true), "")
	if i := strings.IndexFunc(out, func(r rune) bool { return r != '\n' && diff.Hidden(r) }); i >= 0 {
		t.Errorf("a hidden character got through: %.40q", out[i:])
	}
	if !strings.Contains(out, "<ESC>[2J<U+009B><U+202E>") {
		t.Errorf("hidden characters were not made visible:\n%s", out)
	}
}

func TestWhatIsLeftOutIsCounted(t *testing.T) {
	tap := reviewtest.New(t)
	var tools []baseline.Definition
	for i := range 10 {
		tools = append(tools, reviewtest.Tool(fmt.Sprint("tool", i), strings.Repeat("文", 200)))
	}
	tap.Serve("one", "1", tools...)
	tap.Serve("two", "1", tools...)
	b := tap.Review()
	var list, all, diffs strings.Builder
	tap.Check(terminal.New(&list, 80, false).List(b, false))
	tap.Check(terminal.New(&all, 80, false).List(b, true))
	tap.Check(terminal.New(&diffs, 80, false).Diff(b, b.Changes, 13))
	got := []int{
		strings.Count(list.String(), "and 2 more definitions"), strings.Count(all.String(), "tool9"),
		strings.Count(diffs.String(), "文"), strings.Count(diffs.String(), "and 7 more definitions"), strings.Count(diffs.String(), strings.Repeat("文", 38)),
	}
	if d := cmp.Diff([]int{2, 2, 13 * 200, 1, 0}, got); d != "" {
		t.Error(d)
	}
}
