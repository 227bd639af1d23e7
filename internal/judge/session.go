package judge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"
	kafkago "github.com/segmentio/kafka-go"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/judge/topic"
	"mcptap/internal/pipeline"
)

const (
	tickEvery       = 100 * time.Millisecond
	checkpointEvery = 500 * time.Millisecond
	// partingTime is what a judge that loses its partitions gets to leave a last checkpoint.
	partingTime = 3 * time.Second

	// Reading pauses at these bounds, since Kafka keeps what the sinks cannot take.
	maxUnspooled = 4096
	maxTextBytes = 64 << 20
	// maxClosing bounds the drift events of one tick.
	maxClosing = 2048
)

// session is one assignment of partitions, from the last checkpoint of their previous owners.
type session struct {
	*Judge
	generation *kafkago.Generation
	partitions map[int]*partition
	lessons    *lessons
	// done holds the progress of earlier owners, up to which a server's events are not judged again.
	done map[source]topic.Progress

	// saving is the checkpoint on its way, and saved gets its result.
	saving    *checkpoint
	saved     chan error
	lastCut   time.Time
	committed map[int]int64
	event     emitter.Event
}

// checkpoint is all that the next owner needs, once the sinks have acknowledged the events up to mark.
type checkpoint struct {
	updates topic.Updates
	offsets map[int]int64
	mark    uint64
}

// serve judges the generation's partitions until ctx ends, and leaves the pipeline with nothing that is not in the topic.
func (j *Judge) serve(ctx context.Context, generation *kafkago.Generation) (err error) {
	s := &session{Judge: j, generation: generation, partitions: map[int]*partition{}, lessons: newLessons(), saved: make(chan error, 1)}
	if err := j.catchUp(ctx); err != nil {
		return err
	}
	var windows []topic.Window
	windows, s.done = j.mirror.handover()
	s.Sensor.Judge(func(p *pipeline.Pipeline) {
		err = p.Rewind()
		for _, w := range windows {
			p.Paged(w.Server, w.Reason, w.Until)
		}
	})
	if err != nil {
		return err
	}
	defer s.Sensor.Judge(func(p *pipeline.Pipeline) { err = errors.Join(err, p.Rewind()) })

	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	batches, ids := make(chan *fetched), []int{}
	for _, given := range generation.Assignments[j.events.Topic] {
		s.partitions[given.ID], ids = &partition{next: given.Offset}, append(ids, given.ID)
		readers.Go(func() { j.read(ctx, given.ID, given.Offset, batches) })
	}
	j.counters.assign(ids)
	defer j.counters.assign(nil)
	j.log.Info().Str("topic", j.events.Topic).Ints("partitions", ids).Msg("judging")
	return s.run(ctx, batches)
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
			s.Sensor.Judge(func(p *pipeline.Pipeline) { err = s.judge(p, f) })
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
	if s.cut(saving); s.saving != nil && <-s.saved != nil {
		s.log.Warn().Msg("giving up the partitions without a last checkpoint, so their next owner repeats some findings under the same ids")
	}
	return nil
}

func (s *session) congested() bool {
	d := s.Sensor.Delivery
	return d.Appended()-d.Durable() > maxUnspooled || d.Stats().SpoolBytes > s.maxSpooled || s.lessons.textBytes > maxTextBytes
}

func (s *session) judge(p *pipeline.Pipeline, f *fetched) error {
	part, e, now := s.partitions[f.partition], &s.event, time.Now()
	if f.Expired > 0 {
		s.reportExpired(f, part.next)
	}
	for i := range f.Messages {
		m := &f.Messages[i]
		facts, refused := parse(m, e)
		if m.Time.After(part.written) {
			part.written = m.Time.UTC()
		}
		if refused != nil && s.counters.refuse(refused.reason, now) {
			s.log.Error().Int("partition", f.partition).Int64("offset", m.Offset).Str("reason", refused.reason).
				Msg("passing over a record, and counting others like it: " + refused.detail)
		}
		if done, ok := s.done[source{e.Server, f.partition}]; !facts || ok && m.Offset <= done.Offset && !m.Time.After(done.Written) {
			continue
		}
		lesson, err := p.Rejudge(e)
		if err != nil {
			return err
		}
		if !lesson.Empty() {
			at := topic.Progress{Server: e.Server, Topic: s.events.Topic, Partition: f.partition, Offset: m.Offset, Written: part.written}
			s.lessons.add(at, e.Reason, &lesson, now)
		}
	}
	part.advance(f)
	s.counters.read(f)
	return nil
}

func (s *session) reportExpired(f *fetched, from int64) {
	e := emitter.Event{
		Type: emitter.Loss, Timestamp: time.Now(), Sensor: s.name, Instance: s.instance, JudgedBy: "fleet",
		Reason: "topic_expired", Count: int(f.Expired), Route: string(baseline.Page),
		Message: fmt.Sprintf("Events were lost: Kafka deleted them from partition %d before a judge had read them", f.partition),
	}
	e.ID = uuid.NewSHA1(uuid.NameSpaceOID, []byte(baseline.Digest(s.events.Topic, e.Message, strconv.FormatInt(from, 10)))).String()
	s.log.Error().Int64("count", f.Expired).Msg(e.Message)
	s.Sensor.Delivery.Append(&e)
}

func (s *session) closeChanges() {
	room := maxClosing
	if s.congested() {
		room = 0
	}
	s.Sensor.Judge(func(p *pipeline.Pipeline) {
		s.lessons.told(p.CloseChanges(func(server string) bool {
			due := room > 0 && s.lessons.closeIfQuiet(server, s.partitions)
			if due {
				room--
			}
			return due
		}))
	})
}

// cut starts to save a checkpoint, if there is news. It must follow closeChanges, which emits what the lessons rest on.
func (s *session) cut(ctx context.Context) {
	c := &checkpoint{offsets: map[int]int64{}, mark: s.Sensor.Delivery.Appended()}
	for id, part := range s.partitions {
		if part.next >= 0 {
			c.offsets[id] = part.next
		}
	}
	c.updates = s.lessons.take(c.offsets)
	if s.saving, s.lastCut = nil, time.Now(); len(c.updates) == 0 && maps.Equal(c.offsets, s.committed) {
		return
	}
	s.saving = c
	go func() { s.saved <- s.save(ctx, c) }()
}

// save keeps the order that makes a crash harmless at any point: the sinks, then the baseline topic, then the offsets.
func (s *session) save(ctx context.Context, c *checkpoint) error {
	for s.Sensor.Delivery.Acknowledged() < c.mark {
		if err := sleep(ctx, tickEvery/5); err != nil {
			return err
		}
	}
	if len(c.updates) > 0 {
		if err := s.retry(ctx, "cannot write the baseline topic", func() error { return s.topic.Publish(ctx, c.updates) }); err != nil {
			return err
		}
		if err := s.catchUp(ctx); err != nil {
			return err
		}
	}
	if err := s.generation.CommitOffsets(map[string]map[int]int64{s.events.Topic: c.offsets}); err != nil {
		// The next checkpoint tries again, unless the group has moved on.
		s.log.Warn().Err(err).Msg("the offsets were not committed")
		c.offsets = nil
	}
	return nil
}

func (s *session) settle() {
	s.Sensor.Judge(func(p *pipeline.Pipeline) {
		for server := range s.saving.updates {
			if !s.lessons.holds(server) {
				p.Release(server)
			}
		}
	})
	s.committed, s.saving = s.saving.offsets, nil
}
