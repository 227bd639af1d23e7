package mcp

import (
	"encoding/base64"
	"net/netip"
	"slices"
	"strings"
	"time"

	"mcptap/internal/capture"
	"mcptap/internal/wire"
)

const (
	// redirectLife is how long a client may take to follow a redirect.
	redirectLife = 10 * time.Minute
	maxRedirects = 64
	// maxEndpoints bounds the keys under which one stream can be found.
	maxEndpoints = 8
	// minToken is the length from which a query is taken to be unique to a session.
	minToken = 16
)

// identity holds what a request says of its server and session, credentials among it.
type identity struct {
	method, wireID, protocol         string
	location                         location
	credential, forwarded, userAgent string
	acceptEncoding                   string
	proxied                          netip.Addr
	// streams is set when the client accepts events, as every Streamable HTTP client does.
	streams, resumed, redirected bool
	// webSocket is set when the client offers MCP as a subprotocol, which some go on to speak unconfirmed.
	webSocket bool
	// name is the server's, when something other than the location decides it.
	name string
	// nameless is set when the server cannot be told, so that its messages give only blind spots.
	nameless, withheld bool

	session *session
	// claimed is what the client said of itself in this very exchange.
	claimed   client
	endpoints []digest
}

// redirect lets the request that follows one keep the server of the first.
type redirect struct {
	session  *session
	certain  bool
	query    string
	until    time.Time
	requests []*request
}

func (x *exchange) remember(h *wire.Head) {
	x.method, x.wireID, x.location = h.Method, h.Session, locate(h.Host, h.Target)
	x.credential, x.forwarded, x.userAgent, x.acceptEncoding = h.Credential, h.Forwarded, h.UserAgent, h.AcceptEncoding
	if protocol := h.Protocol[:min(len(h.Protocol), maxLabel)]; protocol != "" {
		if protocol != x.d.protocol {
			x.d.protocol = strings.Clone(protocol)
		}
		x.protocol = x.d.protocol
	}
	x.streams = containsFold(h.Accept, "event-stream")
	x.webSocket = h.Upgrade != "" && containsFold(h.Subprotocol, "mcp")
	x.resumed = h.LastEventID != ""
}

// link reports whether the server itself sent the client here, and if so keeps the name that the client began with.
func (x *exchange) link(h *wire.Head) bool {
	if x.d.redirects.Len() > 0 && x.followRedirect() {
		return true
	}
	// No endpoint event may capture the requests of a Streamable HTTP client, unless it knows their query.
	if len(x.d.endpoints) == 0 || h.Method != "POST" || h.Session != "" || x.streams && x.location.query == "" {
		return false
	}
	for _, key := range x.endpointKeys(x.location) {
		if stream, ok := x.d.endpoints[key]; ok {
			x.join(stream.session)
			return true
		}
	}
	return false
}

func (x *exchange) followRedirect() bool {
	key := digestOf(x.c.serverName(x.location, x.server), x.clientAddress())
	pending, _ := x.d.redirects.Peek(key)
	next := slices.IndexFunc(pending, func(r redirect) bool { return x.d.now.Before(r.until) })
	if next < 0 || next == len(pending)-1 {
		x.d.redirects.Remove(key)
	} else {
		x.d.redirects.Add(key, pending[next+1:])
	}
	if next < 0 {
		return false
	}
	first := pending[next]
	x.name = first.session.server
	switch {
	case first.session.source == FromEndpoint:
		x.join(first.session)
	case x.wireID == "":
		x.join(x.sessionOfClient(x.name, first.query))
	}
	for _, r := range first.requests {
		x.d.settle(r)
	}
	return first.certain
}

// clientAddress looks through the proxies that name their client.
func (x *exchange) clientAddress() string {
	switch {
	case x.forwarded != "":
		return forwardedClient(x.forwarded)
	case x.proxied.IsValid():
		return x.proxied.String()
	default:
		return x.client.Addr().String()
	}
}

// identify finds the exchange's session.
func (x *exchange) identify() {
	if x.session == nil {
		x.join(x.findSession())
	}
}

func (x *exchange) findSession() *session {
	switch {
	case x.lined:
		return x.d.sessions.get(sessionKey{x.name, digestOf(x.position())}, FromProcess)
	case x.missing != "":
		x.name = x.inferName()
	case x.name == "":
		x.name = x.c.serverName(x.location, x.server)
	}
	if x.wireID == "" {
		return x.derivedSession(x.name)
	}
	return x.d.sessions.get(sessionKey{x.name, x.c.sessionID(x.wireID)}, FromHeader)
}

// noteServer remembers that an address serves MCP, and under which name.
func (x *exchange) noteServer() {
	names, _ := x.d.servers.Get(x.server)
	if x.missing == "" && !slices.Contains(names, x.session.server) {
		names = appendBounded(names, x.session.server)
	}
	x.d.servers.Add(x.server, names)
}

// atKnownServer reports whether the request's URL has served MCP from this address.
func (x *exchange) atKnownServer() bool {
	names, known := x.d.servers.Peek(x.server)
	return known && slices.Contains(names, x.c.serverName(x.location, x.server))
}

// inferName names the server of a response whose request was not seen, and sets nameless when a wrong name would pass for drift.
func (x *exchange) inferName() string {
	x.nameless = false
	if x.missing != capture.Gap && !x.c.http.HeardRequests() {
		return x.server.String()
	}
	names, _ := x.d.servers.Get(x.server)
	if x.wireID != "" {
		id := digestOf(x.wireID)
		owners := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return x.d.sessions.find(sessionKey{name, id}) == nil })
		if len(owners) == 1 {
			return owners[0]
		}
	}
	if len(names) == 1 && !x.c.strangers {
		return names[0]
	}
	x.nameless = x.missing == capture.Gap
	return x.server.String()
}

// distrustName follows a handshake whose request was not seen, which may have been the first with another server at this address.
func (x *exchange) distrustName() {
	if x.missing == capture.Gap {
		x.c.strangers, x.nameless = true, true
	}
}

func (x *exchange) derivedSession(server string) *session {
	return x.sessionOfClient(server, x.location.query)
}

func (x *exchange) sessionOfClient(server, query string) *session {
	credential := x.credential
	// A password can be guessed from any digest of it, so only the user counts.
	if scheme, encoded, _ := strings.Cut(credential, " "); strings.EqualFold(scheme, "basic") {
		pair, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
		credential, _, _ = strings.Cut(string(pair), ":")
	}
	return x.d.sessions.get(sessionKey{server, digestOf(server, x.clientAddress(), x.userAgent, credential, query)}, FromClient)
}

// join moves the exchange and its requests to a session.
func (x *exchange) join(s *session) {
	s.open++
	if old := x.session; old != nil {
		for _, r := range x.requests {
			old.untrack(r)
			s.track(r)
		}
		x.d.sessions.release(old)
		if x.c.last == old {
			x.c.last = s
		}
	}
	if x.session = s; x.claimed.name != "" {
		s.client = x.claimed
	}
}

func (x *exchange) leave() {
	for _, key := range x.endpoints {
		x.dropEndpoint(key)
	}
	s := x.session
	x.d.sessions.release(s)
	if x.method == "DELETE" && x.status/100 == 2 && s.source == FromHeader {
		x.d.sessions.forget(s)
	}
}

// follow acts on the session id and the redirect in a response's head.
func (x *exchange) follow(h *wire.Head) {
	switch old := x.session; {
	case h.Session == "" || h.Session == x.wireID:
	case old == nil:
		x.wireID = h.Session
	case x.missing != "":
		x.wireID = h.Session
		x.join(x.findSession())
	case old.source == FromClient:
		x.join(x.d.sessions.get(sessionKey{old.server, x.c.sessionID(h.Session)}, FromHeader))
		if !slices.ContainsFunc(x.requests, (*request).isHandshake) {
			x.inherit(x.session, old)
		}
	case old.source == FromHeader:
		// Some clients adopt a new id from any response, and go on as before.
		x.inherit(x.d.sessions.get(sessionKey{old.server, digestOf(h.Session)}, FromHeader), old)
	}
	if h.Status/100 == 3 && h.Location != "" && x.missing == "" && (x.standing == certain || x.streams || x.rpc) {
		x.noteRedirect(h.Location)
	}
}

func (x *exchange) inherit(heir, old *session) {
	if heir.claim.at.IsZero() && !old.claim.at.IsZero() {
		heir.client = old.client
		x.d.sessions.note(heir, old.claim)
	}
}

func (x *exchange) noteRedirect(reference string) {
	x.identify()
	to, ok := x.location.resolve(reference)
	name := to.name()
	if ok && name == x.session.server && x.session.source != FromEndpoint {
		return
	}
	x.redirected = true
	for _, r := range x.requests {
		r.redirected = true
	}
	key := digestOf(name, x.clientAddress())
	pending, _ := x.d.redirects.Peek(key)
	next := redirect{x.session, x.standing == certain, strings.Clone(x.location.query[:min(len(x.location.query), maxLabel)]), x.d.now.Add(redirectLife), x.requests}
	x.d.redirects.Add(key, append(pending[max(0, len(pending)+1-maxRedirects):], next))
}

// endpoint joins the POSTs of an HTTP+SSE client to this stream, whose URL stays the name of the server.
func (x *exchange) endpoint(reference string) {
	to, ok := x.location.resolve(reference)
	if !ok || x.method != "GET" || x.wireID != "" && x.standing == certain && len(x.endpoints) == 0 {
		return
	}
	x.confirm()
	if token := endpointToken(to); len(x.endpoints) == 0 && token != "" {
		x.join(x.d.sessions.get(sessionKey{x.session.server, digestOf(token)}, FromEndpoint))
	}
	for _, key := range x.endpointKeys(to) {
		if other, taken := x.d.endpoints[key]; taken && (other == x || other.session.server != x.session.server) {
			continue
		}
		if len(x.endpoints) == maxEndpoints {
			x.dropEndpoint(x.endpoints[0])
			x.endpoints = slices.Delete(x.endpoints, 0, 1)
		}
		x.d.endpoints[key], x.endpoints = x, append(x.endpoints, key)
	}
}

func (x *exchange) dropEndpoint(key digest) {
	if x.d.endpoints[key] == x {
		delete(x.d.endpoints, key)
	}
}

// endpointKeys also returns a key without host and path, which a proxy may rewrite.
func (x *exchange) endpointKeys(l location) []digest {
	query := unescape(l.query)
	keys := []digest{digestOf(x.c.serverName(l, x.server), query)}
	if len(query) >= minToken {
		keys = append(keys, digestOf(x.server.String(), "", query))
	}
	return keys
}

// endpointToken returns the session id in an endpoint, or "" for one that all clients share.
func endpointToken(l location) string {
	for parameter := range strings.SplitSeq(l.query, "&") {
		if name, value, _ := strings.Cut(parameter, "="); containsFold(name, "session") && value != "" {
			return unescape(value)
		}
	}
	if l.query == "" && !strings.ContainsAny(l.path, "0123456789") {
		return ""
	}
	return l.path + "?" + l.query
}
