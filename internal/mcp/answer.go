package mcp

import (
	"bytes"
	"hash/maphash"
	"slices"
	"unsafe"

	"mcptap/internal/capture"
	"mcptap/internal/wire"
)

// fromServer acts on one message of the server's, which came in the event with the given id, if any.
func (x *exchange) fromServer(m *message, eventID []byte) {
	changed := changedList(m)
	private := x.answersCall(m)
	greeting := !private && m.greets()
	defines := !private && m.lists()
	if x.standing != certain {
		// Other APIs have results with tools too, but neither an id beside them nor MCP's schema in them.
		enveloped := m.has(jsonrpc) || m.has(messageID) && bytes.Contains(m.raw(tools), []byte(`"inputSchema"`))
		if !enveloped || changed == "" && !greeting && !defines && !m.has(metaServerInfo) && (m.excess == "" || !m.has(tools)) {
			x.noteStray(m)
			return
		}
		x.confirm()
	}
	x.d.stats.Messages++
	if greeting {
		x.distrustName()
	}
	if x.nameless {
		x.withhold(greeting || defines || changed != "")
		return
	}
	if changed != "" && !x.replayed(eventID, maphash.String(x.d.seed, string(changed))) {
		x.d.observer.ListChanged(&ListChanged{Origin: x.origin(), List: changed})
	}
	if !m.has(result) && !m.has(failure) {
		return
	}
	if private {
		x.learnVersion(m)
		return
	}
	a := answer{x: x, m: m, id: x.d.requestID(m), eventID: eventID}
	asked := x.match(a.id, unread)
	if m.has(result) && m.excess == "" {
		if greeting || asked != nil && asked.isHandshake() && !defines && (!asked.answered || m.has(instructions)) {
			a.greet()
		} else {
			x.learnVersion(m)
		}
		a.list(tools, Tools)
		a.list(prompts, Prompts)
	}
	if asked != nil && !asked.answered {
		if raw := m.raw(asked.wants); raw != nil && string(raw) != "null" {
			x.Fault(wire.Response, capture.Undecodable, "a list is not an array")
		}
		a.record(asked, 0)
	}
	if m.has(failure) && m.text(messageID) == nil {
		for _, r := range x.requests {
			x.d.settle(r)
		}
	}
}

func (m *message) greets() bool {
	return m.has(supportedVersions) || bytes.HasPrefix(m.raw(agreedProtocol), []byte(`"20`))
}

func (m *message) lists() bool {
	return isArray(m.raw(tools)) || isArray(m.raw(prompts)) || m.ambiguity != "" && (m.has(tools) || m.has(prompts))
}

// learnVersion takes the version that any result may state, unless a handshake has fixed the session's.
func (x *exchange) learnVersion(m *message) {
	if m.has(metaServerInfo) && x.session.source != FromHeader && x.session.source != FromEndpoint {
		x.d.sessions.learn(x.session, m, x.server, x.d.now)
	}
}

// withhold reports a message whose server cannot be told, unless the blind spot for its request has just done so.
func (x *exchange) withhold(matters bool) {
	for _, r := range x.requests {
		x.d.settle(r)
	}
	if !matters {
		return
	}
	if x.d.stats.Discards["unknown_server"]++; x.withheld {
		x.raise(problem{reason: capture.Gap, detail: detailUnasked})
	}
	x.withheld = true
}

// noteStray reports the JSON-RPC answer to a lost request, which may have been a call, where MCP is known to be spoken.
func (x *exchange) noteStray(m *message) {
	if x.missing == capture.Gap && m.has(jsonrpc) && x.c.last != nil {
		x.confirm()
	}
}

func isArray(raw []byte) bool { return len(raw) > 0 && raw[0] == '[' }

func changedList(m *message) List {
	switch string(m.text(method)) {
	case "notifications/tools/list_changed":
		return Tools
	case "notifications/prompts/list_changed":
		return Prompts
	case "notifications/resources/list_changed":
		return Resources
	}
	return ""
}

// replayed reports whether a resumed stream repeats an event, by both its id and its content.
func (x *exchange) replayed(eventID []byte, content uint64) bool {
	if len(eventID) == 0 {
		return false
	}
	s, event := x.session, maphash.Bytes(x.d.seed, eventID)^content
	if x.resumed && slices.Contains(s.delivered, event) {
		x.d.stats.Discards["replayed"]++
		return true
	}
	s.delivered = appendBounded(s.delivered, event)
	return false
}

// fingerprint hashes p as a string, which maphash does in one pass, without the copy.
func (d *Decoder) fingerprint(p []byte) uint64 {
	return maphash.Comparable(d.seed, unsafe.String(unsafe.SliceData(p), len(p)))
}

// answer is a response from the server, on its way to observations.
type answer struct {
	x       *exchange
	m       *message
	id      uint64
	eventID []byte
}

func (a *answer) record(r *request, content uint64) {
	r.answered, r.answer, r.local = true, content, slices.Contains(a.x.requests, r)
	a.x.d.settle(r)
}

// admit matches the values of a member to their request, and reports false for a mere repeat.
func (a *answer) admit(member member) (r *request, ambiguous, fresh bool) {
	x, m := a.x, a.m
	r = x.match(a.id, member)
	content := a.digest(member, r)
	ambiguity := m.ambiguity
	switch {
	case r == nil:
	case !r.answered:
		a.record(r, content)
	case r.answer == content:
		x.d.stats.Discards["replayed"]++
		return nil, false, false
	default:
		ambiguity = "a request has two answers that differ"
	}
	if x.replayed(a.eventID, content) {
		return nil, false, false
	}
	if x.narrowCharset && slices.ContainsFunc(m.spans, m.beyondASCII) {
		ambiguity = detailCharset
	}
	if ambiguity != "" {
		x.raise(problem{reason: capture.Ambiguous, detail: ambiguity})
	}
	return r, ambiguity != "" || x.ambiguous, true
}

// digest tells two answers apart, and notes a page of tools for next time.
func (a *answer) digest(member member, r *request) uint64 {
	d, content := a.x.d, uint64(member)
	for _, s := range a.m.spans {
		switch {
		case s.member != member && s.member != nextCursor && s.member != peerVersion:
		case s.repeated:
			content = content*31 + a.m.repeat.fingerprint
		default:
			value := a.m.bytes(s)
			sum := d.fingerprint(value)
			if content = content*31 + sum; s.member == tools && r != nil && isArray(value) {
				d.repeats.note(page{a.x.session.server, r.chain.cursor}, value, sum)
			}
		}
	}
	return content
}

// origin prefers the version in the message itself, which only the replica that wrote it can have put there.
func (a *answer) origin() Origin {
	o := a.x.origin()
	if a.m.has(metaServerInfo) || a.m.has(serverInfo) {
		o.ServerVersion = a.m.label(peerVersion, o.ServerVersion)
	}
	return o
}

// greet acts on the answer to initialize or server/discover.
func (a *answer) greet() {
	x, m, s := a.x, a.m, a.x.session
	r, ambiguous, fresh := a.admit(instructions)
	if !fresh {
		return
	}
	// A real session keeps its version, unless its client asks again.
	if s.source == FromClient || s.claim.at.IsZero() || r != nil && !ambiguous {
		if m.has(agreedProtocol) {
			s.client.protocol = m.label(agreedProtocol, s.client.protocol)
			x.claimed.protocol = s.client.protocol
		}
		x.d.sessions.learn(s, m, x.server, x.d.now)
	}
	if !m.has(instructions) {
		x.d.observer.Instructions(&Instructions{Origin: a.origin(), Ambiguous: ambiguous})
	}
	for _, span := range m.spans {
		if span.member == instructions {
			x.d.observer.Instructions(&Instructions{Origin: a.origin(), Value: m.bytes(span), Ambiguous: ambiguous})
		}
	}
}

// list emits every array that a client could take for this list.
func (a *answer) list(member member, name List) {
	x, m := a.x, a.m
	candidate := func(s span) bool { return s.member == member && isArray(m.bytes(s)) }
	if !slices.ContainsFunc(m.spans, candidate) {
		return
	}
	r, ambiguous, fresh := a.admit(member)
	if !fresh {
		return
	}
	next := m.text(nextCursor)
	var pages chain
	if r != nil && (r.chain.position != "" || r.chain.cursor == 0) {
		pages = r.chain
	} else {
		pages = x.session.guessChain(member, maphash.Bytes(x.d.seed, next), x.d.now)
	}
	if r == nil && x.session.source == FromEndpoint {
		x.session.early = appendBounded(x.session.early, a.id)
	}
	pages.whole = pages.whole && !ambiguous
	for _, s := range m.spans {
		if !candidate(s) {
			continue
		}
		listing := Listing{Origin: a.origin(), List: name, Items: m.bytes(s), Lasting: s.repeated, Complete: pages.whole && next == nil, Ambiguous: ambiguous}
		if pages.position == "" {
			pages.position = listing.Position
		}
		listing.Chain = pages.position
		x.d.observer.Listing(&listing)
	}
	if next != nil {
		pages.list, pages.cursor = member, maphash.Bytes(x.d.seed, next)
		pages.at, pages.gaps = x.d.now, x.d.gaps
		x.session.chains = appendBounded(x.session.chains, pages)
	}
}
