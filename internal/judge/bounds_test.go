package judge

import (
	"fmt"
	"testing"

	"mcptap/baseline"
	"mcptap/baseline/journal/topic"
	"mcptap/baseline/review"
	"mcptap/internal/must"
	"mcptap/sinks/sinktest"
)

// liveKeys counts the records of the baseline topic that compaction keeps.
func (f *fleet) liveKeys() int {
	live := map[string]bool{}
	for offset := int64(0); offset < f.cluster.PartitionInfo(f.topic.Topic, 0).HighWatermark; {
		fetched := must.Get(f.topic.Fetch(f.t.Context(), offset, 0, fetchBytes))
		for _, m := range fetched.Messages {
			live[string(m.Key)] = true
			if len(m.Value) == 0 {
				delete(live, string(m.Key))
			}
		}
		offset = fetched.Next
	}
	return len(live)
}

func TestARestlessServerIsBounded(t *testing.T) {
	t.Parallel()
	// The first definition, the first that paged and the current one are kept beside the spare ones.
	const spare, kept, variants = 8, 8 + 3, 60
	f := newFleet(t)
	f.cfg.Tracking.MaxDefinitions = 500 * spare
	f.list(files, "1", "now=It is noon.")
	for round := range 2 {
		j := f.start()
		// One change evicts variants that a checkpoint has published, and others that none has.
		for i := range variants {
			f.send(f.listing(files, "1", fmt.Sprintf("now=It is %d:%d.", round, i))...)
			if i == variants/2 {
				j.hasRead(1)
				published := f.cluster.PartitionInfo(f.topic.Topic, 0).HighWatermark
				sinktest.Eventually(t, "a checkpoint", func() bool { return f.cluster.PartitionInfo(f.topic.Topic, 0).HighWatermark > published })
			}
		}
		f.settle()
		j.stop()
		page := j.paged()

		f.cluster.Compact()
		f.review(func(b *review.Baseline, mirror *topic.Mirror) {
			must.Get(b.Select([]string{page.ChangeID}))
			var held baseline.Records
			for _, record := range must.Get(mirror.Store.Whole(files)).Records {
				held.Add(record)
			}
			// One further sighting stands for the version of those that were evicted.
			if len(held.Sightings) < kept || len(held.Sightings) > kept+1 {
				t.Errorf("round %d left %d sightings", round, len(held.Sightings))
			}
		})
		// A definition has a sighting, a finding and a text, and a server has a few records of its own.
		if live := f.liveKeys(); live > 3*kept+5 {
			t.Errorf("round %d left %d records in the topic", round, live)
		}
	}
}
