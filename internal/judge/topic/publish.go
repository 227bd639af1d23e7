package topic

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	kafkago "github.com/segmentio/kafka-go"

	"mcptap/baseline"
)

// batchBytes, before compression, stays under a broker's default limit.
const batchBytes = 900 << 10

// Updates holds an update for each server, by name.
type Updates map[string]*Update

// Of returns a server's update, and adds an empty one if there is none.
func (all Updates) Of(server string) *Update {
	if all[server] == nil {
		all[server] = &Update{}
	}
	return all[server]
}

// Publish returns once every in-sync replica has the updates, and may be repeated. It leaves out a text that is too large.
//
// Kafka takes a batch whole or not at all, and a server's records share one where they fit. Where they do not,
// their order makes any first part safe: a sighting never comes before its finding, nor progress before either.
func (t *Topic) Publish(ctx context.Context, updates Updates) error {
	w := writer{topic: t}
	for server, u := range updates {
		prefix := keyPrefix(server)
		for pin, definition := range u.Texts {
			if m, err := encode(prefix, record{Text: &text{pin, definition}}); err != nil {
				t.log.Warn().Err(err).Str("tool_sha256", pin).Msg("the baseline topic gets this definition's digests without its text")
			} else if err := w.write(ctx, m); err != nil {
				return err
			}
		}
		var group []Message
		for _, r := range u.records() {
			m, err := encode(prefix, r)
			if err != nil {
				return t.explain(err)
			}
			group = append(group, m)
		}
		if err := w.write(ctx, group...); err != nil {
			return err
		}
	}
	return w.flush(ctx)
}

// records returns all but the texts, in the order to write them.
func (u *Update) records() (records []record) {
	for i := range u.Findings {
		records = append(records, record{Finding: &u.Findings[i]})
	}
	for i := range u.Sightings {
		records = append(records, record{Sighting: &u.Sightings[i]})
	}
	for i := range u.Decisions {
		records = append(records, record{Decision: &u.Decisions[i]})
	}
	for i := range u.Windows {
		records = append(records, record{Window: &u.Windows[i]})
	}
	for i := range u.Progress {
		records = append(records, record{Progress: &u.Progress[i]})
	}
	return records
}

func encode(prefix string, r record) (m Message, err error) {
	r.header = header{formatVersion, baseline.Recipe}
	m.Key = []byte(prefix + r.key())
	if m.Value, err = json.Marshal(&r, jsontext.AllowInvalidUTF8(true)); err == nil && size(m) > batchBytes {
		err = fmt.Errorf("a record of %d bytes is past the limit of %d", size(m), batchBytes)
	}
	return m, err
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
		Topic: w.topic.Topic, RequiredAcks: kafkago.RequireAll, Compression: kafkago.Snappy, Records: kafkago.NewRecordReader(w.records...),
	})
	if err == nil {
		err = res.Error
	}
	w.records, w.size = nil, 0
	return w.topic.explain(err)
}
