// Package topic keeps a journal in a compacted Kafka topic, which judges and reviewers write and taps may follow.
package topic

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/rs/zerolog"
	kafkago "github.com/segmentio/kafka-go"
)

// ErrMissing is for a baseline topic that nobody has created.
var ErrMissing = errors.New("it does not exist; mcptap judge creates it")

// Topic is the baseline topic. Only its first partition is used, since writes are rare and their order matters.
type Topic struct {
	Partition
	// Compression applies to what is written.
	Compression kafkago.Compression
	log         zerolog.Logger
}

// New returns the topic with a name, without connecting.
func New(cluster Cluster, name string, log zerolog.Logger) *Topic {
	return &Topic{Partition: Partition{Cluster: cluster, Topic: name}, log: log}
}

// Close drops the connections.
func (t *Topic) Close() {
	t.Client.Transport.(interface{ CloseIdleConnections() }).CloseIdleConnections()
}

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
		backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(t.Timeout))
	return err
}
