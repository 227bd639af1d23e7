package secret

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// URL is an address whose user, password, path or query may be a credential.
type URL string

// Reveal returns the URL as it was given, which is only for connecting and for hashing.
func (u URL) Reveal() string { return string(u) }

// String shows the scheme, the host, the port, and the path as far as it is plain words.
func (u URL) String() string {
	parsed, err := url.Parse(string(u))
	if err != nil || u.hostInDoubt() {
		return Hidden
	}
	origin := url.URL{Scheme: parsed.Scheme, Host: parsed.Host}
	if parsed.Host == "" && u != "" && !strings.HasPrefix(string(u), "/") {
		return Hidden
	}
	return origin.String() + showPath(parsed.EscapedPath())
}

// Format prints String under every verb.
func (u URL) Format(f fmt.State, verb rune) { format(f, verb, u) }

// MarshalText gives String to every encoder.
func (u URL) MarshalText() ([]byte, error) { return []byte(u.String()), nil }

// lateAt matches an @ after the host, unless it starts a segment as an npm scope does.
var lateAt = regexp.MustCompile(`//[^/?#]*([?#].*@|/.*[^/]@)`)

// hostInDoubt reports whether an unescaped /, ? or # in a credential may have made its start pass for the host.
func (u URL) hostInDoubt() bool { return lateAt.MatchString(string(u)) }

// secrets returns the parts that String leaves out, both as they are sent and as a server decodes them.
func (u URL) secrets() []string {
	parsed, err := url.Parse(string(u))
	if err != nil {
		return []string{string(u)}
	}
	found := userSecrets(parsed.User, u.String())
	if u.hostInDoubt() {
		found = append(found, parsed.Hostname(), parsed.Port())
	}
	_, path := cutWords(parsed.EscapedPath())
	escaped := append(strings.Split(path, "/"), querySecrets(parsed.RawQuery)...)
	for _, part := range escaped {
		// A bad escape gives no text, and a server cannot decode it either.
		inPath, _ := url.PathUnescape(part)
		inQuery, _ := url.QueryUnescape(part)
		found = append(found, part, inPath, inQuery)
	}
	return found
}

func userSecrets(user *url.Userinfo, shown string) []string {
	if user == nil {
		return nil
	}
	password, _ := user.Password()
	basic := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
	// The user elastic is no secret at elastic.example, whose name an error needs.
	if strings.Contains(shown, user.Username()) {
		return []string{password, basic}
	}
	return []string{user.Username(), password, basic}
}

func querySecrets(query string) []string {
	var found []string
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		found = append(found, value)
		if value == "" || !isPlain(name) {
			found = append(found, name)
		}
	}
	return found
}
