package outputs

import (
	"mcptap/emitter"
	"mcptap/sinks/spool"
)

// blockBytes in memory are enough to keep the spool and the sinks busy.
const blockBytes = 2 << 20

// Blocking is a Delivery for a source that can be paused.
type Blocking struct{ *Delivery }

// Blocking returns a view of the delivery whose Append waits for room.
func (d *Delivery) Blocking() Blocking { return Blocking{d} }

// Append never discards the event, so without a Patience it waits for as long as a sink is down and the spool is full.
func (b Blocking) Append(e *emitter.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.makeRoom() {
		b.changed.Wait()
	}
	b.keep(e, spool.RankOf(e))
}

// makeRoom drops what cannot be stored for sinks that were given up, so that they do not block the others.
func (b Blocking) makeRoom() (hasRoom bool) {
	if b.size > blockBytes && b.fromMemory() {
		b.abandon(only(elsewhere))
		for _, c := range b.couriers {
			if c.gaveUp {
				c.abandoned += b.abandon(c.bit)
			}
		}
	}
	return b.size <= blockBytes || b.closing
}
