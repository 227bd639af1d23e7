package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"mcptap/baseline"
	"mcptap/internal/must"
)

// filled returns a state directory whose store has the records and is closed.
func filled(t *testing.T, records ...baseline.Record) string {
	t.Helper()
	dir := t.TempDir()
	s := must.Get(Open(dir))
	write(t, s, records...)
	must.Succeed(t, s.Close())
	return dir
}

// copyOver writes in place, and dates the file apart since the file system's clock is coarse.
func copyOver(path, from string) error {
	err := os.WriteFile(path, must.Get(os.ReadFile(from)), 0o600)
	return errors.Join(err, os.Chtimes(path, time.Time{}, at(0)))
}

func directory(t *testing.T, dir string) *Directory {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let an open file be replaced")
	}
	d := NewDirectory(dir)
	t.Cleanup(func() { must.Succeed(t, d.Close()) })
	return d
}

func add(d *Directory, records ...baseline.Record) error {
	held, err := d.Load(server)
	if err == nil {
		_, err = d.Append([]baseline.Batch{{Server: server, Revision: held.Revision, Records: records}})
	}
	return err
}

// rest polls as an idle tap does, and reports whether any poll said that the store was replaced.
func rest(d *Directory) (replaced bool) {
	for range 3 {
		polled, err := d.Poll()
		replaced = replaced || err == nil && polled.Replaced
	}
	return replaced
}

func TestAReplacedStoreIsReopened(t *testing.T) {
	backups := map[string]func(*testing.T) string{
		"format 2": func(t *testing.T) string { return filled(t, everything()...) },
		"format 1": func(t *testing.T) string {
			dir := t.TempDir()
			execute(t, dir, versionOne())
			return dir
		},
	}
	ways := map[string]func(t *testing.T, d *Directory, backup string){
		"moved aside": func(t *testing.T, d *Directory, backup string) {
			aside := t.TempDir()
			must.Succeed(t, os.Rename(d.path(), filepath.Join(aside, FileName)))
			_, err := d.Load(server)
			equal(t, "lost", errors.Is(err, ErrLost), true)
			equal(t, "sightings that went with it", news(opened(t, aside)).Sightings, 2)
			must.Succeed(t, copyOver(d.path(), backup))
		},
		"renamed over": func(t *testing.T, d *Directory, backup string) {
			equal(t, "the log is empty", logIsEmpty(d.path()), false)
			must.Succeed(t, os.Rename(backup, d.path()))
		},
		"copied over": func(t *testing.T, d *Directory, backup string) {
			rest(d)
			must.Succeed(t, copyOver(d.path(), backup))
		},
	}
	for format, backup := range backups {
		for way, replace := range ways {
			t.Run(fmt.Sprint(way, ", ", format), func(t *testing.T) {
				d := directory(t, t.TempDir())
				rest(d)
				must.Succeed(t, add(d, sighting("settled", 0)))
				rest(d)
				must.Succeed(t, add(d, sighting("in the log", 0)))
				replace(t, d, filepath.Join(backup(t), FileName))
				equal(t, "replaced", rest(d), true)
				holdsEverything(t, opened(t, d.dir))
				must.Succeed(t, add(d, sighting("afterwards", 0)))
				equal(t, "sightings", must.Get(d.Poll()).Sightings, 2)
			})
		}
	}
}

func TestAStoreThatCanOnlyBeReadLoadsAndBecomesWritable(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may write to anything")
	}
	for name, target := range map[string]string{"directory": "", "file": FileName} {
		t.Run(name, func(t *testing.T) {
			seen := sighting("stored", 0)
			d := directory(t, filled(t, seen))
			must.Succeed(t, os.Chmod(filepath.Join(d.dir, target), 0o500))
			rest(d)
			equal(t, "records", must.Get(d.Load(server)).Records, []baseline.Record{seen})
			equal(t, "refused", add(d, sighting("new", 0)) != nil, true)
			for _, path := range append(must.Get(filepath.Glob(d.path()+"*")), d.dir) {
				must.Succeed(t, os.Chmod(path, 0o700))
			}
			equal(t, "replaced", rest(d), false)
			must.Succeed(t, add(d, sighting("new", 0)))
		})
	}
}
