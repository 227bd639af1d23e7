package pipeline

import (
	"slices"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/mcp"
)

type sessionKey struct {
	server, id string
	kind       baseline.Kind
}

// session is what one client was served of one kind.
type session struct {
	// only is the one page of most sessions, which they share; byName replaces it when another comes.
	only   *page
	onlyAt mark
	byName map[string]given
	// notices counts the list_changed notifications to the client.
	notices  int
	listings int
	called   map[string]bool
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

// These are about what a session takes, with its key and empty tables, and what each name or call adds.
const (
	sessionSize = 500
	nameSize    = 100
)

func (p *Pipeline) session(key sessionKey) *session {
	if known, ok := p.sessions.get(key); ok {
		return known
	}
	return &session{}
}

// remember notes a page in its session, and returns the items that replace another definition in mid-session.
func (p *Pipeline) remember(s *serving) map[*item]bool {
	if s.kind == baseline.Instructions && s.origin.SessionSource == mcp.FromClient {
		return nil
	}
	key := sessionKey{s.id.name, s.origin.SessionID, s.kind}
	sess := s.session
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
		*sess = session{only: s.page, onlyAt: now, notices: sess.notices, listings: sess.listings}
	}
	p.sessions.put(key, sess, sess.weight())
	return replaced
}

func (s *session) weight() int { return sessionSize + s.size + (len(s.byName)+len(s.called))*nameSize }

func (s *session) replace(pg *page, now mark, onWire bool) map[*item]bool {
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

func (s *session) give(pg *page, at mark) {
	for _, it := range pg.items {
		s.byName[it.name] = given{it, at}
	}
}

// served returns the definition that the session was last given under a name.
func (s *session) served(name string) *item {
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
	for _, list := range []mcp.List{mcp.Tools, mcp.Prompts} {
		sess, ok := p.sessions.get(sessionKey{id.name, n.SessionID, kindOf(list)})
		if !ok || sess.only == nil && sess.byName == nil {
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
