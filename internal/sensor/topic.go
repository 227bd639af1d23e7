package sensor

import (
	"context"
	"time"

	"mcptap/internal/judge/topic"
)

const (
	topicEvery = 2 * time.Second
	// A running sensor waits only briefly for the topic at start-up, and the rest then arrives beside the traffic.
	topicStartWait = 5 * time.Second
)

// followTopic lets a running sensor start without Kafka, which must never take a pod down with it.
func (s *Sensor) followTopic(ctx context.Context) error {
	if !s.cfg.Topic.Follow {
		return nil
	}
	t, err := topic.Open(s.cfg.Topic, s.cfg.Outputs.Kafka, s.opts.Log)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, t.Close)
	reader := t.Reader()
	// A sidecar that gives all its traffic one name has no use for the rest of the fleet.
	if s.cfg.Pipeline.ServerPort == 0 {
		reader.Server = s.cfg.Pipeline.ServerName
	}
	load := func(ctx context.Context) error {
		return reader.CatchUp(ctx, func(u *topic.Update) error {
			s.Merge(u.Records)
			return nil
		})
	}
	if s.opts.Mode == Recording {
		return load(ctx)
	}
	starting, cancel := context.WithTimeout(s.hurry(ctx), topicStartWait)
	defer cancel()
	if err := load(starting); err != nil {
		s.opts.Log.Error().Err(err).Msg("starting without the fleet's baseline, and trying again")
	}
	s.follow(ctx, topicEvery, func() error { return load(ctx) })
	return nil
}
