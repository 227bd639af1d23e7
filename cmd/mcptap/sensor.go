package main

import (
	"io"

	"mcptap/internal/console"
	"mcptap/internal/sensor"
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
