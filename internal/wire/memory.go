package wire

import (
	"math/bits"
	"sync"
	"time"

	"mcptap/internal/capture"
)

// Memory shares a budget among bodies, and takes it back from the longest stalled when it runs out.
type Memory struct {
	budget *capture.Budget
	// stalest heads a ring of leases in the order of their last use.
	stalest lease
	arrays  [bits.UintSize]sync.Pool

	inflaters, gzips, brotlis, zstds sync.Pool
	// overdraft is the output that all bodies together may still inflate to beyond maxRatio.
	overdraft int64
	refilled  time.Time

	// head is reused for every head that is parsed.
	head Head

	// Evictions counts the buffers and decompressors that were taken back.
	Evictions uint64
}

// NewMemory returns a Memory that draws on budget.
func NewMemory(budget *capture.Budget) *Memory {
	m := &Memory{budget: budget, overdraft: maxOverdraft}
	m.stalest.prev, m.stalest.next = &m.stalest, &m.stalest
	return m
}

// Tick refills the allowance for highly compressed bodies as event time passes.
func (m *Memory) Tick(now time.Time) {
	seconds := now.Unix() - m.refilled.Unix()
	if seconds > 0 {
		m.overdraft = min(maxOverdraft, m.overdraft+min(seconds, 3600)*overdraftPerSecond)
		m.refilled = now
	} else if seconds < -int64(capture.SetBack/time.Second) {
		m.refilled = now
	}
}

// lease is one holder's share of the budget.
type lease struct {
	prev, next *lease
	size       int
	holder     interface{ evict() }
	// busy protects a holder that is on the call stack.
	busy bool
}

// reserve takes n bytes from the budget, evicting stalled holders to make room.
func (m *Memory) reserve(n int) bool {
	for !m.budget.Take(n) {
		victim := m.stalest.next
		for victim.busy {
			victim = victim.next
		}
		if victim == &m.stalest {
			return false
		}
		m.Evictions++
		victim.holder.evict()
	}
	return true
}

func (m *Memory) grow(l *lease, n int) bool {
	busy := l.busy
	l.busy = true
	fits := m.reserve(n)
	l.busy = busy
	if fits {
		l.size += n
		m.touch(l)
	}
	return fits
}

func (m *Memory) touch(l *lease) {
	l.unlink()
	l.prev, l.next = m.stalest.prev, &m.stalest
	l.prev.next, l.next.prev = l, l
}

func (m *Memory) release(l *lease) {
	l.unlink()
	m.budget.Give(l.size)
	l.size = 0
}

func (l *lease) unlink() {
	if l.prev != nil {
		l.prev.next, l.next.prev = l.next, l.prev
		l.prev, l.next = nil, nil
	}
}

const (
	inlineBytes = 94
	minBuffer   = 512
)

// Buffer collects bytes against the budget. The zero value is empty, and one in use must not be copied.
type Buffer struct {
	lease
	memory  *Memory
	array   *[]byte
	dropped bool
	// inline holds contents that are not worth an array, such as an id and a method, of which its holder bears the cost.
	inline  [inlineBytes]byte
	inlined uint8
}

// Append adds p, and reports false once the contents have been dropped for lack of memory.
func (b *Buffer) Append(m *Memory, p []byte) bool {
	if b.dropped {
		return false
	}
	need := b.Len() + len(p)
	if need <= inlineBytes {
		b.inlined += uint8(copy(b.inline[b.inlined:], p))
		return true
	}
	if need > b.size {
		b.memory, b.holder = m, b
		class := bits.Len(uint(max(need, minBuffer) - 1))
		if !m.grow(&b.lease, 1<<class-b.size) {
			b.evict()
			return false
		}
		larger, ok := m.arrays[class].Get().(*[]byte)
		if !ok {
			larger = new(make([]byte, 0, 1<<class))
		}
		*larger = append((*larger)[:0], b.Bytes()...)
		b.recycle()
		b.array = larger
	}
	*b.array = append(*b.array, p...)
	m.touch(&b.lease)
	return true
}

// Bytes returns the contents, which are valid until the next call on any user of the Memory.
func (b *Buffer) Bytes() []byte {
	if b.array == nil {
		return b.inline[:b.inlined]
	}
	return *b.array
}

// Len returns the number of bytes held.
func (b *Buffer) Len() int { return len(b.Bytes()) }

// Dropped reports whether the contents were given up for lack of memory.
func (b *Buffer) Dropped() bool { return b.dropped }

// Reset empties the buffer and returns its memory.
func (b *Buffer) Reset() {
	if b.array != nil {
		b.recycle()
		b.memory.release(&b.lease)
	}
	b.dropped, b.inlined = false, 0
}

func (b *Buffer) evict() {
	b.Reset()
	b.dropped = true
}

// maxPooled keeps the arrays of outsized listings from lingering outside the budget.
const maxPooled = 1 << 20

func (b *Buffer) recycle() {
	if b.array != nil && cap(*b.array) <= maxPooled {
		b.memory.arrays[bits.Len(uint(cap(*b.array)-1))].Put(b.array)
	}
	b.array = nil
}
