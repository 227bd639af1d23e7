package topic

import (
	"testing"

	"mcptap/baseline"
	"mcptap/internal/must"
)

func TestADecisionAheadOfItsSightingIsRenamedToo(t *testing.T) {
	const keyed = "files.example/839201748392/mcp"
	topic, _ := newTopic(t)
	seen, _ := sighted(keyed, "read", "Reads.", 10)
	for _, record := range []baseline.Record{approval(seen), seen} {
		must.Succeed(t, topic.Publish(t.Context(), []baseline.Batch{{Server: keyed, Records: []baseline.Record{record}}}))
	}
	renamed, _ := sighted(baseline.HiddenName(keyed), "read", "Reads.", 10)
	equal(t, "records", read(t, topic.Reader(renamed.Server)), []baseline.Record{renamed, approval(renamed)})
	equal(t, "another key's", read(t, topic.Reader("files.example/111222333444/mcp")), nil)
}
