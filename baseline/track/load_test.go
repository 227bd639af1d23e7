package track_test

import (
	"testing"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/policy"
	"mcptap/baseline/track"
)

func TestACheckpointKeepsWhatADefinitionPagedAgainst(t *testing.T) {
	seen := &baseline.Sighting{Kind: baseline.Tool, Name: "read", ToolKey: "t", Pin: "B", Version: "1", First: time.Unix(1, 0)}
	found := &baseline.Finding{ToolKey: "t", Pin: "B"}
	found.Judgement = baseline.Judgement{Verdict: baseline.SilentDrift, Route: baseline.Page, ReferencePin: "A"}
	s := track.NewServer("files")
	s.Load(track.Knowledge{Stored: track.Checkpoint([]baseline.Record{seen, found})}, new(track.Result))

	settings := track.NewSettings(policy.Rule{}, track.Limits{})
	if d := s.Decide(settings, baseline.Tool, baseline.Entry{ToolKey: "t", Pin: "B"}); !d.Denied || d.Route != baseline.Page {
		t.Errorf("got %+v, want a page and a denial", d)
	}
}
