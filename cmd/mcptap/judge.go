package main

import (
	"context"

	"github.com/spf13/cobra"

	"mcptap/internal/config"
	"mcptap/internal/judge"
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
		return []any{&c.Judge, &c.Topic, &c.Admin, &c.Tracking, &c.Outputs, &c.Splunk}
	})
	hide(cmd.Flags(), "kafka-follow", "server-port", "definitions", "max-tools")
	return cmd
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
	shown := a.display(printer(a.stdout))
	j, err := judge.Open(ctx, a.cfg.Judge, a.cfg.Config, judge.Options{StateDir: dir, Lines: shown.lines, Watch: shown.watch, Log: a.log})
	if err != nil {
		return err
	}
	op.Metrics.MustRegister(j.Metrics()...)
	op.Require(j.Ready)
	op.attend(j.Engine)
	err = j.Run(ctx)
	op.attend(nil)
	a.drain(ctx, j, drainTime)
	return err
}
