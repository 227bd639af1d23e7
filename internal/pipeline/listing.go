package pipeline

import (
	"slices"
	"strconv"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/capture"
	"mcptap/internal/mcp"
)

// serving is one page on its way to a client.
type serving struct {
	origin    *mcp.Origin
	id        *identity
	srv       *server
	session   *session
	kind      baseline.Kind
	page      *page
	listingID string
	ambiguous bool
	// relayed is set for a page that a proxy passes on, which has been reported on its way in.
	relayed bool
	// value is the page as it was sent, and values its items, once they have been needed.
	value  []byte
	values [][]byte
}

// raw splits a list again only if an item's bytes are needed; its page has reported whatever is wrong with it.
func (s *serving) raw(i int) []byte {
	if s.kind == baseline.Instructions {
		return s.value
	}
	if s.values == nil {
		s.values, _, _ = objects(s.value, s.page.limit)
	}
	return s.values[i]
}

// Listing judges one page of tools or prompts, and emits an event for each.
func (p *Pipeline) Listing(l *mcp.Listing) {
	kind := kindOf(l.List)
	s := p.start(&l.Origin, kind, l.Items)
	p.begin(&s, p.catalog.listed(kind, l, p.cfg.MaxTools), l.Ambiguous)
	c := p.chain(&s, l.Chain)
	s.listingID = c.id
	p.extend(&s, l, c, p.serve(&s))
	p.stats.Listings++
}

// Instructions judges what a server told the model, as a listing of one.
func (p *Pipeline) Instructions(in *mcp.Instructions) {
	s := p.start(&in.Origin, baseline.Instructions, in.Value)
	p.begin(&s, s.srv.instructed(p.catalog.item(s.kind, in.Value)), in.Ambiguous)
	s.listingID = s.nextListingID()
	p.serve(&s)
}

func kindOf(list mcp.List) baseline.Kind {
	if list == mcp.Prompts {
		return baseline.Prompt
	}
	return baseline.Tool
}

func typeOf(kind baseline.Kind) emitter.Type {
	switch kind {
	case baseline.Prompt:
		return emitter.PromptsList
	case baseline.Instructions:
		return emitter.Instructions
	}
	return emitter.ToolsList
}

func (p *Pipeline) start(o *mcp.Origin, kind baseline.Kind, value []byte) serving {
	id := p.identify(o)
	return serving{origin: o, id: id, srv: p.server(id.name), session: p.session(sessionKey{id.name, o.SessionID}), kind: kind, value: value}
}

func (p *Pipeline) begin(s *serving, pg *page, ambiguous bool) {
	if pg.fault != "" {
		p.BlindSpot(&mcp.BlindSpot{Origin: *s.origin, Reason: pg.fault, Detail: pg.detail})
	}
	// A page that is merely too long is read one way as far as it goes.
	s.page, s.ambiguous = pg, ambiguous || pg.fault != "" && pg.fault != capture.OverLimit
	s.relayed = p.relayed(s.origin, legKey{server: s.id.name, what: string(s.kind), content: pg.digest}) && !s.ambiguous
}

// nextListingID takes nothing from the packets' times, so that every mirror of one exchange agrees on it.
func (s *serving) nextListingID() string {
	o, given := s.origin, s.session.of(s.kind)
	given.listings++
	id := baseline.Digest(s.id.name, o.SessionID, o.ClientAddr.String(), strconv.Itoa(given.listings), s.page.digest)[:32]
	// An empty listing leaves no sighting, and a session that outlives its tap can repeat the first listing's id.
	opening, opened := s.srv.history.Opening(s.kind)
	if _, listed := s.srv.listed[s.kind]; opening == id || !opened && (listed || given.listings > 1) {
		return baseline.LaterListing + id
	}
	return id
}

func (p *Pipeline) serve(s *serving) []baseline.Entry {
	e := &p.current
	*e = s.id.observed(typeOf(s.kind), s.origin)
	e.Kind, e.Recipe, e.ListingID, e.Ambiguous = string(s.kind), baseline.Recipe, s.listingID, s.ambiguous
	midSession := p.remember(s)
	uses, entries := p.uses(s)
	s.srv.address = address{s.origin.Server, p.owns(s.origin)}
	version := baseline.Version(e.DeployVersion, e.ServerVersion)
	space := p.uuidOf(e.Type, s.origin.Position)
	for i, it := range s.page.items {
		use := uses[i]
		use.served = s.origin.Time
		if s.relayed && !midSession[it] {
			continue
		}
		e.ID = itemID(space, i, it.pin)
		e.ToolName, e.ToolKey, e.Pin, e.DescHash, e.Schema = it.name, use.toolKey, it.pin, it.descHash, it.schema
		e.Cues, e.WeakCues, e.MidSession = it.cues.Strong, it.cues.Weak, midSession[it]
		text := func() string { return p.catalog.text(s.kind, it, func() []byte { return s.raw(i) }) }
		if now := (circumstances{s.srv.revision, s.id, version, e.MidSession, e.Ambiguous}); now == use.under {
			setJudgement(e, &use.judged)
			p.define(e, use, text)
		} else if a := p.assess(s.srv, s.id, e, text); a.kept {
			use.judged, use.under = a.Judgement, now
			if a.Verdict == baseline.NewServer { // So is the rest of the page.
				s.srv.open = slices.Grow(s.srv.open, len(uses)-i-1)
			}
			p.define(e, use, text)
		}
		p.emit(e)
	}
	p.count(e, s.origin, s.page.digest, entries, false)
	return entries
}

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
