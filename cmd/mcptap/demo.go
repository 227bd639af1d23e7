package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcptap/internal/capture/source"
	"mcptap/internal/config"
	"mcptap/internal/console"
	"mcptap/internal/traffic"
)

func (a *app) demoCommand() *cobra.Command {
	var save string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Play first sight, an upgrade and a rug pull through the real pipeline and any sinks",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.demo(cmd.Context(), save) },
	}
	cmd.Flags().StringVar(&save, "save-pcap", "", "Also write the story's packets to this file")
	a.loader.Flags(cmd.Flags(), func(c *config.Config) []any { return []any{&c.Exit, &c.Tracking, &c.Outputs} })
	return cmd
}

func (a *app) demo(ctx context.Context, save string) error {
	cfg, host, start := a.cfg.Config, "notes.example", time.Date(2027, 1, 1, 9, 0, 0, 0, time.UTC)
	if cfg.Outputs.Any() || a.cfg.State != "" {
		start = time.Now().Add(-traffic.StoryLength)
	}
	if cfg.Outputs.Any() {
		// A fresh name pages every time, and must not take on the name or the rules of a real server.
		host = "demo-" + strings.ToLower(rand.Text()[:8]) + ".invalid"
		cfg.Tracking.ServerName, cfg.Tracking.DeployVersion, cfg.Tracking.Servers = "", "", nil
	}
	recorded := traffic.Record(start, func(n *traffic.Network) { traffic.Story(n, host) })
	var pcap bytes.Buffer
	if err := traffic.WritePcap(&pcap, recorded); err != nil {
		return err
	}
	if save != "" {
		if err := a.writeFile(save, func(w io.Writer) error { return traffic.WritePcap(w, recorded) }); err != nil {
			return err
		}
	}

	var story console.Story
	shown := display{lines: io.Discard, watch: story.Add}
	told := a.stdout
	if _, onTerminal := terminalWidth(a.stdout); !onTerminal && !cfg.Outputs.Any() {
		shown.lines = a.stdout
		told = a.stderr
	}
	stats, err := a.judgeRecording(ctx, cfg, shown, source.Files{Paths: []string{"-"}, Stdin: &pcap})
	err = errors.Join(err, story.Tell(printer(told)))
	if cfg.Outputs.Any() {
		console.Deliveries(told, stats.Delivery.Sinks)
	}
	if err != nil {
		return err
	}
	return a.failOn(stats.Verdicts.Gravest)
}
