// Package elasticrules checks the detection rules' queries. The delivery tests call it, so that OpenSearch starts once.
package elasticrules

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcptap/dashboards"
	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/secret"
	"mcptap/internal/traffic"
	"mcptap/sinks/outputs"
	"mcptap/sinks/sinktest"
	"mcptap/test/services"
)

type cluster struct {
	*testing.T
	url, mcptap string
}

// Check wants each rule to find its own documents and no others. It needs a cluster without mcptap's events, and leaves it so.
func Check(t *testing.T, url string) {
	c := cluster{t, url, services.Binary(t)}
	services.Run(c, nil, c.mcptap, "elastic", "setup", "--elastic-url", url)
	defer c.call(http.MethodDelete, "/_data_stream/logs-mcptap.*", "")
	c.deliver(c.events())
	c.call(http.MethodPost, "/_refresh", "")

	for source, judge := range map[string]string{"taps": "", "fleet": " fleet"} {
		want := map[string][]string{
			"MCP - Paging drift":           {"drift new_server" + judge, "drift silent_drift" + judge},
			"MCP - Change to review":       {"drift new_tool" + judge, "drift version_drift" + judge},
			"MCP - New server":             {"drift new_server" + judge},
			"MCP - Call to a drifted tool": {"tool_call new_server" + judge, "tool_call rejected" + judge, "tool_call silent_drift" + judge},
			"MCP - Paging blind spot":      {"blind_spot ambiguous" + judge, "blind_spot baseline_unreadable"},
			"MCP - Blind spot to review":   {"blind_spot over_limit" + judge},
			"MCP - Call denied":            {"denial silent_drift"},
			"MCP - Findings lost":          {"loss spool_damaged"},
			"MCP - Routine events lost":    {"loss spool_full"},
		}
		got := map[string][]string{}
		for line := range bytes.Lines(services.Run(c, nil, c.mcptap, "elastic", "rules", "--source", source)) {
			var rule dashboards.Rule
			must.Succeed(c, json.Unmarshal(line, &rule))
			// OpenSearch has no ES|QL.
			if rule.Language == "lucene" {
				got[rule.Name] = c.find(rule)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("--source %s (-want +got)\n%s", source, diff)
		}
	}
}

// events are a day old, as if they had waited in a spool. Whatever rests on a baseline comes from a tap and from a judge.
func (c cluster) events() []emitter.Event {
	yesterday := time.Now().Add(-24 * time.Hour)
	events := []emitter.Event{
		{Type: emitter.Drift, Verdict: "new_tool", Route: "review"},
		{Type: emitter.Drift, Verdict: "silent_drift", Route: "none", Environment: "dev"},
		{Type: emitter.Drift, Verdict: "removed", Route: "none"},
		{Type: emitter.ToolCall, Verdict: "rejected", Route: "page"},
		{Type: emitter.ToolCall, Verdict: "version_drift", Route: "review"},
		{Type: emitter.ToolCall, Verdict: "unchanged", Route: "none"},
		{Type: emitter.BlindSpot, Reason: "ambiguous", Route: "page"},
		{Type: emitter.BlindSpot, Reason: "over_limit", Route: "review"},
		{Type: emitter.BlindSpot, Reason: "gap", Route: "coverage"},
		{Type: emitter.BlindSpot, Reason: "ambiguous", Route: "coverage"},
		{Type: emitter.BlindSpot, Reason: "undecodable", Route: "coverage"},
		{Type: emitter.BlindSpot, Reason: "over_limit", Route: "coverage"},
		{Type: emitter.BlindSpot, Reason: "bad_setting", Route: "coverage"},
		{Type: emitter.Drift, Verdict: "new_server", Route: "page", Reasons: []string{"cue"}},
		{Type: emitter.ToolsList, Verdict: "new_server", Route: "page", Reasons: []string{"cue"}},
		{Type: emitter.ToolCall, Verdict: "new_server", Route: "page", Reasons: []string{"cue"}},
		{Type: emitter.ToolsList, Verdict: "unknown", Route: "page", Reasons: []string{"baseline_unreadable"}},
		{Type: emitter.ToolCall, Verdict: "unknown", Route: "page", Reasons: []string{"baseline_unreadable"}},
	}
	var capture bytes.Buffer
	must.Succeed(c, traffic.WritePcap(&capture, traffic.Record(yesterday, func(n *traffic.Network) { traffic.Story(n, "notes.example") })))
	events = append(events, sinktest.ParseLines(c, services.Run(c, capture.Bytes(), c.mcptap, "read", "-"))...)
	for _, e := range events {
		e.JudgedBy = "fleet"
		events = append(events, e)
	}
	events = append(events,
		emitter.Event{Type: emitter.BlindSpot, Reason: "baseline_unreadable", Route: "page"},
		emitter.Event{Type: emitter.Denial, Verdict: "silent_drift", Route: "page"},
		emitter.Event{Type: emitter.Denial, Verdict: "rejected", Route: "none", Environment: "dev"},
		emitter.Event{Type: emitter.Loss, Reason: "spool_damaged", Route: "page"},
		emitter.Event{Type: emitter.Loss, Reason: "spool_full", Route: "coverage"},
		emitter.Event{Type: emitter.Heartbeat, Health: &emitter.Health{}},
	)
	for i := range events {
		events[i].ID, events[i].Timestamp = fmt.Sprint("event-", i), yesterday
	}
	return events
}

func (c cluster) deliver(events []emitter.Event) {
	cfg := outputs.DefaultConfig()
	cfg.Elastic.URLs = []secret.URL{secret.URL(c.url)}
	delivery, err := outputs.Open(cfg, outputs.Options{Policy: outputs.RecordingPolicy()})
	must.Succeed(c, err)
	for i := range events {
		delivery.Blocking().Append(&events[i])
	}
	must.Succeed(c, delivery.Close(c.Context()))
}

// find runs a rule's query within its look-back.
func (c cluster) find(rule dashboards.Rule) (found []string) {
	var answer struct {
		Hits struct {
			Hits []struct {
				Source struct{ Mcptap emitter.Event } `json:"_source"`
			}
		}
	}
	must.Succeed(c, json.Unmarshal(c.call(http.MethodPost, "/"+strings.Join(rule.Index, ",")+"/_search", fmt.Sprintf(
		`{"size":100,"query":{"bool":{"filter":[{"query_string":{"query":%q}},{"range":{%q:{"gte":%q,"lte":"now"}}}]}}}`,
		rule.Query, rule.Timestamp, rule.From)), &answer))
	for _, hit := range answer.Hits.Hits {
		e := hit.Source.Mcptap
		found = append(found, strings.TrimSpace(fmt.Sprintf("%s %s%s %s", e.Type, e.Verdict, e.Reason, e.JudgedBy)))
	}
	slices.Sort(found)
	return found
}

func (c cluster) call(method, path, body string) []byte {
	request, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	must.Succeed(c, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	must.Succeed(c, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		c.Fatalf("%s %s: %s %v", method, path, reply, err)
	}
	return reply
}
