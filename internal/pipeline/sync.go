package pipeline

import (
	"fmt"
	"time"

	"mcptap/baseline"
)

// Records are written at every Sync, and counts of repeats far less often.
const (
	pollEvery = 500 * time.Millisecond
	usesEvery = 5 * time.Second
	// usesAtOnce takes a few milliseconds to write, which leaves the processor to live traffic.
	usesAtOnce = 200
	maxUses    = 10_000
	// restFactor keeps failed writes, which may hold up the traffic, to a tenth of the time.
	restFactor = 9
)

// resume picks up where the store's last writer left off.
func (p *Pipeline) resume() (err error) {
	s := p.opts.Store
	if s == nil {
		return nil
	}
	p.ledger = ledger{on: true, listed: map[listedKey]baseline.Listed{}, uses: map[useKey]*baseline.Use{}}
	if p.ledger.cursor, err = s.Cursor(); err != nil {
		return err
	}
	if p.stats.Sightings, err = s.Count(); err != nil {
		return err
	}
	unreported, err := s.Unreported()
	if p.opts.Company {
		unreported = orphans(unreported, time.Now())
	}
	p.reopen(unreported)
	return err
}

// Sync writes what has been learnt, spools the changes that waited for that, and reads what others wrote; call it several times a second with the wall clock.
func (p *Pipeline) Sync(now time.Time) {
	l := &p.ledger
	if !l.on {
		return
	}
	p.markReported()
	uses := 0
	if now.Sub(l.usesWritten) >= usesEvery || len(l.uses) >= maxUses {
		if uses = usesAtOnce; p.opts.Patient {
			uses = len(l.uses)
		}
		if uses >= len(l.uses) {
			l.usesWritten = now
		}
	}
	run, closed := inPlace, 0
	if p.opts.Aside != nil {
		// A change that closes during the write is not in it, and waits for the next.
		run, closed = p.opts.Aside, len(p.changes.closed)
	}
	written := p.flush(uses, run)
	if p.announce(closed); written {
		p.forget()
	}
	if now.Sub(l.polled) >= pollEvery {
		l.polled = now
		p.poll()
	}
}

// Save writes all that is left, and returns the fault that keeps the store from being whole, if one lasts.
func (p *Pipeline) Save() error {
	if !p.ledger.on {
		return nil
	}
	p.markReported()
	p.ledger.restUntil = time.Time{}
	if !p.flush(len(p.ledger.uses), inPlace) || p.ledger.unread {
		return fmt.Errorf("the baseline store is not up to date: %w", p.ledger.err)
	}
	return nil
}

func (p *Pipeline) poll() {
	l := &p.ledger
	records, next, err := p.opts.Store.Since(l.cursor)
	if l.stale = err != nil; l.stale {
		p.storeFailed("store_read", err)
		return
	}
	if next != l.cursor {
		l.cursor = next
		for name, part := range byServer(records) {
			if srv := p.servers[name]; srv != nil {
				p.merge(srv, part)
			}
		}
		if stored, err := p.opts.Store.Count(); err == nil {
			p.stats.Sightings = stored + len(l.batch.Sightings)
		}
	}
	if l.unread {
		l.unread = false
		for _, srv := range p.servers {
			if srv.unread {
				p.load(srv)
			}
		}
	}
}

func (p *Pipeline) storeFailed(reason string, err error) {
	p.stats.Discards[reason]++
	if p.ledger.err == nil || p.ledger.err.Error() != err.Error() {
		p.opts.Log.Error().Err(err).Msg("the baseline store failed; judging goes on from memory, and the store is tried again")
	}
	p.ledger.err = err
}
