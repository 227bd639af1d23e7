package main

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"mcptap/baseline/review/reviewtest"
	"mcptap/internal/traffic"
)

// prunable returns a state directory in which only the variants "Spare." and "Paged again." may go by age.
func prunable(t *testing.T) string {
	t.Helper()
	state := t.TempDir()
	var servers []traffic.Server
	for _, release := range [][2]string{{"1", "First."}, {"1", "Paged."}, {"1", "Paged again."}, {"2", "Spare."}, {"3", "Decided."}, {"4", "Current."}} {
		servers = append(servers, filesServer("files.example", release[0], release[1]))
	}
	servers = append(servers, traffic.Server{Host: "clock.example", Version: "1", Tools: []string{traffic.Tool("now", "Tells the time.")}})
	tapSessions(t, 2, 1, servers, "--state", state)
	baselineRun(t, state, 0, "1 definition rejected", "reject", readPin("Decided."))
	return state
}

func TestPrune(t *testing.T) {
	for _, where := range []string{"tapped", "imported", "fleet"} {
		t.Run(where, func(t *testing.T) {
			state := prunable(t)
			var flags []string
			if where == "fleet" {
				cluster := kfake.MustCluster(kfake.NumBrokers(1))
				t.Cleanup(cluster.Close)
				flags = []string{"--kafka-brokers", cluster.ListenAddrs()[0]}
			}
			if where != "tapped" {
				path := exportedFile(t, state)
				state = t.TempDir()
				baselineRun(t, state, 0, "Merged", append([]string{"import", path}, flags...)...)
			}
			run := func(status int, want string, args ...string) {
				t.Helper()
				baselineRun(t, state, status, want, append(args, flags...)...)
			}
			before := exportedRecords(t, state, flags...)
			run(0, "nothing to prune", "prune", "--older-than", "36500d")
			run(0, "nothing to prune", "prune", "--older-than", "1d", "--server", "clock.example/mcp")
			run(0, "would be pruned", "prune", "--older-than", "1d", "--dry-run")
			run(0, "would be pruned", "prune", "--server", "files.example/mcp", "--dry-run")
			wantSame(t, "after a dry run", exportedRecords(t, state, flags...), before)

			run(0, "2 variants, of which 1 had paged", "prune", "--older-than", "1d")
			run(0, "nothing to prune", "prune", "--older-than", "1d")
			delete(before.Texts, readPin("Spare."))
			delete(before.Texts, readPin("Paged again."))
			after := exportedRecords(t, state, flags...)
			wantSame(t, "texts", after.Texts, before.Texts)
			wantSame(t, "decisions", after.Decisions, before.Decisions)

			run(0, "Pruned from 1 server", "prune", "--server", "files.example/mcp")
			run(1, "no server named", "prune", "--server", "files.example/mcp")
			wantSame(t, "the other server's tool and instructions", len(exportedRecords(t, state, flags...).Sightings), 2)
		})
	}
}

func TestTheVersionOfAPrunedVariantSurvivesAFile(t *testing.T) {
	first := prunable(t)
	baselineRun(t, first, 0, "2 variants", "prune", "--older-than", "1d")
	second := t.TempDir()
	baselineRun(t, second, 0, "Merged", "import", exportedFile(t, first))
	for _, state := range []string{first, second} {
		got := tapSessions(t, 2, 2, []traffic.Server{filesServer("files.example", "2", "Pulled.")}, "--state", state)
		wantSame(t, "drifts", got, []string{"silent_drift page"})
	}
}

func TestPruneTakesOnlyTheCopiesOfAFile(t *testing.T) {
	path := exportedFile(t, prunable(t))
	state := t.TempDir()
	baselineRun(t, state, 0, "Merged", "import", path)
	baselineRun(t, state, 0, "1 definition approved", "approve", readPin("Spare."))
	tapSessions(t, 2, 2, []traffic.Server{filesServer("files.example", "4", "Local.")}, "--state", state)
	baselineRun(t, state, 0, "Pruned from 2 servers", "prune", "--copies-of", path)
	held := exportedRecords(t, state)
	pins := map[string]bool{}
	for _, seen := range held.Sightings {
		if seen.Name == "read" {
			pins[seen.Pin] = true
		}
	}
	wantSame(t, "definitions", pins, map[string]bool{readPin("Spare."): true, readPin("Local."): true})
	wantSame(t, "decisions", len(held.Decisions), 1)
	baselineRun(t, state, 0, "nothing to prune", "prune", "--copies-of", path)
}

func TestPruneRefusesSlips(t *testing.T) {
	state := reviewtest.Story(t).Dir
	baselineRun(t, state, 1, "say what to prune", "prune")
	baselineRun(t, state, 1, "need a value", "prune", "--server", "files.example.com/mcp", "--older-than", "")
	baselineRun(t, state, 1, "must be an age", "prune", "--older-than", "90")
	baselineRun(t, state, 1, "must be an age", "prune", "--older-than", "-1h")
	baselineRun(t, state, 1, "not both", "prune", "--older-than", "1d", "--copies-of", "baseline.json")
	baselineRun(t, state, 0, "3 changes pending", "list")
}
