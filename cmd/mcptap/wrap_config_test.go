package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcptap/internal/must"
)

// loadWrap loads a wrapper's settings from a file and flags, with a state directory of its own.
func loadWrap(t *testing.T, file string, flags ...string) (*app, wrapSetup, error) {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "mcptap.yaml")
	must.Succeed(t, os.WriteFile(path, []byte(file), 0o600))
	a := newApp(nil, io.Discard, io.Discard)
	cmd, _, err := a.rootCommand().Find([]string{"wrap"})
	must.Succeed(t, err)
	must.Succeed(t, cmd.ParseFlags(append([]string{"--server-name", "files", "--state", dir, "--config", path}, flags...)))
	setup, err := a.loadForWrap()
	return a, setup, err
}

func TestAnObserverNamesItsBadSettingsAndKeepsTheRest(t *testing.T) {
	a, setup, err := loadWrap(t, "max-tools: SECRET\nsensor: laptop\noutput: '-'\n", "--spool-limit", "SECRET")
	must.Succeed(t, err)
	if diff := cmp.Diff([]string{"max-tools on line 1", "--spool-limit", "output"}, setup.badSettings); diff != "" {
		t.Error(diff)
	}
	if a.cfg.Tracking.Sensor != "laptop" || a.cfg.Outputs.File.Path != filepath.Join(setup.stateDir, "events.jsonl") {
		t.Errorf("got:\n%s", a.cfg.Describe())
	}
	log := string(must.Get(os.ReadFile(filepath.Join(setup.stateDir, "wrap.log"))))
	if strings.Contains(log, "SECRET") || !strings.Contains(log, "max-tools") {
		t.Errorf("the log must name the setting and not its value:\n%s", log)
	}
}

func TestAnEnforcerDoesNotStartWithABadSetting(t *testing.T) {
	for _, file := range []string{"sensr: a", "hec-url: https://splunk.example", "splunk-url: https://splunk.example", "output: '-'"} {
		_, _, err := loadWrap(t, file)
		if err != nil {
			t.Errorf("%s stops an observer: %v", file, err)
		}
		_, _, err = loadWrap(t, file, "--enforce")
		if err == nil {
			t.Errorf("%s does not stop an enforcer", file)
		}
	}
}

func TestNoWrapperStartsWithoutItsConfigFile(t *testing.T) {
	for _, file := range []string{"servers: [", "enforce = true", "sensor: a\n---\n\tenforce: true", "e\x00n\x00"} {
		_, _, err := loadWrap(t, file)
		if err == nil {
			t.Errorf("it starts with %q", file)
		}
	}
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "missing.yaml")} {
		_, _, err := loadWrap(t, "", "--config", path)
		if err == nil {
			t.Errorf("it starts with %s", path)
		}
	}
}

func TestABadTopicNameLosesTheBaselineOnlyIfThatIsFollowed(t *testing.T) {
	for _, follows := range []bool{false, true} {
		lost := lostBaseline([]string{"kafka-topic"}, follows)
		if (lost != nil) != follows {
			t.Errorf("following %v: %v", follows, lost)
		}
	}
}
