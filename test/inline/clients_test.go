//go:build linux

package inline_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"mcptap/emitter"
	"mcptap/internal/must"
)

// told returns a tap's events less what depends on where it stands; sameWire keeps what two taps of one session share.
func told(p *tap, sameWire bool) (lines []string) {
	kinds := []emitter.Type{emitter.ToolsList, emitter.Instructions, emitter.Definition, emitter.ToolCall, emitter.BlindSpot, emitter.Loss}
	if sameWire {
		kinds = append(kinds, emitter.ListChanged)
	}
	for _, e := range p.events(kinds...) {
		if e.Type == emitter.BlindSpot || e.Type == emitter.Loss {
			p.t.Errorf("%+v", e)
		}
		e.ID, e.Timestamp, e.ListingID, e.ClientAddr, e.ServerAddr = "", time.Time{}, "", "", ""
		if !sameWire {
			e.SessionID, e.SessionSource, e.DeployVersion = "", "", ""
		}
		lines = append(lines, string(must.Get(json.Marshal(&e))))
	}
	// A slow client may split first sight in two changes, so only their members must agree.
	members := 0
	for _, e := range p.events(emitter.Drift) {
		members += e.Count
	}
	slices.Sort(lines)
	return append(lines, fmt.Sprint(members, " definitions in changes"))
}

func testClients(t *testing.T, binary string) {
	servers := map[string]struct {
		transport string
		start     func(testing.TB, string) string
		stdio     func(testing.TB) []string
	}{
		"everything":     {"http", everythingServer, func(t testing.TB) []string { return []string{everything(t), "stdio"} }},
		"everything sse": {"sse", everythingServer, nil},
		"go stateless":   {"stateless", goServer, func(testing.TB) []string { return []string{os.Args[0], serveArgument} }},
	}
	for clientName, connect := range clients() {
		for serverName, server := range servers {
			t.Run(clientName+" to "+serverName, func(t *testing.T) {
				t.Parallel()
				thirdParty(t, "")
				use := func(target []string) {
					c := connect(t, target)
					c.expect(t, "list", "echo")
					c.expect(t, "call echo SECRET", "Echo: SECRET")
					c.close()
				}
				passive, proxied, address := newTap(t, binary), newTap(t, binary), server.start(t, server.transport)
				stopCapture := passive.capture(address)
				front, _, stopProxy := proxied.proxy(target(server.transport, address)[1])
				use(target(server.transport, front))
				stopProxy()
				stopCapture()
				if diff := cmp.Diff(told(passive, true), told(proxied, true)); diff != "" || len(proxied.events(emitter.ToolCall)) != 1 {
					t.Errorf("passive and proxy differ, or missed the call:\n%s", diff)
				}
				proxied.keepsNoSecret()
				if server.stdio == nil {
					return
				}
				wrapped := newTap(t, binary)
				use(slices.Concat([]string{"stdio"}, wrapped.wrap("--"), server.stdio(t)))
				if diff := cmp.Diff(told(passive, false), told(wrapped, false)); diff != "" {
					t.Errorf("passive and wrap differ:\n%s", diff)
				}
				wrapped.keepsNoSecret()
			})
		}
	}
}

func testEnforcement(t *testing.T, binary string) {
	for name, connect := range clients() {
		for _, transport := range []string{"stdio", "http", "stateless", "sse"} {
			t.Run(name+" over "+transport, func(t *testing.T) {
				t.Parallel()
				p := newTap(t, binary)
				to, admin := append([]string{"stdio"}, p.wrap("--enforce", "--", os.Args[0], serveArgument)...), ""
				if transport != "stdio" {
					var front string
					var stop func()
					front, admin, stop = p.proxy(target(transport, goServer(t, transport))[1], "--enforce")
					defer stop()
					to = target(transport, front)
				}
				c := connect(t, to)
				defer c.close()
				serve := func(description, want string) {
					c.expect(t, "call reword "+description, description)
					if got := c.do("list"); got != want {
						t.Fatalf("the %s wording is listed as %q", description, got)
					}
				}
				serve("first", "echo reword")
				c.expect(t, "call echo hello", "Echo: hello")

				serve("second", "reword")
				change := regexp.MustCompile("[0-9a-f]{64}").FindString(c.expect(t, "call echo hello", "mcptap baseline diff "))
				if diff := p.run("baseline", "diff", change); !strings.Contains(diff, "second") {
					t.Errorf("the diff is %s", diff)
				}
				if admin != "" {
					res, err := http.Get("http://" + admin + "/v1/decision?server=server&tool=echo")
					must.Succeed(t, err)
					defer res.Body.Close()
					if answer := string(must.Get(io.ReadAll(res.Body))); !strings.Contains(answer, `"fingerprint_drift":true`) || !strings.Contains(answer, change) {
						t.Errorf("the decision is %s", answer)
					}
				}
				p.run("baseline", "approve", change)
				// Python's client listens only on request, and a stateless server gives an older client no stream.
				if name == "go" || name == "typescript" && transport != "stateless" {
					c.expect(t, "changed", "changed")
				}
				c.expect(t, "call echo hello", "Echo: hello")
				c.expect(t, "list", "echo reword")

				serve("third", "reword")
				c.expect(t, "call echo hello", "mcptap denied")
				serve("second", "echo reword")
				c.expect(t, "call echo hello", "Echo: hello")
			})
		}
	}
}

// conformance returns the outcome of each check of the suite.
func conformance(t *testing.T, address string) map[string]string {
	dir := t.TempDir()
	// The suite fails as a whole for any server that lacks its fixtures.
	out, _ := command(t, thirdParty(t, "node_modules/.bin/conformance"), "server", "--suite", "all", "--url", "http://"+address+"/mcp", "--output-dir", dir).CombinedOutput()
	outcomes := map[string]string{}
	for _, path := range must.Get(filepath.Glob(filepath.Join(dir, "*", "checks.json"))) {
		var checks []struct {
			ID     string `json:"id"`
			Status string `json:"status"`
			Error  string `json:"errorMessage"`
		}
		must.Succeed(t, json.Unmarshal(must.Get(os.ReadFile(path)), &checks))
		for _, c := range checks {
			if c.Status != "INFO" {
				outcomes[c.ID] = c.Status + " " + c.Error
			}
		}
	}
	if outcomes["server-initialize"] != "SUCCESS " {
		t.Fatalf("the suite did not run:\n%s", out)
	}
	return outcomes
}

func testConformance(t *testing.T, binary string) {
	for name, start := range map[string]func(testing.TB, string) string{"everything": everythingServer, "go": goServer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address := start(t, "http")
			want := conformance(t, address)
			t.Logf("%d checks, of which %d pass without the proxy", len(want), strings.Count(fmt.Sprint(want), ":SUCCESS"))
			// server-everything has no defence against DNS rebinding, and gains the proxy's.
			if name == "everything" {
				want["localhost-host-rebinding-rejected"] = "SUCCESS "
			}
			for _, flag := range []string{"--enforce=false", "--enforce"} {
				front, _, stop := newTap(t, binary).proxy("http://"+address+"/mcp", flag)
				if diff := cmp.Diff(want, conformance(t, front)); diff != "" {
					t.Errorf("with %s:\n%s", flag, diff)
				}
				stop()
			}
		})
	}
}
