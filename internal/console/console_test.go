package console_test

import (
	"strings"
	"testing"
	"time"

	"mcptap/emitter"
	"mcptap/internal/console"
)

func TestFindingsAreShownAsText(t *testing.T) {
	var out strings.Builder
	p := console.Printer{Out: &out, Width: 50}
	p.Print(&emitter.Event{Type: emitter.ToolsList, Verdict: "silent_drift", Route: "page"})
	p.Print(&emitter.Event{Type: emitter.ToolCall, Verdict: "unchanged", Route: "none"})
	if out.Len() > 0 {
		t.Errorf("routine events showed as %q", out.String())
	}
	p.Print(&emitter.Event{
		Type: emitter.Drift, Timestamp: time.Unix(61, 0), Verdict: "silent_drift", Route: "page", Server: "a\x1b[2J/mcp",
		ChangeID: strings.Repeat("c", 64), Message: "The server changed a tool under version 1\r\n\x07 and said nothing of it.",
	})
	got := out.String()
	if !strings.HasPrefix(got, "00:01:01  PAGE     silent_drift  a") || strings.ContainsAny(got, "\x1b\r\x07") || strings.Count(got, "\n") < 3 {
		t.Errorf("got %q", got)
	}
}
