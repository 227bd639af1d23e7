package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
	"mcptap/sinks/sinktest"
)

func hecFlags(t *testing.T, url string) []string {
	token := filepath.Join(t.TempDir(), "token")
	must.Succeed(t, os.WriteFile(token, []byte(sinktest.Token), 0o600))
	return []string{"--hec-url", url, "--hec-token-file", token}
}

func spoolRun(t *testing.T, state string, status int, want string, args ...string) {
	t.Helper()
	out, errs := mcptap(t, status, append(append([]string{"spool"}, args...), "--state", state)...)
	if !strings.Contains(out+errs, want) {
		t.Errorf("spool %s: want %q in:\n%s%s", args[0], want, out, errs)
	}
}

// stateWithBacklog has the events of a rug pull waiting for a HEC that denies them.
func stateWithBacklog(t *testing.T) (state string, denying *sinktest.Receiver) {
	state = t.TempDir()
	denying = sinktest.NewReceiver(t)
	denying.Misbehave(func() sinktest.Fault { return sinktest.Denied })
	capture := sessionsFile(t, time.Now(), filesServer("files.example", "1", "Reads."), filesServer("files.example", "1", poisonedRead))
	mcptap(t, 1, append([]string{"read", capture, "--state", state}, hecFlags(t, denying.URL)...)...)
	return state, denying
}

func pagesAt(r *sinktest.Receiver) (pages int) {
	for _, e := range r.Events() {
		if e.Type == emitter.Drift && e.Route == "page" {
			pages++
		}
	}
	return pages
}

func TestABacklogMovesOnlyWhenAPersonSaysSo(t *testing.T) {
	t.Parallel()
	state, denying := stateWithBacklog(t)
	corrected := sinktest.NewReceiver(t)
	spoolRun(t, state, 1, "run mcptap spool move hec-", append([]string{"replay"}, hecFlags(t, corrected.URL)...)...)
	spoolRun(t, state, 0, "waiting for "+denying.URL, "list")
	spoolRun(t, state, 1, "name the one sink", "move", "hec")
	spoolRun(t, state, 1, "0 backlogs", "move", "kafka")
	spoolRun(t, state, 1, "for the configured sink already", append([]string{"move", "hec"}, hecFlags(t, denying.URL)...)...)
	spoolRun(t, state, 0, "to "+corrected.URL, append([]string{"move", "HEC"}, hecFlags(t, corrected.URL)...)...)
	wantSame(t, "pages", pagesAt(corrected), 1)
	spoolRun(t, state, 0, "No event is waiting", "list")
}

func TestAPageIsDroppedOnlyOnPurpose(t *testing.T) {
	t.Parallel()
	state, _ := stateWithBacklog(t)
	spoolRun(t, state, 1, "holds 1 page that nobody has had", "drop", "hec")
	spoolRun(t, state, 0, "Dropped", "drop", "hec", "--pages")
	spoolRun(t, state, 0, `"backlogs": []`, "list", "--json")
	spoolRun(t, filepath.Join(state, "absent"), 1, "no state directory", "list")
}

func TestDeadLettersGoBackToTheSinkThatRefusedThem(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	own, other := sinktest.NewReceiver(t), sinktest.NewReceiver(t)
	capture := sessionsFile(t, time.Now(), traffic.Server{Host: "files.example", Tools: []string{traffic.Tool("cat", "Prints "+sinktest.Forbidden)}})
	mcptap(t, 1, append([]string{"read", capture, "--state", state}, hecFlags(t, own.URL)...)...)
	spoolRun(t, state, 0, "Request blocked", "list")

	spoolRun(t, state, 1, "Put 1 event from dead-letter-hec back", append([]string{"replay"}, hecFlags(t, other.URL)...)...)
	spoolRun(t, state, 0, "waiting for "+own.URL, "list")
	wantSame(t, "requests elsewhere", len(other.Events()), 0)
	spoolRun(t, state, 1, "1 event set aside", append([]string{"replay"}, hecFlags(t, own.URL)...)...)
	spoolRun(t, state, 0, "Dropped 1 event", "drop", "dead-letter-hec")
	spoolRun(t, state, 0, "No event is waiting", "list")
}

func TestADeadLetterOfFormat1NeedsItsSinkNamed(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	line := fmt.Sprintf(`{"refused_at":"2026-12-01T09:00:00Z","error":"refused","event":%s}`, sinktest.Page(1, "files").AppendFlat(nil))
	must.Succeed(t, os.WriteFile(filepath.Join(state, "dead-letter-hec.jsonl.1"), []byte(line+"\r\n\n"+line[:40]), 0o600))
	backup := filepath.Join(state, "dead-letter-hec.jsonl.bak")
	must.Succeed(t, os.WriteFile(backup, []byte(line), 0o600))
	spoolRun(t, state, 1, "does not say which hec sink", "replay")
	r := sinktest.NewReceiver(t)
	spoolRun(t, state, 0, "Gave up 1 line", append([]string{"replay"}, hecFlags(t, r.URL)...)...)
	wantSame(t, "pages", pagesAt(r), 1)
	must.Get(os.Stat(backup))
}
