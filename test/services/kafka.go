package services

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"mcptap/internal/must"
	"mcptap/sinks/sinktest"
)

// KafkaPartitions is the number of partitions of a topic that the broker creates by itself.
const KafkaPartitions = 3

// Kafka is one Apache Kafka node in KRaft mode.
type Kafka struct {
	Addr string

	t                testing.TB
	libs, properties string
	// options go to the Java runtime.
	options []string
	process *process
}

// StartKafka needs install_kafka. Settings are further lines of server.properties.
func StartKafka(t testing.TB, settings ...string) *Kafka {
	t.Helper()
	return startKafka(t, "", nil, settings)
}

// startKafka takes further listeners, each after a comma.
func startKafka(t testing.TB, listeners string, options, settings []string) *Kafka {
	t.Helper()
	dir := t.TempDir()
	k := &Kafka{Addr: sinktest.FreeAddress(t), t: t, libs: Tool(t, "kafka/libs"), properties: filepath.Join(dir, "server.properties"), options: options}
	properties := fmt.Sprintf(`process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s%[5]s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[2]s
log.dirs=%[3]s/data
num.partitions=%[4]d
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=4194304
`, k.Addr, sinktest.FreeAddress(t), dir, KafkaPartitions, listeners)
	for _, setting := range settings {
		properties += setting + "\n"
	}
	must.Succeed(t, os.WriteFile(k.properties, []byte(properties), 0o600))
	if out, err := k.java("kafka.tools.StorageTool", "format", "-t", "bWNwdGFwLXRlc3QtY2x1cw", "-c", k.properties).CombinedOutput(); err != nil {
		t.Fatalf("formatting Kafka's storage: %v\n%s", err, out)
	}
	k.Start()
	return k
}

func (k *Kafka) java(args ...string) *exec.Cmd {
	usual := []string{"-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", k.libs + "/*"}
	return exec.Command("java", slices.Concat(usual, k.options, args)...)
}

// Start starts a stopped broker, with its data.
func (k *Kafka) Start() {
	k.t.Helper()
	k.process = start(k.t, k.java("kafka.Kafka", k.properties), func() bool {
		client, done := k.client()
		defer done()
		cluster, err := client.Metadata(context.Background(), &kafka.MetadataRequest{})
		return err == nil && len(cluster.Brokers) > 0
	})
}

// Stop shuts the broker down in good order.
func (k *Kafka) Stop() { k.process.end(syscall.SIGTERM) }

func (k *Kafka) client() (client *kafka.Client, done func()) {
	transport := &kafka.Transport{}
	return &kafka.Client{Addr: kafka.TCP(k.Addr), Timeout: 10 * time.Second, Transport: transport}, transport.CloseIdleConnections
}

// Messages returns what the topic holds now, partition by partition, and nothing if there is no such topic.
func (k *Kafka) Messages(topic string) (messages []kafka.Message) {
	k.t.Helper()
	client, done := k.client()
	defer done()
	cluster, err := client.Metadata(context.Background(), &kafka.MetadataRequest{Topics: []string{topic}})
	must.Succeed(k.t, err)
	for _, partition := range cluster.Topics[0].Partitions {
		for offset, end := int64(0), int64(1); offset < end; {
			res, err := client.Fetch(context.Background(), &kafka.FetchRequest{
				Topic: topic, Partition: partition.ID, Offset: offset, MaxBytes: 8 << 20, MaxWait: 10 * time.Millisecond,
			})
			must.Succeed(k.t, err)
			must.Succeed(k.t, res.Error)
			for end = res.HighWatermark; ; {
				record, err := res.Records.ReadRecord()
				if errors.Is(err, io.EOF) {
					break
				}
				must.Succeed(k.t, err)
				key, keyErr := kafka.ReadAll(record.Key)
				value, valueErr := kafka.ReadAll(record.Value)
				must.Succeed(k.t, errors.Join(keyErr, valueErr))
				messages = append(messages, kafka.Message{Partition: partition.ID, Offset: record.Offset, Time: record.Time, Key: key, Value: value})
				offset = record.Offset + 1
			}
		}
	}
	return messages
}
