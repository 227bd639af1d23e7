package proxy

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"mcptap/internal/must"
)

func withOrigins(origins ...string) (*Proxy, error) {
	return New(Config{Upstream: "https://mcp.example/mcp", AllowedOrigins: origins}, nil, nil, zerolog.Nop())
}

// overNetwork makes a request that came to an address other than loopback, where any Host passes.
func overNetwork(method, host string, header http.Header) *http.Request {
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)})
	r := httptest.NewRequestWithContext(ctx, method, "/mcp", nil)
	r.Host = host
	r.Header = header
	return r
}

func TestOnlyAllowedPagesReachTheUpstream(t *testing.T) {
	p := must.Get(withOrigins("HTTPS://App.Example:443/", "http://localhost:6274", "vscode-file://vscode-app"))
	const local = "localhost:9628"
	origin := func(values ...string) http.Header { return http.Header{"Origin": values} }
	for name, c := range map[string]struct {
		host   string
		header http.Header
		passes bool
	}{
		"no browser":            {local, http.Header{}, true},
		"listed":                {local, origin("https://app.example"), true},
		"listed on loopback":    {local, origin("http://localhost:6274"), true},
		"an editor":             {local, origin("vscode-file://vscode-app"), true},
		"its own":               {local, origin("http://" + local), true},
		"its own address":       {"[::1]:9628", origin("http://[::1]:9628"), true},
		"the address bar":       {local, http.Header{"Sec-Fetch-Site": {"none"}}, true},
		"a listed page's link":  {local, http.Header{"Sec-Fetch-Site": {"cross-site"}, "Referer": {"https://app.example/a"}}, true},
		"foreign":               {local, origin("https://page.example"), false},
		"another scheme":        {local, origin("http://app.example"), false},
		"a longer name":         {local, origin("https://app.example.page.example"), false},
		"another loopback port": {local, origin("http://localhost:3000"), false},
		"null":                  {local, origin("null"), false},
		"empty":                 {local, origin(""), false},
		"two":                   {local, origin("https://app.example", "https://page.example"), false},
		"rebound":               {"page.example:9628", origin("http://page.example:9628"), false},
		"an image":              {local, http.Header{"Sec-Fetch-Site": {"cross-site"}}, false},
		"a neighbour's frame":   {local, http.Header{"Sec-Fetch-Site": {"same-site"}, "Referer": {"http://localhost:3000/"}}, false},
	} {
		want := http.StatusForbidden
		if c.passes {
			want = 0
		}
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodDelete, http.MethodOptions} {
			if status, _ := p.check(overNetwork(method, c.host, c.header)); status != want {
				t.Errorf("%s, %s: status %d, want %d", name, method, status, want)
			}
		}
	}
}

func TestAnAllowedOriginMustBeOneOrigin(t *testing.T) {
	for _, bad := range []string{"*", "null", "app.example", "localhost:6274", "https://*.example", "https://app.example/a", "https://me@app.example"} {
		if _, err := withOrigins(bad); err == nil || !strings.Contains(err.Error(), "--allowed-origins") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}

func FuzzAnAllowedOriginIsSpeltOut(f *testing.F) {
	f.Add("https://app.example")
	f.Add("https://app.example@page.example")
	p := must.Get(withOrigins("https://app.example"))
	f.Fuzz(func(t *testing.T, origin string) {
		passes := p.allowsOrigin(overNetwork(http.MethodPost, "proxy.example", http.Header{"Origin": {origin}}))
		rest, spelt := strings.CutPrefix(strings.ToLower(origin), "https://app.example")
		if passes && (!spelt || strings.Trim(rest, ":43/") != "") {
			t.Errorf("%q passes", origin)
		}
	})
}
