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
	day    int64
	served time.Time
	// judged holds for as long as the same circumstances come round again.
	judged baseline.Judgement
	under  circumstances
}

// circumstances are all that a definition's verdict depends on.
type circumstances struct {
	revision              uint64
	id                    *identity
	version               string
	midSession, ambiguous bool
}

type usageKey struct {
	server, pin string
	kind        baseline.Kind
}

func dayOf(t time.Time) int64 { return t.Unix() / (24 * 60 * 60) }

// uses returns the usage of each item, which the page remembers for the server that served it last.
func (p *Pipeline) uses(s *serving) ([]*usage, []baseline.Entry) {
	pg := s.page
	if pg.server != s.srv.name || pg.uses == nil {
		pg.server, pg.uses, pg.entries = s.srv.name, make([]*usage, len(pg.items)), make([]baseline.Entry, len(pg.items))
		for i, it := range pg.items {
			pg.uses[i] = p.use(s, i)
			pg.entries[i] = baseline.Entry{Name: it.name, ToolKey: pg.uses[i].toolKey, Pin: it.pin}
		}
	}
	return pg.uses, pg.entries
}

func (p *Pipeline) use(s *serving, i int) *usage {
	srv, it := s.srv, s.page.items[i]
	key := usageKey{srv.name, it.pin, s.kind}
	use, ok := p.usage.get(key)
	if !ok {
		name := it.name
		if it.cut {
			name = baseline.Parse(s.kind, s.raw(i)).Name
		}
		use = &usage{toolKey: baseline.Key(srv.name, s.kind, name), day: dayOf(srv.served[it.pin])}
		p.usage.put(key, use, itemSize)
	}
	return use
}

// define emits a definition's text ahead of the first event of each day that names it.
func (p *Pipeline) define(listed *emitter.Event, use *usage, text func() string) {
	day := dayOf(listed.Timestamp)
	if !p.cfg.Definitions || day == use.day {
		return
	}
	use.day = day
	p.defined = emitter.Event{
		Type: emitter.Definition, ID: p.eventID(emitter.Definition, listed.ID), Timestamp: listed.Timestamp,
		Server: listed.Server, Owner: listed.Owner, Environment: listed.Environment,
		Kind: listed.Kind, ToolName: listed.ToolName, ToolKey: listed.ToolKey,
		Pin: listed.Pin, DescHash: listed.DescHash, Schema: listed.Schema, Recipe: listed.Recipe,
		ServerVersion: listed.ServerVersion, DeployVersion: listed.DeployVersion, Cues: listed.Cues, WeakCues: listed.WeakCues,
		ReferencePin: listed.ReferencePin, ChangedPaths: p.paths(listed.ReferencePin, text), Text: text(),
	}
	p.emit(&p.defined)
	p.defined.Text = ""
}
