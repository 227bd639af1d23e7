package topic

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kfake"

	"mcptap/baseline"
	"mcptap/baseline/store"
	"mcptap/internal/must"
	"mcptap/sinks/kafka"
)

func newTopic(t *testing.T) (*Topic, *kfake.Cluster) {
	t.Helper()
	cluster, events := kfake.MustCluster(kfake.NumBrokers(1)), kafka.DefaultConfig()
	t.Cleanup(cluster.Close)
	events.Brokers = cluster.ListenAddrs()
	topic, err := Open(Config{}, events, zerolog.Nop())
	must.Succeed(t, err)
	t.Cleanup(topic.Close)
	must.Succeed(t, topic.Create(t.Context()))
	return topic, cluster
}

func sighted(server, name, description string, second int64) (baseline.Sighting, string) {
	def := baseline.Parse(baseline.Tool, fmt.Appendf(nil, `{"name":%q,"description":%q}`, name, description))
	return baseline.Sighting{
		Server: server, Kind: def.Kind, Name: name, ToolKey: baseline.Key(server, def.Kind, name), Pin: def.Pin,
		First: time.Unix(second, 1000).UTC(), ListingID: "first",
	}, def.Text
}

func TestCompactionKeepsTheEarlierSighting(t *testing.T) {
	topic, cluster := newTopic(t)
	for _, second := range []int64{10, 10, 20, 20} {
		seen, _ := sighted("files", "read", "Reads.", second)
		must.Succeed(t, topic.Publish(t.Context(), Updates{"files": {Records: baseline.Records{Sightings: []baseline.Sighting{seen}}}}))
	}
	cluster.Compact()
	must.Succeed(t, topic.Edit(t.Context(), "", func(st *store.Store) error {
		held, err := st.Load("files")
		want, _ := sighted("files", "read", "Reads.", 10)
		if diff := cmp.Diff([]baseline.Sighting{want}, held.Sightings); diff != "" {
			t.Error(diff)
		}
		return err
	}))
}

func TestEditPublishesMoreThanOneBatch(t *testing.T) {
	topic, _ := newTopic(t)
	const tools = 3000
	var added Update
	for i := range tools {
		description := "Reads."
		if i == 0 {
			description = strings.Repeat("x", batchBytes)
		}
		seen, text := sighted([]string{"files", "clock"}[i/(tools-1)], fmt.Sprint("tool", i), description, 10)
		added.Sightings = append(added.Sightings, seen)
		added.AddText(seen.Pin, text)
	}
	must.Succeed(t, topic.Edit(t.Context(), "", func(st *store.Store) error { return st.Merge(added.Records) }))
	for server, want := range map[string][2]int{"": {tools, tools - 1}, "clock": {1, 1}} {
		var got [2]int
		reader := topic.Reader()
		reader.Server = server
		must.Succeed(t, reader.CatchUp(t.Context(), func(u *Update) error {
			got[0], got[1] = got[0]+len(u.Sightings), got[1]+len(u.Texts)
			return nil
		}))
		if got != want {
			t.Errorf("server %q has %v sightings and texts, not %v", server, got, want)
		}
	}
}

func FuzzRecord(f *testing.F) {
	seen, _ := sighted("files", "read", "Reads.", 10)
	seed := Update{Progress: []Progress{{Server: "files"}}, Records: baseline.Records{
		Sightings: []baseline.Sighting{seen},
		Decisions: []baseline.Decision{{Server: "files", ToolKey: seen.ToolKey, Pin: seen.Pin, Outcome: baseline.Approve, At: seen.First}},
	}}
	for _, r := range seed.records() {
		m, err := encode("", r)
		must.Succeed(f, err)
		f.Add(m.Value)
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		var read, again Update
		if read.add(value) != nil {
			return
		}
		for _, r := range read.records() {
			m, err := encode("", r)
			must.Succeed(t, err)
			must.Succeed(t, again.add(m.Value))
		}
		if len(again.records()) != len(read.records()) {
			t.Errorf("%s does not survive being written again", value)
		}
	})
}
