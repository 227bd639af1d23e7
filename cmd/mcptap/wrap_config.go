package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"mcptap/internal/config"
	"mcptap/internal/inline/wrap"
	"mcptap/splunk"
)

// wrapSetup is what a wrapper starts with, besides the app's configuration and log.
type wrapSetup struct {
	// stateDir is empty if the user has none.
	stateDir string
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
	cfg.Pipeline.ServerPort = 0

	stateDir, err := cfg.StateDir()
	if err != nil {
		faults = append(faults, config.Fault{Setting: "state", Err: err})
	}
	if a.isStdout(cfg.Outputs.File.Path) {
		faults = append(faults, config.Fault{Setting: "output", Err: errors.New("--output is the server's standard output")})
		cfg.Outputs.File.Path = fileInState(stateDir, "events.jsonl")
	}
	if !cfg.Outputs.Any() {
		cfg.Outputs.File.Path = fileInState(stateDir, "events.jsonl")
	}

	if cfg.Inline.Enforce {
		err = errors.Join(faults.Err(), checkSplunk(cfg.Splunk))
		if err != nil {
			return wrapSetup{}, fmt.Errorf("a wrapper that may be meant to enforce does not start with a bad setting: %w", err)
		}
	}
	if cfg.Pipeline.ServerName == "" {
		unnamed := errors.New("give --server-name: it names the baseline, and the command cannot, since it may hold secrets")
		return wrapSetup{}, errors.Join(unnamed, faults.Err())
	}

	logFile := wrap.Log(fileInState(stateDir, "wrap.log"))
	a.log = a.logger(logFile).With().Str("mcp_server", cfg.Pipeline.ServerName).Logger()
	for _, fault := range faults {
		// The error may quote a value, which the state directory must not hold.
		a.log.Error().Str("setting", fault.Setting).Msg("going on without a bad setting")
		fmt.Fprintf(a.stderr, "mcptap: going on without a bad setting: %v\n", fault.Err)
	}
	return wrapSetup{stateDir: stateDir, badSettings: faults.Settings(), fault: a.faultReporter()}, nil
}

// checkSplunk is not the loader's work, since an observer that left these settings out would not know that it lacks a baseline.
func checkSplunk(cfg splunk.Config) error {
	if cfg.URL == "" {
		return nil
	}
	_, err := splunk.NewClient(cfg)
	return err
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
