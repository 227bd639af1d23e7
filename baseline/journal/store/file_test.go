package store

import (
	"bufio"
	"bytes"
	"context"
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
	"mcptap/baseline/journal"
	"mcptap/internal/must"
)

func execute(t testing.TB, dir, script string) {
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
	s := opened(t, dir)
	holdsEverything(t, s)
	// The same records must get the same ids, or they would be stored twice.
	again := everything()
	write(t, s, again[:len(again)-1]...)
	holdsEverything(t, s)
}

func TestUnreadableFilesAreRefusedAndLeftAlone(t *testing.T) {
	script := func(s string) func(string) { return func(dir string) { execute(t, dir, s) } }
	for name, c := range map[string]struct {
		prepare func(dir string)
		want    error
	}{
		"newer format":     {script(versionOne() + "PRAGMA user_version = 3"), ErrNewer},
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
			_, err = s.Snapshots("")
			_ = s.Close()
		}
		if !errors.Is(err, c.want) || !strings.Contains(err.Error(), path) || !bytes.Equal(before, must.Get(os.ReadFile(path))) {
			t.Errorf("%s: got %v, want %v, the path, and the file unchanged", name, err, c.want)
		}
	}
}

func TestBothSpellingsOfANameMigrateToOne(t *testing.T) {
	dir := t.TempDir()
	execute(t, dir, versionOne())
	for _, name := range baseline.Spellings("café") {
		execute(t, dir, fmt.Sprintf(`INSERT INTO listed VALUES ('%[1]s', 'tool', X'00');
			INSERT INTO lists (server, digest, entries) VALUES ('%[1]s', 'empty', X'00')`, name))
	}
	equal(t, "servers", must.Get(opened(t, dir).Servers()), []string{"café", server})
}

func TestALostBaselineIsNoFirstRunUntilItIsRestored(t *testing.T) {
	unused := t.TempDir()
	must.Succeed(t, must.Get(Open(unused)).Close())
	for name, lose := range map[string]func(path string) error{
		"missing": os.Remove,
		"empty":   func(path string) error { return os.Truncate(path, 0) },
		"unused":  func(path string) error { return copyOver(path, filepath.Join(unused, FileName)) },
	} {
		dir := filled(t, everything()...)
		must.Succeed(t, lose(filepath.Join(dir, FileName)))
		_, err := Open(dir)
		equal(t, name, []bool{errors.Is(err, ErrLost), Exists(dir)}, []bool{true, true})
		s := must.Get(Restore(dir))
		write(t, s, everything()...)
		must.Succeed(t, s.Close())
		s = must.Get(Restore(dir))
		holdsEverything(t, s)
		must.Succeed(t, s.Close())
	}
}

func TestOnlyTheOwnerCanRead(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	dir := filepath.Join(t.TempDir(), "state")
	write(t, opened(t, dir), everything()...)
	for _, path := range append(must.Get(filepath.Glob(dir+"/*")), dir) {
		equal(t, path, must.Get(os.Stat(path)).Mode().Perm()&0o077, 0)
	}
}

func TestAWriteGivesWayAndAReadDoesNotWait(t *testing.T) {
	dir := t.TempDir()
	s := opened(t, dir)
	write(t, s, everything()...)
	other := must.Get(opened(t, dir).db.Begin())
	defer func() { _ = other.Rollback() }()
	_, err := s.Append([]baseline.Batch{{Server: server, Records: everything()}})
	if !errors.Is(err, journal.ErrBusy) {
		t.Errorf("got %v, want ErrBusy", err)
	}
	holdsEverything(t, opened(t, dir))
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
		batch := baseline.Batch{Server: server}
		for i := range batchSize {
			seen := sighting(fmt.Sprint(os.Getpid(), "-", round, "-", i), 0)
			batch.Records = append(batch.Records, seen, approval(seen))
		}
		must.Get(0, s.Merge(context.Background(), []baseline.Batch{batch}))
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
			cmd.Env = append(os.Environ(), writerDir+"="+dir)
			cmd.Stderr = os.Stderr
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
	s := opened(t, dir)
	held := must.Get(s.Snapshots(server))[server]
	count := news(s).Sightings
	if count < writers*batches*batchSize || count%batchSize != 0 || len(held.Sightings) != count || len(held.Decisions) != count {
		t.Errorf("count %d, with %d sightings and %d decisions: want every acknowledged batch, and only whole ones", count, len(held.Sightings), len(held.Decisions))
	}
	var verdict string
	equal(t, "error", s.db.QueryRow("PRAGMA integrity_check").Scan(&verdict), nil)
	equal(t, "integrity", verdict, "ok")
}
