package topic

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/rs/zerolog"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kfake"

	"mcptap/baseline"
	"mcptap/internal/must"
)

func newTopic(t *testing.T) (*Topic, *kfake.Cluster) {
	t.Helper()
	cluster := kfake.MustCluster(kfake.NumBrokers(1))
	t.Cleanup(cluster.Close)
	client := &kafkago.Client{Addr: kafkago.TCP(cluster.ListenAddrs()...), Transport: &kafkago.Transport{MetadataTTL: 50 * time.Millisecond}}
	topic := New(Cluster{Client: client, Timeout: 10 * time.Second, Explain: func(err error) error { return err }}, "baseline", zerolog.Nop())
	t.Cleanup(topic.Close)
	must.Succeed(t, topic.Create(t.Context()))
	return topic, cluster
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		t.Errorf("%s (-want +got):\n%s", what, d)
	}
}

func files(records ...baseline.Record) []baseline.Batch {
	return []baseline.Batch{{Server: "files", Records: records}}
}

func mirror(t *testing.T, topic *Topic) *Mirror {
	t.Helper()
	m := must.Get(NewMirror(topic.Reader(""), t.TempDir()))
	t.Cleanup(func() { must.Succeed(t, m.Store.Close()) })
	must.Succeed(t, m.CatchUp(t.Context()))
	return m
}

func read(t *testing.T, reader *Reader) (records []baseline.Record) {
	t.Helper()
	must.Succeed(t, reader.CatchUp(t.Context(), func(batches []baseline.Batch) error {
		for _, batch := range batches {
			records = append(records, batch.Records...)
		}
		return nil
	}))
	return records
}

func sighted(server, name, description string, second int64) (*baseline.Sighting, *baseline.Text) {
	def := baseline.Parse(baseline.Tool, fmt.Appendf(nil, `{"name":%q,"description":%q}`, name, description))
	return &baseline.Sighting{
		Server: server, Kind: def.Kind, Name: name, ToolKey: baseline.Key(server, def.Kind, name), Pin: def.Pin,
		First: time.Unix(second, 1000).UTC(), ListingID: "first",
	}, &baseline.Text{Pin: def.Pin, Text: def.Text}
}

func approval(seen *baseline.Sighting) *baseline.Decision {
	return &baseline.Decision{Server: seen.Server, ToolKey: seen.ToolKey, Pin: seen.Pin, Outcome: baseline.Approve, By: "me", At: seen.First}
}

func eviction(seen *baseline.Sighting) *baseline.Eviction {
	return &baseline.Eviction{ToolKey: seen.ToolKey, Pin: seen.Pin}
}

// everyKind is in the order in which it is published.
func everyKind() []baseline.Record {
	seen, text := sighted("files", "read", "Reads.", 10)
	evicted, _ := sighted("files", "read", "Evicted.", 10)
	return []baseline.Record{
		new(baseline.Removal), eviction(evicted),
		&baseline.Comparison{Server: "files", ToolKey: seen.ToolKey, Pin: seen.Pin, LookAlike: "other", ReferencePin: evicted.Pin, NewCues: []string{"a:1"}},
		&baseline.Finding{
			Server: "files", Kind: seen.Kind, ToolKey: seen.ToolKey, Pin: seen.Pin, At: seen.First, ChangeID: baseline.Digest("change"), Reported: true,
			Judgement: baseline.Judgement{Verdict: baseline.NewServer, Route: baseline.Page, LookAlike: "other"},
		},
		text, seen, approval(seen),
		&baseline.Serving{ToolKey: seen.ToolKey, Pin: seen.Pin, Variant: evicted.Pin, At: seen.First},
		&baseline.Address{WireName: "wire", Named: true, Places: []string{"10.0.0.1:80/mcp"}, Updated: seen.First},
		&baseline.Window{Server: "files", Reason: "gap", Until: seen.First},
		&Progress{Server: "files", Topic: "events", Partition: 1, Offset: 2, Written: seen.First},
	}
}

func TestEveryKindOfRecordComesBack(t *testing.T) {
	topic, _ := newTopic(t)
	removed, _ := sighted("files", "removed", "", 1)
	must.Succeed(t, topic.Publish(t.Context(), files(slices.Insert(everyKind(), 0, baseline.Record(removed))...)))
	equal(t, "records", read(t, topic.Reader("files")), everyKind())
	equal(t, "another server's", read(t, topic.Reader("other")), nil)
}

func TestCompactionKeepsTheEarlierSighting(t *testing.T) {
	topic, cluster := newTopic(t)
	for _, second := range []int64{10, 10, 20, 20} {
		seen, _ := sighted("files", "read", "Reads.", second)
		must.Succeed(t, topic.Publish(t.Context(), files(seen)))
	}
	cluster.Compact()
	want, _ := sighted("files", "read", "Reads.", 10)
	equal(t, "records", must.Get(mirror(t, topic).Store.Whole("files")).Records, []baseline.Record{want})
}

func TestPublishingMoreThanOneBatch(t *testing.T) {
	topic, _ := newTopic(t)
	const tools = 3000
	var added baseline.Records
	for i := range tools {
		description := "Reads."
		if i == 0 {
			description = strings.Repeat("x", batchBytes)
		}
		seen, text := sighted([]string{"files", "clock"}[i/(tools-1)], fmt.Sprint("tool", i), description, 10)
		added.Add(seen)
		added.Add(text)
	}
	must.Succeed(t, topic.Publish(t.Context(), added.Batches()))
	for server, want := range map[string][]int{"": {tools, tools - 1}, "clock": {1, 1}} {
		got := must.Get(topic.Source(server).Read(t.Context()))
		equal(t, "sightings and texts of "+server, []int{len(got.Sightings), len(got.Texts)}, want)
	}
}

func TestWithdrawalsReachEveryReader(t *testing.T) {
	seen, text := sighted("files", "read", "Reads.", 10)
	heir := *seen
	heir.Pin = baseline.EvictedPin
	for name, c := range map[string]struct {
		before, batch []baseline.Record
		want          []baseline.Sighting
		wantText      string
	}{
		"evicted":                {batch: []baseline.Record{eviction(seen), &heir}, want: []baseline.Sighting{heir}},
		"removed":                {before: []baseline.Record{approval(seen)}, batch: []baseline.Record{new(baseline.Removal)}},
		"evicted though decided": {[]baseline.Record{approval(seen)}, []baseline.Record{eviction(seen)}, []baseline.Sighting{*seen}, text.Text},
		"evicted and seen again": {nil, []baseline.Record{eviction(seen), text, seen}, []baseline.Sighting{*seen}, text.Text},
	} {
		t.Run(name, func(t *testing.T) {
			topic, cluster := newTopic(t)
			must.Succeed(t, topic.Publish(t.Context(), files(append(c.before, text, seen)...)))
			running := mirror(t, topic)
			source := topic.Source("files")
			followed := must.Get(source.Read(t.Context()))
			must.Succeed(t, running.Publish(t.Context(), files(c.batch...)))
			must.Succeed(t, running.CatchUp(t.Context()))
			if changed := must.Get(source.Read(t.Context())); changed != nil {
				followed = changed
			}
			cluster.Compact()
			for reader, m := range map[string]*Mirror{"running mirror": running, "fresh mirror": mirror(t, topic)} {
				equal(t, reader, must.Get(m.Store.Snapshots("")).Of("files").Sightings, c.want)
				equal(t, reader, must.Get(m.Store.Text(seen.Pin)), c.wantText)
			}
			for reader, records := range map[string]*baseline.Records{"running source": followed, "fresh source": must.Get(topic.Source("").Read(t.Context()))} {
				equal(t, reader, records.Sightings, c.want)
				equal(t, reader, records.Texts[seen.Pin], c.wantText)
			}
		})
	}
}

func TestVersionsAreSafeBeforeTheirDefinitionIsEvicted(t *testing.T) {
	seen, _ := sighted("files", "read", "Reads.", 10)
	heir := *seen
	heir.Pin = baseline.EvictedPin
	equal(t, "order", inSafeOrder([]baseline.Record{eviction(seen), &heir}), []baseline.Record{&heir, eviction(seen)})
}

func TestASourceFollowsATopicThatWasRecreated(t *testing.T) {
	topic, _ := newTopic(t)
	source := topic.Source("")
	for round, length := range []int{3, 1, 5} {
		var records []baseline.Record
		for i := range length {
			seen, _ := sighted("files", fmt.Sprint("tool", i), fmt.Sprint(round), int64(round+1))
			records = append(records, seen)
		}
		must.Succeed(t, topic.Publish(t.Context(), files(records...)))
		got := must.Get(source.Read(t.Context())).Sightings
		equal(t, "sightings", len(got), length)
		for _, seen := range got {
			equal(t, "round", seen.First.Unix(), int64(round+1))
		}
		equal(t, "unchanged", must.Get(source.Read(t.Context())), nil)
		must.Get(topic.Client.DeleteTopics(t.Context(), &kafkago.DeleteTopicsRequest{Topics: []string{topic.Topic}}))
		must.Get(topic.Client.CreateTopics(t.Context(), &kafkago.CreateTopicsRequest{
			Topics: []kafkago.TopicConfig{{Topic: topic.Topic, NumPartitions: 1, ReplicationFactor: 1}},
		}))
	}
}

func FuzzRecord(f *testing.F) {
	for _, record := range everyKind() {
		f.Add(must.Get(encode("files", record)).Value)
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		server, record, err := decode(value)
		if err != nil {
			return
		}
		serverAgain, again, err := decode(must.Get(encode(server, record)).Value)
		must.Succeed(t, err)
		equal(t, "server", serverAgain, server)
		equal(t, "record", again, record)
	})
}
