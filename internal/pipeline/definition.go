package pipeline

import (
	"time"

	"mcptap/baseline"
	"mcptap/emitter"
)

// usage is what is worked out once for each definition that a server serves.
type usage struct {
	toolKey string
	// day is the UTC day of its last definition event.
	day int64
}

type usageKey struct {
	server, pin string
	kind        baseline.Kind
}

func dayOf(t time.Time) int64 { return t.Unix() / (24 * 60 * 60) }

func (p *Pipeline) use(srv *server, kind baseline.Kind, it *item) *usage {
	key := usageKey{srv.name, it.pin, kind}
	use, ok := p.usage.get(key)
	if !ok {
		use = &usage{toolKey: baseline.Key(srv.name, kind, it.fullName), day: dayOf(srv.served[it.pin])}
		p.usage.put(key, use, len(use.toolKey)+len(it.pin))
	}
	return use
}

// define emits a definition's text ahead of the first event of each day that names it.
func (p *Pipeline) define(listed *emitter.Event, use *usage, a *assessment, text func() string) {
	day := dayOf(listed.Timestamp)
	if !p.cfg.Definitions || day == use.day {
		return
	}
	use.day = day
	p.emit(&emitter.Event{
		Type: emitter.Definition, ID: p.eventID(emitter.Definition, listed.ID), Timestamp: listed.Timestamp,
		Server: listed.Server, Owner: listed.Owner, Environment: listed.Environment,
		Kind: listed.Kind, ToolName: listed.ToolName, ToolKey: listed.ToolKey,
		Pin: listed.Pin, DescHash: listed.DescHash, Schema: listed.Schema, Recipe: listed.Recipe,
		ServerVersion: listed.ServerVersion, DeployVersion: listed.DeployVersion, Cues: listed.Cues, WeakCues: listed.WeakCues,
		ReferencePin: a.ReferencePin, ChangedPaths: p.paths(a.ReferencePin, text), Text: text(),
	})
}
