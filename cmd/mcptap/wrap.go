package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"mcptap/internal/config"
	"mcptap/internal/idle"
	"mcptap/internal/inline/enforce"
	"mcptap/internal/inline/npm"
	"mcptap/internal/inline/wrap"
	"mcptap/internal/sensor"
)

// A wrapper's exit is its server's, so each wait after that has an end, counted from the exit.
const (
	wrapOpenTime  = 400 * time.Millisecond
	wrapDrainTime = 700 * time.Millisecond
	wrapExitTime  = 900 * time.Millisecond
)

func (a *app) wrapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "wrap --server-name NAME -- COMMAND [ARG...]",
		Short:   "Run a stdio server, and watch what it tells its client",
		Example: "  mcptap wrap --server-name files -- npx -y @modelcontextprotocol/server-filesystem ~/notes",
		// The command loads its configuration itself, since no fault in that may stop the server.
		PersistentPreRunE: func(*cobra.Command, []string) error { return nil },
		RunE:              func(cmd *cobra.Command, args []string) error { return a.wrap(cmd.Context(), args) },
	}
	cmd.Flags().SetInterspersed(false)
	a.loader.Flags(cmd.Flags(), func(c *config.Config) []any {
		return []any{&c.Inline, &c.Pipeline, &c.Decode, &c.Outputs, &c.Splunk, &c.Topic}
	})
	return cmd
}

func (a *app) wrap(ctx context.Context, args []string) error {
	dir, fault, err := a.loadForWrap()
	enforcing := a.cfg.Inline.Enforce
	switch {
	case len(args) == 0:
		return errors.New("give the server's command after --")
	case a.cfg.Pipeline.ServerName == "":
		return errors.New("give --server-name: it names the baseline, and the command cannot, since it may hold secrets")
	case err != nil:
		return err
	}
	relay := sensor.NewRelay(a.cfg.Config, a.log)
	guard := enforce.NewGuard(a.cfg.Decode, relay)
	filter := wrap.Observe(relay, a.cfg.Pipeline.ServerName)
	if enforcing {
		filter = wrap.Enforce(relay, a.cfg.Pipeline.ServerName, guard, a.cfg.Decode.MaxListing)
	}
	command := wrap.Command{Args: args, Env: config.WithoutSecrets(os.Environ()), Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr}
	child, err := wrap.Start(command, filter)
	if err != nil {
		fmt.Fprintln(a.stderr, "mcptap:", err)
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return exitStatus(127)
		}
		return exitStatus(126)
	}

	hurry, hurryUp := context.WithCancel(ctx)
	draining, giveUp := context.WithCancel(ctx)
	defer hurryUp()
	defer giveUp()
	exited, closed := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(closed)
		s, err := sensor.Open(a.cfg.Config, sensor.Options{
			Mode: sensor.Inline, StateDir: dir, Relay: relay, Log: a.log, Guest: &sensor.Guest{Hurry: hurry, Fault: fault},
			Deployed: sync.OnceValue(func() string { return npm.Version(args) }),
		})
		if err != nil {
			fault(err)
			return
		}
		if enforcing {
			guard.Start(draining, s)
		}
		// A laptop keeps many wrappers all day, and none runs its start-up code again.
		idle.UnmapProgram()
		<-exited
		if err := s.Close(draining); err != nil {
			a.log.Warn().Err(err).Msg("stopped with work left over")
		}
	}()
	status := child.Wait()
	close(exited)
	time.AfterFunc(wrapOpenTime, hurryUp)
	time.AfterFunc(wrapDrainTime, giveUp)
	select {
	case <-closed:
	case <-time.After(wrapExitTime):
	}
	return exitStatus(status)
}

// loadForWrap leaves a configuration that works, and a log in the state directory. Only enforcement refuses to go on with less.
func (a *app) loadForWrap() (dir string, fault func(error), err error) {
	var unloaded error
	a.cfg, unloaded = a.loader.Load()
	enforcing := a.cfg.Inline.Enforce
	dir, homeless := a.cfg.StateDir()
	logFile, events := filepath.Join(dir, "wrap.log"), filepath.Join(dir, "events.jsonl")
	if homeless != nil {
		dir, logFile, events = "", os.DevNull, os.DevNull
	}
	a.log = a.logger(wrap.Log(logFile)).With().Str("mcp_server", a.cfg.Pipeline.ServerName).Logger()
	var once sync.Once
	fault = func(err error) {
		a.log.Error().Err(err).Msg("going on without a part that does not work")
		once.Do(func() { fmt.Fprintf(a.stderr, "mcptap: going on without a part that does not work: %v\n", err) })
	}

	defaults := sensor.DefaultConfig()
	if unloaded != nil {
		unsendable := a.cfg.Outputs.Validate()
		if unsendable != nil {
			a.cfg.Outputs = defaults.Outputs
		}
		// A sink's fault is the one that enforcement can do without.
		if enforcing && (unsendable == nil || unsendable.Error() != unloaded.Error()) {
			return "", nil, unloaded
		}
		if a.cfg.Decode.Validate() != nil {
			a.cfg.Decode = defaults.Decode
		}
		if p := &a.cfg.Pipeline; p.Validate() != nil {
			p.MaxTools, p.MaxDefinitions, p.ServerPort, p.Servers = defaults.Pipeline.MaxTools, defaults.Pipeline.MaxDefinitions, 0, nil
		}
	}
	if homeless != nil && enforcing {
		return "", nil, homeless
	}
	var misplaced error
	if a.isStdout(a.cfg.Outputs.File.Path) {
		a.cfg.Outputs.File.Path, misplaced = events, fmt.Errorf("--output is the server's standard output, so events go to %s", events)
	}
	if err := errors.Join(unloaded, homeless, misplaced); err != nil {
		fault(err)
	}
	if !a.cfg.Outputs.Any() {
		a.cfg.Outputs.File.Path = events
	}
	// A process has no port, and the name is always its own.
	a.cfg.Pipeline.ServerPort = 0
	return dir, fault, nil
}

func (a *app) isStdout(path string) bool {
	named, err := os.Stat(path)
	if stdout, isFile := a.stdout.(*os.File); isFile && err == nil && named.Mode()&fs.ModeDevice == 0 {
		own, err := stdout.Stat()
		return err == nil && os.SameFile(named, own)
	}
	return path == "-" || path == "/dev/stdout"
}
