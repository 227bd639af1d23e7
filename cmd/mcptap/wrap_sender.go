package main

import (
	"context"
	"slices"
	"time"

	"mcptap/internal/detach"
	"mcptap/internal/engine"
	"mcptap/internal/inbox"
	"mcptap/sinks/outputs"
)

const (
	// senderFlag turns a wrapper into the sender that finishes its work, which so has the same settings.
	senderFlag = "send-backlog"
	senderTime = 2 * time.Minute
	// inboxPatience is how long a sender waits on letters that nobody is judging.
	inboxPatience = 10 * time.Second
	senderPoll    = 50 * time.Millisecond
)

func (s *wrapSetup) senderLock() outputs.SenderLock {
	return outputs.NewSenderLock(s.stateDir, s.parts.Queues)
}

// leaveSender starts one if a listing is unjudged or a slow sink is owed events, since the next wrapper may be as short-lived as this one.
func (w *wrapper) leaveSender(command []string, deadline time.Time) {
	if w.arguments == nil || w.stateDir == "" {
		return
	}
	delivery := w.delivery.Load()
	unfinished := len(w.parts.Inbox.Letters()) > 0 || delivery != nil && delivery.RanOutOfTime()
	if !unfinished || w.senderLock().Held() {
		return
	}
	// The server's command stays out, since it may hold secrets.
	arguments := slices.Clone(w.arguments[:len(w.arguments)-len(command)])
	arguments = slices.DeleteFunc(arguments, func(argument string) bool { return argument == "--" })
	if err := detach.Self(append(arguments, "--"+senderFlag)...); err != nil {
		w.log.Warn().Err(err).Msg("the work that is left waits for the next run")
		return
	}
	// The client may start the next wrapper at once, which would begin the backlog and be cut off too.
	for !w.senderLock().Held() && time.Now().Before(deadline) {
		time.Sleep(2 * time.Millisecond)
	}
}

// send goes round again for what a wrapper left meanwhile, since that saw the lock and started no sender.
func (a *app) send(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, senderTime)
	defer cancel()
	for ctx.Err() == nil {
		setup, err := a.loadForWrap()
		if err != nil || setup.stateDir == "" {
			return err
		}
		var stuck []string
		if !setup.senderLock().While(ctx, func() { stuck, err = a.sendOnce(ctx, setup) }) {
			return nil
		}
		if err != nil {
			a.log.Warn().Err(err).Msg("the sender stopped with work left over")
			return err
		}
		// A letter goes only once its events are in the spool, so the inbox is looked at first.
		if slices.Equal(setup.parts.Inbox.Letters(), stuck) && !a.hasBacklog(setup.stateDir) {
			break
		}
	}
	return nil
}

// sendOnce returns the letters that it has stopped waiting for.
func (a *app) sendOnce(ctx context.Context, setup wrapSetup) (stuck []string, err error) {
	delivery, err := a.cfg.OpenDelivery(nil, outputs.Options{StateDir: setup.stateDir, Policy: outputs.Policy{Poll: senderPoll}, Log: a.log})
	if err != nil {
		return nil, err
	}
	setup.parts.Output = delivery
	e, err := a.startLive(ctx, setup.parts, func(engine.Faults) error { return nil })
	if err != nil {
		return nil, err
	}
	stuck = awaitWork(ctx, setup.parts.Inbox, delivery)
	return stuck, e.Close(ctx)
}

// awaitWork lasts while letters are being judged, or a sink that works has a backlog.
func awaitWork(ctx context.Context, in *inbox.Inbox, delivery *outputs.Delivery) (letters []string) {
	draining := func(sink outputs.SinkStats) bool { return sink.Pending > 0 && sink.LastError == "" }
	changed := time.Now()
	for ctx.Err() == nil {
		before := letters
		letters = in.Letters()
		if !slices.Equal(letters, before) {
			changed = time.Now()
		}
		judging := len(letters) > 0 && time.Since(changed) < inboxPatience
		if !judging && !slices.ContainsFunc(delivery.Stats().Sinks, draining) {
			break
		}
		time.Sleep(senderPoll)
	}
	return letters
}

func (a *app) hasBacklog(stateDir string) bool {
	k, err := outputs.NewKeeper(a.cfg.Outputs, outputs.Options{StateDir: stateDir, Log: a.log})
	if err != nil {
		return false
	}
	defer k.Close()
	// A spool that cannot be read cannot be sent either.
	backlogs, _ := k.Backlogs()
	return slices.ContainsFunc(backlogs, k.Configured)
}
