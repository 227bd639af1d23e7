package engine

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/journal"
	"mcptap/baseline/track"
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
)

// AnswerWait is how long a message waits for a baseline that is busy or still loading.
const AnswerWait = 10 * time.Second

// Unreadable returns the denial of a message that cannot be judged, for a fixed phrase of the decoder's.
func Unreadable(reason capture.Reason, detail string) *Denial {
	return &Denial{Reason: string(reason), Message: "mcptap refused a message that it cannot judge: " + detail}
}

// NoBaseline returns the denial of everything that needs a verdict while the baseline cannot be read or written.
func NoBaseline() *Denial {
	return &Denial{Reason: baseline.ReasonUnreadable, Message: "mcptap refused this because it cannot read or write its baseline; its log says why"}
}

// Enforcer answers for a proxy, a wrapper or a gateway. Each answer comes after all that has been observed so far.
type Enforcer struct{ engine *Engine }

// Enforcer returns the engine's.
func (e *Engine) Enforcer() Enforcer { return Enforcer{e} }

// question is a shard at work on one of enforcement's.
type question struct {
	*shard
	track.Observation
	server *server
}

// ask runs answer once the server's records are whole and stored, and otherwise says why they are not.
func (f Enforcer) ask(o *mcp.Origin, answer func(question)) (err error) {
	attempt := func(s *shard) {
		f.engine.takeQueued(s)
		q := question{shard: s, Observation: track.Observation{Origin: o, Settings: s.names.of(o)}}
		q.server = s.servers.get(q.Settings.Rule.Name)
		err = f.readiness(q)
		if err == nil {
			answer(q)
		}
		s.commit(q.server, nil)
	}
	f.engine.locked(attempt)
	if !isBusy(err) {
		return err
	}
	ctx, cancel := context.WithTimeout(f.engine.running, AnswerWait)
	defer cancel()
	return journal.Patiently(ctx, func() error {
		// The attempt meets any fault that lasts.
		_ = f.engine.catchUpWithJournal(false)
		f.engine.locked(attempt)
		return err
	})
}

var errNotYetStored = fmt.Errorf("a record is still to be written: %w", journal.ErrBusy)

func (f Enforcer) readiness(q question) error {
	srv := q.server
	if srv.held > 0 {
		return srv.readFault
	}
	err := q.servers.load(srv, &q.result)
	if err == nil {
		err = q.servers.doubt(srv)
	}
	if err == nil && q.SessionID != "" {
		err = q.servers.restore(srv, q.SessionID)
	}
	// A first sight must not pass if it cannot be stored. While the store is only kept busy, the inbox holds it.
	if err == nil && srv.awaitsEssential() && !f.engine.writer.stalled.Load() {
		return errNotYetStored
	}
	return err
}

// Refuse emits a denial that is about no one definition, and returns it.
func (f Enforcer) Refuse(o *mcp.Origin, denial *Denial) *Denial {
	f.engine.locked(func(s *shard) {
		f.engine.takeQueued(s)
		question{shard: s, Observation: track.Observation{Origin: o, Settings: s.names.of(o)}}.refuse(denial)
	})
	return denial
}

func (q question) refuse(denial *Denial) *Denial {
	e := q.denialEvent(denial)
	e.ID = q.Settings.EventID(e.Type, q.Position, denial.Reason)
	q.outlet.emit(&e)
	return denial
}

func (q question) denialEvent(denial *Denial) emitter.Event {
	e := q.Event(emitter.Denial)
	e.Reason = denial.Reason
	e.Message = denial.Message
	// The change or the blind spot has paged, if it should.
	e.Route = string(q.Settings.Route(baseline.Review))
	return e
}

// Drop counts a denial that is worth no event, and returns it.
func (f Enforcer) Drop(denial *Denial) *Denial {
	f.engine.locked(func(s *shard) { s.outlet.stats.Discards["text_refused"]++ })
	return denial
}

// Permit returns nil if a session may use a tool or a prompt, and otherwise emits the denial.
func (f Enforcer) Permit(o *mcp.Origin, kind baseline.Kind, name string) (denial *Denial) {
	decide := func(q question) track.Decision { return q.server.Permit(q.Settings, o.SessionID, kind, name) }
	var denied bool
	if f.ask(o, func(q question) { denied = decide(q).Denied }) == nil && !denied {
		return nil
	}
	// An approval counts at once.
	f.engine.writer.poll()
	err := f.ask(o, func(q question) {
		d := decide(q)
		if d.Denied && d.ChangeID == "" {
			// The error names the change, so the change must not grow any more.
			q.server.CloseChange(&q.result)
			q.commit(q.server, nil)
			d = decide(q)
		}
		if d.Denied {
			denial = q.deny(kind, &d, reasonCall)
		}
	})
	if err != nil {
		return f.Refuse(o, NoBaseline())
	}
	// The person who reads the error may look the change up at once.
	f.engine.writer.writeUrgent()
	return denial
}

func (q question) deny(kind baseline.Kind, d *track.Decision, reason string) *Denial {
	if d.Unrecorded {
		return q.refuse(NoBaseline())
	}
	denial := &Denial{Reason: reason, Verdict: d.Verdict, Pin: d.Pin, ChangeID: d.ChangeID}
	switch review := cmp.Or(d.ChangeID, d.Entry.Like); {
	case review == "":
		denial.Message = fmt.Sprintf("mcptap denied this %s: no listing has shown it, and new ones need approval", kind)
	case reason == reasonWithheld:
		denial.Message = fmt.Sprintf("mcptap withheld a definition (%s). Review it with: mcptap baseline diff %s", d.Verdict, review)
	default:
		denial.Message = fmt.Sprintf("mcptap denied this %s: its definition is not approved (%s). Review the change with: mcptap baseline diff %s", kind, d.Verdict, review)
	}
	e := q.denialEvent(denial)
	e.ID = q.Settings.EventID(e.Type, q.Position, reason, d.Entry.ToolKey, strconv.FormatUint(q.outlet.stats.Events[e.Type], 10))
	e.Kind = string(kind)
	e.ToolName = d.Entry.Name
	e.ToolKey = d.Entry.ToolKey
	e.Pin = d.Pin
	e.ChangeID = d.ChangeID
	e.Verdict = string(d.Verdict)
	e.Reference = string(d.Reference)
	e.ReferencePin = d.ReferencePin
	q.outlet.emit(&e)
	return denial
}

// Withheld is a definition that a client was not shown.
type Withheld struct {
	Kind  baseline.Kind
	Entry baseline.Entry
}

// Screened is a list or the instructions, less the definitions that are denied.
type Screened struct {
	Withheld []Withheld
	// Rest is what is left of a list from which some were withheld.
	Rest []byte
}

// Screen takes the denied definitions out of a list or the instructions, or else denies the whole.
func (f Enforcer) Screen(o *mcp.Origin, kind baseline.Kind, value []byte) (screened Screened, denial *Denial) {
	f.engine.writer.poll()
	if f.ask(o, func(q question) { screened, denial = q.screen(kind, value) }) != nil {
		return Screened{}, f.Refuse(o, NoBaseline())
	}
	return screened, denial
}

func (q question) screen(kind baseline.Kind, value []byte) (screened Screened, denial *Denial) {
	page := q.digester.Page(kind, value)
	if page.Fault != "" {
		return Screened{}, q.refuse(Unreadable(page.Fault, page.Detail))
	}
	decisions := q.server.Screen(q.Observation, page)
	for i := range decisions {
		if d := &decisions[i]; d.Denied {
			q.deny(kind, d, reasonWithheld)
			screened.Withheld = append(screened.Withheld, Withheld{kind, d.Entry})
		}
	}
	if len(screened.Withheld) == 0 || kind == baseline.Instructions {
		return screened, nil
	}
	// A page without a fault has been split once already.
	values, _, _ := q.digester.Split(kind, value)
	var allowed [][]byte
	for i := range decisions {
		if !decisions[i].Denied {
			allowed = append(allowed, values[i])
		}
	}
	screened.Rest = fmt.Appendf(nil, "[%s]", bytes.Join(allowed, []byte(",")))
	return screened, nil
}

// Releases reports whether a definition that was withheld from a client would now be shown.
func (f Enforcer) Releases(o *mcp.Origin, w Withheld) (released bool) {
	// Without the baseline nothing is released.
	_ = f.ask(o, func(q question) { released = !q.server.Decide(q.Settings, w.Kind, w.Entry).Denied })
	return released
}

// Decide returns the standing of a tool for a caller with no session, or else why the baseline gives none.
func (f Enforcer) Decide(name, tool string, now time.Time) (d track.Decision, err error) {
	f.engine.writer.poll()
	f.engine.locked(func(s *shard) {
		f.engine.takeQueued(s)
		srv := s.servers.get(s.names.settings(appearance{wireName: name}, now).Rule.Name)
		err = cmp.Or(s.servers.load(srv, &s.result), s.servers.doubt(srv))
		if srv.held > 0 {
			err = srv.readFault
		}
		d = srv.Permit(s.names.ofRecorded(srv.Name(), srv.Address(), now), "", baseline.Tool, tool)
		s.commit(srv, nil)
	})
	return d, err
}
