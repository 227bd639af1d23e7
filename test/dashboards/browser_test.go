// Package dashboards renders the views with Splunk's own packages, over the evaluator's results.
package dashboards

import (
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcptap/dashboards"
	"mcptap/internal/must"
	"mcptap/test/services"
)

// TestAnalystWorksTheQueue has analyst.cjs check what the pages show, and then checks what reached Splunk.
func TestAnalystWorksTheQueue(t *testing.T) {
	bundle := services.Tool(t, "dashboards/page.js")
	installed := filepath.Dir(bundle)
	mock := &splunkd{t: t, splunk: newEstate(t, services.Binary(t))}
	server := httptest.NewServer(mock.handler(must.Get(dashboards.Views()), bundle))
	defer server.Close()

	node := exec.CommandContext(t.Context(), "node", "analyst.cjs", server.URL, installed)
	node.Env = append(node.Environ(), "NODE_PATH="+filepath.Join(installed, "node_modules"))
	if out, err := node.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	server.Close()

	writes := 0
	for _, search := range mock.searches {
		if strings.Contains(search, "pwned") {
			t.Errorf("text from the wire is in a search:\n%s", search)
		}
		writes += strings.Count(search, "`mcptap_decide`")
	}
	if writes != 4 {
		t.Errorf("four clicks sent %d searches that write", writes)
	}
	var decisions []string
	for _, r := range must.Get(mock.splunk.Search("| inputlookup mcp_tool_decisions | where reason!=\"CHG-1041\" " +
		"| eval decision=substr(ruling, 20) | stats count BY mcp_server decision decided_by reason")) {
		decisions = append(decisions, strings.Join([]string{r.Get("mcp_server"), r.Get("count"), r.Get("decision"), r.Get("decided_by"), r.Get("reason")}, " "))
	}
	want := []string{
		"notes.example/mcp 4 approved analyst Known server",
		"odd.example/mcp 2 rejected analyst INC-87",
		`tickets.example/mcp 1 approved analyst Read the "1.10" notes | C:\`,
	}
	if diff := cmp.Diff(want, decisions); diff != "" {
		t.Errorf("decisions (-want +got)\n%s", diff)
	}
}
