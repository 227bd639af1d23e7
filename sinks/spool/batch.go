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

// The ranks. All above Routine are findings.
const (
	Routine Rank = iota
	Finding
	Page
)

// RankOf ranks a drift or a loss with the pages, so that a flood of lesser findings cannot push it out.
func RankOf(e *emitter.Event) Rank {
	switch {
	case e.Routine():
		return Routine
	case e.Route == "page", e.Type == emitter.Drift, e.Type == emitter.Loss:
		return Page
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

// row is half of a stored batch: its findings under an even id, or its routine events under the next.
// The findings have an empty line in the place of each routine event, which restores the order.
type row struct {
	id     int64
	rank   Rank
	events int
	size   int
	data   []byte
}

func (b *Batch) compress(encoder *zstd.Encoder) {
	if b.rows != nil {
		return
	}
	findings, routine := row{rank: slices.Max(b.ranks)}, row{id: 1, events: b.Len(), data: b.lines}
	if findings.rank > Routine {
		routine.events, routine.data = 0, nil
		for i, e := range b.AppendEvents(nil) {
			if b.ranks[i] == Routine {
				routine.events, routine.data = routine.events+1, append(append(routine.data, e...), '\n')
			} else {
				findings.events, findings.data = findings.events+1, append(findings.data, e...)
			}
			findings.data = append(findings.data, '\n')
		}
	}
	for _, r := range []row{findings, routine} {
		if r.events > 0 {
			r.size, r.data = len(r.data), encoder.EncodeAll(r.data, nil)
			b.rows = append(b.rows, r)
		}
	}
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
