package mcp

import (
	"encoding/base64"
	"net/netip"
	"slices"
	"strings"

	"mcptap/internal/capture"
	"mcptap/internal/wire"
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
	twin    twin
	// claimed is what the client said of itself in this very exchange.
	claimed   client
	endpoints []digest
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
	x.d.claimRestored(x.name)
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
	// A malformed head shows that requests are mirrored, and must not move the answer to a name with no baseline.
	if x.missing != capture.Gap && !x.missing.ServersFault() && !x.c.http.HeardRequests() {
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
	// So can a short key in the name.
	id := digestOf(x.d.observer.name(server), x.clientAddress(), x.userAgent, credential, query)
	return x.d.sessions.get(sessionKey{server, id}, FromClient)
}

// join moves the exchange and its requests to a session.
func (x *exchange) join(s *session) {
	s.open++
	if old := x.session; old != nil {
		for _, r := range x.requests {
			old.untrack(r)
			s.track(r, x.d.now)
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
	if x.mayDefine && x.session != nil && turnsIntoGET(h.Status) {
		x.session.calls.tangle()
	}
	if h.Status/100 == 3 && h.Location != "" && x.missing == "" && (x.standing == certain || x.streams || x.rpc) {
		x.noteRedirect(h.Location)
	}
}

func (x *exchange) inherit(heir, old *session) {
	x.splitCalls(heir, old)
	if heir.claim.at.IsZero() && !old.claim.at.IsZero() {
		heir.client = old.client
		x.d.sessions.note(heir, old.claim)
	}
}
