package track

import (
	"cmp"

	"mcptap/baseline"
	"mcptap/baseline/digest"
)

// Decision is how a definition stands, and whether enforcement lets it pass.
type Decision struct {
	Server string `json:"mcp_server"`
	Tool   string `json:"tool_name"`
	// Drift says that the definition has drifted, and Denied that the server's rules refuse it.
	Drift   bool             `json:"fingerprint_drift"`
	Denied  bool             `json:"denied"`
	Verdict baseline.Verdict `json:"verdict"`
	Route   baseline.Route   `json:"route"`
	Pin     string           `json:"tool_sha256"`
	// ReferencePin is what Pin was compared with, and is Pin itself for a reference.
	ReferencePin string             `json:"reference_sha256"`
	Reference    baseline.Reference `json:"reference"`
	// ChangeID is empty while the change is still gathering.
	ChangeID string `json:"change_id,omitzero"`

	// Entry is the definition. Its Like is the pin that stands for it in review.
	Entry baseline.Entry `json:"-"`
	// Unrecorded says that the journal had no room for the definition, so that no change to it would be noticed.
	Unrecorded bool `json:"-"`
	// pages disregards the rule for development servers, which changes no denial.
	pages bool
}

// Decide applies the server's rules to one definition.
func (s *Server) Decide(settings *Settings, kind baseline.Kind, entry baseline.Entry) Decision {
	recordedPin := s.recordedPin(settings, entry)
	loud := settings.policy
	loud.Dev = false
	j := s.history.Recall(kind, entry.ToolKey, recordedPin, loud)
	d := Decision{
		Server: s.name, Tool: entry.Name, Pin: entry.Pin, Entry: entry,
		Verdict: j.Verdict, Route: settings.Route(j.Route), Reference: j.Reference, ReferencePin: j.ReferencePin,
		Drift: j.Verdict.Drifted(), pages: j.Route == baseline.Page,
		Unrecorded: s.refused && s.history.Tool(entry.ToolKey).Current() == nil,
	}
	d.Entry.Like = recordedPin
	d.Denied = d.Unrecorded || settings.Rule.Denies(j.Verdict, d.pages)
	if j.Verdict == baseline.Unchanged {
		d.ReferencePin = recordedPin
	} else {
		d.ChangeID = s.changeID(entry.ToolKey, recordedPin)
	}
	return d
}

// Screen decides on each definition of a page that a session is about to be shown.
func (s *Server) Screen(o Observation, page *digest.Page) []Decision {
	decisions := make([]Decision, len(page.Items))
	for i, entry := range s.pages.of(s, page).entries {
		if entry.Like == "" && o.Settings.volatile != nil {
			entry = s.withLike(o.SessionID, page.Kind, entry)
		}
		decisions[i] = s.Decide(o.Settings, page.Kind, entry)
	}
	return decisions
}

// Permit decides on the definition that a session was last served under a name.
//
// If it was served none, that is the gravest one that the tool has had since it last had one that is in order.
func (s *Server) Permit(settings *Settings, sessionID string, kind baseline.Kind, name string) Decision {
	entry := baseline.Entry{Name: baseline.Cap(name, baseline.MaxName)}
	if served, ok := s.Sessions.last(sessionID, kind, entry.Name); ok {
		return s.Decide(settings, kind, served)
	}
	entry.ToolKey = s.keyOf(kind, name)
	tool := s.history.Tool(entry.ToolKey)
	if tool.Current() == nil {
		// A tool that no listing has shown is as unapproved as a new one.
		return Decision{
			Server: s.name, Tool: entry.Name, Entry: entry, Verdict: baseline.Unknown, Route: baseline.None, Reference: baseline.NoReference,
			Denied: s.refused || settings.Rule.Denies(baseline.NewTool, false), Unrecorded: s.refused,
		}
	}
	gravest := s.Decide(settings, kind, s.asLastServed(entry, tool.Current().Pin))
	if gravest.inOrder() {
		return gravest
	}
	for _, pin := range tool.LastServedFirst()[1:] {
		d := s.Decide(settings, kind, s.asLastServed(entry, pin))
		if d.inOrder() {
			break
		}
		if d.graverThan(&gravest) {
			gravest = d
		}
	}
	return gravest
}

// asLastServed completes an entry with a recorded definition, or with the volatile variant that it last stood for.
func (s *Server) asLastServed(entry baseline.Entry, pin string) baseline.Entry {
	entry.Pin = pin
	if d := s.definitions[definitionKey{entry.ToolKey, pin}]; d != nil && d.variant != "" {
		entry.Pin = d.variant
		entry.Like = pin
	}
	return entry
}

func (d *Decision) inOrder() bool { return !d.Drift && !d.pages }

func (d *Decision) graverThan(other *Decision) bool {
	if d.Denied != other.Denied {
		return d.Denied
	}
	return cmp.Or(d.Route.Gravity()-other.Route.Gravity(), d.Verdict.Gravity()-other.Verdict.Gravity()) > 0
}
