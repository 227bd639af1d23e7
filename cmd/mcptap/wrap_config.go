package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"mcptap/internal/config"
	"mcptap/internal/engine"
	"mcptap/internal/inline/wrap"
)

// wrapSetup is what a wrapper starts with, besides the app's configuration and log.
type wrapSetup struct {
	// stateDir is empty if the user has none.
	stateDir string
	// parts lacks its queue and its output.
	parts engine.Parts
	// badSettings names each setting that was left out and quotes no value, so that it may go into an event.
	badSettings []string
	// fault logs a part that fails later, and tells standard error of the first one.
	fault func(error)
}

// loadForWrap leaves a configuration that works, and a log in the state directory.
// A wrapper that only observes goes on without its bad settings, and one that enforces does not start.
func (a *app) loadForWrap() (wrapSetup, error) {
	cfg, faults, err := a.loader.LoadValid()
	if err != nil {
		return wrapSetup{}, err
	}
	a.cfg = cfg
	// A process has no port, and the name is always its own.
	cfg.Tracking.ServerPort = 0

	stateDir, err := cfg.StateDir()
	if err != nil {
		faults = append(faults, config.Fault{Setting: "state", Err: err})
	}
	if a.isStdout(cfg.Outputs.File.Path) {
		faults = append(faults, config.Fault{Setting: "output", Err: errors.New("--output is the server's standard output")})
		cfg.Outputs.File.Path = fileInState(stateDir, "events.jsonl")
	}
	if !cfg.Outputs.AnyUsable() {
		cfg.Outputs.File.Path = fileInState(stateDir, "events.jsonl")
	}

	logFile := wrap.Log(fileInState(stateDir, "wrap.log"))
	log := a.logger(logFile).With().Str("mcp_server", cfg.Tracking.ServerName).Logger()
	parts, err := cfg.Parts(stateDir, log)
	if err != nil {
		faults = append(faults, config.Fault{Setting: "the connection to a followed baseline", Err: err})
	}

	if cfg.Inline.Enforce && len(faults) > 0 {
		return wrapSetup{}, fmt.Errorf("a wrapper that may be meant to enforce does not start with a bad setting: %w", faults.Err())
	}
	if cfg.Tracking.ServerName == "" {
		unnamed := errors.New("give --server-name: it names the baseline, and the command cannot, since it may hold secrets")
		return wrapSetup{}, errors.Join(unnamed, faults.Err())
	}

	a.log = log
	for _, fault := range faults {
		// The error may quote a value, which the state directory must not hold.
		a.log.Error().Str("setting", fault.Setting).Msg("going on without a bad setting")
		fmt.Fprintf(a.stderr, "mcptap: going on without a bad setting: %v\n", fault.Err)
	}
	lost := lostBaseline(faults.Settings(), cfg.Topic.Follow)
	if lost != nil {
		parts.Sources = append(parts.Sources, engine.Unloadable(lost))
	}
	return wrapSetup{stateDir: stateDir, parts: parts, badSettings: faults.Settings(), fault: a.faultReporter()}, nil
}

// lostBaseline returns an error if a setting that was left out may have said where the baseline is.
func lostBaseline(badSettings []string, followsTopic bool) error {
	places := `(?i)state|baseline|splunk|kafka.follow`
	if followsTopic {
		// The baseline topic is named after that of the events.
		places += `|kafka.topic`
	}
	i := slices.IndexFunc(badSettings, regexp.MustCompile(places).MatchString)
	if i < 0 {
		return nil
	}
	return fmt.Errorf("without %s the baseline may not be whole", badSettings[i])
}

func (a *app) faultReporter() func(error) {
	var once sync.Once
	return func(err error) {
		a.log.Error().Err(err).Msg("going on without a part that does not work")
		once.Do(func() { fmt.Fprintf(a.stderr, "mcptap: going on without a part that does not work: %v\n", err) })
	}
}

func fileInState(stateDir, name string) string {
	if stateDir == "" {
		return os.DevNull
	}
	return filepath.Join(stateDir, name)
}

func (a *app) isStdout(path string) bool {
	named, err := os.Stat(path)
	stdout, isFile := a.stdout.(*os.File)
	if isFile && err == nil && named.Mode()&fs.ModeDevice == 0 {
		own, err := stdout.Stat()
		return err == nil && os.SameFile(named, own)
	}
	return path == "-" || path == "/dev/stdout"
}
