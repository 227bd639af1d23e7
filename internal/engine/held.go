package engine

import (
	"errors"
	"slices"
	"time"

	"mcptap/baseline/journal"
	"mcptap/baseline/track"
)

const (
	// maxHeldBytes bounds the observations that wait for the baseline, of which one server may have half.
	maxHeldBytes = 128 << 20
	// busyPatience is how long an observation waits for a baseline that is only busy before that pages too.
	busyPatience = time.Minute
)

// heldFor counts one server's observations that wait for its records.
type heldFor struct {
	held, heldBytes int
	// heldSince is by the wall clock.
	heldSince time.Time
}

type heldObservation struct {
	*observation
	server *server
	bytes  int
}

// heldBack keeps all servers' observations in one order, since a new server is compared with those that came before it.
type heldBack struct {
	queue []heldObservation
	bytes int
	// busy is set while something is held only because the baseline is busy.
	busy bool
	// now is the wall clock as of the last retry.
	now time.Time
}

// hold keeps an observation for another try. Unless the baseline is only busy, it pages at once.
func (s *shard) hold(srv *server, o *observation) {
	size := o.size()
	fits := srv.heldBytes+size <= maxHeldBytes/2 && s.held.bytes+size <= maxHeldBytes
	if !fits || !isBusy(srv.readFault) {
		s.reportUnjudged(srv, o)
	}
	if !fits {
		// A letter that holds it is left for the next process, since its receipt is never settled.
		s.outlet.stats.Discards["observation_unjudged"]++
		return
	}
	if srv.held == 0 {
		srv.heldSince = s.held.now
	}
	if o.receipt != nil && o.origin().Time.Before(srv.heldSince) {
		// It has been waiting since an earlier process observed it.
		srv.heldSince = o.origin().Time
	}
	o.detach()
	s.held.queue = append(s.held.queue, heldObservation{o, srv, size})
	s.held.bytes += size
	s.held.busy = s.held.busy || isBusy(srv.readFault)
	srv.held++
	srv.heldBytes += size
}

// reportUnjudged pages, and emits an observation's events without a verdict.
func (s *shard) reportUnjudged(srv *server, o *observation) {
	if o.reported {
		return
	}
	o.reported = true
	s.speakFor(srv, o.receipt)
	switch {
	case o.Call != nil:
		srv.UnjudgedCall(&track.Call{Observation: o.common(), Tool: o.Call.Tool}, &s.result)
	case o.Listing != nil, o.Instructions != nil:
		srv.Unjudged(s.digest(o), &s.result)
	}
	detail := "the baseline has been busy or loading for too long"
	if !isBusy(srv.readFault) {
		detail = srv.readFault.Error()
	}
	srv.Unreadable(o.common(), detail, &s.result)
	s.commit(srv, nil)
}

// retryHeld judges what can be judged by now.
func (s *shard) retryHeld(now time.Time) {
	s.held.now = now
	s.held.busy = false
	var locked bool
	failed := map[*server]bool{}
	s.held.queue = slices.DeleteFunc(s.held.queue, func(h heldObservation) bool {
		srv := h.server
		// Each try at a locked store takes a while, and would fare no better for another server.
		if !locked && !failed[srv] {
			if s.judge(srv, h.observation) == nil {
				s.held.release(h)
				return true
			}
			failed[srv] = true
			locked = isBusy(srv.readFault) && !errors.Is(srv.readFault, errSourceLoading)
		}
		if srv.readFault == nil {
			// Its earlier observations were judged before another server's found the store locked.
			srv.readFault = journal.ErrBusy
		}
		s.held.busy = s.held.busy || isBusy(srv.readFault)
		if !isBusy(srv.readFault) || now.Sub(srv.heldSince).Abs() > busyPatience {
			s.reportUnjudged(srv, h.observation)
		}
		return false
	})
}

// ahead puts whatever observe holds back before all that waits already.
func (all *heldBack) ahead(now time.Time, observe func()) {
	later := all.queue
	all.queue = nil
	all.now = now
	observe()
	all.queue = append(all.queue, later...)
}

func (all *heldBack) release(h heldObservation) {
	all.bytes -= h.bytes
	h.server.held--
	h.server.heldBytes -= h.bytes
}
