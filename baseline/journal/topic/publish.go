package topic

import (
	"context"
	"slices"
	"strings"

	kafkago "github.com/segmentio/kafka-go"

	"mcptap/baseline"
	"mcptap/baseline/journal"
)

// batchBytes, before compression, stays under a broker's default limit.
const batchBytes = 900 << 10

// Publish returns once every in-sync replica has the batches, and may be repeated. It leaves out a text that is too large.
//
// Kafka takes a request whole or not at all, and a server's records share one where they fit. Where they do not,
// their order makes any first part safe: a sighting never comes before its finding, nor progress before either,
// nor an eviction before the sightings that keep its versions.
func (t *Topic) Publish(ctx context.Context, batches []baseline.Batch) error {
	w := writer{topic: t}
	for _, batch := range batches {
		var group []Message
		var withdrawn withdrawals
		for _, record := range inSafeOrder(batch.Records) {
			withdrawn.note(record)
			m, err := encode(batch.Server, record)
			text, isText := record.(*baseline.Text)
			switch {
			case isText && err != nil:
				t.log.Warn().Err(err).Str("tool_sha256", text.Pin).Msg("the baseline topic gets this definition's digests without its text")
			case err != nil:
				return t.explain(err)
			case isText && !withdrawn.covers(text):
				// A text changes no verdict, so it goes ahead of the group unless that would delete it again.
				if err := w.write(ctx, m); err != nil {
					return err
				}
			default:
				group = append(group, m)
			}
		}
		if err := w.write(ctx, group...); err != nil {
			return err
		}
	}
	return w.flush(ctx)
}

// TryWriting meets any fault that Publish would of rights, replicas or compression.
// It deletes a key that no record has, so readers pass over it and compaction drops it.
func (t *Topic) TryWriting(ctx context.Context) error {
	w := writer{topic: t}
	if err := w.write(ctx, Message{Key: []byte("write-check")}); err != nil {
		return err
	}
	return w.flush(ctx)
}

// withdrawals is what a batch's evictions and removal delete.
type withdrawals struct {
	pins map[string]bool
	all  bool
}

func (w *withdrawals) note(record baseline.Record) {
	switch r := record.(type) {
	case *baseline.Removal:
		w.all = true
	case *baseline.Eviction:
		if w.pins == nil {
			w.pins = map[string]bool{}
		}
		w.pins[r.Pin] = true
	}
}

func (w *withdrawals) covers(text *baseline.Text) bool { return w.all || w.pins[text.Pin] }

// inSafeOrder leaves out the records that a later one replaces, evicts or removes, so that the rest can be sorted.
func inSafeOrder(records []baseline.Record) []baseline.Record {
	latest, keys := journal.Latest(records)
	evicted := map[string]bool{}
	var kept []baseline.Record
	for i, record := range slices.Backward(latest) {
		about, _, _ := strings.Cut(keys[i], "/")
		if text, ok := record.(*baseline.Text); ok {
			about = text.Pin
		}
		if !evicted[about] {
			kept = append(kept, record)
		}
		if eviction, ok := record.(*baseline.Eviction); ok {
			evicted[about] = true
			evicted[eviction.Pin] = true
		}
		if _, ok := record.(*baseline.Removal); ok {
			break
		}
	}
	slices.Reverse(kept)
	slices.SortStableFunc(kept, func(a, b baseline.Record) int { return rank(a) - rank(b) })
	return kept
}

func rank(record baseline.Record) int {
	switch r := record.(type) {
	case *baseline.Removal:
		return 0
	case *baseline.Sighting:
		if r.Pin == baseline.EvictedPin {
			return 1
		}
	case *baseline.Eviction:
		return 2
	case *baseline.Comparison, *baseline.Finding:
		return 3
	case *Progress:
		return 5
	}
	return 4
}

// erase has compaction drop a server's records with the given keys.
func (w *writer) erase(ctx context.Context, server string, records []baseline.Record) error {
	for _, record := range records {
		if err := w.write(ctx, Message{Key: messageKey(server, record)}); err != nil {
			return err
		}
	}
	return nil
}

func size(messages ...Message) (n int) {
	const framing = 20
	for _, m := range messages {
		n += len(m.Key) + len(m.Value) + framing
	}
	return n
}

// writer fills one produce request at a time.
type writer struct {
	topic   *Topic
	records []kafkago.Record
	size    int
}

func (w *writer) write(ctx context.Context, group ...Message) error {
	for i, m := range group {
		if i == 0 && w.size+size(group...) > batchBytes || w.size+size(m) > batchBytes {
			if err := w.flush(ctx); err != nil {
				return err
			}
		}
		// NewBytes turns a missing value into the null that deletes a key.
		w.records = append(w.records, kafkago.Record{Key: kafkago.NewBytes(m.Key), Value: kafkago.NewBytes(m.Value)})
		w.size += size(m)
	}
	return nil
}

func (w *writer) flush(ctx context.Context) error {
	if len(w.records) == 0 {
		return nil
	}
	res, err := w.topic.Client.Produce(ctx, &kafkago.ProduceRequest{
		Topic: w.topic.Topic, RequiredAcks: kafkago.RequireAll, Compression: w.topic.Compression, Records: kafkago.NewRecordReader(w.records...),
	})
	if err == nil {
		err = res.Error
	}
	w.records = nil
	w.size = 0
	return w.topic.explain(err)
}
