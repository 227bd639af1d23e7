package topic

import (
	"context"
	"maps"
	"slices"
	"sync"

	"mcptap/baseline"
	"mcptap/baseline/journal/store"
)

// Mirror is the topic with a local copy to read from. What is added reaches the copy only by way of Kafka.
type Mirror struct {
	// Store is the copy, and must not be written to.
	Store *store.Store
	topic *Topic

	mu       sync.Mutex
	reader   *Reader
	progress map[Stream]Progress
}

// Stream is one server's events in one partition. A server has two only when partitions are added.
type Stream struct {
	Server, Topic string
	Partition     int
}

// NewMirror starts an empty copy in a directory, since an old one may be of a topic that has since been replaced.
func NewMirror(reader *Reader, dir string) (*Mirror, error) {
	if err := store.Delete(dir); err != nil {
		return nil, err
	}
	copied, err := store.Open(dir)
	if err != nil {
		return nil, err
	}
	return &Mirror{Store: copied, topic: reader.topic, reader: reader, progress: map[Stream]Progress{}}, nil
}

// CatchUp copies all that the topic holds by now.
func (m *Mirror) CatchUp(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reader.CatchUp(ctx, func(batches []baseline.Batch) error {
		for i := range batches {
			batches[i].Records = slices.DeleteFunc(batches[i].Records, m.takeProgress)
		}
		return m.Store.Merge(ctx, batches)
	})
}

func (m *Mirror) takeProgress(record baseline.Record) bool {
	p, ok := record.(*Progress)
	if ok {
		m.progress[Stream{m.reader.renamer.Server(p.Server), p.Topic, p.Partition}] = *p
	}
	return ok
}

// Progress returns how far each server's events had been judged, as of the last CatchUp.
func (m *Mirror) Progress() map[Stream]Progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.progress)
}

// Publish adds records to the topic, and has compaction drop those that they evict or remove.
func (m *Mirror) Publish(ctx context.Context, batches []baseline.Batch) error {
	obsolete := make([][]baseline.Record, len(batches))
	for i, batch := range batches {
		var err error
		obsolete[i], err = m.obsolete(batch)
		if err != nil {
			return err
		}
	}
	// The deletions go last, so that a failure cannot cost the versions that an evicted definition had.
	if err := m.topic.Publish(ctx, batches); err != nil {
		return err
	}
	w := writer{topic: m.topic}
	for i, batch := range batches {
		if err := w.erase(ctx, batch.Server, obsolete[i]); err != nil {
			return err
		}
	}
	return w.flush(ctx)
}

// obsolete returns the records that compaction is to drop once a batch is in the topic.
func (m *Mirror) obsolete(batch baseline.Batch) ([]baseline.Record, error) {
	obsolete, err := m.withdrawn(batch)
	if err != nil {
		return nil, err
	}
	if len(obsolete) > 0 {
		// A definition may be seen again in the batch that evicts it.
		written := map[string]bool{}
		for _, record := range inSafeOrder(batch.Records) {
			written[string(messageKey(batch.Server, record))] = true
		}
		obsolete = slices.DeleteFunc(obsolete, func(record baseline.Record) bool { return written[string(messageKey(batch.Server, record))] })
	}
	// An eviction is only for the readers that are running. A later one never sees what it evicted.
	for _, record := range batch.Records {
		if _, isEviction := record.(*baseline.Eviction); isEviction {
			obsolete = append(obsolete, record)
		}
	}
	return obsolete, nil
}

// withdrawn returns the copy's records that a batch evicts or removes.
func (m *Mirror) withdrawn(batch baseline.Batch) (records []baseline.Record, err error) {
	var decided map[string]bool
	for _, record := range batch.Records {
		switch r := record.(type) {
		case *baseline.Removal:
			var whole baseline.Batch
			whole, err = m.Store.Whole(batch.Server)
			records = append(records, whole.Records...)
		case *baseline.Eviction:
			if decided == nil {
				decided, err = m.Store.Decided(batch.Server)
			}
			if err == nil && !decided[baseline.DefinitionKey(r.ToolKey, r.Pin)] {
				var about []baseline.Record
				about, err = m.Store.About(batch.Server, r.ToolKey, r.Pin)
				records = append(records, about...)
				// A judge publishes a text ahead of its sighting, so the copy may have only the text.
				records = append(records, &baseline.Text{Pin: r.Pin})
			}
		}
		if err != nil {
			return nil, err
		}
	}
	for _, record := range records {
		if seen, ok := record.(*baseline.Sighting); ok {
			records = append(records, &baseline.Text{Pin: seen.Pin})
		}
	}
	return records, nil
}
