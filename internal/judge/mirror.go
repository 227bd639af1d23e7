package judge

import (
	"context"
	"maps"
	"slices"
	"sync"

	"mcptap/baseline/store"
	"mcptap/internal/judge/topic"
)

// mirror keeps the store a copy of the baseline topic. What a judge learns gets there only by way of Kafka.
type mirror struct {
	// events names the topic that progress is about.
	events string

	mu       sync.Mutex
	reader   *topic.Reader
	store    *store.Store
	windows  map[[2]string]topic.Window
	progress map[source]topic.Progress
}

// source is one server's events in one partition; a server has two only when partitions are added.
type source struct {
	server    string
	partition int
}

func (m *mirror) catchUp(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reader.CatchUp(ctx, func(u *topic.Update) error {
		for _, w := range u.Windows {
			m.windows[[2]string{w.Server, w.Reason}] = w
		}
		for _, p := range u.Progress {
			if p.Topic == m.events {
				m.progress[source{p.Server, p.Partition}] = p
			}
		}
		return u.Store(ctx, m.store)
	})
}

// handover returns what earlier owners of the partitions left beside the store's records.
func (m *mirror) handover() ([]topic.Window, map[source]topic.Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.windows)), maps.Clone(m.progress)
}
