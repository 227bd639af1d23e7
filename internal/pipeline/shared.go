package pipeline

import (
	"slices"
	"time"

	"mcptap/baseline"
)

// orphanAge is past the longest that a running process gathers a change and spools it.
const orphanAge = 40 * time.Second

// orphans leaves out the unreported findings that another process may still be gathering.
func orphans(findings []baseline.Finding, now time.Time) []baseline.Finding {
	active := map[string]bool{}
	for i := range findings {
		active[findings[i].Server] = active[findings[i].Server] || now.Sub(findings[i].At).Abs() < orphanAge
	}
	return slices.DeleteFunc(findings, func(f baseline.Finding) bool { return active[f.Server] })
}

// Adopt reports the changes that a killed process left in the store.
func (p *Pipeline) Adopt(now time.Time) {
	// Until its own changes are marked, a pipeline would take them for another's.
	if !p.ledger.on || len(p.changes.gathering)+len(p.changes.spooling)+len(p.ledger.batch.Findings) > 0 {
		return
	}
	unreported, err := p.opts.Store.Unreported()
	if err != nil {
		p.storeFailed("store_read", err)
	}
	p.reopen(orphans(unreported, now))
}

// SaveFindings writes new findings without waiting for Sync, which it leaves a failing store to.
func (p *Pipeline) SaveFindings() {
	if len(p.ledger.batch.Findings) > 0 && !p.ledger.failing {
		p.flush(0, inPlace)
	}
}
