package topic

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
)

// Cluster is the way to the brokers.
type Cluster struct {
	Client *kafkago.Client
	// Timeout bounds one request, and Explain words a fault of the connection for the operator.
	Timeout time.Duration
	Explain func(error) error
}

// Partition reads one partition by offset. kafka-go's Reader would hide the moment at which it has reached the end.
type Partition struct {
	Cluster
	Topic string
	ID    int
}

// Message is one record.
type Message struct {
	Offset     int64
	Time       time.Time
	Key, Value []byte
}

// Batch is the answer to one fetch.
type Batch struct {
	Messages []Message
	// Next is the offset to fetch next, and End the offset after the partition's last record.
	Next, End int64
	// Expired counts the offsets that Kafka deleted before they were fetched.
	Expired int64
}

// Find returns an error unless the brokers have the topic, and never has them create it.
func (p Partition) Find(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	res, err := p.Client.Metadata(ctx, &kafkago.MetadataRequest{Topics: []string{p.Topic}})
	if err == nil && len(res.Topics) > 0 {
		err = res.Topics[0].Error
	}
	return p.explain(err)
}

// Fetch returns about limit bytes from an offset, as soon as there are any or the wait is over.
// It starts from the partition's first record if the offset is negative or out of range.
func (p Partition) Fetch(ctx context.Context, offset int64, wait time.Duration, limit int64) (*Batch, error) {
	if offset >= 0 {
		if batch, err := p.fetch(ctx, offset, wait, limit); !errors.Is(err, kafkago.OffsetOutOfRange) {
			return batch, p.explain(err)
		}
	}
	first, _, err := p.Bounds(ctx)
	if err != nil {
		return nil, err
	}
	batch, err := p.fetch(ctx, first, wait, limit)
	if err == nil && offset >= 0 {
		batch.Expired = max(first-offset, 0)
	}
	return batch, p.explain(err)
}

// Bounds returns the offset of the partition's first record, and the one after its last.
func (p Partition) Bounds(ctx context.Context) (first, end int64, err error) {
	res, err := p.Client.ListOffsets(ctx, &kafkago.ListOffsetsRequest{Topics: map[string][]kafkago.OffsetRequest{
		p.Topic: {kafkago.FirstOffsetOf(p.ID), kafkago.LastOffsetOf(p.ID)},
	}})
	if err != nil {
		return 0, 0, p.explain(err)
	}
	offsets := res.Topics[p.Topic]
	if len(offsets) == 0 {
		return 0, 0, p.explain(kafkago.UnknownTopicOrPartition)
	}
	return offsets[0].FirstOffset, offsets[0].LastOffset, p.explain(offsets[0].Error)
}

func (p Partition) fetch(ctx context.Context, offset int64, wait time.Duration, limit int64) (*Batch, error) {
	res, err := p.Client.Fetch(ctx, &kafkago.FetchRequest{
		Topic: p.Topic, Partition: p.ID, Offset: offset, MinBytes: 1, MaxBytes: limit, MaxWait: max(wait, time.Millisecond),
	})
	if err != nil {
		return nil, err
	}
	if res.Error != nil {
		return nil, res.Error
	}
	batch := &Batch{Next: offset, End: res.HighWatermark}
	for {
		record, err := res.Records.ReadRecord()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		key, keyErr := drain(record.Key)
		value, valueErr := drain(record.Value)
		if err := errors.Join(keyErr, valueErr); err != nil {
			return nil, err
		}
		// A broker sends whole batches, the first of which may begin earlier.
		if record.Offset >= offset {
			batch.Messages = append(batch.Messages, Message{record.Offset, record.Time, key, value})
			batch.Next = record.Offset + 1
		}
	}
	// Compaction and transactions leave offsets that hold no record.
	if stream, ok := res.Records.(*protocol.RecordStream); ok && len(stream.Records) > 0 && batch.Next == offset {
		batch.Next++
	}
	return batch, nil
}

func drain(b kafkago.Bytes) ([]byte, error) {
	if b == nil {
		return nil, nil
	}
	defer b.Close()
	return kafkago.ReadAll(b)
}

func (p Partition) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kafkago.TopicAuthorizationFailed):
		return fmt.Errorf("the Kafka topic %q: %w; check what this user may describe, read and write", p.Topic, err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the Kafka topic %q: the broker hung up (%w); check --kafka-tls, --kafka-sasl and its credentials", p.Topic, err)
	}
	return fmt.Errorf("the Kafka topic %q: %w", p.Topic, p.Explain(err))
}
