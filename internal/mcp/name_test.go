package mcp

import (
	"strings"
	"testing"
)

func TestServerName(t *testing.T) {
	const key = "k3y4567890abcdefghijk"
	hidden := shortDigest(key)
	for _, c := range [][3]string{
		{"Files.Example:80", "/Mcp/?key=SECRET#x", "files.example/Mcp"},
		{"files.example.:443", "/", "files.example"},
		{"files.example.:8080", "//a/./b//", "files.example:8080/a/b"},
		{"[2001:DB8::80]", "/mcp", "[2001:db8::80]/mcp"},
		{"user:SECRET@h", "/mcp;jsessionid=SECRET/v1", "h/mcp/v1"},
		{"proxy", "https://user:SECRET@h:8443?SECRET", "h:8443"},
		{"h", "/fetch/http://other/x", "h/fetch/http:/other/x"},
		{"h", "/%6dcp%3Fkey%3DSECRET", "h/mcp"},
		{"h", "/s/" + key + "/mcp", "h/s/" + hidden + "/mcp"},
		{"h", "/s/%6b%33" + key[2:], "h/s/" + hidden},
		{"h", "/token=SECRET", "h/" + shortDigest("token=SECRET")},
		{"h", "/a-long-name-without-any-digit/k3y4567890abcdefghi", "h/a-long-name-without-any-digit/k3y4567890abcdefghi"},
		{"h\x1b", "/a%0A%2Fb\xff", "h%1B/a%0A%2Fb%FF"},
	} {
		if got := locate(c[0], c[1]).name(); got != c[2] {
			t.Errorf("%q %q is named %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func FuzzServerName(f *testing.F) {
	f.Add("h:80", "/a/%2e%2e/b;c", "../d")
	f.Fuzz(func(t *testing.T, host, target, reference string) {
		l := locate(host, target+"?SECRET")
		next, _ := l.resolve(reference)
		for _, name := range []string{l.name(), next.name()} {
			leaked := strings.Contains(name, "SECRET") && !strings.Contains(unescape(host+target+reference), "SECRET")
			if leaked || len(name) > maxName+16 || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == '?' }) {
				t.Errorf("name %q", name)
			}
		}
	})
}

func TestAConnectionKeepsNoLongPath(t *testing.T) {
	p := newTap(t)
	c := p.dial().ask(post("/"+strings.Repeat("a", 100<<10), askTools(1))).answer(ok(listing(1, toolsA)))
	if kept := len(c.stream.(*framing).connection.named.path); len(p.listings) != 1 || kept > maxName {
		t.Errorf("%d listings, and %d bytes of the path are kept", len(p.listings), kept)
	}
}
