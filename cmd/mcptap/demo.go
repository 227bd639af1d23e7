package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcptap/internal/capture/source"
	"mcptap/internal/config"
	"mcptap/internal/console"
	"mcptap/internal/sensor"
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
	a.loader.Flags(cmd.Flags(), func(c *config.Config) []any { return []any{&c.Exit, &c.Pipeline, &c.Outputs} })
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
		cfg.Pipeline.ServerName, cfg.Pipeline.DeployVersion, cfg.Pipeline.Servers = "", "", nil
	}
	var pcap bytes.Buffer
	if err := traffic.WritePcap(&pcap, traffic.Record(start, func(n *traffic.Network) { traffic.Story(n, host) })); err != nil {
		return err
	}
	if save != "" {
		if err := os.WriteFile(save, pcap.Bytes(), 0o644); err != nil {
			return err
		}
	}

	var story console.Story
	opts, told := sensor.Options{StateDir: a.cfg.State, Lines: io.Discard, Watch: story.Add, Log: a.log}, a.stdout
	if _, onTerminal := terminalWidth(a.stdout); !onTerminal && !cfg.Outputs.Any() {
		opts.Lines, told = a.stdout, a.stderr
	}
	s, err := sensor.Open(cfg, opts)
	if err != nil {
		return err
	}
	err = errors.Join(s.Read(ctx, source.Files{Paths: []string{"-"}, Stdin: &pcap}), s.Close(ctx))
	stats := s.Stats()
	err = errors.Join(err, story.Tell(printer(told)))
	if cfg.Outputs.Any() {
		console.Deliveries(told, stats.Delivery.Sinks)
	}
	if err != nil {
		return err
	}
	return a.failOn(stats.Pipeline.Gravest)
}
