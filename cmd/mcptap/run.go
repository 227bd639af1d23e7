package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"mcptap/internal/capture/source"
	"mcptap/internal/config"
	"mcptap/internal/sensor"
)

// drainTime fits inside the 30 seconds that Kubernetes allows between SIGTERM and SIGKILL.
const drainTime = 20 * time.Second

func (a *app) runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "run",
		Short:   "Watch an interface or a VXLAN mirror",
		Example: "  mcptap run --interface lo --ports 8080 --server-name files\n  mcptap run --vxlan-listen :4789 --hec-url https://splunk.example:8088",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.run(cmd.Context()) },
	}
	a.loader.Flags(cmd.Flags(), func(c *config.Config) []any { return []any{&c.Source, &c.Admin, &c.Exit, &c.Config} })
	return cmd
}

func (a *app) run(ctx context.Context) error {
	dir, err := a.cfg.StateDir()
	if err != nil {
		return err
	}
	// Capture opens first, so that the kernel holds the packets that come while the baseline loads.
	live, err := source.Open(a.cfg.Source, a.log)
	if err != nil {
		return err
	}
	op := a.newOperator()
	defer op.close()
	if err := op.Listen(); err != nil {
		return err
	}
	s, err := a.openSensor(sensor.Mirror, dir)
	if err != nil {
		return err
	}
	op.attend(s)
	a.log.Info().Str("source", a.cfg.Source.Interface+a.cfg.Source.VXLANListen).Str("state", dir).Msg("capturing")
	err = s.Listen(ctx, live)
	a.drain(ctx, s, drainTime)
	if err != nil {
		return err
	}
	return a.failOn(s.Stats().Pipeline.Gravest)
}

// drain closes a running sensor, for which events left in the spool are no failure.
func (a *app) drain(ctx context.Context, s *sensor.Sensor, limit time.Duration) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	if err := s.Close(ctx); err != nil {
		a.log.Error().Err(err).Msg("stopped with work left over")
	}
}
