package store

import (
	"bufio"
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"mcptap/baseline"
	"mcptap/internal/must"
)

func execute(t *testing.T, dir, script string) {
	t.Helper()
	db := must.Get(sql.Open("sqlite", filepath.Join(dir, FileName)))
	defer db.Close()
	if _, err := db.Exec(script); err != nil {
		t.Fatal(err)
	}
}

func versionOne() string { return string(must.Get(os.ReadFile("testdata/v1.sql"))) }

func TestVersionOneStaysUsable(t *testing.T) {
	dir := t.TempDir()
	execute(t, dir, versionOne())
	s := open(t, dir)
	holdsEverything(t, s)
	// The same records must get the same ids, or they would be stored twice.
	again := everything()
	again.Uses[0].Served, again.Uses[0].Called = 0, 0
	write(t, s, again)
	holdsEverything(t, s)
}

func TestUnreadableFilesAreRefusedAndLeftAlone(t *testing.T) {
	script := func(s string) func(string) { return func(dir string) { execute(t, dir, s) } }
	for name, c := range map[string]struct {
		prepare func(dir string)
		want    error
	}{
		"newer format":     {script(versionOne() + "PRAGMA user_version = 2"), ErrNewer},
		"newer recipe":     {script(versionOne() + "UPDATE totals SET recipe = 2"), ErrNewer},
		"another database": {script("CREATE TABLE notes (text)"), ErrDamaged},
		"cut record":       {script(versionOne() + "UPDATE sightings SET record = substr(record, 1, 40)"), ErrDamaged},
		"text file": {func(dir string) {
			_ = os.WriteFile(filepath.Join(dir, FileName), bytes.Repeat([]byte("text"), 999), 0o600)
		}, ErrDamaged},
		"cut file": {func(dir string) {
			execute(t, dir, versionOne())
			_ = os.Truncate(filepath.Join(dir, FileName), 9000)
		}, ErrDamaged},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, FileName)
		c.prepare(dir)
		before := must.Get(os.ReadFile(path))
		s, err := Open(dir)
		if err == nil {
			_, err = s.All()
			_ = s.Close()
		}
		if !errors.Is(err, c.want) || !strings.Contains(err.Error(), path) || !bytes.Equal(before, must.Get(os.ReadFile(path))) {
			t.Errorf("%s: got %v, want %v, the path, and the file unchanged", name, err, c.want)
		}
	}
}

func TestOnlyTheOwnerCanRead(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	dir := filepath.Join(t.TempDir(), "state")
	write(t, open(t, dir), everything())
	for _, path := range append(must.Get(filepath.Glob(dir+"/*")), dir) {
		equal(t, path, must.Get(os.Stat(path)).Mode().Perm()&0o077, 0)
	}
}

func TestAWriteGivesWayAndAReadDoesNotWait(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	write(t, s, everything())
	other := must.Get(open(t, dir).db.Begin())
	defer func() { _ = other.Rollback() }()
	if err := s.Write(everything()); !errors.Is(err, ErrBusy) {
		t.Errorf("got %v, want ErrBusy", err)
	}
	holdsEverything(t, open(t, dir))
}

const (
	writerDir = "STORE_TEST_WRITER_DIR"
	batchSize = 200
)

// TestMain makes the test binary a writer that prints a line for each batch stored, until it is killed.
func TestMain(m *testing.M) {
	dir := os.Getenv(writerDir)
	if dir == "" {
		os.Exit(m.Run())
	}
	s := must.Get(Open(dir))
	for round := 0; ; round++ {
		var records baseline.Records
		for i := range batchSize {
			seen := sighting(fmt.Sprint(os.Getpid(), "-", round, "-", i), 0)
			records.Sightings, records.Decisions = append(records.Sightings, seen), append(records.Decisions, approval(seen))
		}
		must.Get(0, s.Merge(records))
		must.Get(fmt.Println())
	}
}

func TestManyProcessesOpenAtOnceAndAreKilled(t *testing.T) {
	const writers, batches = 6, 2
	dir := filepath.Join(t.TempDir(), "state")
	done := make(chan error)
	for range writers {
		go func() {
			cmd := exec.Command(os.Args[0])
			cmd.Env, cmd.Stderr = append(os.Environ(), writerDir+"="+dir), os.Stderr
			lines := bufio.NewReader(must.Get(cmd.StdoutPipe()))
			err := cmd.Start()
			for n := 0; n < batches && err == nil; n++ {
				_, err = lines.ReadString('\n')
			}
			err = errors.Join(err, cmd.Process.Kill())
			_ = cmd.Wait() // It reports the kill.
			done <- err
		}()
	}
	for range writers {
		equal(t, "writer", <-done, nil)
	}
	s := open(t, dir)
	held, count := must.Get(s.Load(server)), must.Get(s.Count())
	if count < writers*batches*batchSize || count%batchSize != 0 || len(held.Sightings) != count || len(held.Decisions) != count {
		t.Errorf("count %d, with %d sightings and %d decisions: want every acknowledged batch, and only whole ones", count, len(held.Sightings), len(held.Decisions))
	}
	var verdict string
	equal(t, "error", s.db.QueryRow("PRAGMA integrity_check").Scan(&verdict), nil)
	equal(t, "integrity", verdict, "ok")
}
