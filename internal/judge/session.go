package judge

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"
	kafkago "github.com/segmentio/kafka-go"

	"mcptap/baseline"
	"mcptap/baseline/journal/topic"
	"mcptap/emitter"
)

const (
	tickEvery       = 100 * time.Millisecond
	checkpointEvery = 500 * time.Millisecond
	// partingTime is what a judge that loses its partitions gets to leave a last checkpoint.
	partingTime = 3 * time.Second

	// Reading pauses at these bounds, since Kafka keeps what the sinks cannot take.
	maxUnspooled = 4096
	maxTextBytes = 64 << 20
	maxReady     = 200_000
	// maxClosing bounds the drift events of one tick.
	maxClosing = 2048
)

// session is one assignment of partitions, from the last checkpoint of their previous owners.
type session struct {
	*Judge
	generation *kafkago.Generation
	partitions map[int]*partition
	// done holds the progress of earlier owners, up to which a server's events are not judged again.
	done map[topic.Stream]topic.Progress

	// saving is the checkpoint on its way, and saved gets its result.
	saving    *checkpoint
	saved     chan error
	lastCut   time.Time
	committed map[int]int64
	// page holds the events of one listing that have followed each other, from at.
	page    []emitter.Event
	at      position
	renamer baseline.Renamer
}

// checkpoint is all that the next owner needs, once the sinks have acknowledged the events up to mark.
type checkpoint struct {
	batches []baseline.Batch
	offsets map[int]int64
	mark    uint64
}

// serve judges the generation's partitions until ctx ends, and leaves the engine with nothing that is not in the topic.
func (j *Judge) serve(ctx context.Context, generation *kafkago.Generation) error {
	s := &session{Judge: j, generation: generation, partitions: map[int]*partition{}, saved: make(chan error, 1)}
	if err := j.catchUp(ctx); err != nil {
		return err
	}
	s.done = j.mirror.Progress()
	j.forget()
	defer j.forget()

	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	batches, ids := make(chan *fetched), []int{}
	for _, given := range generation.Assignments[j.events.Topic] {
		s.partitions[given.ID] = &partition{next: given.Offset}
		ids = append(ids, given.ID)
		readers.Go(func() { j.read(ctx, given.ID, given.Offset, batches) })
	}
	j.counters.assign(ids)
	defer j.counters.assign(nil)
	j.log.Info().Str("topic", j.events.Topic).Ints("partitions", ids).Msg("judging")
	return s.run(ctx, batches)
}

func (j *Judge) forget() {
	j.Engine.Fleet().Forget()
	j.lessons.forget()
}

func (s *session) run(ctx context.Context, batches <-chan *fetched) (err error) {
	// A checkpoint outlives the session by partingTime.
	saving, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for err == nil && ctx.Err() == nil {
		in := batches
		if s.congested() {
			in = nil
		}
		select {
		case f := <-in:
			err = s.judge(ctx, f)
		case <-ticker.C:
			s.closeChanges()
			if s.saving == nil && time.Since(s.lastCut) >= checkpointEvery {
				s.cut(saving)
			}
		case err = <-s.saved:
			s.settle()
		case <-ctx.Done():
		}
	}
	defer time.AfterFunc(partingTime, abandon).Stop()
	if s.saving != nil && <-s.saved != nil || err != nil {
		return err
	}
	s.closeChanges()
	s.cut(saving)
	if s.saving != nil && <-s.saved != nil {
		s.log.Warn().Msg("giving up the partitions without a last checkpoint, so their next owner repeats some findings under the same ids")
	}
	return nil
}

func (s *session) congested() bool {
	d := s.Delivery
	return d.Appended()-d.Durable() > maxUnspooled || d.Stats().SpoolBytes > s.maxSpooled || s.lessons.congested()
}

func (s *session) reportExpired(f *fetched, from int64) {
	e := emitter.Event{
		Type: emitter.Loss, Timestamp: time.Now(), Sensor: s.name, Instance: s.instance, JudgedBy: "fleet",
		Reason: "topic_expired", Count: int(f.Expired), Route: string(baseline.Page),
		Message: fmt.Sprintf("Events were lost: Kafka deleted them from partition %d before a judge had read them", f.partition),
	}
	e.ID = uuid.NewSHA1(uuid.NameSpaceOID, []byte(baseline.Digest(s.events.Topic, e.Message, strconv.FormatInt(from, 10)))).String()
	s.log.Error().Int64("count", f.Expired).Msg(e.Message)
	s.Delivery.Append(&e)
}

// closeChanges tells the servers with an open change what time it is for them.
func (s *session) closeChanges() {
	if s.congested() {
		return
	}
	before := s.Delivery.Appended()
	for server, now := range s.lessons.clocks(s.partitions) {
		if s.Delivery.Appended()-before < maxClosing {
			s.Engine.Fleet().Tick(server, now)
		}
	}
	// Appending to the lessons never fails.
	_ = s.Engine.Flush()
}

// cut starts to save a checkpoint, if there is news.
func (s *session) cut(ctx context.Context) {
	c := &checkpoint{offsets: map[int]int64{}}
	for id, part := range s.partitions {
		if part.next >= 0 {
			c.offsets[id] = part.next
		}
	}
	c.batches = s.lessons.take(c.offsets)
	c.mark = s.Delivery.Appended()
	s.saving = nil
	s.lastCut = time.Now()
	if len(c.batches) == 0 && maps.Equal(c.offsets, s.committed) {
		return
	}
	s.saving = c
	go func() { s.saved <- s.save(ctx, c) }()
}

// save keeps the order that makes a crash harmless at any point: the sinks, then the baseline topic, then the offsets.
func (s *session) save(ctx context.Context, c *checkpoint) error {
	for s.Delivery.Acknowledged() < c.mark {
		if err := sleep(ctx, tickEvery/5); err != nil {
			return err
		}
	}
	if len(c.batches) > 0 {
		if err := s.publish(ctx, c.batches); err != nil {
			return err
		}
		if err := s.catchUp(ctx); err != nil {
			return err
		}
		s.lessons.published()
	}
	if err := s.generation.CommitOffsets(map[string]map[int]int64{s.events.Topic: c.offsets}); err != nil {
		// The next checkpoint tries again, unless the group has moved on.
		s.log.Warn().Err(err).Msg("the offsets were not committed")
		c.offsets = nil
	}
	return nil
}

func (s *session) settle() {
	s.committed = s.saving.offsets
	s.saving = nil
}
