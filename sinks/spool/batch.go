package spool

import (
	"bytes"
	"slices"

	"github.com/klauspost/compress/zstd"

	"mcptap/emitter"
	"mcptap/sinks"
)

// Rank orders events by how long a full spool keeps them. The numbers are stored.
type Rank uint8

// The ranks. All above Routine are findings, and from Change on each event has a row of its own.
const (
	Routine Rank = iota
	Finding
	// Change is a drift or a loss that does not page. In format 1 it is any findings with such an event or a page among them.
	Change
	Page
)

// RankOf gives all of a server's listings that are findings one rank, so that none outlasts an earlier one.
func RankOf(e *emitter.Event) Rank {
	switch {
	case e.Routine():
		return Routine
	case e.Type.IsPage(e.Route):
		return Page
	case e.Type == emitter.Drift, e.Type == emitter.Loss:
		return Change
	}
	return Finding
}

// Batch is a run of encoded events in memory.
type Batch struct {
	lines []byte
	ends  []int
	ranks []Rank
	// rows outlast a failed write, so that a retry need not compress again.
	rows []row
}

// NewBatch returns a batch that need not grow before it has size bytes.
func NewBatch(size int) *Batch { return &Batch{lines: make([]byte, 0, size)} }

// Add encodes the event.
func (b *Batch) Add(e *emitter.Event, rank Rank) {
	b.lines = append(e.AppendFlat(b.lines), '\n')
	b.ends, b.ranks = append(b.ends, len(b.lines)), append(b.ranks, rank)
}

// Len is the number of events.
func (b *Batch) Len() int { return len(b.ends) }

// Size is their bytes before compression.
func (b *Batch) Size() int { return len(b.lines) }

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() { *b = Batch{lines: b.lines[:0], ends: b.ends[:0], ranks: b.ranks[:0]} }

// AppendEvents appends the events, which are valid until Reset.
func (b *Batch) AppendEvents(events []sinks.Event) []sinks.Event {
	start := 0
	for _, end := range b.ends {
		events, start = append(events, b.lines[start:end-1]), end
	}
	return events
}

// row is half of a run of events: its findings under an even id, or its routine events under the next.
// The findings have an empty line in the place of each routine event, which restores the order.
type row struct {
	id     int64
	rank   Rank
	events int
	size   int
	data   []byte
	// From the rank Change on, place counts the server's rows of that rank that were there before this one.
	server string
	place  int
}

// compress makes the rows, with ids from zero.
func (b *Batch) compress(encoder *zstd.Encoder) {
	if b.rows != nil {
		return
	}
	events := b.AppendEvents(nil)
	var id int64
	for from := 0; from < len(events); id += 2 {
		to := from + b.runLength(from)
		for _, r := range b.halves(events, from, to) {
			if r.events > 0 {
				r.id += id
				r.size = len(r.data)
				r.data = encoder.EncodeAll(r.data, nil)
				b.rows = append(b.rows, r)
			}
		}
		from = to
	}
}

func (b *Batch) runLength(from int) int {
	alone := slices.IndexFunc(b.ranks[from:], func(rank Rank) bool { return rank >= Change })
	if alone < 0 {
		return b.Len() - from
	}
	return max(alone, 1)
}

func (b *Batch) halves(events []sinks.Event, from, to int) [2]row {
	findings := row{rank: slices.Max(b.ranks[from:to])}
	routine := row{id: 1}
	if findings.rank == Routine {
		start := b.ends[from] - len(events[from]) - 1
		routine.events = to - from
		routine.data = b.lines[start:b.ends[to-1]]
		return [2]row{findings, routine}
	}
	if findings.rank >= Change {
		findings.server = string(events[from].Server())
	}
	for i := from; i < to; i++ {
		if b.ranks[i] == Routine {
			routine.add(events[i])
			findings.data = append(findings.data, '\n')
		} else {
			findings.add(events[i])
		}
	}
	return [2]row{findings, routine}
}

func (r *row) add(e sinks.Event) {
	r.events++
	r.data = append(r.data, e...)
	r.data = append(r.data, '\n')
}

// merge appends the events of a batch's two halves, either of which may be missing, in their first order.
func merge(events []sinks.Event, findings, routine []byte) []sinks.Event {
	for len(findings) > 0 || len(routine) > 0 {
		var line []byte
		if line, findings, _ = bytes.Cut(findings, []byte{'\n'}); len(line) == 0 {
			line, routine, _ = bytes.Cut(routine, []byte{'\n'})
		}
		if len(line) > 0 {
			events = append(events, line)
		}
	}
	return events
}
