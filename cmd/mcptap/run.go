package main

import (
	"context"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"mcptap/internal/capture/source"
	"mcptap/internal/config"
	"mcptap/internal/engine"
	"mcptap/internal/idle"
	"mcptap/internal/packets"
)

// A sidecar that cannot work tries again after a pause that doubles between these two.
const firstPause, longestPause = 250 * time.Millisecond, 30 * time.Second

func (a *app) runCommand() *cobra.Command {
	var sidecar bool
	cmd := &cobra.Command{
		Use:     "run",
		Short:   "Watch an interface or a VXLAN mirror",
		Example: "  mcptap run --interface lo --ports 8080 --server-name files\n  mcptap run --vxlan-listen :4789 --hec-url https://splunk.example:8088",
		Args:    cobra.NoArgs,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			// A sidecar loads its configuration again for each attempt, and reports the fault there.
			if err := a.load(); !sidecar {
				return err
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			op := a.newOperator()
			defer op.close()
			if sidecar {
				a.persist(cmd.Context(), op)
				return nil
			}
			return a.run(cmd.Context(), op, op.Listen, engine.Faults.Refusal)
		},
	}
	cmd.Flags().BoolVar(&sidecar, "sidecar", false, "Log a fault and try again instead of exiting, which would take the pod out of service")
	a.loader.Flags(cmd.Flags(), func(c *config.Config) []any { return []any{&c.Source, &c.Admin, &c.Exit, &c.Config} })
	return cmd
}

// run calls listen once capture is open, so that a start-up probe holds the server back until then.
func (a *app) run(ctx context.Context, op *operator, listen func() error, tolerate func(engine.Faults) error) error {
	// Capture opens first, so that the kernel holds the packets that come while the baseline loads.
	live, err := source.Open(a.cfg.Source, a.log)
	if err != nil {
		return err
	}
	defer live.Close()
	if err := listen(); err != nil {
		return err
	}
	local, err := packets.LocalAddresses()
	if err != nil {
		return err
	}
	parts, dir, err := a.liveParts()
	if err != nil {
		return err
	}
	parts.Local = local
	e, err := a.startLive(ctx, parts, tolerate)
	if err != nil {
		return err
	}
	tap := packets.Attach(e, a.cfg.Config, a.log)
	tap.KeepFacts()
	e.SendHeartbeats()
	op.attend(e)
	a.log.Info().Str("source", a.cfg.Source.Interface+a.cfg.Source.VXLANListen).Str("state", dir).Msg("capturing")
	listening, stop := context.WithCancel(ctx)
	go idle.Trim(listening, func() uint64 { return e.Stats().Verdicts.Listings })
	err = tap.Listen(ctx, live)
	stop()
	op.attend(nil)
	a.drain(ctx, e, drainTime)
	if err != nil {
		return err
	}
	return a.failOn(e.Stats().Verdicts.Gravest)
}

// persist runs until ctx ends whatever goes wrong, and lets the start-up probe pass after the first attempt at capture.
func (a *app) persist(ctx context.Context, op *operator) {
	listen := sync.OnceFunc(func() {
		if err := op.Listen(); err != nil {
			a.log.Error().Err(err).Msg("going on without probes and metrics")
		}
	})
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		var err error
		if a.cfg, err = a.loader.Load(); err == nil {
			// A tap that pages for what it cannot judge is better than none.
			err = a.run(ctx, op, func() error { listen(); return nil }, func(engine.Faults) error { return nil })
		}
		if ctx.Err() != nil {
			return
		}
		a.log.Error().Err(err).Stringer("retry_in", pause).Msg("the tap is not running, and its server goes unwatched")
		listen()
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
