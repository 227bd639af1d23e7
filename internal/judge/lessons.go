package judge

import (
	"slices"
	"time"

	"mcptap/baseline"
	"mcptap/internal/judge/topic"
	"mcptap/internal/pipeline"
)

// lessons holds what has been learnt and not yet handed to a checkpoint.
//
// All that a server teaches while its change gathers is held back with that change, since a sighting that was
// published first would replay as unchanged. The offset to commit stays at the change's first event.
type lessons struct {
	ready     topic.Updates
	open      map[string]*change
	textBytes int
}

// change is one that is still gathering.
type change struct {
	held topic.Update
	// first holds the offset of its first event in each partition.
	first map[int]int64
	// opened and changed are by this judge's clock, and only tell when the server has gone quiet.
	opened, changed time.Time
}

func newLessons() *lessons { return &lessons{ready: topic.Updates{}, open: map[string]*change{}} }

// add files what the event at a position taught; reason is that of a blind spot.
func (l *lessons) add(at topic.Progress, reason string, lesson *pipeline.Lesson, now time.Time) {
	for pin, text := range lesson.Texts {
		// A text changes no verdict, and its event may lie before the offset that is committed.
		l.ready.Of(at.Server).AddText(pin, text)
		l.textBytes += len(text)
	}
	if lesson.Closed {
		l.close(at.Server)
	}
	c := l.open[at.Server]
	if lesson.Found {
		if c == nil {
			c = &change{first: map[int]int64{}, opened: now}
			l.open[at.Server] = c
		}
		c.changed = now
	}
	learnt := topic.Update{Records: lesson.Records, Progress: []topic.Progress{at}}
	if !lesson.PagedUntil.IsZero() {
		learnt.Windows = []topic.Window{{Server: at.Server, Reason: reason, Until: lesson.PagedUntil}}
	}
	if c == nil {
		extend(l.ready.Of(at.Server), &learnt)
		return
	}
	if _, known := c.first[at.Partition]; !known {
		c.first[at.Partition] = at.Offset
	}
	extend(&c.held, &learnt)
}

// extend keeps the latest progress in each partition.
func extend(u, later *topic.Update) {
	u.Sightings, u.Windows = append(u.Sightings, later.Sightings...), append(u.Windows, later.Windows...)
	for _, p := range later.Progress {
		u.Progress = append(slices.DeleteFunc(u.Progress, func(earlier topic.Progress) bool { return earlier.Partition == p.Partition }), p)
	}
}

func (l *lessons) close(server string) {
	extend(l.ready.Of(server), &l.open[server].held)
	delete(l.open, server)
}

// closeIfQuiet closes a server's change if its partitions have been read up to a time by which it had come to rest.
func (l *lessons) closeIfQuiet(server string, partitions map[int]*partition) bool {
	c := l.open[server]
	for id := range c.first {
		if !baseline.ChangeCloses(c.opened, c.changed, partitions[id].readUntil) {
			return false
		}
	}
	l.close(server)
	return true
}

func (l *lessons) told(findings []baseline.Finding) {
	for _, f := range findings {
		u := l.ready.Of(f.Server)
		u.Findings = append(u.Findings, f)
	}
}

// take returns what is ready, and lowers each offset to the first event that is still needed.
func (l *lessons) take(offsets map[int]int64) topic.Updates {
	for _, c := range l.open {
		for id, first := range c.first {
			offsets[id] = min(offsets[id], first)
		}
	}
	ready := l.ready
	l.ready, l.textBytes = topic.Updates{}, 0
	return ready
}

func (l *lessons) holds(server string) bool { return l.ready[server] != nil || l.open[server] != nil }
