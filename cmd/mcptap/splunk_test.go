package main

import (
	"bytes"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"mcptap/baseline/review/reviewtest"
	"mcptap/internal/spltest"
	"mcptap/splunk"
)

// installApp returns a Splunk with the app, and points the commands at its REST API.
func installApp(t *testing.T) *spltest.Splunk {
	t.Helper()
	files, err := splunk.Files()
	if err != nil {
		t.Fatal(err)
	}
	s, err := spltest.Load(files)
	if err != nil {
		t.Fatal(err)
	}
	api := httptest.NewServer(s.API("token"))
	t.Cleanup(api.Close)
	t.Setenv("MCPTAP_SPLUNK_URL", api.URL)
	t.Setenv("MCPTAP_SPLUNK_TOKEN", "token")
	return s
}

func TestBaselineTravelsThroughSplunk(t *testing.T) {
	story := reviewtest.Story(t)
	first := story.Dir
	second := filepath.Join(t.TempDir(), "new")
	baselineRun(t, first, 1, "--splunk-url must look like", "push")
	installApp(t)
	approveFiles(t, story)
	baselineRun(t, first, 0, "decisions: 5", "push")
	baselineRun(t, first, 0, "sightings: 0, decisions: 0", "push")
	baselineRun(t, second, 0, "decisions: 5", "pull")
	if pushed, pulled := baselineRun(t, first, 0, "", "export"), baselineRun(t, second, 0, "", "export"); pushed != pulled {
		t.Errorf("pushed:\n%s\npulled:\n%s", pushed, pulled)
	}
}

func TestSplunkCheckFailsOnlyForAFault(t *testing.T) {
	s := installApp(t)
	for status, want := range []string{"warn  MCP - Paging drift: has no alert action", "FAIL  MCP - Learn: is not scheduled"} {
		var out strings.Builder
		if got := execute(t.Context(), newApp(nil, &out, &out), []string{"splunk", "check"}); got != status || !strings.Contains(out.String(), want) {
			t.Errorf("status %d, want %d and %q in:\n%s", got, status, want, &out)
		}
		s.Conf("savedsearches")["MCP - Learn"]["disabled"] = "1"
	}
}

func TestTheDemoPagesOnceInSplunk(t *testing.T) {
	s := installApp(t)
	s.Now = time.Now().UTC().Truncate(time.Hour).Add(time.Hour)
	var events, logs bytes.Buffer
	if status := execute(t.Context(), newApp(nil, &events, &logs), []string{"demo"}); status != 0 {
		t.Fatalf("status %d: %s", status, &logs)
	}
	if err := s.Index(s.Now, events.Bytes()); err != nil {
		t.Fatal(err)
	}
	alerts, err := s.Advance(10 * time.Minute)
	var got []string
	for _, alert := range alerts {
		got = append(got, alert.Name+": "+alert.Row.Get("verdict"))
	}
	want := []string{
		"MCP - Call to a drifted tool: silent_drift", "MCP - New servers and tools: new_server",
		"MCP - Paging drift: silent_drift", "MCP - Version-correlated drift: version_drift",
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
