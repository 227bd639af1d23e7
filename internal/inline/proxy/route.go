package proxy

import (
	"cmp"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// check returns the status with which to turn a request away, or zero.
func (p *Proxy) check(r *http.Request) (status int, why string) {
	climbs := func(segment string) bool { return segment == ".." || strings.HasPrefix(segment, "..;") }
	switch {
	case r.Method == http.MethodConnect || r.URL.IsAbs() || !strings.HasPrefix(r.URL.Path, "/") || strings.HasPrefix(r.URL.Path, "//"):
		return http.StatusBadRequest, "this is no forward proxy; send a path"
	case slices.ContainsFunc(strings.FieldsFunc(r.URL.Path, func(c rune) bool { return c == '/' || c == '\\' }), climbs):
		return http.StatusBadRequest, "a path must not climb"
	case !p.answersTo(r):
		return http.StatusForbidden, "the Host is not one of this proxy's; see --allowed-hosts"
	case !p.allowsOrigin(r):
		return http.StatusForbidden, "this web page's origin may not use the proxy; see --allowed-origins"
	}
	return 0, ""
}

// answersTo stops DNS rebinding, which the upstream cannot once the Host is its own.
func (p *Proxy) answersTo(r *http.Request) bool {
	if p.knowsHost(r) {
		return true
	}
	// A certificate proves the name, and across a network the proxy cannot know its names unless it is told.
	dialled, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return len(p.cfg.AllowedHosts) == 0 && (r.TLS != nil || dialled != nil && !dialled.IP.IsLoopback())
}

// knowsHost reports whether the Host is one that nobody else's DNS can point here.
func (p *Proxy) knowsHost(r *http.Request) bool {
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
	if host == "localhost" || slices.ContainsFunc(p.cfg.AllowedHosts, func(allowed string) bool { return strings.EqualFold(allowed, host) }) {
		return true
	}
	_, err := netip.ParseAddr(host)
	return err == nil
}

// rewrite keeps the client's path, so that HTTP+SSE endpoints and OAuth discovery work, and takes / for the upstream's own.
func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	to, up := r.Out.URL, p.upstream
	to.Scheme, to.Host, to.RawQuery, r.Out.Host = up.Scheme, up.Host, r.In.URL.RawQuery, ""
	if to.Path == "/" {
		to.Path, to.RawPath = up.Path, up.RawPath
	}
	if up.RawQuery != "" && strings.TrimSuffix(to.Path, "/") == strings.TrimSuffix(up.Path, "/") && !strings.Contains(to.RawQuery, up.RawQuery) {
		to.RawQuery = strings.TrimSuffix(up.RawQuery+"&"+to.RawQuery, "&")
	}
	// A tunnel would carry messages unread, and one of h2c any request at all.
	if p.guard != nil || !strings.EqualFold(r.Out.Header.Get("Upgrade"), "websocket") {
		r.Out.Header.Del("Upgrade")
		r.Out.Header.Del("Connection")
	}
}

// localise returns a reference that leads to the upstream's origin as one that leads to the proxy, and false for one that leaves both.
func (p *Proxy) localise(reference, ownHost string) (string, bool) {
	u, err := url.Parse(strings.ReplaceAll(strings.TrimSpace(reference), `\`, "/"))
	switch {
	case err != nil:
		return reference, false
	case u.Scheme == "" && u.Host == "":
		return reference, !strings.HasPrefix(u.Path, "//")
	case originOf(p.upstream.ResolveReference(u)) == originOf(p.upstream) && !strings.HasPrefix(u.Path, "//"):
		u.Scheme, u.Host, u.User, u.Path = "", "", nil, cmp.Or(u.Path, "/")
		return u.String(), true
	}
	return reference, strings.EqualFold(u.Host, ownHost)
}

func originOf(u *url.URL) string {
	port := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	return u.Scheme + "://" + strings.ToLower(u.Hostname()) + ":" + cmp.Or(u.Port(), port)
}
