//go:build linux

package deploy_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
)

// notes is an MCP server that never changes the version it claims, and serves any replica's session.
func notes(search string) http.Handler {
	return mcpServer(traffic.Tool("read_note", "Read a note."), traffic.Tool("search_notes", search))
}

func mcpServer(tools ...string) http.Handler {
	results := map[string]string{
		"initialize": `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"notes","version":"1.0.0"}}`,
		"tools/list": `{"tools":[` + strings.Join(tools, ",") + `]}`,
		"tools/call": `{"content":[{"type":"text","text":"Buy milk."}]}`,
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			ID     int    `json:"id"`
			Method string `json:"method"`
		}
		if err := json.UnmarshalRead(r.Body, &request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if request.Method == "initialize" {
			w.Header().Set("Mcp-Session-Id", rand.Text())
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%d,"result":%s}`, request.ID, results[request.Method])
	})
}

// visit opens a session, lists the tools and calls one, each on a connection of its own, and abandons the session.
func (h *host) visit(address string, listings int) {
	h.t.Helper()
	var session string
	id := 0
	post := func(method, params string) {
		id++
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, params)
		req, err := http.NewRequest(http.MethodPost, "http://"+address+"/mcp", strings.NewReader(body))
		must.Succeed(h.t, err)
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Accept", "application/json, text/event-stream")
		if session != "" {
			req.Header.Set("Mcp-Session-Id", session)
		}
		res, err := h.client.Do(req)
		must.Succeed(h.t, err)
		defer res.Body.Close()
		if answer, err := io.ReadAll(res.Body); err != nil || res.StatusCode != http.StatusOK {
			h.t.Fatalf("%s: %s, %v: %s", method, res.Status, err, answer)
		}
		if session == "" {
			session = res.Header.Get("Mcp-Session-Id")
		}
	}
	post("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"agent","version":"1"}}`)
	for range listings {
		post("tools/list", "{}")
	}
	post("tools/call", `{"name":"search_notes","arguments":{}}`)
}

// tally counts JSON Lines events by "TYPE", by "TYPE VERDICT ROUTE" and by "route ROUTE".
func tally(t testing.TB, lines string) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for line := range strings.Lines(lines) {
		var e emitter.Event
		must.Succeed(t, json.Unmarshal([]byte(line), &e))
		counts[string(e.Type)]++
		counts[fmt.Sprint(e.Type, " ", e.Verdict, " ", e.Route)]++
		counts["route "+e.Route]++
	}
	return counts
}

func expect(t testing.TB, who, lines string, want map[string]int) {
	t.Helper()
	got := tally(t, lines)
	for what, n := range want {
		if got[what] != n {
			t.Errorf("%s: %d of %q, want %d; all: %v", who, got[what], what, n, got)
		}
	}
}
