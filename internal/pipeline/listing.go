package pipeline

import (
	"runtime"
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
	// Copies this large outrun the collector, and would take the process well past its memory limit.
	if len(l.Items) > 16<<20 {
		runtime.GC()
	}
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
