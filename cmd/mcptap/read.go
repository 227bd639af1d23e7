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

func (a *app) read(ctx context.Context, paths []string) (err error) {
	if len(paths) == 0 {
		return errors.New("name a capture file, or - for standard input")
	}
	for i, path := range paths {
		if paths[i], err = config.ExpandPath(path); err != nil {
			return err
		}
	}
	files := source.Files{Paths: paths, Stdin: a.stdin}
	done := func() {}
	if _, onTerminal := terminalWidth(a.stderr); onTerminal {
		files.Progress, done = a.progress(files.Size())
	}
	findings := printer(a.stdout)
	findings.Erase = true
	stats, err := a.judgeRecording(ctx, a.cfg.Config, a.display(findings), files)
	done()
	if errors.Is(err, context.Canceled) {
		err = errors.Join(errors.New("interrupted, so the events cover only the packets read until now"), err)
	}
	if err == nil || stats.Capture.Packets > 0 {
		console.Coverage(a.stderr, &stats)
	}
	if err != nil {
		return err
	}
	return a.failOn(stats.Verdicts.Gravest)
}

func (a *app) progress(size int64) (add func(int), done func()) {
	bar := progressbar.NewOptions64(size, progressbar.OptionSetWriter(a.stderr), progressbar.OptionShowBytes(true),
		progressbar.OptionSetDescription("reading"), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	// A bar that cannot be drawn is no reason to stop reading.
	return func(n int) { _ = bar.Add(n) }, func() { _ = bar.Finish() }
}
