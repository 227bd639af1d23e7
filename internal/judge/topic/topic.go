// Package topic carries the baseline in a compacted Kafka topic, which judges and reviewers write and taps may follow.
package topic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/rs/zerolog"
	kafkago "github.com/segmentio/kafka-go"

	"mcptap/sinks"
	"mcptap/sinks/kafka"
)

// Config names the baseline topic, which is on the brokers of the events.
type Config struct {
	Name   string `key:"kafka-baseline-topic" help:"Compacted topic for the fleet's baseline (default: --kafka-topic with .baseline added)"`
	Follow bool   `key:"kafka-follow" help:"Load the baseline topic, and follow it for approvals"`
}

// Named returns the topic's name beside a topic of events.
func (c Config) Named(events kafka.Config) string { return cmp.Or(c.Name, events.Topic+".baseline") }

// Validate checks the settings against those of the events.
func (c Config) Validate(events kafka.Config) error {
	switch {
	case c.Follow && len(events.Brokers) == 0:
		return errors.New("--kafka-follow needs --kafka-brokers")
	case c.Name == "":
		return nil
	case c.Name == events.Topic:
		return errors.New("--kafka-baseline-topic must differ from --kafka-topic, since compaction would delete events")
	}
	return kafka.CheckTopic("kafka-baseline-topic", c.Name)
}

// ErrMissing is for a baseline topic that nobody has created.
var ErrMissing = errors.New("it does not exist; mcptap judge creates it")

// Topic is the baseline topic. Only its first partition is used, since writes are rare and their order matters.
type Topic struct {
	Partition
	log zerolog.Logger
}

// Open checks the settings, without connecting.
func Open(cfg Config, events kafka.Config, log zerolog.Logger) (*Topic, error) {
	client, err := events.Client()
	if err != nil {
		return nil, err
	}
	name := cfg.Named(events)
	client.Transport.(*kafkago.Transport).MetadataTopics = []string{events.Topic, name}
	return &Topic{Partition{Client: client, Topic: name}, log}, nil
}

// Close drops the connections.
func (t *Topic) Close() { t.Client.Transport.(*kafkago.Transport).CloseIdleConnections() }

// Check refuses a topic that is missing, or from which Kafka would delete records.
func (t *Topic) Check(ctx context.Context) error {
	if err := t.Find(ctx); errors.Is(err, kafkago.UnknownTopicOrPartition) {
		return t.explain(ErrMissing)
	} else if err != nil {
		return err
	}
	const key = "cleanup.policy"
	res, err := t.Client.DescribeConfigs(ctx, &kafkago.DescribeConfigsRequest{Resources: []kafkago.DescribeConfigRequestResource{
		{ResourceType: kafkago.ResourceTypeTopic, ResourceName: t.Topic, ConfigNames: []string{key}},
	}})
	if err != nil {
		return t.explain(err)
	}
	for _, resource := range res.Resources {
		for _, entry := range resource.ConfigEntries {
			if entry.ConfigName == key && entry.ConfigValue != "compact" {
				return fmt.Errorf("the baseline topic %q has %s=%s, so Kafka would delete references and approvals; run: "+
					"kafka-configs.sh --bootstrap-server %s --alter --topic %[1]s --add-config %[2]s=compact", t.Topic, key, entry.ConfigValue, t.Client.Addr)
			}
		}
		if resource.Error != nil {
			t.log.Error().Err(resource.Error).Str("topic", t.Topic).
				Msg("cannot check that the baseline topic has cleanup.policy=compact, without which Kafka deletes references and approvals")
		}
	}
	return nil
}

// Create makes the topic unless it exists, and otherwise says how to.
func (t *Topic) Create(ctx context.Context) error {
	if err := t.Check(ctx); !errors.Is(err, ErrMissing) {
		return err
	}
	const brokersDefault = -1
	res, err := t.Client.CreateTopics(ctx, &kafkago.CreateTopicsRequest{Topics: []kafkago.TopicConfig{{
		Topic: t.Topic, NumPartitions: 1, ReplicationFactor: brokersDefault,
		ConfigEntries: []kafkago.ConfigEntry{{ConfigName: "cleanup.policy", ConfigValue: "compact"}},
	}}})
	if err == nil {
		err = res.Errors[t.Topic]
	}
	switch {
	case err == nil:
		t.log.Info().Str("topic", t.Topic).Msg("created the baseline topic")
	case !errors.Is(err, kafkago.TopicAlreadyExists):
		return fmt.Errorf("cannot create the baseline topic: %w; have someone run: "+
			"kafka-topics.sh --bootstrap-server %s --create --topic %s --partitions 1 --config cleanup.policy=compact", err, t.Client.Addr, t.Topic)
	}
	// A new topic takes a moment to get its leader.
	_, err = backoff.Retry(ctx, func() (*Batch, error) { return t.Fetch(ctx, 0, 0, 1) },
		backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(sinks.RequestTimeout))
	return err
}

// Reader keeps a place in the topic, from its start. It is not safe for concurrent use.
type Reader struct {
	// Server, if set, leaves out the records of every other.
	Server string
	// PassedOver, if set, counts what is not a record.
	PassedOver func()

	topic *Topic
	next  int64
}

// Reader returns a reader at the topic's start.
func (t *Topic) Reader() *Reader { return &Reader{topic: t} }

// CatchUp hands over all that the topic held when it was called, a fetch at a time. After an error it can be called again.
func (r *Reader) CatchUp(ctx context.Context, take func(*Update) error) error {
	for end := int64(-1); end < 0 || r.next < end; {
		batch, err := r.topic.Fetch(ctx, r.next, 0, loadBytes)
		if err != nil {
			return err
		}
		if end < 0 || batch.End < end {
			end = batch.End
		}
		if len(batch.Messages) > 0 {
			update, err := r.decode(batch.Messages)
			if err == nil {
				err = take(update)
			}
			if err != nil {
				return err
			}
		}
		r.next = batch.Next
	}
	return nil
}

// loadBytes is the size of one fetch, before decompression.
const loadBytes = 1 << 20

func (r *Reader) decode(messages []Message) (*Update, error) {
	update, prefix := &Update{}, ""
	if r.Server != "" {
		prefix = keyPrefix(r.Server)
	}
	for _, m := range messages {
		// A record without a value is Kafka's way to delete one.
		if len(m.Value) == 0 || !strings.HasPrefix(string(m.Key), prefix) {
			continue
		}
		switch err := update.add(m.Value); {
		case errors.Is(err, ErrNewer):
			return nil, r.topic.explain(err)
		case err != nil:
			if r.PassedOver != nil {
				r.PassedOver()
			}
			r.topic.log.Warn().Err(err).Str("topic", r.topic.Topic).Int64("offset", m.Offset).Msg("passing over what is not a baseline record")
		}
	}
	return update, nil
}
