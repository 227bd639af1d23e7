package main

import (
	"context"
	"errors"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"mcptap/internal/capture/source"
	"mcptap/internal/config"
	"mcptap/internal/console"
	"mcptap/internal/sensor"
)

func (a *app) readCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "read FILE...",
		Short:   "Judge the MCP traffic in pcap or pcapng files, or - for standard input",
		Example: "  mcptap read monday.pcap tuesday.pcap.gz --state ./state\n  tcpdump -U -w - port 8080 | mcptap read -",
		RunE:    func(cmd *cobra.Command, paths []string) error { return a.read(cmd.Context(), paths) },
	}
	a.loader.Flags(cmd.Flags(), func(c *config.Config) []any { return []any{&c.Exit, &c.Config} })
	return cmd
}

func (a *app) read(ctx context.Context, paths []string) error {
	if len(paths) == 0 {
		return errors.New("name a capture file, or - for standard input")
	}
	s, err := a.openSensor(sensor.Options{Mode: sensor.Recording, StateDir: a.cfg.State})
	if err != nil {
		return err
	}
	files := source.Files{Paths: paths, Stdin: a.stdin}
	done := func() {}
	if _, onTerminal := terminalWidth(a.stderr); onTerminal {
		files.Progress, done = a.progress(files.Size())
	}
	err = s.Read(ctx, files)
	done()
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted, so the events cover only the packets read until now")
	}
	err = errors.Join(err, s.Close(context.WithoutCancel(ctx)))
	stats := s.Stats()
	if err == nil || stats.Capture.Packets > 0 {
		console.Coverage(a.stderr, &stats)
	}
	if err != nil {
		return err
	}
	return a.failOn(stats.Pipeline.Gravest)
}

func (a *app) progress(size int64) (add func(int), done func()) {
	bar := progressbar.NewOptions64(size, progressbar.OptionSetWriter(a.stderr), progressbar.OptionShowBytes(true),
		progressbar.OptionSetDescription("reading"), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	// A bar that cannot be drawn is no reason to stop reading.
	return func(n int) { _ = bar.Add(n) }, func() { _ = bar.Finish() }
}
