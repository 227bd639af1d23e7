package pipeline

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"mcptap/baseline"
)

// inPlace runs a write while the traffic waits.
func inPlace(write func()) { write() }

// flush reports whether the store now holds every record from before the call, and that many uses; otherwise it keeps them for the next try.
func (p *Pipeline) flush(uses int, run func(write func())) bool {
	l, start := &p.ledger, time.Now()
	if start.Before(l.restUntil) {
		return false
	}
	keys, textBytes := l.pick(uses), l.textBytes
	if b := &l.batch; len(b.Sightings)+len(b.Decisions)+len(b.Findings)+len(l.listed)+len(keys) == 0 {
		return true
	}
	batch := l.take(keys)
	var err error
	l.writing = batch.Texts
	run(func() { err = p.opts.Store.Write(&batch) })
	l.writing = nil
	if l.failing = err != nil; l.failing {
		p.storeFailed("store_write", err)
		l.restUntil = time.Now().Add(restFactor * time.Since(start))
		l.putBack(&batch, keys)
		return false
	}
	l.textBytes -= textBytes
	return true
}

// take empties the ledger into a batch, but for the uses that were not picked.
func (l *ledger) take(picked []useKey) baseline.Batch {
	batch := l.batch
	l.batch, batch.Listed = baseline.Batch{}, slices.Collect(maps.Values(l.listed))
	clear(l.listed)
	for _, key := range picked {
		batch.Uses = append(batch.Uses, *l.uses[key])
		delete(l.uses, key)
	}
	return batch
}

// putBack returns a batch that was not written, ahead of what has been learnt since it was taken.
func (l *ledger) putBack(batch *baseline.Batch, picked []useKey) {
	b := &l.batch
	b.Sightings, b.Decisions = append(batch.Sightings, b.Sightings...), append(batch.Decisions, b.Decisions...)
	b.Findings = append(batch.Findings, b.Findings...)
	if batch.Texts != nil {
		maps.Copy(batch.Texts, b.Texts)
		b.Texts = batch.Texts
	}
	for _, listed := range batch.Listed {
		if _, replaced := l.listed[listedKey{listed.Server, listed.Kind}]; !replaced {
			l.list(listed)
		}
	}
	for i, use := range batch.Uses {
		if later := l.uses[picked[i]]; later != nil {
			use.SessionID, use.Last, use.Served, use.Called = later.SessionID, later.Last, use.Served+later.Served, use.Called+later.Called
		}
		l.uses[picked[i]] = &use
	}
}

// unwritten returns the servers of which the store lacks some record.
func (l *ledger) unwritten() map[string]bool {
	servers := map[string]bool{}
	for i := range l.batch.Sightings {
		servers[l.batch.Sightings[i].Server] = true
	}
	for i := range l.batch.Decisions {
		servers[l.batch.Decisions[i].Server] = true
	}
	for i := range l.batch.Findings {
		servers[l.batch.Findings[i].Server] = true
	}
	for key := range l.listed {
		servers[key.server] = true
	}
	return servers
}

// pick chooses n uses, and some more of each server with a new finding, whose reviewer wants to know at once who was served.
func (l *ledger) pick(n int) (keys []useKey) {
	if n == 0 && len(l.batch.Findings) == 0 {
		return nil
	}
	changed, urgent := map[string]bool{}, usesAtOnce
	for i := range l.batch.Findings {
		changed[l.batch.Findings[i].Server] = true
	}
	for key := range l.uses {
		switch {
		case urgent > 0 && changed[key.server]:
			keys, urgent = append(keys, key), urgent-1
		case n > 0:
			keys, n = append(keys, key), n-1
		}
	}
	// The store looks a listing up once for all of its uses that are adjacent.
	slices.SortFunc(keys, func(a, b useKey) int { return cmp.Or(cmp.Compare(a.server, b.server), cmp.Compare(a.what, b.what)) })
	return keys
}
