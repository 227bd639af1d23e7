package judge

import (
	"bytes"
	"fmt"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/journal/topic"
	"mcptap/emitter"
)

// refusal says why a record is no event that can be judged.
type refusal struct{ reason, detail string }

const (
	// maxSkew is how far an event may be dated after the record that carries it.
	maxSkew = time.Hour
	// lastYear leaves room below the years that RFC 3339 cannot write.
	lastYear = 9000
)

// parse reads a record into e, mends the times of both, and reports whether it holds facts for the verdict.
func parse(m *topic.Message, e *emitter.Event) (bool, *refusal) {
	if m.Time.Unix() <= 0 || m.Time.Year() > lastYear {
		m.Time = time.Now()
	}
	if err := emitter.ParseFlat(m.Value, e); err != nil {
		return false, unreadable(m.Value, err)
	}
	named := e.Type.Lists() || e.Type == emitter.Definition || e.Type == emitter.ToolCall && e.Pin != ""
	switch {
	case e.JudgedBy != "":
		return false, &refusal{"already_judged", "it is a judge's finding, which belongs in a topic of its own"}
	case !named && e.Type != emitter.BlindSpot:
		return false, nil
	case named && e.Type != emitter.ToolCall && e.Recipe != baseline.Recipe:
		return false, &refusal{"unknown_recipe", fmt.Sprintf("its hash_recipe is %d and this judge knows %d; upgrade judges before taps", e.Recipe, baseline.Recipe)}
	case named && (e.Server == "" || !baseline.Kind(e.Kind).Valid() || !baseline.IsDigest(e.ToolKey) || !baseline.IsDigest(e.Pin)):
		return false, &refusal{"bad_event", "it needs mcp_server, kind, and 64 hex digits in tool_key and tool_sha256"}
	case e.Type.Lists() && (e.ListingID == "" || !baseline.IsDigest(e.DescHash) || !baseline.IsDigest(e.Schema)):
		return false, &refusal{"bad_event", "it needs listing_id, and 64 hex digits in tool_desc_sha256 and schema_sha256"}
	case e.Type == emitter.Definition && !baseline.Pins(e.Pin, e.Text):
		return false, &refusal{"bad_event", "its definition does not hash to its tool_sha256"}
	}
	// A wrong clock must neither hide a change nor mute a server's blind spots until that day comes.
	if e.Timestamp.Unix() < 0 || e.Timestamp.Sub(m.Time) > maxSkew {
		e.Timestamp = m.Time
	}
	e.Timestamp = e.Timestamp.UTC().Truncate(time.Microsecond)
	return true, nil
}

func unreadable(value []byte, err error) *refusal {
	switch {
	case bytes.Contains(value, []byte(`"@timestamp":`)):
		return &refusal{"wrong_format", "it is in ECS; the taps must write this topic with --kafka-format flat"}
	case bytes.Contains(value, []byte(`"sourcetype":`)):
		return &refusal{"wrong_format", "it is in a HEC envelope; the taps must write this topic with --kafka-format flat"}
	}
	return &refusal{"unparsable", fmt.Sprintf("%.200s", err.Error())}
}
