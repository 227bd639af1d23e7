package outputs

import (
	"slices"
	"sync"

	"mcptap/sinks/spool"
)

// sinkSet has a bit for each courier.
type sinkSet uint8

// batch stays in memory while a sink has neither acknowledged it nor had it stored.
type batch struct {
	*spool.Batch
	// before is the number of events appended before this batch's.
	before uint64
	// owed are the sinks that wait for it, and busy those for which it is being stored or sent right now.
	owed, busy sinkSet
}

// backlog is the events in memory. Delivery's lock guards it.
type backlog struct {
	open   *batch
	sealed []*batch
	size   int
	spare  sync.Pool

	appended uint64
	// firstLost stops Durable short of a change that never reached the spool, so that the next start reports it again.
	firstLost uint64
}

func (l *backlog) newBatch() *batch {
	buffer, ok := l.spare.Get().(*spool.Batch)
	if !ok {
		buffer = &spool.Batch{}
	}
	return &batch{Batch: buffer, before: l.appended}
}

func (l *backlog) push(owed sinkSet) {
	l.open.owed = owed
	l.sealed, l.size, l.open = append(l.sealed, l.open), l.size+l.open.Size(), nil
}

// claim marks as busy the oldest batches that a sink is owed. It claims just the previous ones if they are still the oldest.
func (l *backlog) claim(sink sinkSet, previous []*batch) (claimed []*batch) {
	size := 0
	for _, b := range l.sealed {
		if b.busy&sink != 0 || size >= spool.ParcelBytes || (len(claimed) > 0 && slices.Equal(claimed, previous)) {
			break
		}
		if b.owed&sink != 0 {
			b.busy |= sink
			claimed, size = append(claimed, b), size+b.Size()
		}
	}
	return claimed
}

// release ends a claim, and with settled the debt too.
func (l *backlog) release(b *batch, sinks sinkSet, settled bool) {
	if b.busy &^= sinks; !settled {
		return
	}
	if b.owed &^= sinks; b.owed == 0 {
		l.sealed = slices.DeleteFunc(l.sealed, func(other *batch) bool { return other == b })
		l.size -= b.Size()
		b.Reset()
		l.spare.Put(b.Batch)
	}
}

// abandon cancels what a sink is owed, and returns the number of events.
func (l *backlog) abandon(sink sinkSet) (events uint64) {
	for _, b := range slices.Clone(l.sealed) {
		if b.owed&^b.busy&sink != 0 {
			events, l.firstLost = events+uint64(b.Len()), min(l.firstLost, b.before)
			l.release(b, sink, true)
		}
	}
	return events
}

// owed counts the events in memory that a sink waits for.
func (l *backlog) owed(sink sinkSet) (events uint64) {
	for _, b := range l.sealed {
		if b.owed&sink != 0 {
			events += uint64(b.Len())
		}
	}
	if l.open != nil {
		events += uint64(l.open.Len())
	}
	return events
}

func (l *backlog) durable() uint64 {
	switch {
	case len(l.sealed) > 0:
		return min(l.sealed[0].before, l.firstLost)
	case l.open != nil:
		return min(l.open.before, l.firstLost)
	}
	return min(l.appended, l.firstLost)
}
