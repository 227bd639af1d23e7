package digest

import (
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// cache bounds the library's least-recently-used table by bytes, since a server chooses the size of the entries.
type cache[K comparable, V any] struct {
	entries     *simplelru.LRU[K, weighed[V]]
	size, limit int
}

type weighed[V any] struct {
	value V
	size  int
}

// entryBytes is about what the table itself spends on an entry.
const entryBytes = 200

func newCache[K comparable, V any](limit int) *cache[K, V] {
	// The only error is for a count below one.
	entries, _ := simplelru.NewLRU[K, weighed[V]](math.MaxInt, nil)
	return &cache[K, V]{entries: entries, limit: limit}
}

func (c *cache[K, V]) get(key K) (V, bool) {
	entry, ok := c.entries.Get(key)
	return entry.value, ok
}

// put always keeps the newest entry.
func (c *cache[K, V]) put(key K, value V, size int) {
	replaced, _ := c.entries.Peek(key)
	size += entryBytes
	c.entries.Add(key, weighed[V]{value, size})
	c.size += size - replaced.size
	for c.size > c.limit && c.entries.Len() > 1 {
		_, oldest, _ := c.entries.RemoveOldest()
		c.size -= oldest.size
	}
}
