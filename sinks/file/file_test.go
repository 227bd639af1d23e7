package file

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcptap/sinks"
)

func write(t *testing.T, s *Sink, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if err := s.Send(t.Context(), []sinks.Event{[]byte(line)}); err != nil {
			t.Fatal(err)
		}
	}
}

func newSink(t *testing.T, cfg Config) *Sink {
	s, err := New(cfg, sinks.Flat, false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func wantFiles(t *testing.T, want map[string]string) {
	t.Helper()
	names, _ := filepath.Glob("*")
	got := map[string]string{}
	for _, name := range names {
		data, _ := os.ReadFile(name)
		got[name] = string(data)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTwoWritersRotateOneFile(t *testing.T) {
	t.Chdir(t.TempDir())
	cfg := Config{Path: "events", MaxSize: 4, Keep: 2}
	a, b := newSink(t, cfg), newSink(t, cfg)
	write(t, a, "1", "2", "3")
	write(t, b, "4", "5")
	write(t, a, "6", "7")
	wantFiles(t, map[string]string{"events.2": "3\n4\n", "events.1": "5\n6\n", "events": "7\n"})
}

func TestRotationKeepsTheMode(t *testing.T) {
	t.Chdir(t.TempDir())
	// The usual umasks would take bits from this mode.
	if err := errors.Join(os.WriteFile("events", nil, 0o600), os.Chmod("events", 0o666)); err != nil {
		t.Fatal(err)
	}
	write(t, newSink(t, Config{Path: "events", MaxSize: 1, Keep: 1}), "1", "2")
	before, _ := os.Stat("events.1")
	if after, err := os.Stat("events"); err != nil || after.Mode() != before.Mode() {
		t.Errorf("the new file does not have the mode %s: %v", before.Mode(), err)
	}
}

func TestAHalfWrittenLineSpoilsNoOther(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("events", []byte("1\n{hal"), 0o600); err != nil {
		t.Fatal(err)
	}
	write(t, newSink(t, Config{Path: "events", Keep: 1}), "2")
	wantFiles(t, map[string]string{"events": "1\n{hal\n2\n"})
}

func TestOneLargeSendIsSpreadOverFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, newSink(t, Config{Path: "events", MaxSize: 8, Keep: 5}), "one\ntwo\nthree\nfar too long\nend")
	wantFiles(t, map[string]string{"events.3": "one\ntwo\n", "events.2": "three\n", "events.1": "far too long\n", "events": "end\n"})
}

func TestARotationThatKeepsFailingDeletesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	s := newSink(t, Config{Path: "events", MaxSize: 2, Keep: 3})
	write(t, s, "1", "2", "3")
	// No file can take the name of a directory that has something in it.
	if err := os.MkdirAll("events.3/obstacle", 0o700); err != nil {
		t.Fatal(err)
	}
	for range 5 {
		if s.Send(t.Context(), []sinks.Event{[]byte("4\n5")}) == nil {
			t.Fatal("the rotation worked")
		}
	}
	if err := os.RemoveAll("events.3"); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"events.2": "1\n", "events.1": "2\n", "events.0": "3\n"} {
		if got, _ := os.ReadFile(name); string(got) != want {
			t.Errorf("%s holds %q", name, got)
		}
	}
	write(t, s, "5")
	wantFiles(t, map[string]string{"events.3": "2\n", "events.2": "3\n", "events.1": "4\n", "events": "5\n"})
}
