package pipeline

import (
	"cmp"

	"mcptap/baseline"
	"mcptap/baseline/few"
	"mcptap/emitter"
	"mcptap/internal/mcp"
)

// Call emits a session's first call to each definition, with the verdict that it has now.
func (p *Pipeline) Call(c *mcp.Call) {
	id := p.identify(&c.Origin)
	key := sessionKey{id.name, c.SessionID}
	sess, name := p.session(key), capText(c.Tool, maxName)
	srv := p.server(id.name)
	pin, inferred := srv.current(sess, name)
	first := sess.noteCall(cmp.Or(pin, name), p.cfg.MaxTools)
	if !first && p.opts.Store == nil {
		return
	}
	e := &p.current
	*e = id.observed(emitter.ToolCall, &c.Origin)
	e.Kind, e.ToolName, e.Pin, e.Inferred = string(baseline.Tool), name, pin, inferred
	use, used := p.usage.get(usageKey{srv.name, pin, baseline.Tool})
	if used {
		e.ToolKey = use.toolKey
	} else {
		e.ToolKey = baseline.Key(id.name, baseline.Tool, c.Tool)
	}
	if pin != "" && p.opts.Store != nil {
		p.count(e, &c.Origin, pin, []baseline.Entry{{Name: name, ToolKey: e.ToolKey, Pin: pin}}, true)
	}
	if !first {
		return
	}
	p.keep(key, sess)

	e.ID, e.Verdict, e.Route = p.eventID(e.Type, c.Position, pin), unknownVerdict, string(baseline.None)
	if pin != "" {
		j := p.recall(srv, id, e.ToolKey, pin, use)
		setJudgement(e, &j)
	}
	p.emit(e)
}

// noteCall reports whether a call is the session's first to what, and starts afresh past a limit.
func (s *session) noteCall(what string, limit int) bool {
	first := s.called.Add(what, struct{}{})
	if s.called.Len() > limit {
		s.called = few.Map[string, struct{}]{}
		s.called.Add(what, struct{}{})
	}
	return first
}

// unknownVerdict is for a call to a tool that no listing has shown.
const unknownVerdict = "unknown"

// current returns the pin that a session was served or, since clients cache listings, infers it from the server's last.
func (s *server) current(sess *session, name string) (pin string, inferred bool) {
	if it := sess.tools.last(name); it != nil {
		return it.pin, false
	}
	for _, entry := range s.listed[baseline.Tool] {
		if entry.Name == name {
			return entry.Pin, true
		}
	}
	return "", false
}

// recall judges a tool's definition from the records alone, by way of a sighting that adds nothing to them.
func (p *Pipeline) recall(srv *server, id *identity, toolKey, pin string, use *usage) baseline.Judgement {
	seen := baseline.Sighting{Kind: baseline.Tool, ToolKey: toolKey, Pin: pin, First: p.now, Ambiguous: true}
	if use != nil {
		if use.under.revision == srv.revision && use.under.id == id {
			return use.judged
		}
		// A volatile variant has no record of its own to take a version from.
		seen.Version = use.under.version
	}
	j, _ := p.judge(srv, id, &seen, func() string { return p.text(pin) })
	return j
}
