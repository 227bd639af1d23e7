package track

import (
	"cmp"

	"mcptap/baseline"
	"mcptap/emitter"
)

// Call is a client's call to a tool.
type Call struct {
	Observation
	Tool string
	// FromTap is set where a judge has the call from a tap's event, which names the definition.
	FromTap *TapCall
}

// TapCall is what only the tap that saw a call can know.
type TapCall struct {
	ToolKey, Pin string
	Inferred     bool
}

// Call emits a session's first call to each definition, with the verdict that it has now.
// It returns the definition, which has no pin if no listing has shown the tool.
func (s *Server) Call(c *Call, out *Result) baseline.Entry {
	st := s.observe(c.Observation, out)
	entry, inferred := s.called(c)
	if c.FromTap == nil && !s.isFirstCall(c, cmp.Or(entry.Pin, entry.Name)) {
		return entry
	}
	j := baseline.Judgement{Verdict: baseline.Unknown, Route: baseline.None}
	if entry.Pin != "" {
		j = s.recall(c.Observation, baseline.Tool, entry)
	}
	e := s.callEvent(c, entry, &j)
	e.Inferred = inferred
	st.emit(&e)
	return entry
}

// UnjudgedCall emits a session's first call to each tool with no verdict, while the baseline cannot be read.
func (s *Server) UnjudgedCall(c *Call, out *Result) {
	entry := baseline.Entry{Name: baseline.Cap(c.Tool, baseline.MaxName)}
	if !s.Sessions.Has(c.SessionID) {
		s.Sessions.open(c.SessionID).unrestored = true
	}
	if s.isFirstCall(c, entry.Name) {
		s.observe(c.Observation, out).emit(new(s.callEvent(c, entry, new(c.Settings.unreadable()))))
	}
}

func (s *Server) callEvent(c *Call, entry baseline.Entry, j *baseline.Judgement) emitter.Event {
	e := c.Event(emitter.ToolCall)
	e.ID = c.Settings.EventID(e.Type, c.Position, entry.Pin)
	e.Kind = string(baseline.Tool)
	e.ToolName = entry.Name
	e.ToolKey = entry.ToolKey
	if e.ToolKey == "" {
		e.ToolKey = s.keyOf(baseline.Tool, c.Tool)
	}
	e.Pin = entry.Pin
	setJudgement(&e, j)
	return e
}

func (s *Server) keyOf(kind baseline.Kind, name string) string {
	return baseline.Key(s.name, kind, name)
}

// called returns the definition that a session was served or, since clients cache listings, infers it from the server's last.
func (s *Server) called(c *Call) (entry baseline.Entry, inferred bool) {
	name := baseline.Cap(c.Tool, baseline.MaxName)
	if tap := c.FromTap; tap != nil {
		return s.withLike(c.SessionID, baseline.Tool, baseline.Entry{Name: name, ToolKey: tap.ToolKey, Pin: tap.Pin}), tap.Inferred
	}
	if entry, served := s.Sessions.last(c.SessionID, baseline.Tool, name); served {
		return entry, false
	}
	if listed := s.listed[baseline.Tool]; listed != nil {
		if entry, known := lastNamed(listed.Entries, name); known {
			return entry, true
		}
	}
	return baseline.Entry{Name: name}, false
}

// withLike adds the recorded definition that stood for an entry when it was listed, if it is a volatile variant.
func (s *Server) withLike(sessionID string, kind baseline.Kind, entry baseline.Entry) baseline.Entry {
	if served, ok := s.Sessions.last(sessionID, kind, entry.Name); ok && served.Pin == entry.Pin {
		return served
	}
	for _, pin := range s.history.Tool(entry.ToolKey).Relatives() {
		if d := s.definitions[definitionKey{entry.ToolKey, pin}]; d != nil && d.variant == entry.Pin {
			entry.Like = pin
		}
	}
	return entry
}

// isFirstCall notes a call in its session, which starts afresh past a limit.
func (s *Server) isFirstCall(c *Call, what string) bool {
	session := s.Sessions.open(c.SessionID)
	if _, called := session.called[what]; called {
		return false
	}
	if len(session.called) >= c.Settings.MaxTools {
		session.called = nil
	}
	put(&session.called, what, struct{}{})
	s.Sessions.reweigh(session)
	return true
}

// recall gives a definition that was listed before the judgement that its listing would get now.
func (s *Server) recall(o Observation, kind baseline.Kind, entry baseline.Entry) baseline.Judgement {
	like := s.recordedPin(o.Settings, entry)
	recorded := s.history.Recall(kind, entry.ToolKey, like, o.Settings.policy)
	if like == entry.Pin {
		return recorded
	}
	// A volatile variant has no record of its own to take a version from.
	variant := baseline.Sighting{Kind: kind, ToolKey: entry.ToolKey, Pin: entry.Pin, Version: o.version(), First: o.Time, Ambiguous: true}
	j := s.history.Judge(&variant, o.Settings.policy)
	j.Route = recorded.Route
	j.Reasons = recorded.Reasons
	return j
}

// recordedPin returns the pin that stands for an entry, which differs only while a volatile rule holds and nobody has rejected it.
func (s *Server) recordedPin(settings *Settings, entry baseline.Entry) string {
	if entry.Like == "" || settings.volatile == nil {
		return entry.Pin
	}
	if s.history.Recall(baseline.Tool, entry.ToolKey, entry.Pin, settings.policy).Verdict == baseline.Rejected {
		return entry.Pin
	}
	return entry.Like
}
