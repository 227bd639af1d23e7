package pipeline

import (
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// cache is a least-recently-used table bounded by the bytes that its entries stand for, since a server chooses their size.
type cache[K comparable, V any] struct {
	entries     *simplelru.LRU[K, weighed[V]]
	size, limit int
	evicted     uint64
}

type weighed[V any] struct {
	value V
	size  int
}

// entryOverhead is about what the table itself spends on an entry.
const entryOverhead = 200

func newCache[K comparable, V any](limit int) *cache[K, V] {
	// The only error is for a count below one.
	entries, _ := simplelru.NewLRU[K, weighed[V]](math.MaxInt, nil)
	return &cache[K, V]{entries: entries, limit: limit}
}

func (c *cache[K, V]) get(key K) (V, bool) {
	entry, ok := c.entries.Get(key)
	return entry.value, ok
}

// put adds or reweighs an entry, and always keeps the newest.
func (c *cache[K, V]) put(key K, value V, size int) {
	old, _ := c.entries.Peek(key)
	size += entryOverhead
	c.entries.Add(key, weighed[V]{value, size})
	for c.size += size - old.size; c.size > c.limit && c.entries.Len() > 1; c.evicted++ {
		_, oldest, _ := c.entries.RemoveOldest()
		c.size -= oldest.size
	}
}

func (c *cache[K, V]) remove(key K) {
	if old, ok := c.entries.Peek(key); ok {
		c.entries.Remove(key)
		c.size -= old.size
	}
}
