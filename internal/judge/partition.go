package judge

import (
	"context"
	"time"

	"mcptap/baseline/journal/topic"
)

const (
	fetchWait = 250 * time.Millisecond
	// fetchBytes, before decompression, is some thousands of events; each partition has one such batch waiting.
	fetchBytes = 256 << 10
)

// partition is how far one assigned partition has been judged.
type partition struct {
	// next is the offset of the next event, and negative before the first fetch of a group that is new.
	next int64
	// written is the latest Kafka timestamp so far.
	written time.Time
	// readUntil is a time by which the partition held nothing that has not been judged.
	readUntil time.Time
	// goal is an earlier fetch whose end is still to be reached, so that readUntil moves in a partition that is never empty.
	goal *goal
}

type goal struct {
	end   int64
	asked time.Time
}

type fetched struct {
	*topic.Batch
	partition int
	asked     time.Time
}

// advance notes a batch that has been judged.
func (p *partition) advance(f *fetched) {
	p.next = f.Next
	if p.goal != nil && p.next >= p.goal.end {
		p.readUntil = p.goal.asked
		p.goal = nil
	}
	if p.next >= f.End {
		p.readUntil = f.asked
		p.goal = nil
	} else if p.goal == nil {
		p.goal = &goal{f.End, f.asked}
	}
}

// read fetches a partition until ctx ends.
func (j *Judge) read(ctx context.Context, id int, offset int64, out chan<- *fetched) {
	source := topic.Partition{Cluster: j.topic.Cluster, Topic: j.events.Topic, ID: id}
	for {
		f := &fetched{partition: id}
		err := j.retry(ctx, "cannot read the taps' events", func() (err error) {
			f.asked = time.Now()
			f.Batch, err = source.Fetch(ctx, offset, fetchWait, fetchBytes)
			return err
		})
		if err != nil {
			return
		}
		for offset = f.Next; f != nil; {
			select {
			case out <- f:
				f = nil
			case <-time.After(time.Second):
				// The lag matters most while nothing is being judged.
				if _, end, err := source.Bounds(ctx); err == nil {
					j.counters.behind(id, end-offset+int64(len(f.Messages)))
				}
			case <-ctx.Done():
				return
			}
		}
	}
}
