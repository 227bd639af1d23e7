package judge

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kfake"

	"mcptap/baseline"
	"mcptap/baseline/journal/topic"
	"mcptap/baseline/review"
	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/engine/enginetest"
	"mcptap/internal/mcp"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
	"mcptap/sinks/sinktest"
)

const files = "files.example/mcp"

// fleet is a broker with one partition of events, and a clock for the taps that write to it.
type fleet struct {
	t       testing.TB
	cluster *kfake.Cluster
	cfg     engine.Config
	topic   *topic.Topic
	now     time.Time
}

func newFleet(t testing.TB, opts ...kfake.Opt) *fleet {
	t.Helper()
	f := &fleet{t: t, cfg: engine.DefaultConfig(), now: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)}
	kafka := &f.cfg.Outputs.Kafka
	f.cluster = kfake.MustCluster(append(opts, kfake.NumBrokers(1), kfake.SeedTopics(1, kafka.Topic))...)
	t.Cleanup(f.cluster.Close)
	kafka.Brokers = f.cluster.ListenAddrs()
	var err error
	f.topic, err = f.cfg.OpenTopic(zerolog.Nop())
	must.Succeed(t, err)
	t.Cleanup(f.topic.Close)
	return f
}

// observe returns the events of a tap that starts with nothing, a millisecond on.
func (f *fleet) observe(server, version string, see func(mcp.Observer, mcp.Origin)) (lines [][]byte) {
	f.now = f.now.Add(time.Millisecond)
	tap := enginetest.New(engine.DefaultConfig(), func(e *emitter.Event) { lines = append(lines, e.AppendFlat(nil)) })
	id := f.now.String()
	see(tap.Observer(), mcp.Origin{Time: f.now, Server: server, ServerVersion: version, SessionID: id, Position: id, ClientName: "ide"})
	tap.Finish()
	return lines
}

func tool(nameAndDescription string) string {
	name, description, _ := strings.Cut(nameAndDescription, "=")
	return traffic.Tool(name, description)
}

// listing has a client list tools, each written name=description, and call the first.
func (f *fleet) listing(server, version string, tools ...string) [][]byte {
	items := make([]string, len(tools))
	for i := range tools {
		items[i] = tool(tools[i])
	}
	return f.observe(server, version, func(p mcp.Observer, o mcp.Origin) {
		p.Listing(&mcp.Listing{Origin: o, List: mcp.Tools, Items: []byte("[" + strings.Join(items, ",") + "]"), Chain: o.Position, Complete: true})
		name, _, _ := strings.Cut(tools[0], "=")
		p.Call(&mcp.Call{Origin: o, Tool: name})
	})
}

// list sends a listing, a minute after what came before.
func (f *fleet) list(server, version string, tools ...string) {
	f.now = f.now.Add(time.Minute)
	f.send(f.listing(server, version, tools...)...)
}

func (f *fleet) send(values ...[]byte) {
	f.t.Helper()
	f.produce(f.cfg.Outputs.Kafka.Topic, values)
}

func (f *fleet) produce(name string, values [][]byte) {
	f.t.Helper()
	for chunk := range slices.Chunk(values, 500) {
		records := make([]kafkago.Record, len(chunk))
		for i, value := range chunk {
			records[i] = kafkago.Record{Key: kafkago.NewBytes([]byte("key")), Value: kafkago.NewBytes(value)}
		}
		res, err := f.topic.Client.Produce(f.t.Context(), &kafkago.ProduceRequest{
			Topic: name, RequiredAcks: kafkago.RequireAll, Compression: kafkago.Snappy, Records: kafkago.NewRecordReader(records...),
		})
		must.Succeed(f.t, err)
		must.Succeed(f.t, res.Error)
	}
}

func (f *fleet) end() int64 {
	return f.cluster.PartitionInfo(f.cfg.Outputs.Kafka.Topic, 0).HighWatermark
}

func (f *fleet) committed() int64 {
	f.t.Helper()
	name := f.cfg.Outputs.Kafka.Topic
	res, err := f.topic.Client.OffsetFetch(f.t.Context(), &kafkago.OffsetFetchRequest{GroupID: DefaultConfig().Group, Topics: map[string][]int{name: {0}}})
	must.Succeed(f.t, err)
	for _, p := range res.Topics[name] {
		return p.CommittedOffset
	}
	return -1
}

// settle waits until every event has been judged, delivered and committed.
func (f *fleet) settle() {
	f.t.Helper()
	sinktest.Eventually(f.t, "every offset is committed", func() bool { return f.committed() == f.end() })
}

// review works on the baseline topic as the command line does.
func (f *fleet) review(work func(*review.Baseline, *topic.Mirror)) {
	f.t.Helper()
	// A command starts without cached metadata.
	f.topic.Close()
	mirror := must.Get(topic.NewMirror(f.topic.Reader(""), f.t.TempDir()))
	defer mirror.Store.Close()
	must.Succeed(f.t, mirror.CatchUp(f.t.Context()))
	work(must.Get(review.Load(review.Options{Store: mirror.Store, Now: time.Now()})), mirror)
}

func (f *fleet) decide(outcome baseline.Outcome, id string) {
	f.t.Helper()
	f.review(func(b *review.Baseline, mirror *topic.Mirror) {
		result, err := b.Decide(review.Request{IDs: []string{id}, Outcome: outcome, By: "analyst"})
		must.Succeed(f.t, err)
		must.Succeed(f.t, mirror.Publish(f.t.Context(), result.Records.Batches()))
	})
}

// buffer is a sink or a log, whose writes wait while its gate is locked.
type buffer struct {
	gate, mu sync.Mutex
	data     []byte
}

func (b *buffer) Write(p []byte) (int, error) {
	b.gate.Lock()
	defer b.gate.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, p...)
	return len(p), nil
}

func (b *buffer) bytes() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data
}

// member is a running judge.
type member struct {
	*Judge
	t         testing.TB
	out, logs buffer
	stop      func()
}

// start runs a judge with an empty disk.
func (f *fleet) start() *member {
	f.t.Helper()
	m := &member{t: f.t}
	var err error
	m.Judge, err = Open(f.t.Context(), DefaultConfig(), f.cfg, Options{StateDir: f.t.TempDir(), Lines: &m.out, Log: zerolog.New(&m.logs)})
	must.Succeed(f.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ran := make(chan error)
	go func() { ran <- m.Run(ctx) }()
	m.stop = sync.OnceFunc(func() {
		cancel()
		must.Succeed(f.t, <-ran)
		closing, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = m.Close(closing) // A test may have stalled the sink.
	})
	f.t.Cleanup(m.stop)
	return m
}

func (m *member) findings() (events []emitter.Event) {
	m.t.Helper()
	for line := range bytes.Lines(m.out.bytes()) {
		var e emitter.Event
		must.Succeed(m.t, emitter.ParseFlat(line, &e))
		if e.JudgedBy != "fleet" || len(line) >= 4000 {
			m.t.Errorf("unmarked or too long: %s", line)
		}
		if e.Type != emitter.Heartbeat {
			events = append(events, e)
		}
	}
	return events
}

func (m *member) expect(want ...string) {
	m.t.Helper()
	var got []string
	for _, e := range m.findings() {
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(e.Type, e.Verdict, e.Reason, e.Route, e.ToolName, strings.Join(e.Tools, " "))), " "))
	}
	// A call is emitted at once, and its change when that has come to rest.
	slices.Sort(got)
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), got); diff != "" {
		m.t.Errorf("%s\n%s", diff, m.logs.bytes())
	}
}

func (m *member) paged() emitter.Event {
	m.t.Helper()
	for _, e := range m.findings() {
		if e.Type == emitter.Drift && e.Route == "page" {
			return e
		}
	}
	m.t.Fatal("no change paged")
	return emitter.Event{}
}
