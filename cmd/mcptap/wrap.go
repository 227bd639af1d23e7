package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"mcptap/internal/config"
	"mcptap/internal/engine"
	"mcptap/internal/inline/enforce"
	"mcptap/internal/inline/npm"
	"mcptap/internal/inline/relay"
	"mcptap/internal/inline/wrap"
	"mcptap/sinks/outputs"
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
	}
	asSender := cmd.Flags().Bool(senderFlag, false, "")
	hide(cmd.Flags(), senderFlag)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *asSender {
			return a.send(cmd.Context())
		}
		return a.wrap(cmd.Context(), args)
	}
	cmd.Flags().SetInterspersed(false)
	a.loader.Flags(cmd.Flags(), func(c *config.Config) []any {
		return []any{&c.Inline, &c.Tracking, &c.Decode, &c.Outputs, &c.Splunk, &c.Topic}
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
	w, err := a.newWrapper(setup, args)
	if err != nil {
		return err
	}
	filter := wrap.Observe(w.relay, a.cfg.Tracking.ServerName)
	if w.guard != nil {
		filter = wrap.Enforce(w.relay, a.cfg.Tracking.ServerName, w.guard, a.cfg.Decode.MaxListing)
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

	loading, stopLoading := context.WithCancel(ctx)
	defer stopLoading()
	exited := make(chan time.Time, 1)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		w.judge(loading, exited)
	}()
	status := child.Wait()
	exit := time.Now()
	time.AfterFunc(wrapOpenTime, stopLoading)
	overdue := time.After(wrapExitTime)
	// The inbox must have all that was observed before the engine starts to close, however far that gets.
	w.parts.Queue.Save()
	exited <- exit
	select {
	case <-closed:
	case <-overdue:
	}
	w.leaveSender(args, exit.Add(wrapExitTime))
	return exitStatus(status)
}

// wrapper is the part of wrap that works beside the server, and whose faults never stop that.
type wrapper struct {
	*app
	wrapSetup
	relay *relay.Relay
	// guard is nil unless the wrapper enforces.
	guard *enforce.Guard
	// delivery is nil until the engine starts.
	delivery atomic.Pointer[outputs.Delivery]
}

func (a *app) newWrapper(setup wrapSetup, command []string) (w *wrapper, err error) {
	w = &wrapper{app: a, wrapSetup: setup}
	w.parts.Queue, err = engine.NewQueue(a.cfg.Config, w.parts)
	if err != nil {
		return nil, err
	}
	w.parts.Queue.Deployed = sync.OnceValue(func() string { return npm.Version(command) })
	w.relay = relay.New(a.cfg.Config, w.parts.Queue, a.log)
	if a.cfg.Inline.Enforce {
		w.guard = enforce.NewGuard(a.cfg.Decode, w.relay)
	}
	return w, nil
}

// judge runs the engine until the server has exited, and then drains it.
func (w *wrapper) judge(loading context.Context, exited <-chan time.Time) {
	e, err := w.start(loading)
	if err != nil {
		w.fault(err)
		return
	}
	draining, cancel := context.WithDeadline(context.WithoutCancel(loading), (<-exited).Add(wrapDrainTime))
	defer cancel()
	if err := e.Close(draining); err != nil {
		w.log.Warn().Err(err).Msg("stopped with work left over")
	}
}

func (w *wrapper) start(loading context.Context) (e *engine.Engine, err error) {
	delivery, err := w.cfg.OpenDelivery(nil, outputs.Options{StateDir: w.stateDir, Policy: outputs.Policy{YieldTo: new(w.senderLock())}, Log: w.log})
	if err != nil {
		// It goes on without the spool.
		w.fault(err)
		delivery, err = w.cfg.OpenDelivery(nil, outputs.Options{Log: w.log})
	}
	if err != nil {
		return nil, err
	}
	w.parts.Output = delivery
	w.delivery.Store(delivery)
	e, err = w.startLive(loading, w.parts, func(faults engine.Faults) error {
		if err := errors.Join(faults.Journal, faults.File); err != nil {
			w.fault(err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	w.relay.Attach(e)
	e.SendHeartbeats()
	if len(w.badSettings) > 0 {
		e.ReportBadSettings(w.badSettings)
	}
	if w.guard != nil {
		w.guard.Start(e)
	}
	return e, nil
}
