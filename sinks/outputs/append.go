package outputs

import (
	"mcptap/emitter"
	"mcptap/sinks/spool"
)

// rankBytes is how much more memory each rank may fill than the one below.
const rankBytes = 16 << 20

// Append encodes the event at once and keeps nothing of it. It never blocks, so it discards the event when memory is full.
func (d *Delivery) Append(e *emitter.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	rank := spool.RankOf(e)
	if d.hasRoomFor(rank) {
		d.keep(e, rank)
		return
	}
	if e.Type == emitter.Drift {
		d.firstLost = min(d.firstLost, d.appended)
	}
	d.appended++
	loss := spool.Loss{Reason: "memory_full", Count: 1, Findings: rank > spool.Routine, Detail: "events came faster than they could be stored or sent"}
	if rank == spool.Page {
		loss.Server = e.Server
	}
	d.count(loss)
}

// AppendFor is Append for an event that another process observed, and so belongs to the sinks with that one's Config.Queues.
// It only stores the event. If it cannot, the event never counts as durable, and so is left to a later process.
func (d *Delivery) AppendFor(queues []string, e *emitter.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	rank := spool.RankOf(e)
	if d.spool == nil || !d.hasRoomFor(rank) {
		d.firstLost = min(d.firstLost, d.appended)
		d.appended++
		return
	}
	carriers := spool.Carriers(queues, e.Environment)
	if rank == spool.Page {
		for i := range carriers {
			carriers[i] = spool.Express(carriers[i])
		}
	}
	d.add(e, rank, only(elsewhere), carriers)
}

func (d *Delivery) hasRoomFor(rank spool.Rank) bool { return d.size <= rankBytes*int(rank+1) }

func (d *Delivery) keep(e *emitter.Event, rank spool.Rank) {
	var owed sinkSet
	for _, c := range d.couriers {
		if c.carries(e.Environment) {
			owed = owed.plus(c.carrierOf(e.Server, rank).bit)
		}
	}
	d.add(e, rank, owed, nil)
}

func (d *Delivery) add(e *emitter.Event, rank spool.Rank, owed sinkSet, foreign []string) {
	if len(d.open) == 0 {
		d.lingering.Reset(linger)
	}
	b := d.openFor(owed, foreign)
	d.appended++
	b.Add(e, rank)
	if b.Size() >= batchBytes {
		d.seal()
	}
}
