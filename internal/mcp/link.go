package mcp

import (
	"slices"
	"strings"
	"time"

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

// redirect lets the request that follows one keep the server of the first.
type redirect struct {
	session  *session
	certain  bool
	query    string
	until    time.Time
	requests []*request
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
	moved := len(x.endpoints) > 0
	for _, key := range x.endpointKeys(to) {
		other, taken := x.d.endpoints[key]
		if other == x {
			continue
		}
		// The requests of one stream's client may now be counted in another's session.
		if moved || taken && other.session != x.session {
			x.session.calls.tangle()
		}
		if taken && other.session.server != x.session.server {
			continue
		}
		if taken && other.session != x.session {
			other.session.calls.tangle()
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
