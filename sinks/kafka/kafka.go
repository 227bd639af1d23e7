// Package kafka produces events to a topic, keyed by server so that each server's stay in order.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/metadata"

	"mcptap/sinks"
)

// batchBytes, before compression, stays under a broker's default limit.
const batchBytes = 900 << 10

// metadataTTL is long so that an idle tap stays idle; any fault fetches the metadata anew.
const metadataTTL = 5 * time.Minute

// Sink is a sinks.Sink. It uses kafka-go's Client, whose Writer would outlive a context and let a batch overtake a failed one.
type Sink struct {
	cfg         Config
	format      sinks.Format
	compression kafkago.Compression
	client      *kafkago.Client
	transport   transport
	// admitted is set once a broker has answered, after which a closed connection no longer points at the settings.
	admitted bool
}

// New checks the configuration and reads its files, without connecting.
func New(cfg Config, format sinks.Format) (*Sink, error) {
	client, err := cfg.Client(cfg.Topic)
	if err != nil {
		return nil, err
	}
	compression, err := cfg.Codec()
	if err != nil {
		return nil, err
	}
	s := &Sink{cfg: cfg, format: format, compression: compression, client: client, transport: client.Transport.(transport)}
	s.transport.MetadataTTL = metadataTTL
	return s, nil
}

// Target names the brokers and the topic.
func (s *Sink) Target() string { return strings.Join(s.cfg.Brokers, ",") + "/" + s.cfg.Topic }

// Close drops the connections and the cached metadata.
func (s *Sink) Close() error {
	s.transport.CloseIdleConnections()
	return nil
}

// batch is one produce request, and the positions of its events.
type batch struct {
	records   []kafkago.Record
	positions []int
	size      int
}

// Send waits for all in-sync replicas. Partitions go side by side, and each stops at its first fault to keep its order.
func (s *Sink) Send(ctx context.Context, events []sinks.Event) error {
	partitions, err := s.partitions(ctx)
	if err != nil {
		return s.fault(err)
	}
	s.admitted = true
	outcomes := make(sinks.Outcomes, len(events))
	var wg sync.WaitGroup
	for partition, batches := range s.divide(events, partitions, outcomes) {
		wg.Go(func() {
			var err error
			for _, b := range batches {
				if err == nil {
					err = s.fault(s.produce(ctx, partition, b))
				}
				outcomes.Set(b.positions, err)
			}
		})
	}
	wg.Wait()
	return outcomes.Err()
}

// partitions lets the brokers create the topic where they are set to.
func (s *Sink) partitions(ctx context.Context) ([]int, error) {
	ctx, cancel := context.WithTimeout(ctx, sinks.RequestTimeout)
	defer cancel()
	res, err := s.transport.RoundTrip(ctx, s.client.Addr, &metadata.Request{TopicNames: []string{s.cfg.Topic}, AllowAutoTopicCreation: true})
	if err != nil {
		return nil, err
	}
	var ids []int
	for _, topic := range res.(*metadata.Response).Topics {
		if topic.ErrorCode != 0 {
			return nil, kafkago.Error(topic.ErrorCode)
		}
		for id := range topic.Partitions {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return nil, kafkago.LeaderNotAvailable
	}
	return ids, nil
}

// divide places keys as Java's producer does. Records carry no time, or retention would delete a replayed capture at once.
func (s *Sink) divide(events []sinks.Event, partitions []int, outcomes sinks.Outcomes) map[int][]*batch {
	size := 0
	for _, e := range events {
		size += len(e)
	}
	// A request that was given up on may still read its records, so they get memory of their own.
	data := make([]byte, 0, size+size/8)
	batches := map[int][]*batch{}
	for i, e := range events {
		key := e.Server()
		if len(key) == 0 {
			key = e.Sensor()
		}
		start := len(data)
		if data, outcomes[i] = s.format(append(data, key...), e); outcomes[i] != nil {
			continue
		}
		record := data[start:]
		p := kafkago.Murmur2Balancer{Consistent: true}.Balance(kafkago.Message{Key: key}, partitions...)
		if n := len(batches[p]); n == 0 || batches[p][n-1].size+len(record) > batchBytes {
			batches[p] = append(batches[p], &batch{})
		}
		b := batches[p][len(batches[p])-1]
		b.records = append(b.records, kafkago.Record{Key: kafkago.NewBytes(record[:len(key)]), Value: kafkago.NewBytes(record[len(key):])})
		b.positions, b.size = append(b.positions, i), b.size+len(record)
	}
	return batches
}

func (s *Sink) produce(ctx context.Context, partition int, b *batch) error {
	res, err := s.client.Produce(ctx, &kafkago.ProduceRequest{
		Topic: s.cfg.Topic, Partition: partition, RequiredAcks: kafkago.RequireAll,
		Compression: s.compression, Records: kafkago.NewRecordReader(b.records...),
	})
	if err != nil {
		return err
	}
	return res.Error
}

// fault classifies an error, and has the next attempt start from fresh metadata, since a leader may have moved.
func (s *Sink) fault(err error) error {
	if err == nil {
		return nil
	}
	code, isCode := errors.AsType[kafkago.Error](err)
	if code == kafkago.MessageSizeTooLarge || code == kafkago.RecordListTooLarge || code == kafkago.InvalidRecord {
		return fmt.Errorf("%w: %w", sinks.ErrRefused, err)
	}
	s.transport.CloseIdleConnections()
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
	explained := s.cfg.Explain(err)
	var fix string
	switch {
	case errors.Is(explained, sinks.ErrConfig):
		return explained
	case code == kafkago.UnknownTopicOrPartition && !s.admitted:
		fix = fmt.Sprintf("create the topic %q, or name another with --kafka-topic", s.cfg.Topic)
	case code == kafkago.TopicAuthorizationFailed:
		fix = fmt.Sprintf("allow this user to describe and write the topic %q", s.cfg.Topic)
	case hungUp && !s.admitted:
		fix = s.cfg.admissionFix()
	case isCode && !code.Temporary() && code != kafkago.Unknown:
		fix = fmt.Sprintf("check the settings of the topic %q", s.cfg.Topic)
	default:
		return explained
	}
	return fmt.Errorf("%w: %w; %s", sinks.ErrConfig, err, fix)
}
