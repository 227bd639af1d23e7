package pipeline

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/capture"
	"mcptap/internal/mcp"
)

// Denial says why something does not pass, in words that hold nothing from the wire.
type Denial struct {
	Reason   string           `json:"reason"`
	Verdict  baseline.Verdict `json:"verdict,omitzero"`
	Pin      string           `json:"tool_sha256,omitzero"`
	ChangeID string           `json:"change_id,omitzero"`
	Message  string           `json:"-"`
}

// The reasons for a denial, besides those of a blind spot.
const (
	reasonCall     = "call"
	reasonWithheld = "withheld"
	reasonStore    = "baseline_unreadable"
)

// Unreadable returns the denial of a message that cannot be judged, for a fixed phrase of the decoder's.
func Unreadable(reason capture.Reason, detail string) *Denial {
	return &Denial{Reason: string(reason), Message: "mcptap refused a message that it cannot judge: " + detail}
}

// NoBaseline returns the denial of everything that needs a verdict while the records cannot be read.
func NoBaseline() *Denial {
	return &Denial{Reason: reasonStore, Message: "mcptap refused this because it cannot read its baseline; its log says why"}
}

// Refuse emits a denial that is about no one definition, and returns it.
func (p *Pipeline) Refuse(o *mcp.Origin, denial *Denial) *Denial {
	id := p.identify(o)
	e := id.observed(emitter.Denial, o)
	e.ID, e.Reason, e.Route, e.Message = p.eventID(e.Type, o.Position, denial.Reason), denial.Reason, id.route(baseline.Review), denial.Message
	p.emit(&e)
	return denial
}

// Drop counts a denial that is worth no event, and returns it.
func (p *Pipeline) Drop(denial *Denial) *Denial {
	p.stats.Discards["text_refused"]++
	return denial
}

// Permit returns nil if a session may use a tool or a prompt, and otherwise emits the denial.
func (p *Pipeline) Permit(o *mcp.Origin, kind baseline.Kind, name string) *Denial {
	id := p.identify(o)
	sess := p.session(sessionKey{id.name, o.SessionID}).of(kind)
	entry := baseline.Entry{Name: capText(name, maxName), ToolKey: baseline.Key(id.name, kind, name)}
	srv := p.server(id.name)
	current := func() Decision {
		if it := sess.last(entry.Name); it != nil {
			return p.decide(srv, id, kind, entry.ToolKey, it.pin)
		}
		return p.pending(srv, id, kind, name)
	}
	if p.readable(srv) && !current().Denied {
		return nil
	}
	p.refresh()
	// The error names the change, so the change must not grow any more.
	p.closeChanges(func(gathering *server) bool { return gathering == srv && p.readable(srv) && unfiled(current()) })
	switch d := current(); {
	case !p.readable(srv):
		return p.Refuse(o, NoBaseline())
	case d.Denied:
		return p.deny(o, id, kind, entry, &d, reasonCall)
	}
	return nil
}

func unfiled(d Decision) bool { return d.Denied && d.ChangeID == "" }

func (p *Pipeline) deny(o *mcp.Origin, id *identity, kind baseline.Kind, entry baseline.Entry, d *Decision, reason string) *Denial {
	denial := &Denial{Reason: reason, Verdict: d.Verdict, Pin: d.Pin, ChangeID: d.ChangeID}
	switch review := cmp.Or(d.ChangeID, d.recorded); {
	case review == "":
		denial.Message = fmt.Sprintf("mcptap denied this %s: no listing has shown it, and new ones need approval", kind)
	case reason == reasonWithheld:
		denial.Message = fmt.Sprintf("mcptap withheld a definition (%s). Review it with: mcptap baseline diff %s", d.Verdict, review)
	default:
		denial.Message = fmt.Sprintf("mcptap denied this %s: its definition is not approved (%s). Review the change with: mcptap baseline diff %s", kind, d.Verdict, review)
	}
	e := id.observed(emitter.Denial, o)
	e.ID = p.eventID(e.Type, o.Position, reason, entry.ToolKey, strconv.FormatUint(p.stats.Events[e.Type], 10))
	e.Kind, e.ToolName, e.ToolKey, e.Pin, e.ChangeID = string(kind), entry.Name, entry.ToolKey, d.Pin, d.ChangeID
	e.Verdict, e.Reference, e.ReferencePin = string(d.Verdict), string(d.Reference), d.ReferencePin
	// The change itself has paged, if it should.
	e.Reason, e.Route, e.Message = reason, id.route(baseline.Review), denial.Message
	p.emit(&e)
	return denial
}

// Withheld is a definition that a client was not shown.
type Withheld struct {
	Kind         baseline.Kind
	ToolKey, Pin string
}

// Screen takes the denied definitions out of a list or the instructions, and returns what is left if there were any.
func (p *Pipeline) Screen(o *mcp.Origin, kind baseline.Kind, value []byte) (rest []byte, withheld []Withheld, denial *Denial) {
	id := p.identify(o)
	srv := p.server(id.name)
	if p.refresh(); !p.readable(srv) {
		return nil, nil, p.Refuse(o, NoBaseline())
	}
	var pg *page
	if kind == baseline.Instructions {
		pg = srv.instructed(p.catalog.item(kind, value))
	} else {
		pg = p.catalog.page(kind, value, p.cfg.MaxTools)
	}
	if pg.fault != "" {
		return nil, nil, p.Refuse(o, Unreadable(pg.fault, pg.detail))
	}
	s := &serving{srv: srv, kind: kind, page: pg, value: value}
	_, entries := p.uses(s)
	var allowed []int
	for i, entry := range entries {
		if d := p.decide(srv, id, kind, entry.ToolKey, entry.Pin); d.Denied {
			p.deny(o, id, kind, entry, &d, reasonWithheld)
			withheld = append(withheld, Withheld{kind, entry.ToolKey, entry.Pin})
		} else {
			allowed = append(allowed, i)
		}
	}
	if len(withheld) == 0 || kind == baseline.Instructions {
		return nil, withheld, nil
	}
	values := make([][]byte, len(allowed))
	for to, from := range allowed {
		values[to] = s.raw(from)
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(values, []byte(","))), withheld, nil
}

// Releases reports whether a definition that was withheld from a client would now be shown.
func (p *Pipeline) Releases(o *mcp.Origin, w Withheld) bool {
	id := p.identify(o)
	srv := p.server(id.name)
	return p.readable(srv) && !p.decide(srv, id, w.Kind, w.ToolKey, w.Pin).Denied
}
