package packets_test

import (
	"database/sql"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/journal/store"
	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
)

func TestALockedStoreCostsNeitherTrafficNorRecords(t *testing.T) {
	dir := t.TempDir()
	var verdicts []string
	e, tap := open(t, dir, func(e *emitter.Event) {
		if e.Type == emitter.ToolsList || e.Type == emitter.BlindSpot {
			verdicts = append(verdicts, e.Verdict+e.Reason)
		}
	})
	other, err := sql.Open("sqlite", filepath.Join(dir, store.FileName))
	must.Succeed(t, err)
	defer other.Close()
	lock, err := other.BeginTx(t.Context(), nil)
	must.Succeed(t, err)
	_, err = lock.ExecContext(t.Context(), "DELETE FROM blobs")
	must.Succeed(t, err)

	server := &traffic.Server{Host: "files.example", Tools: traffic.Catalog(rand.New(rand.NewPCG(1, 1)))}
	files := piped(t, traffic.Record(start(), func(n *traffic.Network) { visit(n, 0, server, "id") }))
	must.Succeed(t, tap.Read(t.Context(), files, never))
	if judged := e.Stats().Verdicts.Events[emitter.ToolsList]; judged != uint64(len(server.Tools)) {
		t.Errorf("%d of %d tools were judged while the store was locked", judged, len(server.Tools))
	}

	time.AfterFunc(500*time.Millisecond, func() { _ = lock.Rollback() })
	must.Succeed(t, e.Close(t.Context()))
	if !slices.Equal(verdicts, slices.Repeat([]string{"new_server"}, len(server.Tools))) {
		t.Errorf("a store that was only busy gave %v", verdicts)
	}
	stored := must.Get(store.Open(dir))
	defer stored.Close()
	sightings := must.Get(stored.Since(new(store.Cursor))).Sightings
	if want := len(server.Tools) + 1; sightings != want {
		t.Errorf("%d sightings were stored, want %d", sightings, want)
	}
}

func TestTheStoresDiscardsAreAmongTheStats(t *testing.T) {
	const clients, named = 300, 256
	dir := t.TempDir()
	e, _ := open(t, dir, nil)
	entries := []baseline.Entry{{Name: "a", ToolKey: baseline.Digest("key"), Pin: baseline.Digest("pin")}}
	batch := baseline.Batch{Server: "s"}
	for i := range clients {
		batch.Records = append(batch.Records, &baseline.Use{Entries: entries, ClientName: strconv.Itoa(i), Served: 1})
	}
	other := must.Get(store.Open(dir))
	defer other.Close()
	must.Succeed(t, other.Merge(t.Context(), []baseline.Batch{batch}))
	must.Succeed(t, e.Close(t.Context()))
	if got := e.Stats().StoreDiscards["client_not_named"]; got != clients-named {
		t.Errorf("%d clients were counted as not named", got)
	}
}
