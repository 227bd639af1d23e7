package judge

import (
	"context"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/journal/topic"
	"mcptap/emitter"
	"mcptap/internal/capture"
)

// judge gives a fetch's events to the engine, those of one listing together.
func (s *session) judge(ctx context.Context, f *fetched) error {
	part := s.partitions[f.partition]
	if f.Expired > 0 {
		s.reportExpired(f, part.next)
	}
	var one [1]emitter.Event
	for i := range f.Messages {
		m := &f.Messages[i]
		e := &one[0]
		if !s.accept(m, f.partition, e) {
			continue
		}
		at := position{topic.Progress{Server: e.Server, Topic: s.events.Topic, Partition: f.partition, Offset: m.Offset, Written: part.written}, m.Offset}
		var err error
		switch {
		case e.Type == emitter.Definition:
			// It comes between the events of its listing, and only brings a text, so it marks no progress.
			err = s.teach(ctx, one[:])
		case len(s.page) > 0 && samePage(&s.page[0], e):
			s.page = append(s.page, *e)
			s.at.Progress = at.Progress
		default:
			err = s.endPage(ctx)
			s.page = append(s.page, *e)
			s.at = at
		}
		if err != nil {
			return err
		}
	}
	if err := s.endPage(ctx); err != nil {
		return err
	}
	part.advance(f)
	s.counters.read(f)
	return nil
}

// accept parses a record, and reports whether it is an event that is still to be judged.
func (s *session) accept(m *topic.Message, partition int, e *emitter.Event) bool {
	facts, refused := parse(m, e)
	if part := s.partitions[partition]; m.Time.After(part.written) {
		part.written = m.Time.UTC()
	}
	if refused != nil && s.counters.refuse(refused.reason, time.Now()) {
		s.log.Error().Int("partition", partition).Int64("offset", m.Offset).Str("reason", refused.reason).
			Msg("passing over a record, and counting others like it: " + refused.detail)
	}
	if !facts || e.Type == emitter.BlindSpot && !concernsFleet(e) {
		return false
	}
	s.renamer.Tool(&e.Server, &e.ToolKey, baseline.Kind(e.Kind), e.ToolName)
	e.Server = baseline.Cap(e.Server, baseline.MaxName)
	done, judged := s.done[topic.Stream{Server: e.Server, Topic: s.events.Topic, Partition: partition}]
	return !judged || m.Offset > done.Offset || m.Time.After(done.Written)
}

// concernsFleet reports whether a tap's blind spot may hide a change that the server made.
func concernsFleet(spot *emitter.Event) bool {
	if spot.Reason == baseline.ReasonUnreadable {
		// Such a tap may be holding listings back from the topic.
		return spot.Route == string(baseline.Page)
	}
	// A tap routes a blind spot to coverage if the network or the client caused it.
	return capture.Reason(spot.Reason).ServersFault() && spot.Route != string(baseline.Coverage)
}

// samePage reports whether two events list definitions that one client was served together, under the same facts.
func samePage(a, b *emitter.Event) bool {
	return a.Type.Lists() && a.Type == b.Type && a.Kind == b.Kind && a.Server == b.Server && a.ListingID == b.ListingID &&
		a.Timestamp.Equal(b.Timestamp) && a.SessionID == b.SessionID && a.MidSession == b.MidSession && a.Ambiguous == b.Ambiguous &&
		a.ServerVersion == b.ServerVersion && a.DeployVersion == b.DeployVersion && a.Environment == b.Environment
}

func (s *session) endPage(ctx context.Context) error {
	page := s.page
	s.page = s.page[:0]
	if len(page) == 0 {
		return nil
	}
	s.lessons.begin(s.at)
	err := s.teach(ctx, page)
	if err == nil {
		s.lessons.end()
	}
	return err
}

// teach has the engine judge some events, and hand what it learns to the lessons.
func (s *session) teach(ctx context.Context, events []emitter.Event) error {
	return s.retry(ctx, "cannot judge", func() error {
		if err := s.Engine.Fleet().Judge(events); err != nil {
			return err
		}
		return s.Engine.Flush()
	})
}
