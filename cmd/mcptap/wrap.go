package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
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
		// The command loads its configuration itself, since a bad setting must not stop a server that is only observed.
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
	if len(args) == 0 {
		return errors.New("give the server's command after --")
	}
	setup, err := a.loadForWrap()
	if err != nil {
		return err
	}
	enforcing := a.cfg.Inline.Enforce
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
			Mode: sensor.Inline, StateDir: setup.stateDir, Relay: relay, Log: a.log, Guest: &sensor.Guest{Hurry: hurry, Fault: setup.fault},
			Deployed: sync.OnceValue(func() string { return npm.Version(args) }),
		})
		if err != nil {
			setup.fault(err)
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
