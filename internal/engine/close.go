package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mcptap/baseline/journal"
)

// AwaitRoom holds up a source that can be paused while the journal is busy or behind.
func (e *Engine) AwaitRoom(ctx context.Context) {
	var congested bool
	e.locked(func(s *shard) { congested = s.servers.unwritten.records > congestedRecords || s.held.busy })
	if congested && !e.gaveUpWaiting {
		e.gaveUpWaiting = isBusy(e.awaitJournal(ctx))
	}
}

// catchUpWithJournal makes one try at judging what is held and writing what is made.
func (e *Engine) catchUpWithJournal(withUses bool) error {
	var waiting bool
	e.locked(func(s *shard) {
		s.retryHeld(s.held.now)
		waiting = s.held.busy
	})
	err := e.writer.write(withUses)
	if err == nil && waiting {
		return journal.ErrBusy
	}
	return err
}

// awaitJournal repeats that for as long as it only finds the journal busy and ctx lasts.
func (e *Engine) awaitJournal(ctx context.Context) error {
	return journal.Patiently(ctx, func() error { return e.catchUpWithJournal(true) })
}

// Close reports what is still open and drains until ctx ends. Its error says what was not delivered or not stored.
//
// What it cannot judge or record in that time is left in the inbox for the next process, or else pages.
func (e *Engine) Close(ctx context.Context) error {
	e.mu.Lock()
	traffic := e.traffic
	e.mu.Unlock()
	e.stop()
	e.chores.Wait()
	if traffic != nil {
		traffic.End()
	}
	e.writer.poll()
	if e.adopter.adoptedAt.IsZero() {
		// What earlier processes left must be judged first.
		e.adopter.adoptIfDue(time.Now())
	}
	e.CatchUp()
	e.Finish()

	// The sinks get the other half of the time.
	wait := journal.Patience
	if deadline, ok := ctx.Deadline(); ok {
		wait = time.Until(deadline) / 2
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	err := e.awaitJournal(waiting)
	e.locked(func(s *shard) {
		e.leaveUnfinished(s, err)
		s.finish()
	})
	if e.beating {
		e.heartbeat(true)
	}
	undelivered := e.out.Close(ctx)

	e.locked((*shard).markReported)
	if !isBusy(err) {
		err = e.awaitLastWrite(ctx)
	}
	if err != nil {
		err = fmt.Errorf("the baseline store is not up to date: %w", err)
	}
	e.locked(func(*shard) {
		e.adopter.settle()
		e.adopter.release()
	})
	return errors.Join(undelivered, err, e.parts.Journal.Close())
}

// awaitLastWrite judges nothing more, since the sinks are closed.
func (e *Engine) awaitLastWrite(ctx context.Context) error {
	return journal.Patiently(ctx, func() error { return e.writer.write(true) })
}

// leaveUnfinished pages for whatever no letter in the inbox holds, and puts what is still unjudged there.
func (e *Engine) leaveUnfinished(s *shard, writeErr error) {
	var unsaved []*observation
	for _, h := range s.held.queue {
		if h.receipt != nil {
			continue
		}
		unsaved = append(unsaved, h.observation)
		// A call says nothing new of the server, whose listing a letter holds or a page has named.
		if h.Call == nil {
			s.reportUnjudged(h.server, h.observation)
		}
	}
	if len(unsaved) > 0 && e.parts.Inbox != nil {
		if _, err := putLetter(&e.parts, unsaved); err != nil {
			e.parts.Log.Error().Err(err).Int("observations", len(unsaved)).Msg("what could not be judged cannot be left for the next process")
		}
	}
	for srv := range s.servers.unwritten.servers {
		if srv.unsaved > srv.written && srv.writeFault == nil && writeErr != nil {
			s.reportUnwritten(srv, writeErr)
		}
	}
}
