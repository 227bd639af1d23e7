package secret_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/url"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"go.yaml.in/yaml/v3"

	"mcptap/internal/must"
	"mcptap/internal/secret"
)

func TestNoWayOfPrintingShowsASecret(t *testing.T) {
	settings := struct {
		Token   secret.Text
		URLs    []secret.URL
		Command secret.Argument
	}{"KEY1", []secret.URL{"https://a.example/?k=KEY1"}, "K=KEY1"}
	var out strings.Builder
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d", "%x"} {
		fmt.Fprintf(&out, verb+"\n", settings)
	}
	out.Write(must.Get(json.Marshal(settings)))
	out.Write(must.Get(yaml.Marshal(settings)))
	logger := zerolog.New(&out)
	logger.Info().Any("settings", settings).Stringer("token", settings.Token).Send()
	if strings.Contains(out.String(), "KEY1") || strings.Contains(out.String(), fmt.Sprintf("%x", "KEY1")) {
		t.Error(out.String())
	}
}

func TestAURLShowsItsOriginAndItsWords(t *testing.T) {
	for given, want := range map[secret.URL]string{
		"": "",
		"https://splunk.example:8088/services/collector": "https://splunk.example:8088/services/collector",
		"http://[::1]:80/api/v1/.well-known/":            "http://[::1]:80/api/v1/.well-known/",
		"https://me:pw@a.example/mcp?key=abc#abc":        "https://a.example/mcp",
		"https://a.example/receiver/s3cret/mcp":          "https://a.example/receiver/[hidden]",
		"https://a.example/123456":                       "https://a.example/[hidden]",
		"https://a.example/Secret":                       "https://a.example/[hidden]",
		"https://a.example/qzxwvkjh":                     "https://a.example/[hidden]",
		"https://a.example/abadecafebabeface":            "https://a.example/[hidden]",
		"https://a.example/me:pw":                        "https://a.example/[hidden]",
		"https://a.example/mcp;key":                      "https://a.example/[hidden]",
		"https://a.example/aB3/de/F+g=":                  "https://a.example/[hidden]",
		"https://a.example/@scope/mcp":                   "https://a.example/[hidden]",
		"/login?next=abc":                                "/login",
		"me:pw@proxy.example:3128":                       "[hidden]",
		"a.example/mcp":                                  "[hidden]",
		"https://me:p/w@a.example":                       "[hidden]",
		"https://me:12/34@a.example":                     "[hidden]",
		"https://tok#en@a.example":                       "[hidden]",
	} {
		if got := given.String(); got != want {
			t.Errorf("%s shows as %s, want %s", given.Reveal(), got, want)
		}
	}
}

func TestAnArgumentShowsItsFirstWords(t *testing.T) {
	for given, want := range map[secret.Argument]string{
		"npx":                       "npx",
		"/usr/local/bin/mcp-server": "/usr/local/bin/mcp-server",
		"./bin/server.js":           "./bin/server.js",
		"npx server --token abc":    "npx [hidden]",
		"--hec-url https://a":       "--hec-url [hidden]",
		"key=abc":                   "key=[hidden]",
		"API_KEY=abc":               "[hidden]",
		"https://me:pw@a.example":   "[hidden]",
		"sk-4f9a":                   "[hidden]",
	} {
		if got := given.String(); got != want {
			t.Errorf("%s shows as %s, want %s", string(given), got, want)
		}
	}
}

func TestAnEchoIsScrubbed(t *testing.T) {
	// The credential is id:0pen-sesame in base64.
	scrubber := secret.NewScrubber("aWQ6MHBlbi1zZXNhbWU=", "https://elastic:p%26ss@elastic.example/in/Path0123456789?token=a%2Fb+c&v=1&Bare")
	for echo, want := range map[string]string{
		"ApiKey aWQ6MHBlbi1zZXNhbWU= is bad":   "ApiKey [hidden] is bad",
		"wrong password 0pen-sesame":           "wrong password [hidden]",
		"Basic ZWxhc3RpYzpwJnNz":               "Basic [hidden]",
		`p&ss p%26ss p&amp;ss p\u0026ss`:       "[hidden] [hidden] [hidden] [hidden]",
		"no /in/Path0123456789?token=a%2fb+c":  "no /in/[hidden]?token=[hidden]",
		"no /in/path01234...":                  "no /in/[hidden]...",
		`a/b c, a\/b c, Bare`:                  "[hidden], [hidden], [hidden]",
		"elastic.example answers 401 for ?v=1": "elastic.example answers 401 for ?v=[hidden]",
	} {
		if got := scrubber.Scrub(echo); got != want {
			t.Errorf("%s becomes %s, want %s", echo, got, want)
		}
	}
}

func TestALibraryDoesNotQuoteItsPeer(t *testing.T) {
	err := secret.NewScrubber("").Error(fmt.Errorf("%w: malformed line %q", io.ErrUnexpectedEOF, "an argument"))
	if err.Error() != "unexpected EOF: malformed line [hidden]" || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
	var out strings.Builder
	log.New(secret.LibraryLog{To: &out}, "", 0).Printf("a response starting with %q", "GET /?key")
	if out.String() != "a response starting with [hidden]\n" {
		t.Errorf("got %q", &out)
	}
}

func FuzzAKeyIsNeitherShownNorEchoed(f *testing.F) {
	f.Add("", "")
	f.Add("a/b?c#", "@d&e=\xff\"")
	f.Fuzz(func(t *testing.T, before, after string) {
		const mark = "K3Y"
		if strings.Contains(before+" "+after, mark) {
			t.Skip("only the key may hold the mark")
		}
		key := before + "0" + mark + after
		for _, u := range []url.URL{{User: url.User(key)}, {User: url.UserPassword("me", key)}, {Path: "/" + key}, {RawQuery: "k=" + url.QueryEscape(key)}} {
			u.Scheme = "https"
			u.Host = "a.example"
			given := secret.URL(u.String())
			echo := secret.NewScrubber("", given).Scrub(key + " " + url.QueryEscape(key))
			if all := fmt.Sprint(given, secret.Argument(key), echo); strings.Contains(all, mark) {
				t.Errorf("%s gives %s", given.Reveal(), all)
			}
		}
	})
}
