package emitter

import (
	"testing"

	"github.com/go-json-experiment/json"
)

func TestOnlyFindingsAreAlerts(t *testing.T) {
	for _, c := range []struct {
		event    Event
		kind     string
		severity int
	}{
		{Event{Type: Drift, Route: "page", Verdict: "silent_drift"}, "alert", 73},
		{Event{Type: Drift, Route: "review", Verdict: "version_drift"}, "alert", 47},
		{Event{Type: Drift, Route: "review", Verdict: "new_server"}, "alert", 21},
		{Event{Type: Drift, Route: "none", Verdict: "removed"}, "event", 0},
		{Event{Type: ToolsList, Route: "page", Verdict: "silent_drift"}, "state", 0},
		{Event{Type: ToolCall, Route: "page", Verdict: "rejected"}, "alert", 73},
		{Event{Type: ToolCall, Route: "review", Verdict: "version_drift"}, "alert", 47},
		{Event{Type: ToolCall, Route: "page", Verdict: "new_tool"}, "event", 0},
		{Event{Type: ToolCall, Route: "none", Verdict: "silent_drift", Environment: "dev"}, "event", 0},
		{Event{Type: BlindSpot, Route: "page", Reason: "ambiguous"}, "alert", 73},
		{Event{Type: BlindSpot, Route: "coverage", Reason: "gap"}, "event", 0},
		{Event{Type: ListChanged, Route: "review"}, "event", 0},
		{Event{Type: Denial}, "alert", 47},
		{Event{Type: Loss, Route: "page"}, "alert", 73},
		{Event{Type: Loss, Route: "coverage"}, "pipeline_error", 0},
		{Event{Type: Heartbeat}, "metric", 0},
	} {
		var document struct {
			Message string `json:"message"`
			Event   struct {
				Kind     string `json:"kind"`
				Severity int    `json:"severity"`
			} `json:"event"`
		}
		err := json.Unmarshal(c.event.AppendECS(nil, "default"), &document)
		if err != nil || document.Event.Kind != c.kind || document.Event.Severity != c.severity || document.Message == "" {
			t.Errorf("%s %s %s gives %+v, %v", c.event.Type, c.event.Route, c.event.Verdict, document, err)
		}
	}
}
