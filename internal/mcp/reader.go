package mcp

import (
	"mcptap/internal/capture"
	"mcptap/internal/wire"
)

// reader finds the messages in one direction of an exchange.
type reader struct {
	x         *exchange
	direction wire.Direction
	body      wire.Body
	// document scans the body as a whole, and event each server-sent event.
	document, event lane
	// speculative is set where the bytes may not be meant as text, so that only a listing counts.
	speculative bool
	sawProse    bool
}

// lane is a scanner that knows where its messages come from.
type lane struct {
	scanner
	r *reader
	// unsure is set where the text may be a fragment of another, so that only JSON-RPC counts and nothing is broken.
	unsure bool
}

func (x *exchange) newReader(direction wire.Direction, head *wire.Head) *reader {
	r, pooled := x.d.readers.Get().(*reader)
	if !pooled {
		r = new(reader)
		r.document.init(r, x.d)
		r.event.init(r, x.d)
	}
	r.x, r.direction, r.speculative, r.sawProse = x, direction, false, false
	r.document.unsure, r.event.unsure = head == nil && x.loss != "", head == nil && x.loss != ""
	r.body.Start(x.d.memory, head, r)
	return r
}

func (l *lane) init(r *reader, d *Decoder) {
	l.r, l.sink, l.scanSetup = r, l, &d.scanSetup
	l.likely = func() *repeat { return r.x.likely() }
}

func (r *reader) recycle() {
	r.speculative = true
	r.body.Abandon()
	r.document.discard()
	r.event.discard()
	d := r.x.d
	r.x = nil
	d.readers.Put(r)
}

// Document implements wire.Sink.
func (r *reader) Document(p []byte) { r.document.write(p) }

// EventData implements wire.Sink.
func (r *reader) EventData(p []byte) {
	if r.direction == wire.Response {
		r.event.write(p)
	}
}

// EventEnd implements wire.Sink.
func (r *reader) EventEnd() {
	if prose := r.event.prose(); len(prose) > 0 && !r.speculative {
		switch string(r.body.Event().Name) {
		case "endpoint":
			r.x.endpoint(string(prose))
		case "", "message":
			r.sawProse = true
		}
	}
	r.event.finish()
	r.x.noteEvent(r.body.Event().ID)
	r.event.unsure = false
}

// Unreadable implements wire.Sink.
func (r *reader) Unreadable(reason capture.Reason, detail string) {
	r.document.end()
	r.event.end()
	r.fail(reason, detail)
}

// fail reports a text that cannot be read. The server still owes its answers when that text is the client's.
func (r *reader) fail(reason capture.Reason, detail string) {
	r.x.Fault(r.direction, reason, detail)
	if r.direction == wire.Response {
		r.x.writeOff()
	}
}

// finish reads the end of the body.
func (r *reader) finish() {
	r.body.End()
	r.document.finish()
}

// interrupt delivers what is complete and drops the rest, and reports whether there was any.
func (r *reader) interrupt() bool {
	r.body.Flush()
	cut := r.document.interrupt()
	cut = r.event.interrupt() || cut
	r.body.Skip()
	return cut
}

func (l *lane) interrupt() bool {
	cut := l.open()
	switch {
	case cut && l.msg.has(tools) && (l.msg.has(jsonrpc) || !l.unsure):
		l.r.x.confirm()
	case l.state == malformed:
		l.finish()
	}
	if l.msg.kept.Dropped() {
		l.exceed(detailMemory)
	}
	l.end()
	l.unsure = true
	return cut
}

// finish ends a text whose end was seen. Broken JSON without a key of JSON-RPC is most likely a log line.
func (l *lane) finish() {
	switch r := l.r; {
	case !l.broken() || l.unsure || r.speculative:
	case l.msg.has(result) || l.msg.has(jsonrpc) && r.x.status < 400:
		r.fail(capture.Undecodable, "a message is not valid JSON")
	default:
		r.sawProse = true
	}
	l.end()
}

func (l *lane) discard() {
	l.ready = false
	l.end()
}

// looksLikeRPC reports whether the unfinished message has a key that a JSON-RPC request would.
func (l *lane) looksLikeRPC() bool {
	return l.msg.has(jsonrpc) || l.msg.has(method) || l.msg.has(params)
}

func (l *lane) exceeded(m *message) {
	if l.r.speculative {
		return
	}
	if m.has(jsonrpc) && m.has(tools) {
		l.r.x.confirm()
	}
	l.r.fail(capture.OverLimit, m.excess)
}

func (l *lane) message(m *message) {
	r := l.r
	if l.unsure && !m.has(jsonrpc) || r.speculative && !m.has(tools) && !m.has(prompts) && !m.has(instructions) {
		return
	}
	if r.direction == wire.Request {
		r.x.fromClient(m)
		return
	}
	if m.ambiguity == detailTrailing && r.x.damage() != "" {
		m.ambiguity = ""
	}
	var eventID []byte
	if l == &r.event {
		e := r.body.Event()
		switch eventID = e.ID; {
		case len(e.Name) > 0 && string(e.Name) != "message":
			m.ambiguity = "a message is in an event that only some clients read"
		case e.Unterminated && r.x.loss == "":
			m.ambiguity = "the last event has no end"
		}
	}
	r.x.fromServer(m, eventID)
}
