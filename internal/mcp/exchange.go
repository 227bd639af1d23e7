package mcp

import (
	"cmp"
	"net/netip"
	"strings"
	"time"

	"mcptap/internal/capture"
	"mcptap/internal/wire"
)

// The details of blind spots that more than one place raises or tests for.
const (
	detailTrailing = "text follows a JSON value"
	detailMemory   = "no memory is left for a message"
	detailMissing  = "bytes of a message are missing"
	detailUnasked  = "the request was not seen"
	detailCut      = "the stream ended inside a message"
	detailCharset  = "the charset is not UTF-8"
)

// standing is how sure it is that an exchange is MCP. Only the client's bytes can make one foreign.
type standing uint8

const (
	// possible exchanges are scanned, and their problems are held back.
	possible standing = iota
	foreign
	certain
)

// skimAfter is how much of a request's body is read without a key of JSON-RPC.
const skimAfter = 4 << 10

// exchange follows one HTTP request and its response, or all that a process says.
type exchange struct {
	// What each packet needs comes first, to share a cache line.
	readers [2]*reader
	// raw reads a body as a client would that ignores an encoding it did not ask for.
	raw      *reader
	standing standing
	// skimmed is set once the rest of a long request goes unread, which leaves the response to show what this is.
	skimmed bool
	// hushed is set from a loss until the next bytes, so that one hole is reported once.
	hushed, closed bool

	d              *Decoder
	c              *connection
	side           capture.Side
	server, client netip.AddrPort
	// ordinal and observed make up a Position.
	ordinal, observed int
	// serial tells the exchange from all others of its decoder.
	serial uint64

	began time.Time
	// lined is set for a whole conversation, whose requests only its session tracks.
	lined bool

	identity
	// missing says why the request was not seen, and loss why other bytes were not.
	missing, loss capture.Reason
	held          []problem
	// ambiguous is set by a problem that touches every message of the response.
	ambiguous, narrowCharset bool
	// malformed is set by a fault of the client's, after which the request cannot exempt the response from being read.
	malformed bool

	status int
	// asked is set once the client has, or may have, sent a request here, and rpc by JSON-RPC that may be MCP.
	asked, rpc bool
	// mayDefine is set where the client may wait for a list or a handshake on this very stream.
	mayDefine    bool
	requestBytes int
	requests     []*request
}

func (x *exchange) start(o wire.Opening) {
	x.missing, x.proxied = o.Missing, o.Proxied
	h := o.Request
	if h == nil {
		x.d.missRequest(x.server)
		return
	}
	x.d.stats.Exchanges++
	x.remember(h)
	x.began = x.d.now
	posted := h.Method == "POST"
	switch marked := h.Session != "" || (h.Protocol != "" || h.RPCMethod != "") && (posted || x.streams); {
	case x.link(h) || marked || !posted && x.streams && x.atKnownServer():
		x.confirm()
	case !posted && !x.streams:
		x.standing = foreign
	}
	if x.resumed {
		x.noteResumption(h.LastEventID)
	}
	if posted {
		x.readers[wire.Request] = x.newReader(wire.Request, h)
	}
}

func containsFold(s, lower string) bool {
	return strings.HasSuffix(s, lower) || strings.Contains(strings.ToLower(s), lower)
}

// confirm marks the exchange as MCP, and raises what was held back.
func (x *exchange) confirm() {
	if x.standing == certain {
		return
	}
	x.standing = certain
	x.identify()
	if x.c.last == nil || x.c.last.server != x.session.server {
		x.noteServer()
	}
	x.c.last = x.session
	if x.missing != "" {
		x.raise(problemIn(wire.Request, x.missing, detailUnasked))
	}
	if x.c.held.reason != "" && x.missing == "" {
		x.raise(x.c.held)
	}
	for _, p := range x.held {
		x.raise(p)
	}
	x.held, x.c.held = nil, problem{}
}

func (x *exchange) raise(p problem) {
	x.d.observer.BlindSpot(&BlindSpot{Origin: x.origin(), Reason: p.reason, Detail: p.detail, ByClient: p.byClient})
}

// damage returns why some of the exchange was not seen, or "". A client's malformed head is none, as it excuses no answer.
func (x *exchange) damage() capture.Reason {
	if x.loss != "" || x.missing.ServersFault() {
		return x.loss
	}
	return x.missing
}

// Fault implements wire.Exchange.
func (x *exchange) Fault(direction wire.Direction, reason capture.Reason, detail string) {
	if reason == capture.Undecodable && x.damage() != "" {
		reason = x.damage()
	}
	if direction == wire.Request && x.session != nil {
		// What could not be read may have used a call's id again, for a list.
		x.session.calls.known = nil
	}
	x.note(problemIn(direction, reason, detail))
}

// note raises a problem, or holds it back until the exchange proves to be MCP.
func (x *exchange) note(p problem) {
	if p.byClient {
		x.malformed = true
	} else if p.reason == capture.Ambiguous {
		x.ambiguous = true
	}
	switch {
	case x.standing == certain:
		x.raise(p)
	case x.standing == possible && x.hasRoomFor(p):
		x.held = append(x.held, p)
	}
}

// hasRoomFor counts the client's problems apart, so that they cannot crowd out the server's.
func (x *exchange) hasRoomFor(p problem) bool {
	const maxHeld = 4
	alike := 0
	for _, held := range x.held {
		if held.byClient == p.byClient {
			alike++
		}
	}
	return alike < maxHeld
}

// Respond implements wire.Exchange.
func (x *exchange) Respond(h *wire.Head) {
	x.status = h.Status
	switch {
	case x.missing != "":
		x.d.stats.Exchanges++
	case x.standing == foreign && x.method == "GET" && containsFold(h.ContentType, "event-stream"):
		x.standing = possible
	case (h.Status == 101 || x.method == "CONNECT" && h.Status < 300) && (x.webSocket || containsFold(h.Subprotocol, "mcp")):
		x.confirm()
		x.Fault(wire.Response, capture.Undecodable, "MCP over WebSocket is not read")
	}
	if x.standing == foreign {
		return
	}
	x.follow(h)
	if h.Ambiguous {
		x.Fault(wire.Response, capture.Ambiguous, "the response's header fields conflict")
	}
	x.checkCharset(h.ContentType)
	x.readers[wire.Response] = x.newReader(wire.Response, h)
	if x.unanswered() {
		// This leaves a listing as much room again for what surrounds it.
		x.readers[wire.Response].body.MaxInflated = 2 * int64(x.d.maxListing)
	}
	if x.standing == certain && wire.Unoffered(h.Encoding, x.acceptEncoding) {
		x.raw = x.newReader(wire.Response, &wire.Head{})
		x.raw.speculative = true
	}
}

// checkCharset flags a charset that some clients obey, unless it reads ASCII as UTF-8 does.
func (x *exchange) checkCharset(contentType string) {
	_, parameters, found := strings.Cut(contentType, ";")
	if !found {
		return
	}
	for parameter := range strings.SplitSeq(strings.ToLower(parameters), ";") {
		name, value, _ := strings.Cut(parameter, "=")
		if !strings.Contains(name, "charset") {
			continue
		}
		value, _, _ = strings.Cut(value, ",")
		switch strings.Trim(value, "\" \t") {
		case "utf-8", "utf8":
		case "us-ascii", "ascii", "iso-8859-1", "latin1", "windows-1252":
			x.narrowCharset = true
		default:
			x.Fault(wire.Response, capture.Ambiguous, detailCharset)
			return
		}
	}
}

// Data implements wire.Exchange.
func (x *exchange) Data(direction wire.Direction, p []byte) {
	if x.standing == foreign || len(p) == 0 || x.skimmed && direction == wire.Request {
		return
	}
	x.hushed = false
	if x.readers[direction] == nil {
		if direction == wire.Response && x.damage() == "" {
			// The head of this response could not be decoded, so its body says nothing of the server.
			x.loss = capture.Gap
		}
		x.readers[direction] = x.newReader(direction, nil)
	}
	r := x.readers[direction]
	r.body.Write(p)
	if direction == wire.Response {
		if x.raw != nil {
			x.raw.body.Write(p)
		}
	} else if x.requestBytes += len(p); x.requestBytes > skimAfter && !x.streams && !r.document.looksLikeRPC() {
		x.skimmed = x.standing == possible && !x.rpc
	}
}

// judgeRequest stops reading an exchange whose request was seen and is not MCP.
func (x *exchange) judgeRequest() {
	if x.standing == possible && x.method == "POST" && !x.rpc && !x.skimmed && !x.malformed && x.damage() == "" && x.status == 0 {
		x.standing = foreign
	}
}

// Lost implements wire.Exchange.
func (x *exchange) Lost(direction wire.Direction, reason capture.Reason) {
	if x.standing == foreign {
		return
	}
	// A client's bad framing is no loss, which would excuse the server's answer.
	if direction == wire.Response || !reason.ServersFault() {
		x.loss = cmp.Or(x.loss, reason)
	}
	if r := x.readers[direction]; r != nil {
		r.interrupt()
	}
	if direction == wire.Request {
		x.asked = true
		x.Fault(wire.Request, reason, detailMissing)
		return
	}
	switch p := (problem{reason: reason, detail: detailMissing}); {
	case x.hushed:
	case x.standing == certain || reason == capture.Undecodable || reason == capture.OverLimit:
		x.Fault(wire.Response, reason, detailMissing)
	case x.c.suspect(x.side) || x.streams && x.method == "POST" && !x.rpc:
		// What is left of this exchange does not say whether it was MCP, but its company does.
		x.identify()
		x.raise(p)
	default:
		x.c.held = p
	}
	x.hushed = true
	x.writeOff()
}

// End implements wire.Exchange.
func (x *exchange) End(direction wire.Direction) {
	r := x.readers[direction]
	if r != nil && x.standing != foreign {
		r.finish()
	}
	if direction == wire.Request {
		x.release(direction)
		x.judgeRequest()
		return
	}
	if x.raw != nil {
		x.raw.finish()
	}
	// The body of an acknowledgement means nothing, and the answer comes on another stream.
	if r != nil && (r.body.Opaque() || r.sawProse) && x.status != 202 && x.status < 300 && x.unanswered() && x.session.source != FromEndpoint {
		x.Fault(wire.Response, capture.Undecodable, "the answer to a list request is not MCP")
		x.writeOff()
	}
}

// Close implements wire.Exchange.
func (x *exchange) Close() {
	if r := x.readers[wire.Response]; r != nil && r.interrupt() && !x.hushed {
		x.Fault(wire.Response, capture.Gap, detailCut)
		x.writeOff()
	}
	x.release(wire.Request)
	x.release(wire.Response)
	if x.raw != nil {
		x.raw.recycle()
	}
	if x.standing != certain && (x.missing == "" || x.status != 0) {
		x.d.stats.Discards["not_mcp"]++
	}
	if x.session != nil {
		x.conclude()
		x.leave()
	}
	// Only a connection is sure to make no further call.
	if x.closed = true; x.c.http != nil {
		d := x.d
		*x = exchange{}
		d.exchanges.Put(x)
	}
}

func (x *exchange) release(direction wire.Direction) {
	if r := x.readers[direction]; r != nil {
		r.recycle()
		x.readers[direction] = nil
	}
}

func (x *exchange) origin() Origin {
	s := x.session
	o := Origin{
		Time: x.d.now, Asked: x.began, Position: x.position(),
		Server: s.server, ServerAddr: x.server, ClientAddr: x.client,
		SessionID: s.hexID, SessionSource: s.source,
	}
	switch {
	case x.missing == "" || s.source != FromClient:
		o.ServerVersion = x.d.sessions.version(s, x.server, x.d.now)
	case x.missing == capture.OneSided && !x.c.http.HeardRequests():
		o.ServerVersion = x.d.sessions.soleVersion(s.server, x.server)
	}
	who := s.client
	if x.claimed.name != "" {
		who = x.claimed
	}
	o.ClientName, o.ClientVersion, o.Protocol = who.name, who.version, cmp.Or(x.protocol, who.protocol)
	return o
}
