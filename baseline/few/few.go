// Package few has a map for the many tables that nearly always hold an entry or two, where a built-in map would be most of the memory.
package few

// searched is the most entries that are looked through one by one.
const searched = 12

// Map stays quick however many entries a hostile server gives it. Its zero value is empty.
type Map[K comparable, V any] struct {
	entries []entry[K, V]
	index   map[K]int
}

type entry[K comparable, V any] struct {
	value V
	key   K
}

func (m *Map[K, V]) find(key K) int {
	if m.index != nil {
		return m.index[key] - 1
	}
	for i := range m.entries {
		if m.entries[i].key == key {
			return i
		}
	}
	return -1
}

// Get returns the value under a key, and whether there is one.
func (m *Map[K, V]) Get(key K) (value V, ok bool) {
	if i := m.find(key); i >= 0 {
		return m.entries[i].value, true
	}
	return value, false
}

// Add gives a key its value, unless it has one, and reports whether it did.
func (m *Map[K, V]) Add(key K, value V) bool {
	if m.find(key) >= 0 {
		return false
	}
	m.entries = append(m.entries, entry[K, V]{value, key})
	if m.index == nil && len(m.entries) > searched {
		m.index = map[K]int{}
	}
	for m.index != nil && len(m.index) < len(m.entries) {
		n := len(m.index)
		m.index[m.entries[n].key] = n + 1
	}
	return true
}

// Len returns the number of entries.
func (m *Map[K, V]) Len() int { return len(m.entries) }

// Values yields the values in the order added.
func (m *Map[K, V]) Values(yield func(V) bool) {
	for i := range m.entries {
		if !yield(m.entries[i].value) {
			return
		}
	}
}
