package pipeline

import (
	"slices"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/capture"
	"mcptap/internal/mcp"
)

// chain is a listing whose pages are still coming.
type chain struct {
	id      string
	entries []baseline.Entry
	// spoilt is set when the pages cannot show that a tool is gone.
	spoilt bool
}

type chainKey struct {
	server, first string
	kind          baseline.Kind
}

func (p *Pipeline) chain(s *serving, first string) *chain {
	if first != s.origin.Position {
		if c, ok := p.chains.get(chainKey{s.id.name, first, s.kind}); ok {
			return c
		}
	}
	c := &chain{id: s.nextListingID(), spoilt: first != s.origin.Position}
	if opening, opened := s.srv.history.Opening(s.kind); opened && p.openingUnfinished(s) {
		c.id = opening
	}
	return c
}

// openingUnfinished reports whether the first listing is still arriving or has just lost a page, whose tools must not pass for new ones.
func (p *Pipeline) openingUnfinished(s *serving) bool {
	if _, listed := s.srv.listed[s.kind]; listed || s.srv.history.Decided() {
		return false
	}
	if open := s.srv.open; len(open) > 0 && open[0].Verdict == baseline.NewServer && !s.srv.quiet(s.origin.Time) {
		return true
	}
	return slices.ContainsFunc([]capture.Reason{capture.Gap, capture.MidStream}, func(reason capture.Reason) bool {
		return p.blind[blindKey{s.id.name, string(reason), s.id.route(baseline.Coverage)}] != nil
	})
}

func (p *Pipeline) extend(s *serving, l *mcp.Listing, c *chain, entries []baseline.Entry) {
	c.spoilt = c.spoilt || s.ambiguous || s.page.fault != ""
	switch {
	case len(c.entries)+len(entries) > p.cfg.MaxTools:
		p.BlindSpot(&mcp.BlindSpot{Origin: l.Origin, Reason: capture.OverLimit, Detail: tooManyTools})
		c.spoilt = true
	case c.entries == nil:
		c.entries = slices.Clip(entries)
	default:
		c.entries = append(c.entries, entries...)
	}
	key := chainKey{s.id.name, l.Chain, s.kind}
	if !l.Complete {
		p.chains.put(key, c, len(c.entries)*itemSize)
		return
	}
	p.chains.remove(key)
	if !c.spoilt {
		p.complete(s, c.entries)
	}
}

// complete reports the tools of the previous complete listing that this one lacks.
func (p *Pipeline) complete(s *serving, entries []baseline.Entry) {
	previous, known := s.srv.listed[s.kind]
	if known && slices.Equal(previous, entries) || p.servers[s.srv.name] != s.srv {
		return
	}
	pins := make(map[string]string, len(entries))
	for _, entry := range entries {
		pins[entry.ToolKey] = entry.Pin
	}
	same := known && len(previous) == len(entries)
	for _, entry := range previous {
		pin, listed := pins[entry.ToolKey]
		same = same && pin == entry.Pin
		if _, recorded := s.srv.history.Standing(s.kind, entry.ToolKey, entry.Pin, s.id.policy); !listed && recorded {
			e := s.id.observed(emitter.Drift, s.origin)
			p.find(s.srv, &e, &baseline.Finding{
				Server: s.id.name, Kind: s.kind, Name: entry.Name, ToolKey: entry.ToolKey, Pin: entry.Pin,
				Version: baseline.Version(e.DeployVersion, e.ServerVersion), At: s.origin.Time,
				Judgement: baseline.Judgement{Verdict: baseline.Removed, Route: baseline.None},
			}, nil)
		}
	}
	if s.srv.listed[s.kind] = entries; !same {
		p.ledger.list(baseline.Listed{Server: s.id.name, Kind: s.kind, Entries: entries})
	}
}
