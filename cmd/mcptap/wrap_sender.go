package main

import (
	"context"
	"slices"
	"time"

	"mcptap/internal/detach"
	"mcptap/sinks/outputs"
)

const (
	// senderFlag turns a wrapper into the sender that finishes its backlog, which so has the same settings.
	senderFlag = "send-backlog"
	senderTime = 2 * time.Minute
)

// leaveSender starts one if a slow sink has not taken everything, since the next wrapper may be as short-lived as this one.
func (w *wrapper) leaveSender(command []string) {
	delivery := w.delivery.Load()
	if w.arguments == nil || delivery == nil || !delivery.WantsSender() {
		return
	}
	// The server's command stays out, since it may hold secrets.
	arguments := slices.Clone(w.arguments[:len(w.arguments)-len(command)])
	arguments = slices.DeleteFunc(arguments, func(argument string) bool { return argument == "--" })
	if err := detach.Self(append(arguments, "--"+senderFlag)...); err != nil {
		w.log.Warn().Err(err).Msg("the events that are left wait for the next run")
	}
}

func (a *app) sendBacklog(ctx context.Context) error {
	setup, err := a.loadForWrap()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, senderTime)
	defer cancel()
	opts := outputs.Options{StateDir: setup.stateDir, Log: a.log}
	opts.Sensor, opts.Instance = a.cfg.Tracking.Names()
	err = outputs.SendBacklog(ctx, a.cfg.Outputs, opts)
	if err != nil {
		a.log.Warn().Err(err).Msg("the sender stopped with work left over")
	}
	return err
}
