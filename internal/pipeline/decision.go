package pipeline

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"mcptap/baseline"
)

// Decision is how a tool's current definition stands.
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

	// recorded is the pin that stands for this one in review, which differs for a volatile variant.
	recorded string
}

// Decide returns the standing of a tool for a caller with no session, and false if the store cannot be read.
func (p *Pipeline) Decide(server, tool string, now time.Time) (Decision, bool) {
	p.refresh()
	id := p.identity(address{name: server}, now)
	srv := p.server(id.name)
	if onWire := p.identity(srv.address, now); onWire.name == id.name {
		id = onWire
	}
	d := p.pending(srv, id, baseline.Tool, tool)
	d.Tool = capText(tool, maxName)
	return d, p.readable(srv)
}

// refresh reads what others wrote without waiting for Sync, so that an approval counts at once.
func (p *Pipeline) refresh() {
	if p.ledger.on {
		p.poll()
	}
}

func (p *Pipeline) readable(srv *server) bool { return !srv.unread && !p.ledger.stale }

// decide applies the server's rules to one definition.
func (p *Pipeline) decide(srv *server, id *identity, kind baseline.Kind, toolKey, pin string) Decision {
	seen := baseline.Sighting{Kind: kind, ToolKey: toolKey, Pin: pin, First: p.now, Ambiguous: true}
	j, like := p.judge(srv, id, &seen, func() string { return p.text(pin) })
	d := Decision{Server: id.name, Pin: pin, recorded: pin}
	if like != nil {
		j, d.recorded = srv.history.Judge(like, id.policy), like.Pin
	}
	d.Drift, d.Denied = j.Verdict.Drifted(), slices.Contains(id.denied, j.Verdict)
	d.Verdict, d.Route, d.Reference, d.ReferencePin = j.Verdict, j.Route, j.Reference, j.ReferencePin
	if j.Verdict == baseline.Unchanged {
		d.ReferencePin = d.recorded
	} else {
		d.ChangeID = srv.told[toldKey{toolKey: toolKey, pin: d.recorded}].changeID
	}
	return d
}

// pending returns the gravest definition that a tool has had since it last had a reference, or else that reference.
func (p *Pipeline) pending(srv *server, id *identity, kind baseline.Kind, name string) Decision {
	toolKey := baseline.Key(id.name, kind, name)
	served := p.lastServed(srv, kind, toolKey)
	// A tool that no listing has shown is as unapproved as a new one.
	gravest := Decision{
		Server: id.name, Verdict: unknownVerdict, Route: baseline.None, Reference: baseline.NoReference,
		Denied: slices.Contains(id.denied, baseline.NewTool),
	}
	newestFirst := func(a, b string) int { return cmp.Or(served[b].Compare(served[a]), cmp.Compare(a, b)) }
	var reverted time.Time
	for i, pin := range slices.SortedFunc(maps.Keys(served), newestFirst) {
		if served[pin].Before(reverted) {
			break
		}
		d := p.decide(srv, id, kind, toolKey, pin)
		if i == 0 || d.graver(&gravest) {
			gravest = d
		}
		if !d.Drift {
			reverted = served[pin]
		}
	}
	return gravest
}

func (d *Decision) graver(other *Decision) bool {
	if d.Denied != other.Denied {
		return d.Denied
	}
	return d.Drift && cmp.Or(cmp.Compare(d.Route.Gravity(), other.Route.Gravity()), cmp.Compare(d.Verdict.Gravity(), other.Verdict.Gravity())) > 0
}

// lastServed returns when each definition of a tool was last served, as far as the records, the store and this run know.
func (p *Pipeline) lastServed(srv *server, kind baseline.Kind, toolKey string) map[string]time.Time {
	served := srv.history.Pins(toolKey)
	for _, entry := range srv.listed[kind] {
		if _, recorded := served[entry.Pin]; !recorded && entry.ToolKey == toolKey {
			served[entry.Pin] = time.Time{}
		}
	}
	for pin, sighted := range served {
		times := []time.Time{sighted, srv.served[pin]}
		if use, ok := p.usage.get(usageKey{srv.name, pin, kind}); ok {
			times = append(times, use.served)
		}
		served[pin] = slices.MaxFunc(times, time.Time.Compare)
	}
	return served
}

// file remembers the change that each finding belongs to.
func (s *server) file(findings []baseline.Finding) {
	for i := range findings {
		if f := &findings[i]; f.ChangeID != "" && f.Verdict != baseline.Removed {
			key := toldKey{toolKey: f.ToolKey, pin: f.Pin}
			s.told[key] = report{s.told[key].route, f.ChangeID}
		}
	}
}
