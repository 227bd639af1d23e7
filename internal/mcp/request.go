package mcp

import (
	"bytes"
	"container/list"
	"hash/maphash"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcptap/internal/capture"
	"mcptap/internal/wire"
)

const (
	// answerTimeout is twice what the official clients wait.
	answerTimeout = 2 * time.Minute
	// maxTracked bounds the requests, chains and events that a session or an exchange remembers.
	maxTracked = 32
)

// request is a client's request whose answer defines something.
type request struct {
	id uint64
	// to is the address that was asked, which tells apart the two legs of a proxy.
	to netip.AddrPort
	// wants is the member that the answer should have: tools, prompts or instructions.
	wants member
	// chain is the listing that the answer continues, and has no position when it starts one.
	chain chain

	// answer is the digest of the first answer, and local is set when it came on the request's own exchange.
	answer   uint64
	answered bool
	local    bool

	// origin and waiting are kept until the request is answered or reported.
	origin     *Origin
	waiting    *list.Element
	redirected bool
}

func (r *request) isHandshake() bool { return r.wants == instructions }

// chain is a listing whose next page has not been asked for yet.
type chain struct {
	list     member
	cursor   uint64
	position string
	// whole is set when every page so far was seen, from the first.
	whole bool
	// guessed counts the pages that were added without a cursor to show for it.
	guessed int
	// at and gaps are the time and the count of gaps at the latest page.
	at   time.Time
	gaps uint64
}

// requestID reads an id as loosely as any client does: 1, 1.5 and " 01 " are the same.
func (d *Decoder) requestID(m *message) uint64 {
	text := m.text(messageID)
	whole, _, _ := strings.Cut(strings.TrimSpace(string(text)), ".")
	if n, err := strconv.ParseUint(whole, 10, 64); err == nil {
		return n
	}
	return maphash.Bytes(d.seed, text)
}

// onlyMCP reports whether no other protocol has such a request.
func onlyMCP(name string, m *message) bool {
	switch family, _, nested := strings.Cut(name, "/"); family {
	case "tools", "prompts", "resources", "notifications", "subscriptions", "completion", "logging":
		return nested
	case "initialize":
		return bytes.HasPrefix(m.raw(askedProtocol), []byte(`"`))
	default:
		return name == "server/discover"
	}
}

// fromClient acts on one message of the client's.
func (x *exchange) fromClient(m *message) {
	name := m.text(method)
	if x.standing != certain {
		if !onlyMCP(string(name), m) {
			// MCP shares some methods with other protocols and allows new ones, which then come with its Accept field.
			x.rpc = x.rpc || m.has(jsonrpc) && (x.streams || string(name) == "ping" || string(name) == "initialize")
			if m.ambiguity != "" && m.has(jsonrpc) {
				x.Fault(wire.Request, capture.Ambiguous, m.ambiguity)
			}
			if x.rpc {
				x.noteCall(m, x.d.requestID(m))
			}
			return
		}
		x.confirm()
	}
	x.d.stats.Messages++
	if m.ambiguity != "" {
		x.Fault(wire.Request, capture.Ambiguous, m.ambiguity)
	}
	if !m.has(method) {
		return
	}
	x.introduce(m)
	id := x.d.requestID(m)
	if m.has(messageID) {
		x.asked = !x.lined
		x.supersede(id)
	}
	switch string(name) {
	case "initialize", "server/discover":
		x.distrustName()
		x.noteDefinitionsAsked(id)
		x.expect(&request{id: id, wants: instructions})
	case "tools/list":
		x.expectPage(m, id, tools)
	case "prompts/list":
		x.expectPage(m, id, prompts)
	case "tools/call":
		if len(m.raw(toolName)) == maxValue {
			x.Fault(wire.Request, capture.OverLimit, "a tool's name is too long")
		}
		if !x.nameless {
			x.d.observer.Call(&Call{Origin: x.origin(), Tool: string(m.text(toolName))})
		}
		x.noteCall(m, id)
	default:
		x.noteCall(m, id)
	}
}

// introduce notes what a client says of itself.
func (x *exchange) introduce(m *message) {
	known := &x.session.client
	if m.has(peerName) {
		known.name, known.version = m.label(peerName, known.name), m.label(peerVersion, known.version)
	}
	for _, protocol := range []member{askedProtocol, metaProtocol} {
		if m.has(protocol) {
			known.protocol = m.label(protocol, known.protocol)
		}
	}
	if m.has(peerName) && !x.lined {
		x.claimed = *known
	}
}

// supersede forgets a request that is over, once its id is used again.
func (x *exchange) supersede(id uint64) {
	s := x.session
	s.requests = slices.DeleteFunc(s.requests, func(r *request) bool {
		over := r.id == id && (r.answered || r.redirected)
		if over {
			x.d.settle(r)
		}
		return over
	})
}

func (x *exchange) expectPage(m *message, id uint64, list member) {
	x.noteDefinitionsAsked(id)
	if i := slices.Index(x.session.early, id); i >= 0 {
		x.session.early = slices.Delete(x.session.early, i, i+1)
		return
	}
	r := &request{id: id, wants: list, chain: chain{whole: x.missing == ""}, origin: new(x.origin())}
	if text := m.text(cursor); text != nil {
		asked := maphash.Bytes(x.d.seed, text)
		r.chain = x.session.takeChain(x.d.now, func(c chain) bool { return c.list == list && c.cursor == asked })
		r.chain.cursor = asked
		// A gap may hide the start of another listing, with the same cursors.
		r.chain.whole = r.chain.whole && r.chain.gaps == x.d.gaps
	}
	x.expect(r)
	if r.waiting = x.d.waiting.PushBack(r); x.d.waiting.Len() > x.d.maxWaiting {
		x.d.giveUp(x.d.oldestWaiting())
	}
}

func (x *exchange) expect(r *request) {
	r.to = x.server
	x.session.track(r, x.d.now)
	if !x.lined {
		x.requests = appendBounded(x.requests, r)
	}
}

// appendBounded drops the oldest element of a full list.
func appendBounded[T any](list []T, v T) []T {
	if len(list) == maxTracked {
		list = slices.Delete(list, 0, 1)
	}
	return append(list, v)
}

func (s *session) track(r *request, now time.Time) {
	if len(s.requests) == maxTracked && !s.requests[0].answered {
		s.calls.crowded = now
	}
	s.calls.yield(r.id)
	s.requests = appendBounded(s.requests, r)
}

func (s *session) untrack(r *request) {
	if s.requests = slices.DeleteFunc(s.requests, func(other *request) bool { return other == r }); len(s.requests) == 0 {
		s.requests = nil
	}
}

// guessChain takes a page whose request was not seen in turn for the next of the latest listing, unless it offers the same cursor again.
func (s *session) guessChain(list member, next uint64, now time.Time) chain {
	const maxGuessed = 16
	c := s.takeChain(now, func(c chain) bool { return c.list == list })
	if c.cursor == next || c.guessed == maxGuessed {
		return chain{}
	}
	return chain{position: c.position, guessed: c.guessed + 1}
}

// takeChain removes and returns the latest listing that fits, or returns one that is not whole.
func (s *session) takeChain(now time.Time, fits func(chain) bool) chain {
	s.chains = slices.DeleteFunc(s.chains, func(c chain) bool { return now.Sub(c.at).Abs() > answerTimeout })
	for i, c := range slices.Backward(s.chains) {
		if fits(c) {
			s.chains = slices.Delete(s.chains, i, i+1)
			return c
		}
	}
	return chain{}
}

// match finds the request that a message answers. With wants unread, any kind of request will do, but only by its id.
func (x *exchange) match(id uint64, wants member) *request {
	fits := func(r *request) bool { return wants == unread || r.wants == wants }
	for _, r := range x.requests {
		if r.id == id && fits(r) {
			return r
		}
	}
	// Clients that share a derived session also share ids, so another exchange's request needs better evidence.
	shared := x.session.source == FromClient
	if x.missing == "" && (!x.asked || wants != unread && !shared) {
		var best *request
		for _, r := range x.session.requests {
			if r.id == id && fits(r) && (!shared || !r.answered) && (best == nil || best.to != x.server || r.to == x.server) {
				best = r
			}
		}
		if best != nil {
			return best
		}
	}
	if i := slices.IndexFunc(x.requests, fits); i >= 0 && wants != unread {
		return x.requests[i]
	}
	return nil
}

// unanswered reports whether a list request of this exchange still waits.
func (x *exchange) unanswered() bool {
	return slices.ContainsFunc(x.requests, func(r *request) bool { return r.waiting != nil })
}

// writeOff follows a blind spot, which covers the exchange's requests, and distrusts what the lost bytes may have changed.
func (x *exchange) writeOff() {
	s := x.session
	if s == nil {
		return
	}
	s.chains = nil
	for _, r := range x.requests {
		x.d.settle(r)
		if r.isHandshake() && !r.answered && s.source == FromClient {
			x.d.sessions.note(s, claim{by: x.server, at: x.d.now})
		}
	}
}

// conclude forgets the requests that this exchange has dealt with. The answers to the others may come on another stream.
func (x *exchange) conclude() {
	refused := x.status >= 300
	if refused {
		x.session.calls.drop(func(known call) bool { return known.exchange == x.serial })
	}
	for _, r := range x.requests {
		if refused && !r.answered && r.chain.position != "" {
			x.session.chains = appendBounded(x.session.chains, r.chain)
		}
		if r.local || refused && !x.redirected {
			x.d.settle(r)
			x.session.untrack(r)
		}
	}
}

func (d *Decoder) settle(r *request) {
	if r.waiting != nil {
		d.waiting.Remove(r.waiting)
		r.waiting, r.origin = nil, nil
	}
}

func (d *Decoder) oldestWaiting() *request { return d.waiting.Front().Value.(*request) }

func (d *Decoder) giveUp(r *request) {
	spot := BlindSpot{Origin: *r.origin, Reason: capture.OneSided, Detail: "no answer to a list request was seen"}
	switch {
	case !d.lastLoss.Before(spot.Time):
		spot.Reason = capture.Gap
	case r.redirected:
		spot.Reason, spot.Detail = capture.Undecodable, "a list request was redirected out of sight"
	}
	d.settle(r)
	d.observer.BlindSpot(&spot)
}
