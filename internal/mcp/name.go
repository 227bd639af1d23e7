package mcp

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"unicode"

	"mcptap/internal/servername"
)

const (
	// minKeyLength is the length from which a path segment with letters and digits may be a key.
	minKeyLength = 20
	maxName      = 512
)

// location is where a request went, and may hold secrets.
type location struct {
	host, path, query string
}

// locate reads a request target, which a client sends to a forward proxy as an absolute URI.
func locate(host, target string) location {
	target, _, _ = strings.Cut(target, "#")
	target, query, _ := strings.Cut(target, "?")
	if _, rest, absolute := strings.Cut(target, "://"); absolute && !strings.HasPrefix(target, "/") {
		host, target, _ = strings.Cut(rest, "/")
		target = "/" + target
	}
	return location{host, target, query}
}

// resolve follows a reference from a Location field or an endpoint event.
func (l location) resolve(reference string) (location, bool) {
	base := url.URL{Scheme: "http", Host: l.host, Path: unescape(l.path), RawPath: l.path, RawQuery: l.query}
	u, err := base.Parse(strings.TrimSpace(reference))
	if err != nil {
		return location{}, false
	}
	return location{u.Host, u.EscapedPath(), u.RawQuery}, true
}

// name returns host[:port]/path as the first release did, from which a hider makes the name that leaves the decoder.
func (l location) name() string {
	var segments strings.Builder
	for segment := range strings.SplitSeq(l.path, "/") {
		segments.WriteByte('/')
		segments.WriteString(redact(segment))
	}
	name := hostName(l.host) + strings.TrimSuffix(path.Clean(segments.String()), "/")
	if len(name) > maxName {
		name = name[:maxName] + shortDigest(name)
	}
	return name
}

// place is the part of a location that names a server.
type place struct{ host, path string }

// naming is a place and its name.
type naming struct {
	place
	name string
}

// serverName returns a location's name, or the server's address in place of a missing host.
func (c *connection) serverName(l location, server netip.AddrPort) string {
	if l.host == "" {
		l.host = server.String()
	}
	switch {
	case c.name != "" && c.named == place{l.host, l.path}:
		return c.name
	case len(l.host)+len(l.path) > maxName: // No budget covers what a connection remembers.
		return l.name()
	}
	known, ok := c.d.names.Get(place{l.host, l.path})
	if !ok {
		known = naming{place{strings.Clone(l.host), strings.Clone(l.path)}, l.name()}
		// A place that its name does not spell out may hold a long key, and goes with its connection.
		if len(known.name) == len(l.host)+len(l.path) && strings.HasSuffix(known.name, l.path) {
			c.d.names.Add(known.place, known)
		}
	}
	c.named, c.name = known.place, known.name
	return c.name
}

func hostName(authority string) string {
	host := strings.ToLower(authority[strings.LastIndexByte(authority, '@')+1:])
	if end := strings.IndexAny(host, "/?#; "); end >= 0 {
		host = host[:end]
	}
	for _, implied := range []string{":80", ":443", ":", "."} {
		host = strings.TrimSuffix(host, implied)
	}
	return printable(strings.Replace(host, ".:", ":", 1))
}

// redact drops a path segment's parameters, and replaces it with a digest if it is a long key.
func redact(segment string) string {
	segment = unescape(segment)
	if end := strings.IndexAny(segment, ";?#"); end >= 0 {
		segment = segment[:end]
	}
	mixed := len(segment) >= minKeyLength && strings.ContainsFunc(segment, unicode.IsLetter) && strings.ContainsFunc(segment, unicode.IsDigit)
	// A URL must not pose as the hidden name of another.
	if mixed || strings.Contains(segment, "=") || servername.IsMark(segment) {
		return shortDigest(segment)
	}
	return printable(segment)
}

func shortDigest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return "~" + hex.EncodeToString(sum[:6])
}

func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

func printable(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' || r == '/' }) {
		return url.PathEscape(s)
	}
	return s
}

// forwardedClient returns the first address in an X-Forwarded-For, X-Real-IP or Forwarded field, without its port.
func forwardedClient(field string) string {
	first, _, _ := strings.Cut(field, ",")
	if _, rest, ok := strings.Cut(strings.ToLower(first), "for="); ok {
		first, _, _ = strings.Cut(rest, ";")
	}
	first = strings.Trim(first, `" `)
	if address, err := netip.ParseAddrPort(first); err == nil {
		return address.Addr().String()
	}
	return first
}
