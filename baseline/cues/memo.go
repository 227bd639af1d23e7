package cues

import (
	"encoding/binary"
	"hash/maphash"
	"math"
)

const (
	// A memo is emptied when its log has this many bytes.
	memoBytes = 4 << 20
	memoSlots = 1 << 16
	// A memo starts after this many strings, so that a Scanner used for a few definitions stays small.
	memoAfter = 1000
	// A string this long is seldom shared by two schemas, so it tells which one is being read.
	anchorBytes = 24
	// An entry is the kinds in four bytes, the length in two, and the text.
	entryHead = 6
)

// memo remembers the weak kinds of strings that recur. It compares their bytes, so a hash only finds a candidate.
type memo struct {
	// log holds the entries in the order met. Strings mostly recur in that order, so the one at next is tried first.
	log    []byte
	next   int
	slots  []memoSlot
	seed   maphash.Seed
	misses int
}

// memoSlot is the latest string with a hash. Most strings never recur, so it has an entry only once it was met twice.
type memoSlot struct {
	tag uint32
	// entry is one more than its offset in the log, or zero.
	entry uint32
}

func (m *memo) slot(text string) (*memoSlot, uint32) {
	hash := maphash.String(m.seed, text)
	return &m.slots[hash%memoSlots], uint32(hash >> 32)
}

func (m *memo) get(text string) (kindSet, bool) {
	if len(m.log) == 0 {
		return 0, false
	}
	at, size := m.next, entryHead+len(text)
	if m.holds(at, text) {
		m.next += size
		return kindSet(binary.LittleEndian.Uint32(m.log[at:])), true
	}
	slot, tag := m.slot(text)
	if at = int(slot.entry) - 1; slot.tag != tag || at < 0 || !m.holds(at, text) {
		return 0, false
	}
	if len(text) >= anchorBytes {
		m.next = at + size
	}
	return kindSet(binary.LittleEndian.Uint32(m.log[at:])), true
}

// holds reports whether the entry that starts at an offset is that of text.
func (m *memo) holds(at int, text string) bool {
	entry := m.log[at:]
	return len(entry) >= entryHead+len(text) && int(binary.LittleEndian.Uint16(entry[4:])) == len(text) && string(entry[entryHead:][:len(text)]) == text
}

func (m *memo) put(text string, kinds kindSet) {
	if m.misses++; m.misses < memoAfter || len(text) > math.MaxUint16 {
		return
	}
	if m.slots == nil || len(m.log) > memoBytes {
		m.log, m.next, m.slots, m.seed = m.log[:0], 0, make([]memoSlot, memoSlots), maphash.MakeSeed()
	}
	slot, tag := m.slot(text)
	if slot.tag != tag {
		*slot = memoSlot{tag: tag}
		return
	}
	slot.entry = uint32(len(m.log)) + 1
	m.log = binary.LittleEndian.AppendUint32(m.log, uint32(kinds))
	m.log = append(binary.LittleEndian.AppendUint16(m.log, uint16(len(text))), text...)
}
