package pipeline

import (
	"fmt"
	"time"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/mcp"
)

// Records are written at every Sync, and counts of repeats far less often.
const (
	pollEvery = 500 * time.Millisecond
	usesEvery = 5 * time.Second
	// usesAtOnce takes a few milliseconds to write, which leaves the processor to live traffic.
	usesAtOnce     = 200
	maxUses        = 10_000
	maxWaitingUses = 100_000
	maxPendingText = 128 << 20
	// restFactor keeps failed writes, which hold up the traffic, to a tenth of the time.
	restFactor = 9
)

// ledger is what has been learnt and not yet written; it stays empty without a store.
type ledger struct {
	on    bool
	batch baseline.Batch
	// writing holds the texts of the batch that is being written, which textBytes still counts.
	writing   map[string]string
	textBytes int
	textsLost uint64
	listed    map[listedKey]baseline.Listed
	uses      map[useKey]*baseline.Use
	// restUntil puts off the write after one that failed.
	restUntil time.Time

	cursor              int64
	polled, usesWritten time.Time
	// resident counts the sightings in memory, and unread says that some server's could not be loaded.
	resident int
	unread   bool
	// stale and failing say that the last poll and the last write failed.
	stale, failing bool
	err            error
}

type listedKey struct {
	server string
	kind   baseline.Kind
}

type useKey struct {
	server, what, clientName, clientHost string
	call                                 bool
}

func (l *ledger) sight(seen *baseline.Sighting, text func() string) {
	if l.on {
		l.batch.Sightings = append(l.batch.Sightings, *seen)
		l.keepText(seen.Pin, text())
	}
}

func (l *ledger) keepText(pin, text string) {
	if _, held := l.batch.Texts[pin]; held || text == "" {
		return
	}
	if l.textBytes > maxPendingText {
		l.textsLost++
		return
	}
	if l.batch.Texts == nil {
		l.batch.Texts = map[string]string{}
	}
	l.batch.Texts[pin] = text
	l.textBytes += len(text)
}

func (l *ledger) note(findings ...baseline.Finding) {
	if l.on {
		l.batch.Findings = append(l.batch.Findings, findings...)
	}
}

func (l *ledger) list(listed baseline.Listed) {
	if l.on {
		l.listed[listedKey{listed.Server, listed.Kind}] = listed
	}
}

// count notes that a client was served, or called, the entries that what stands for.
func (p *Pipeline) count(e *emitter.Event, o *mcp.Origin, what string, entries []baseline.Entry, call bool) {
	if !p.ledger.on || len(entries) == 0 {
		return
	}
	key := useKey{server: e.Server, what: what, clientName: e.ClientName, call: call}
	if o.ClientAddr.IsValid() {
		key.clientHost = o.ClientAddr.Addr().String()
	}
	use := p.ledger.uses[key]
	if use == nil {
		if len(p.ledger.uses) >= maxWaitingUses {
			p.stats.Discards["use_uncounted"]++
			return
		}
		use = &baseline.Use{Server: e.Server, Entries: entries, ClientName: key.clientName, ClientHost: key.clientHost, First: o.Time}
		p.ledger.uses[key] = use
	}
	if use.SessionID, use.Last = o.SessionID, o.Time; call {
		use.Called++
	} else {
		use.Served++
	}
}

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

// Merge adds records from a baseline file or another carrier, by union.
func (p *Pipeline) Merge(records baseline.Records) {
	for name, part := range byServer(records) {
		p.stats.Sightings += p.merge(p.server(name), part)
	}
	for pin, text := range records.Texts {
		p.catalog.texts.put(pin, text, len(text))
	}
	if l := &p.ledger; l.on {
		l.batch.Sightings, l.batch.Decisions = append(l.batch.Sightings, records.Sightings...), append(l.batch.Decisions, records.Decisions...)
		for pin, text := range records.Texts {
			l.keepText(pin, text)
		}
	}
}

func byServer(records baseline.Records) map[string]baseline.Records {
	parts := map[string]baseline.Records{}
	for _, seen := range records.Sightings {
		part := parts[seen.Server]
		part.Sightings = append(part.Sightings, seen)
		parts[seen.Server] = part
	}
	for _, decision := range records.Decisions {
		part := parts[decision.Server]
		part.Decisions = append(part.Decisions, decision)
		parts[decision.Server] = part
	}
	return parts
}

// Sync writes what has been learnt and reads what others wrote; call it several times a second with the wall clock.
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
