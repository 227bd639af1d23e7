package pipeline

import (
	"time"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/mcp"
)

// These bound what waits for a store that is slow or failing.
const (
	maxWaitingUses = 100_000
	maxPendingText = 128 << 20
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
