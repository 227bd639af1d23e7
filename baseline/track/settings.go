package track

import (
	"cmp"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/diff"
	"mcptap/baseline/policy"
	"mcptap/emitter"
)

// Limits are the settings that hold for every server.
type Limits struct {
	MaxTools, MaxDefinitions int
	// Definitions says whether to emit definition events.
	Definitions bool
	// JudgedBy sets a judge's event ids apart from the taps', for a sink that keeps one event for each id.
	JudgedBy string
}

// Settings are what the operator's flags and rules make of one server. They never change.
type Settings struct {
	Limits
	// Rule holds every rule that applies, with the server's mcp_server as its Name.
	Rule policy.Rule

	policy   baseline.Policy
	volatile *diff.Matcher
}

// NewSettings takes a rule whose volatile paths are valid.
func NewSettings(rule policy.Rule, limits Limits) *Settings {
	rule.Name = baseline.Cap(baseline.ServerName(rule.Name), baseline.MaxName)
	rule.DeployVersion = baseline.Cap(baseline.DeployVersion(rule.DeployVersion), baseline.MaxVersion)
	rule.Owner = baseline.Cap(rule.Owner, baseline.MaxLabel)
	rule.Environment = baseline.Cap(rule.Environment, baseline.MaxLabel)
	s := &Settings{Limits: limits, Rule: rule, policy: rule.Policy()}
	if len(rule.Volatile) > 0 {
		// With a bad pattern the matcher is nil, and silences nothing.
		s.volatile, _ = diff.NewMatcher(rule.Volatile)
	}
	return s
}

// Route applies the rule that nothing from a development server reaches a person.
func (s *Settings) Route(route baseline.Route) baseline.Route {
	if s.policy.Dev {
		return baseline.None
	}
	return route
}

func (s *Settings) event(kind emitter.Type, at time.Time) emitter.Event {
	return emitter.Event{Type: kind, Timestamp: at, Server: s.Rule.Name, Owner: s.Rule.Owner, Environment: s.Rule.Environment}
}

// Event starts an event about something that passed between the server and a client.
func (o Observation) Event(kind emitter.Type) emitter.Event {
	e := o.Settings.event(kind, o.Time)
	e.DeployVersion = o.Settings.Rule.DeployVersion
	e.ServerVersion = o.serverVersion()
	e.SessionID = o.SessionID
	e.SessionSource = string(o.SessionSource)
	e.Protocol = baseline.Cap(o.Protocol, baseline.MaxLabel)
	e.ClientName = baseline.Cap(o.ClientName, baseline.MaxLabel)
	e.ClientVersion = baseline.Cap(o.ClientVersion, baseline.MaxLabel)
	if o.ClientAddr.IsValid() {
		e.ClientAddr = o.ClientAddr.String()
	}
	if o.ServerAddr.IsValid() {
		e.ServerAddr = o.ServerAddr.String()
	}
	return e
}

func (o Observation) serverVersion() string {
	return cmp.Or(baseline.Cap(o.ServerVersion, baseline.MaxVersion), baseline.UnknownVersion)
}

// version returns the version that verdicts compare.
func (o Observation) version() string {
	return baseline.Version(o.Settings.Rule.DeployVersion, o.serverVersion())
}

func setJudgement(e *emitter.Event, j *baseline.Judgement) {
	e.Verdict = string(j.Verdict)
	e.Route = string(j.Route)
	e.Reasons = j.Reasons
	e.Reference = string(j.Reference)
	e.ReferencePin = j.ReferencePin
	e.LookAlike = j.LookAlike
}

// unreadable is the judgement on anything while the baseline cannot be read.
func (s *Settings) unreadable() baseline.Judgement {
	return baseline.Judgement{Verdict: baseline.Unknown, Route: s.Route(baseline.Page), Reasons: []string{baseline.ReasonUnreadable}}
}
