package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"mcptap/baseline/store"
	"mcptap/internal/config"
	"mcptap/internal/judge"
	"mcptap/internal/judge/topic"
	"mcptap/internal/sensor"
)

func (a *app) judgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "judge",
		Short: "Give one verdict over a fleet of taps, from their Kafka topic",
		Long: "Give one verdict over a fleet of taps. --kafka-brokers and --kafka-topic name the judge's input, and its findings\n" +
			"go to the other sinks, to --kafka-findings-topic or to standard output. Run several to share the partitions.",
		Example: "  mcptap judge --kafka-brokers kafka:9092 --elastic-url https://elastic.example:9200",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.judge(cmd.Context()) },
	}
	a.loader.Flags(cmd.Flags(), func(c *config.Config) []any {
		return []any{&c.Judge, &c.Topic, &c.Admin, &c.Pipeline, &c.Outputs, &c.Splunk}
	})
	hide(cmd.Flags(), "kafka-follow", "server-port", "definitions", "max-tools")
	return cmd
}

// topicFlags adds what it takes to reach the baseline topic.
func (a *app) topicFlags(flags *pflag.FlagSet) {
	a.loader.Flags(flags, func(c *config.Config) []any { return []any{&c.Topic, &c.Outputs.Kafka} })
	hide(flags, "kafka-follow", "kafka-format", "kafka-compression")
}

// hide keeps out of the help those flags of a section that mean nothing to a command.
func hide(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Hidden = true
	}
}

func (a *app) judge(ctx context.Context) error {
	dir, err := a.cfg.StateDir()
	if err != nil {
		return err
	}
	op := a.newOperator()
	defer op.close()
	if err := op.Listen(); err != nil {
		return err
	}
	j, err := judge.Open(ctx, a.cfg.Judge, a.cfg.Config, a.withOutput(sensor.Options{StateDir: dir}))
	if err != nil {
		return err
	}
	op.Metrics.MustRegister(j.Metrics()...)
	op.attend(j.Sensor)
	err = j.Run(ctx)
	op.attend(nil)
	a.drain(ctx, j, drainTime)
	return err
}

// withTopic is withStore for the fleet's baseline.
func (a *app) withTopic(ctx context.Context, server string, create bool, work func(*store.Store) error) error {
	t, err := topic.Open(a.cfg.Topic, a.cfg.Outputs.Kafka, a.log)
	if err != nil {
		return err
	}
	defer t.Close()
	prepare := t.Check
	if create {
		prepare = t.Create
	}
	if err := prepare(ctx); errors.Is(err, topic.ErrMissing) {
		return fmt.Errorf("%w; for the state directory's baseline, give --kafka-brokers ''", err)
	} else if err != nil {
		return err
	}
	return t.Edit(ctx, server, work)
}
