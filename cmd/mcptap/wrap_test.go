package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcptap/emitter"
	"mcptap/internal/must"
)

func TestInlineCommandsTakeEveryCarrierOfTheBaseline(t *testing.T) {
	for _, command := range []string{"wrap", "proxy"} {
		help, _ := mcptap(t, 0, command, "--help")
		for _, flag := range []string{"--baseline", "--splunk-url", "--kafka-follow", "--kafka-baseline-topic"} {
			if !strings.Contains(help, flag+" ") {
				t.Errorf("%s lacks %s", command, flag)
			}
		}
	}
}

// The fixture is what a wrapper left in its inbox, and must stay readable by every later release.
func TestALetterOfVersion1IsJudged(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	inbox := filepath.Join(state, "inbox")
	must.Succeed(t, os.CopyFS(inbox, os.DirFS(filepath.Join("testdata", "inbox"))))
	events := readEvents(t, sessionsFile(t, afterV1()), "--state", state)
	wantLines(t, "listings", judgements(events, emitter.Instructions, emitter.ToolsList),
		"notes new_server review", "notes new_server review", "notes silent_drift page")
	wantLines(t, "changes and calls", judgements(events, emitter.Drift, emitter.ToolCall), "notes silent_drift page", "notes silent_drift page")
	wantLines(t, "notices and blind spots", judgements(events, emitter.ListChanged, emitter.BlindSpot), "notes  review", "notes  coverage")
	for _, e := range events {
		if e.Type == emitter.ToolCall && (e.ClientName != "ide" || e.ServerVersion != "1.0.0" || e.DeployVersion != "r7" || e.Owner != "docs") {
			t.Errorf("the call lost some facts: %s", e.AppendFlat(nil))
		}
	}
	if left := must.Get(os.ReadDir(inbox)); len(left) > 0 {
		t.Errorf("%v is left in the inbox", left)
	}
}
