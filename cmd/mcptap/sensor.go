package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"mcptap/baseline"
	"mcptap/internal/console"
	"mcptap/internal/sensor"
)

const (
	// drainTime fits inside the 30 seconds that Kubernetes allows between SIGTERM and SIGKILL.
	drainTime = 20 * time.Second
	// found is the exit status for findings, apart from the 1 of a failure.
	found = exitStatus(2)
)

func (a *app) openSensor(opts sensor.Options) (*sensor.Sensor, error) {
	return sensor.Open(a.cfg.Config, a.withOutput(opts))
}

// withOutput sends events to the sinks or, with none, to standard output; a terminal gets the findings in words instead.
func (a *app) withOutput(opts sensor.Options) sensor.Options {
	opts.Lines, opts.Log = a.stdout, a.log
	if _, onTerminal := terminalWidth(a.stdout); onTerminal {
		findings := printer(a.stdout)
		findings.Erase = opts.Mode == sensor.Recording
		opts.Lines, opts.Watch = io.Discard, findings.Print
	}
	return opts
}

func printer(out io.Writer) *console.Printer {
	width, _ := terminalWidth(out)
	return &console.Printer{Out: out, Width: width, Colour: colour(out)}
}

// drain closes a running sensor, for which events left in the spool are no failure.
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
