package proxy

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// parseOrigin reads SCHEME://HOST[:PORT]. A sandboxed page's null is no origin.
func parseOrigin(text string) (*url.URL, bool) {
	u, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || u.Scheme == "" || u.Hostname() == "" {
		return nil, false
	}
	return u, u.User == nil && u.Path == "" && !strings.ContainsAny(text, "*?#")
}

// origins returns the allowed origins in the form of originOf.
func (c *Config) origins() ([]string, error) {
	var origins []string
	for _, text := range c.AllowedOrigins {
		origin, ok := parseOrigin(text)
		if !ok {
			return nil, errors.New("--allowed-origins takes origins such as https://app.example.com, with no path, wildcard or null")
		}
		origins = append(origins, originOf(origin))
	}
	return origins, nil
}

// allowsOrigin keeps other sites' pages from using the upstream's key, and this host's place in the network.
func (p *Proxy) allowsOrigin(r *http.Request) bool {
	fields := r.Header.Values("Origin")
	if len(fields) == 0 {
		return p.allowsSite(r)
	}
	origin, ok := parseOrigin(fields[0])
	if !ok || len(fields) > 1 {
		return false
	}
	// A page that rebinds its name also matches the Host, so that must be a name that the proxy knows.
	own := strings.EqualFold(origin.Host, r.Host) && p.knowsHost(r)
	return own || slices.Contains(p.origins, originOf(origin))
}

// allowsSite judges a request with no Origin, which a browser also sends for an image, a frame or a link.
func (p *Proxy) allowsSite(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	if site != "cross-site" && site != "same-site" {
		return true
	}
	page, err := url.Parse(r.Referer())
	return err == nil && slices.Contains(p.origins, originOf(page))
}
