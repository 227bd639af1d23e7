package outputs

import (
	"slices"
	"sync"

	"mcptap/sinks/spool"
)

// batch stays in memory while a sink has neither acknowledged it nor had it stored.
type batch struct {
	*spool.Batch
	// before is the number of events appended before this batch's, and before those of the batches that were open with it.
	before uint64
	// owed are the sinks that wait for it, and busy those for which it is being stored or sent right now.
	owed, busy sinkSet
	// foreign are the queues of a batch that is owed elsewhere.
	foreign []string
}

// backlog is the events in memory. Delivery's lock guards it.
type backlog struct {
	// open has a batch for each set of couriers. They are sealed together, which keeps sealed in the order of before.
	open   []*batch
	sealed []*batch
	size   int
	spare  sync.Pool

	appended uint64
	// firstLost stops Durable short of a change that never reached the spool, so that the next start reports it again.
	firstLost uint64
}

// openFor returns the batch that takes new events for these sinks.
func (l *backlog) openFor(owed sinkSet, foreign []string) *batch {
	before := l.appended
	for _, b := range l.open {
		before = b.before
		if b.owed == owed && slices.Equal(b.foreign, foreign) {
			return b
		}
	}
	buffer, ok := l.spare.Get().(*spool.Batch)
	if !ok {
		buffer = spool.NewBatch(batchBytes + batchBytes/8)
	}
	b := &batch{Batch: buffer, before: before, owed: owed, foreign: foreign}
	l.open = append(l.open, b)
	return b
}

func (l *backlog) push() {
	for _, b := range l.open {
		l.size += b.Size()
	}
	l.sealed, l.open = append(l.sealed, l.open...), nil
}

// claim marks as busy the oldest batches that a sink is owed. It claims just the previous ones if they are still the oldest.
func (l *backlog) claim(sink sinkSet, previous []*batch) (claimed []*batch) {
	size := 0
	for _, b := range l.sealed {
		if b.busy.has(sink) || size >= spool.ParcelBytes || (len(claimed) > 0 && slices.Equal(claimed, previous)) {
			break
		}
		if b.owed.has(sink) {
			b.busy = b.busy.plus(sink)
			claimed, size = append(claimed, b), size+b.Size()
		}
	}
	return claimed
}

// release ends a claim, and with settled the debt too.
func (l *backlog) release(b *batch, sinks sinkSet, settled bool) {
	b.busy = b.busy.minus(sinks)
	if !settled {
		return
	}
	b.owed = b.owed.minus(sinks)
	if b.owed.empty() {
		l.sealed = slices.DeleteFunc(l.sealed, func(other *batch) bool { return other == b })
		l.size -= b.Size()
		b.Reset()
		l.spare.Put(b.Batch)
	}
}

// abandon cancels what a sink is owed, and returns the number of events.
func (l *backlog) abandon(sink sinkSet) (events uint64) {
	for _, b := range slices.Clone(l.sealed) {
		if b.owed.minus(b.busy).has(sink) {
			events, l.firstLost = events+uint64(b.Len()), min(l.firstLost, b.before)
			l.release(b, sink, true)
		}
	}
	return events
}

// owed counts the events in memory that a sink waits for.
func (l *backlog) owed(sink sinkSet) (events uint64) {
	for _, batches := range [][]*batch{l.sealed, l.open} {
		for _, b := range batches {
			if b.owed.has(sink) {
				events += uint64(b.Len())
			}
		}
	}
	return events
}

func (l *backlog) durable() uint64 {
	switch {
	case len(l.sealed) > 0:
		return min(l.sealed[0].before, l.firstLost)
	case len(l.open) > 0:
		return min(l.open[0].before, l.firstLost)
	}
	return min(l.appended, l.firstLost)
}
