package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/journal"
	"mcptap/baseline/journal/store"
	"mcptap/emitter"
	"mcptap/internal/capture/source"
	"mcptap/internal/console"
	"mcptap/internal/engine"
	"mcptap/internal/packets"
	"mcptap/sinks/outputs"
)

const (
	// drainTime fits inside the 30 seconds that Kubernetes allows between SIGTERM and SIGKILL.
	drainTime = 20 * time.Second
	// sourceWait is how long a command that runs on waits for a remote baseline. What it sees is then held until that comes.
	sourceWait = 5 * time.Second
	// found is the exit status for findings, apart from the 1 of a failure.
	found = exitStatus(2)
)

// display is where events go when no sink is configured, and who watches them.
type display struct {
	lines io.Writer
	watch func(*emitter.Event)
}

// display sends events to standard output, or gives a terminal the findings in words instead.
func (a *app) display(findings *console.Printer) display {
	if _, onTerminal := terminalWidth(a.stdout); onTerminal {
		return display{io.Discard, findings.Print}
	}
	return display{lines: a.stdout}
}

// judgeRecording takes capture files through an engine that waits for its sinks, and returns its counters.
func (a *app) judgeRecording(ctx context.Context, cfg engine.Config, shown display, files source.Files) (engine.Stats, error) {
	parts, err := cfg.Parts(a.cfg.State, a.log)
	if err != nil {
		return engine.Stats{}, err
	}
	delivery, err := cfg.OpenDelivery(shown.lines, outputs.Options{StateDir: a.cfg.State, Policy: outputs.RecordingPolicy(), Log: a.log})
	if err != nil {
		return engine.Stats{}, err
	}
	parts.Output = delivery.Blocking()
	parts.Watch = shown.watch
	e, err := engine.New(cfg, parts)
	if err != nil {
		return engine.Stats{}, err
	}
	// A recording can be read again once a fault is mended, but a baseline that was lost is itself a finding.
	faults := e.Load(ctx)
	err = errors.Join(unless(faults.Journal, store.ErrLost), unless(faults.File, journal.ErrEmptied), unless(faults.Remote, journal.ErrEmptied))
	if err == nil {
		e.Start()
		err = packets.Attach(e, cfg, a.log).Read(ctx, files, func() bool { return delivery.Err() != nil })
	}
	err = errors.Join(err, e.Close(context.WithoutCancel(ctx)))
	return e.Stats(), err
}

func unless(err, tolerated error) error {
	if errors.Is(err, tolerated) {
		return nil
	}
	return err
}

// startLive starts an engine that never waits for its sinks. It goes on with any fault that tolerate returns nil for.
func (a *app) startLive(ctx context.Context, parts engine.Parts, tolerate func(engine.Faults) error) (*engine.Engine, error) {
	e, err := engine.New(a.cfg.Config, parts)
	if err != nil {
		return nil, err
	}
	loading, cancel := context.WithTimeout(ctx, sourceWait)
	defer cancel()
	if err := tolerate(e.Load(loading)); err != nil {
		// What is in the spool waits there for the next run.
		cancel()
		_ = e.Close(loading)
		return nil, err
	}
	e.Start()
	return e, nil
}

// liveParts returns those of an engine that sends to the sinks or to standard output.
func (a *app) liveParts() (engine.Parts, string, error) {
	dir, err := a.cfg.StateDir()
	if err != nil {
		return engine.Parts{}, "", err
	}
	parts, err := a.cfg.Parts(dir, a.log)
	if err != nil {
		return parts, dir, err
	}
	shown := a.display(printer(a.stdout))
	parts.Watch = shown.watch
	parts.Output, err = a.cfg.OpenDelivery(shown.lines, outputs.Options{StateDir: dir, Log: a.log})
	return parts, dir, err
}

func printer(out io.Writer) *console.Printer {
	width, _ := terminalWidth(out)
	return &console.Printer{Out: out, Width: width, Colour: colour(out)}
}

// drain closes a running engine, for which events left in the spool are no failure.
func (a *app) drain(ctx context.Context, s interface{ Close(context.Context) error }, limit time.Duration) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	if err := s.Close(ctx); err != nil {
		a.log.Error().Err(err).Msg("stopped with work left over")
	}
}

// failOn turns a finding into an exit status, where the operator asked for that.
func (a *app) failOn(gravest baseline.Route) error {
	if least := a.cfg.Exit.Route(); least != "" && gravest.Gravity() >= least.Gravity() {
		fmt.Fprintf(a.stderr, "mcptap: a finding routes to %s, and --fail-on is %s\n", gravest, least)
		return found
	}
	return nil
}
