package mcp

import (
	"bytes"
	"hash/maphash"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"mcptap/internal/wire"
)

// A result is kept from observers only while a call vouches for it, so whatever is lost or in doubt here makes a listing.

const (
	// maxCalls bounds the calls that a session remembers, and maxProcessCalls those of a process, of which there are few.
	maxCalls        = 256
	maxProcessCalls = 4096
)

// call is a client's request for anything but a list of tools or prompts, or a handshake.
type call struct {
	// id is read loosely, to meet any list request that could be taken for it.
	id uint64
	// spelling is the digest of the id's text, since clients disagree on what any other spelling means.
	spelling uint64
	// exchange is the serial number of the one that carried it.
	exchange uint64
	// confined is set when a list request has had the id, and its client may still wait on another stream.
	confined bool
	// answered is set on a call that is kept after its answer, for enforcement and for a replay.
	answered bool
}

// calls is what a session knows of the requests whose answers define nothing.
type calls struct {
	known []call
	// listIDs holds the ids of the requests for definitions, and listEvents those of the events on their streams.
	listIDs, listEvents trail
	// tangled is set once the server has made it unclear whose requests a stream answers.
	tangled bool
	// crowded is when a list request that still waited was last pushed out of the session.
	crowded time.Time
	// upsets counts the requests for definitions and the tangles.
	upsets uint64
}

// twin is the other session in which a client may go on, once a response has offered it a new id.
type twin struct {
	calls  *calls
	upsets uint64
}

// upset reports whether a list request may have been sent there since.
func (t twin) upset() bool { return t.calls != nil && t.calls.upsets != t.upsets }

// trail is a bounded set that, once full, errs towards holding a value.
type trail struct {
	latest []uint64
	// ceiling is above or at every value that was dropped, which keeps a counter's later values out.
	ceiling uint64
	full    bool
}

func (t *trail) add(value uint64) {
	switch {
	case slices.Contains(t.latest, value):
		return
	case t.latest == nil:
		t.latest = make([]uint64, 0, 4)
	case len(t.latest) == maxTracked:
		t.full = true
		t.ceiling = max(t.ceiling, t.latest[0])
	}
	t.latest = appendBounded(t.latest, value)
}

func (t *trail) mayHold(value uint64) bool {
	return t.full && value <= t.ceiling || slices.Contains(t.latest, value)
}

// unseenRequests holds the serial number of the latest exchange when a request to an address was last missed.
// Addresses share its slots, so that no flood can make it forget.
type unseenRequests [1024]uint64

func (d *Decoder) unseenAt(server netip.AddrPort) *uint64 {
	return &d.unseen[maphash.Comparable(d.seed, server)%uint64(len(d.unseen))]
}

// missRequest distrusts the open calls to a server, since the request may have used one's id again for a list.
func (d *Decoder) missRequest(server netip.AddrPort) { *d.unseenAt(server) = d.serial }

func (c *calls) drop(unwanted func(call) bool) {
	c.known = slices.DeleteFunc(c.known, unwanted)
	if len(c.known) == 0 && cap(c.known) > maxTracked {
		c.known = nil
	}
}

// yield gives an id to a request for definitions, and forgets the calls that had it.
func (c *calls) yield(id uint64) {
	c.upsets++
	c.listIDs.add(id)
	c.drop(func(known call) bool { return known.id == id })
}

// tangle follows a move of the server's after which a list request may be counted elsewhere than its answer.
func (c *calls) tangle() {
	c.upsets++
	c.tangled = true
	c.known = nil
}

// splitCalls follows a new session id in a response. Only the exchange's own calls stay trusted, while neither session lists.
func (x *exchange) splitCalls(heir, old *session) {
	own := slices.DeleteFunc(old.calls.known, func(known call) bool {
		return known.exchange != x.serial || heir.calls.listIDs.mayHold(known.id)
	})
	old.calls.tangle()
	heir.calls.tangle()
	x.session.calls.known = own
	other := heir
	if x.session == heir {
		other = old
	}
	x.twin = twin{calls: &other.calls, upsets: other.calls.upsets}
}

// spelling returns the digest of a message's id, and false unless it has exactly one, and that is whole.
func (s *scanSetup) spelling(m *message) (uint64, bool) {
	ids := 0
	for _, span := range m.spans {
		if span.member == messageID {
			ids++
		}
	}
	text := m.text(messageID)
	if ids != 1 || text == nil || len(m.raw(messageID)) == maxValue {
		return 0, false
	}
	return maphash.Bytes(s.seed, text), true
}

// noteCall remembers a request that is known not to ask for definitions.
func (x *exchange) noteCall(m *message, id uint64) {
	spelling, ok := x.d.spelling(m)
	if !ok || m.ambiguity != "" || !bytes.HasPrefix(m.raw(method), []byte(`"`)) || !x.lined && !x.requestIsClear() {
		return
	}
	x.identify()
	if x.session.mayAwaitList(id, x.d.now) {
		return
	}
	c := &x.session.calls
	if len(c.known) >= x.callLimit() {
		x.dropOldestCall()
	}
	c.known = append(c.known, call{id: id, spelling: spelling, exchange: x.serial, confined: c.listIDs.mayHold(id)})
}

func (x *exchange) requestIsClear() bool {
	return x.damage() == "" && x.missing == "" && !x.malformed && !x.skimmed
}

func (x *exchange) callLimit() int {
	if x.lined {
		return maxProcessCalls
	}
	return maxCalls
}

func (x *exchange) dropOldestCall() {
	c := &x.session.calls
	oldest := slices.IndexFunc(c.known, func(known call) bool { return known.answered })
	if oldest < 0 {
		oldest = 0
		x.d.stats.Discards["call_evicted"]++
	}
	c.known = slices.Delete(c.known, oldest, oldest+1)
}

// mayAwaitList reports whether a request for definitions may still be open under an id.
func (s *session) mayAwaitList(id uint64, now time.Time) bool {
	if !s.calls.listIDs.mayHold(id) {
		return false
	}
	if now.Sub(s.calls.crowded) <= answerTimeout {
		return true
	}
	return slices.ContainsFunc(s.requests, func(r *request) bool {
		// A derived session outlives its clients, so a request that it has given up on must not hold an id for ever.
		return r.id == id && !r.answered && !r.redirected && (r.waiting != nil || s.source != FromClient)
	})
}

// noteDefinitionsAsked follows a list request or a handshake.
func (x *exchange) noteDefinitionsAsked(id uint64) {
	x.mayDefine = true
	x.session.calls.yield(id)
}

// noteResumption marks a stream that continues one which was asked for definitions.
func (x *exchange) noteResumption(lastEventID string) {
	s := x.session
	if s == nil {
		x.mayDefine = true
		return
	}
	waits := slices.ContainsFunc(s.requests, func(r *request) bool { return r.waiting != nil })
	x.mayDefine = waits || s.calls.listEvents.mayHold(x.d.fingerprint(bytes.TrimSpace([]byte(lastEventID))))
}

// noteEvent remembers an id from which a client may resume a stream that was asked for definitions.
func (x *exchange) noteEvent(id []byte) {
	switch {
	case !x.mayDefine || len(id) == 0 || x.session == nil:
	case len(id) >= maxLabel || bytes.IndexByte(id, 0) >= 0:
		// The id may have been cut, or a client may ignore it for an earlier one.
		x.session.calls.tangle()
	default:
		x.session.calls.listEvents.add(x.d.fingerprint(bytes.TrimSpace(id)))
	}
}

// turnsIntoGET reports whether a client follows a redirect without its request, and takes the response for the answer.
func turnsIntoGET(status int) bool {
	return status == http.StatusMovedPermanently || status == http.StatusFound || status == http.StatusSeeOther
}

// vouches reports whether every client would take an answer with this spelling, on this exchange, for the call's.
func (x *exchange) vouches(c call, spelling uint64) bool {
	switch {
	case c.spelling != spelling || x.ambiguous || *x.d.unseenAt(x.server) >= c.exchange:
		return false
	case c.exchange == x.serial:
		return !x.twin.upset()
	}
	// Python's client takes any answer on a request's stream for that request's, whatever its id.
	return !c.confined && !x.mayDefine && !x.session.calls.tangled && x.requestIsClear() && x.readers[wire.Request] == nil
}

// findCall returns the place of the call that best fits an answer, or -1.
func (x *exchange) findCall(spelling uint64) int {
	best, bestRank := -1, 0
	for i, c := range x.session.calls.known {
		if !x.vouches(c, spelling) {
			continue
		}
		rank := 1
		if c.exchange == x.serial {
			rank += 2
		}
		if !c.answered {
			rank++
		}
		if rank > bestRank {
			best = i
			bestRank = rank
		}
	}
	return best
}

// answersCall settles the call that a message answers, and reports whether there is one.
func (x *exchange) answersCall(m *message) bool {
	if x.session == nil || len(x.session.calls.known) == 0 || !m.has(result) && !m.has(failure) {
		return false
	}
	spelling, ok := x.d.spelling(m)
	if !ok {
		return false
	}
	i := x.findCall(spelling)
	if i < 0 {
		return false
	}
	c := &x.session.calls
	switch {
	case c.known[i].answered:
		// Only a resumed stream, or a second reading of one body, has cause to bring an answer again.
		if x.resumed || x.raw != nil {
			return true
		}
		c.drop(func(known call) bool { return known.answered && known.spelling == spelling })
		return false
	case m.resemblesDefinitions():
		c.known[i].answered = true
	default:
		c.known = slices.Delete(c.known, i, i+1)
	}
	return true
}

// resemblesDefinitions reports whether a result has a member that would be observed in the answer to a list request or a handshake.
func (m *message) resemblesDefinitions() bool {
	return m.has(tools) || m.has(prompts) || m.has(instructions) || m.has(agreedProtocol) || m.has(supportedVersions)
}
