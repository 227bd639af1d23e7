package main

import (
	"context"

	"github.com/spf13/cobra"

	"mcptap/internal/config"
	"mcptap/internal/engine"
	"mcptap/internal/inline/enforce"
	"mcptap/internal/inline/proxy"
	"mcptap/internal/inline/relay"
)

func (a *app) proxyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "proxy --upstream URL",
		Short:   "Stand between clients and a server whose traffic cannot be mirrored",
		Example: "  mcptap proxy --listen 127.0.0.1:9628 --upstream https://mcp.example.com/mcp",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.proxy(cmd.Context()) },
	}
	a.loader.Flags(cmd.Flags(), func(c *config.Config) []any {
		return []any{&c.Proxy, &c.Inline, &c.Admin, &c.Exit, &c.Tracking, &c.Decode, &c.Outputs, &c.Splunk, &c.Topic}
	})
	return cmd
}

func (a *app) proxy(ctx context.Context) error {
	enforcing := a.cfg.Inline.Enforce
	parts, dir, err := a.liveParts()
	if err != nil {
		return err
	}
	parts.Queue, err = engine.NewQueue(a.cfg.Config, parts)
	if err != nil {
		return err
	}
	relay := relay.New(a.cfg.Config, parts.Queue, a.log)
	var guard *enforce.Guard
	if enforcing {
		guard = enforce.NewGuard(a.cfg.Decode, relay)
	}
	p, err := proxy.New(a.cfg.Proxy, relay, guard, a.log)
	if err != nil {
		return err
	}
	listener, err := p.Listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	op := a.newOperator()
	defer op.close()
	if err := op.Listen(); err != nil {
		return err
	}
	e, err := a.startLive(ctx, parts, engine.Faults.Refusal)
	if err != nil {
		return err
	}
	relay.KeepFacts(e)
	relay.Attach(e)
	e.SendHeartbeats()
	if enforcing {
		guard.Start(e)
	}
	op.attend(e)
	a.log.Info().Stringer("address", listener.Addr()).Bool("enforce", enforcing).Str("state", dir).Msg("proxying")
	err = p.Serve(ctx, listener)
	op.attend(nil)
	a.drain(ctx, e, drainTime)
	if err != nil {
		return err
	}
	return a.failOn(e.Stats().Verdicts.Gravest)
}
