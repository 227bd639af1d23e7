package pipeline

import (
	"slices"

	"mcptap/baseline"
	"mcptap/baseline/few"
	"mcptap/emitter"
	"mcptap/internal/mcp"
)

type sessionKey struct{ server, id string }

// session is what one client was served, and has called.
type session struct {
	tools, instructions served
	// prompts is nil for the many clients that list none.
	prompts *served
	called  few.Map[string, struct{}]
	// charged is the weight that the table knows of, which is zero until the session is in it.
	charged int
}

// served is what a session was given of one kind.
type served struct {
	// only is the one page of most sessions, which they share; byName replaces it when another comes.
	only   *page
	onlyAt mark
	byName map[string]given
	// notices counts the list_changed notifications to the client.
	notices  int
	listings int
	size     int
}

// mark is how things stood when a definition was served.
type mark struct {
	deployVersion string
	notices       int
}

type given struct {
	item *item
	mark
}

// These are about what a session takes, with its key and its first few calls, and what each further name or call adds.
const (
	sessionSize = 700
	freeCalls   = 8
	nameSize    = 100
)

func (p *Pipeline) session(key sessionKey) *session {
	if known, ok := p.sessions.get(key); ok {
		return known
	}
	return &session{}
}

// keep puts a session in the table, or tells the table of its growth.
func (p *Pipeline) keep(key sessionKey, s *session) {
	weight := sessionSize + max(s.called.Len()-freeCalls, 0)*nameSize + s.tools.weight() + s.instructions.weight()
	if s.prompts != nil {
		weight += nameSize + s.prompts.weight()
	}
	if weight != s.charged {
		s.charged = weight
		p.sessions.put(key, s, weight)
	}
}

func (s *session) of(kind baseline.Kind) *served {
	switch {
	case kind == baseline.Tool:
		return &s.tools
	case kind == baseline.Instructions:
		return &s.instructions
	case s.prompts == nil:
		s.prompts = new(served)
	}
	return s.prompts
}

// remember notes a page in its session, and returns the items that replace another definition in mid-session.
func (p *Pipeline) remember(s *serving) map[*item]bool {
	if s.kind == baseline.Instructions && s.origin.SessionSource == mcp.FromClient {
		return nil
	}
	sess := s.session.of(s.kind)
	now := mark{s.id.deployVersion, sess.notices}
	sess.size, s.page.unpaid = sess.size+s.page.unpaid, 0
	var replaced map[*item]bool
	if sess.byName == nil && (sess.only == nil || sess.only.digest == s.page.digest) {
		sess.only, sess.onlyAt = s.page, now
	} else {
		replaced = sess.replace(s.page, now, s.origin.SessionSource != mcp.FromClient)
	}
	if len(sess.byName) > 2*p.cfg.MaxTools {
		p.stats.Discards["session_overgrown"]++
		*sess = served{only: s.page, onlyAt: now, notices: sess.notices, listings: sess.listings}
	}
	p.keep(sessionKey{s.id.name, s.origin.SessionID}, s.session)
	return replaced
}

func (s *served) weight() int { return s.size + len(s.byName)*nameSize }

func (s *served) replace(pg *page, now mark, onWire bool) map[*item]bool {
	if s.byName == nil {
		s.byName = map[string]given{}
		s.give(s.only, s.onlyAt)
		s.only = nil
	}
	replaced := map[*item]bool{}
	for _, it := range pg.items {
		earlier, ok := s.byName[it.name]
		// A name that one page has twice is ambiguous, and no change.
		differs := ok && earlier.item.pin != it.pin && (pg.fault == "" || !slices.Contains(pg.items, earlier.item))
		if differs && earlier.deployVersion == now.deployVersion && (onWire || earlier.notices != now.notices) {
			replaced[it] = true
		}
	}
	s.give(pg, now)
	// Only the latest definition of each name is still held.
	s.size = min(s.size, len(s.byName)*(itemSize+maxName))
	return replaced
}

func (s *served) give(pg *page, at mark) {
	for _, it := range pg.items {
		s.byName[it.name] = given{it, at}
	}
}

// last returns the definition that the session was last given under a name.
func (s *served) last(name string) *item {
	if s.only == nil {
		return s.byName[name].item
	}
	for _, it := range slices.Backward(s.only.items) {
		if it.name == name {
			return it
		}
	}
	return nil
}

// ListChanged emits a server's notice, which is worth a review only to a client that has already listed.
func (p *Pipeline) ListChanged(n *mcp.ListChanged) {
	id := p.identify(&n.Origin)
	route := baseline.None
	client := p.session(sessionKey{id.name, n.SessionID})
	for _, list := range []mcp.List{mcp.Tools, mcp.Prompts} {
		sess := client.of(kindOf(list))
		if sess.only == nil && sess.byName == nil {
			continue
		}
		if list == n.List {
			sess.notices++
		}
		if !id.policy.Dynamic {
			route = baseline.Review
		}
	}
	if p.relayed(&n.Origin, legKey{server: id.name, what: string(emitter.ListChanged), content: string(n.List)}) {
		return
	}
	e := id.observed(emitter.ListChanged, &n.Origin)
	e.ID, e.List, e.Route = p.eventID(e.Type, n.Position, string(n.List)), string(n.List), id.route(route)
	p.emit(&e)
}
