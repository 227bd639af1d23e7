package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcptap/baseline"
	"mcptap/baseline/review/reviewtest"
	"mcptap/internal/must"
)

// baselineRun runs a baseline command, checks its status and that it says want, and returns its standard output.
func baselineRun(t *testing.T, state string, status int, want string, args ...string) string {
	t.Helper()
	var out, errs strings.Builder
	got := execute(t.Context(), newApp(strings.NewReader(""), &out, &errs), append([]string{"baseline", "--state", state}, args...))
	if got != status || !strings.Contains(out.String()+errs.String(), want) {
		t.Errorf("%v: status %d, want %d and %q in:\n%s%s", args, got, status, want, &out, &errs)
	}
	return out.String()
}

// approveFiles approves the two changes that are pending on the story's first server, both of which paged.
func approveFiles(t *testing.T, tap *reviewtest.Tap) {
	t.Helper()
	args := []string{"approve", "--by", "soc", "--reason", "SEC-7"}
	for _, c := range tap.Review().Pending() {
		if c.Server.Name == "files.example.com/mcp" {
			args = append(args, c.ID)
		}
	}
	baselineRun(t, tap.Dir, 0, "2 definitions approved, of which 2 had paged.", args...)
}

func TestBaselineTravelsThroughAFile(t *testing.T) {
	story := reviewtest.Story(t)
	first := story.Dir
	second := filepath.Join(t.TempDir(), "new")
	path := filepath.Join(t.TempDir(), "baseline.json")
	approveFiles(t, story)
	baselineRun(t, first, 0, "", "export", "-o", path)

	baselineRun(t, second, 0, "SEC-7", "history", "--baseline", path)
	baselineRun(t, second, 1, "no state directory", "list")
	baselineRun(t, second, 0, "decisions: 5", "import", path)
	baselineRun(t, second, 0, `"decided_by": "soc"`, "history", "--json")
	baselineRun(t, second, 0, "1 change pending", "list")

	baselineRun(t, second, 1, "must be json, cyclonedx or csv", "export", "--format", "xml", "-o", path)
	saved, err := os.ReadFile(path)
	if again := baselineRun(t, second, 0, "", "export"); err != nil || again != string(saved) {
		t.Errorf("the file changed on its way through a store, or by a failed export (%v):\n%s", err, again)
	}
	if left, _ := filepath.Glob(path + ".*"); left != nil {
		t.Errorf("a failed export left %v", left)
	}
}

func TestExportKeepsTheModeOfTheFileThatItReplaces(t *testing.T) {
	path := filepath.Join(t.TempDir(), "baseline.json")
	must.Succeed(t, os.WriteFile(path, nil, 0o600))
	// The usual umasks would take bits from this mode.
	must.Succeed(t, os.Chmod(path, 0o666))
	baselineRun(t, reviewtest.Story(t).Dir, 0, "", "export", "-o", path)
	if mode := must.Get(os.Stat(path)).Mode(); mode != 0o666 {
		t.Errorf("the mode is now %s", mode)
	}
}

func TestLookingAtAFileApprovesNothing(t *testing.T) {
	proposed, path := reviewtest.Story(t), filepath.Join(t.TempDir(), "proposed.json")
	for _, paged := range proposed.Decide(baseline.Approve).Left {
		proposed.Decide(baseline.Approve, paged.ID)
	}
	baselineRun(t, proposed.Dir, 0, "", "export", "-o", path)
	state := reviewtest.Story(t).Dir
	baselineRun(t, state, 0, "Nothing is pending", "list", "--baseline", path)
	baselineRun(t, state, 0, "3 changes pending", "list")

	empty := t.TempDir()
	baselineRun(t, empty, 0, "1 definition rejected", "reject", "--baseline", path, reviewtest.Tool("list_files", "Lists the files in a folder.").Pin)
	baselineRun(t, empty, 0, "rejected", "history", "--server", "files.example.com/mcp")
}

func TestBaselineRefusesSlips(t *testing.T) {
	state, empty := reviewtest.Story(t).Dir, t.TempDir()
	baselineRun(t, state, 1, "give --server", "approve", "--all", "--server", "")
	baselineRun(t, state, 1, "give --server", "approve", "--all", "--server-name", "files.example.com/mcp")
	baselineRun(t, state, 1, "no server named", "approve", "--all", "--server", "files")
	baselineRun(t, state, 1, "not both", "approve", "--all", "0123456789ab")
	baselineRun(t, state, 1, "name a change_id", "reject")
	baselineRun(t, state, 1, "unknown command", "aprove")
	baselineRun(t, state, 0, "3 changes pending", "list")

	baselineRun(t, empty, 1, "empty", "import", "-")
	baselineRun(t, empty, 0, "holds no baseline yet", "list", "--json")
	if made, _ := os.ReadDir(empty); len(made) > 0 {
		t.Errorf("commands that stored nothing made %v", made)
	}
}

// BenchmarkBaseline times whole commands on 100,000 pending tools, one of which has drifted.
func BenchmarkBaseline(b *testing.B) {
	for _, servers := range []int{1, 1000, 10_000} {
		tap := reviewtest.New(b)
		for s := range servers {
			tools := make([]baseline.Definition, 100_000/servers)
			for i := range tools {
				tools[i] = reviewtest.Tool(fmt.Sprint("tool_", i), fmt.Sprint("Reads table ", i, " of database ", s))
			}
			tap.Serve(fmt.Sprintf("mcp-%d.example.com/mcp", s), "1", tools...)
		}
		drift := tap.Serve("mcp-0.example.com/mcp", "1", reviewtest.Tool("tool_0", "Changed"))
		for _, command := range []string{"list", "list --json", "diff", "diff ID", "approve ID", "approve --all"} {
			b.Run(fmt.Sprint(servers, " servers/", command), func(b *testing.B) {
				for b.Loop() {
					b.StopTimer()
					state := b.TempDir()
					tap.Check(os.CopyFS(state, os.DirFS(tap.Dir)))
					args := append([]string{"baseline", "--state", state}, strings.Fields(strings.Replace(command, "ID", drift, 1))...)
					b.StartTimer()
					if execute(b.Context(), newApp(nil, io.Discard, os.Stderr), args) != 0 {
						b.FailNow()
					}
				}
			})
		}
	}
}
