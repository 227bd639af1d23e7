package sensor_test

import (
	"database/sql"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/store"
	"mcptap/internal/must"
	"mcptap/internal/pipeline"
	"mcptap/internal/sensor"
	"mcptap/internal/traffic"
)

func TestALockedStoreCostsNeitherTrafficNorRecords(t *testing.T) {
	dir := t.TempDir()
	s, err := sensor.Open(sensor.DefaultConfig(), sensor.Options{StateDir: dir, Lines: io.Discard})
	must.Succeed(t, err)
	other, err := sql.Open("sqlite", filepath.Join(dir, store.FileName))
	must.Succeed(t, err)
	defer other.Close()
	lock, err := other.BeginTx(t.Context(), nil)
	must.Succeed(t, err)
	_, err = lock.ExecContext(t.Context(), "UPDATE totals SET seq = seq")
	must.Succeed(t, err)

	server := &traffic.Server{Host: "files.example", Tools: traffic.Catalog(rand.New(rand.NewPCG(1, 1)))}
	must.Succeed(t, s.Read(t.Context(), piped(t, traffic.Record(start(), func(n *traffic.Network) { visit(n, 0, server, "id") }))))
	s.Judge(func(p *pipeline.Pipeline) {
		before := p.Stats().Discards["store_write"]
		for range 5 {
			p.Sync(time.Now())
		}
		if waits := p.Stats().Discards["store_write"] - before; waits > 1 {
			t.Errorf("the traffic waited for the lock %d times in a row", waits)
		}
	})

	time.AfterFunc(time.Second, func() { _ = lock.Rollback() })
	must.Succeed(t, s.Close(t.Context()))
	var stored int
	must.Succeed(t, other.QueryRowContext(t.Context(), "SELECT sightings FROM totals").Scan(&stored))
	if want := len(server.Tools) + 1; stored != want {
		t.Errorf("%d sightings were stored, want %d", stored, want)
	}
}

func TestTheStoresDiscardsAreAmongTheStats(t *testing.T) {
	s, err := sensor.Open(sensor.DefaultConfig(), sensor.Options{StateDir: t.TempDir(), Lines: io.Discard})
	must.Succeed(t, err)
	uses := make([]baseline.Use, 300)
	for i := range uses {
		uses[i] = baseline.Use{Server: "s", ClientName: strconv.Itoa(i)}
	}
	must.Succeed(t, s.Store.Write(&baseline.Batch{Uses: uses}))
	if got := s.Stats().Store.Discards["client_not_named"]; got != 300-256 {
		t.Errorf("%d clients were counted as not named", got)
	}
	must.Succeed(t, s.Close(t.Context()))
}
