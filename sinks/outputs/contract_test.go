package outputs

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/secret"
	"mcptap/sinks/sinktest"
)

// subject is a sink and its receiver.
type subject struct {
	cfg Config
	// misbehave makes the receiver show a fault, as long as more says so.
	misbehave func(fault sinktest.Fault, more func() bool)
	received  func() []emitter.Event
	// poison makes an event one that the receiver refuses.
	poison func(*emitter.Event)
}

func httpSubject(t *testing.T, point func(*Config, string)) subject {
	r := sinktest.NewReceiver(t)
	s := subject{cfg: DefaultConfig(), poison: func(e *emitter.Event) { e.ToolName = sinktest.Poison }}
	point(&s.cfg, r.URL)
	s.misbehave = func(fault sinktest.Fault, more func() bool) {
		r.Misbehave(func() sinktest.Fault {
			if more() {
				return fault
			}
			return sinktest.None
		})
	}
	s.received = func() (events []emitter.Event) {
		for _, e := range r.Events() {
			events = append(events, e.Event)
		}
		return events
	}
	return s
}

func hecSubject(t *testing.T) subject {
	return httpSubject(t, func(c *Config, url string) { c.HEC.URLs, c.HEC.Token = []secret.URL{secret.URL(url)}, sinktest.Token })
}

func elasticSubject(t *testing.T) subject {
	return httpSubject(t, func(c *Config, url string) {
		c.Elastic.URLs, c.Elastic.APIKey = []secret.URL{secret.URL(url)}, sinktest.Token
	})
}

func kafkaSubject(t *testing.T) subject {
	const partitions = 3
	s := subject{cfg: DefaultConfig(), poison: func(e *emitter.Event) { e.Text = strings.Repeat("x", 2<<20) }}
	cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, s.cfg.Kafka.Topic))
	t.Cleanup(cluster.Close)
	s.cfg.Kafka.Brokers, s.cfg.Kafka.Compression = cluster.ListenAddrs(), "none"
	s.misbehave = func(fault sinktest.Fault, more func() bool) {
		cluster.ControlKey(kmsg.Produce.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			req := r.(*kmsg.ProduceRequest)
			topic := req.Topics[0]
			if req.Acks != -1 {
				t.Errorf("acks is %d, not all", req.Acks)
			}
			code := kerr.NotEnoughReplicas.Code
			switch {
			case !more(), fault == sinktest.Partly && topic.Partitions[0].Partition == 0:
				return nil, nil, false
			case fault == sinktest.Slow:
				time.Sleep(200 * time.Millisecond)
				return nil, nil, false
			case fault == sinktest.Reset:
				return nil, errors.New("reset"), true
			case fault == sinktest.Cut:
				return req.ResponseKind(), nil, true
			case fault == sinktest.RefusesAll:
				code = kerr.MessageTooLarge.Code
			case fault == sinktest.Denied:
				code = kerr.TopicAuthorizationFailed.Code
			}
			res := req.ResponseKind().(*kmsg.ProduceResponse)
			res.Topics = []kmsg.ProduceResponseTopic{{Topic: topic.Topic, Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: code}}}}
			return res, nil, true
		})
	}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics(s.cfg.Kafka.Topic), kgo.FetchMaxWait(50*time.Millisecond))
	must.Succeed(t, err)
	t.Cleanup(consumer.Close)
	var events []emitter.Event
	s.received = func() []emitter.Event {
		stored := 0
		for _, p := range cluster.PartitionInfos(s.cfg.Kafka.Topic) {
			stored += int(p.HighWatermark)
		}
		for len(events) < stored {
			for _, record := range consumer.PollFetches(t.Context()).Records() {
				events = append(events, sinktest.ParseLines(t, record.Value)...)
			}
		}
		return events
	}
	return s
}

// fileSubject's one fault is a directory in the file's place.
func fileSubject(t *testing.T) subject {
	s := subject{cfg: DefaultConfig()}
	path := filepath.Join(t.TempDir(), "events.jsonl")
	s.cfg.File.Path = path
	s.misbehave = func(_ sinktest.Fault, more func() bool) {
		must.Succeed(t, os.Mkdir(path, 0o700))
		go func() {
			for more() && t.Context().Err() == nil {
				time.Sleep(50 * time.Millisecond)
			}
			os.Remove(path)
		}()
	}
	s.received = func() []emitter.Event {
		data, _ := os.ReadFile(path)
		return sinktest.ParseLines(t, data)
	}
	return s
}

func subjects() map[string]func(*testing.T) subject {
	return map[string]func(*testing.T) subject{"hec": hecSubject, "elastic": elasticSubject, "kafka": kafkaSubject, "file": fileSubject}
}

func onEverySink(t *testing.T, test func(*testing.T, subject)) {
	for name, build := range subjects() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, build(t))
		})
	}
}

func TestContractOutlastsFaults(t *testing.T) {
	t.Parallel()
	for _, fault := range []sinktest.Fault{sinktest.Busy, sinktest.Reset, sinktest.Slow, sinktest.Cut, sinktest.Partly, sinktest.Denied, sinktest.RefusesAll} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			onEverySink(t, func(t *testing.T, s subject) {
				var requests atomic.Int32
				s.misbehave(fault, func() bool { return requests.Add(1) <= 2 })
				d := open(t, s.cfg, Options{StateDir: t.TempDir()})
				appendMixed(d, 0, 200)
				sinktest.Eventually(t, "all are acknowledged", func() bool { return d.Acknowledged() == 200 })
				must.Succeed(t, d.Close(t.Context()))
				wantIDs(t, s.received(), 0, 200)
				if stats := d.Stats(); requests.Load() == 0 || stats.SpoolDepth != 0 || len(stats.Discards) != 0 || stats.Sinks[0].LastError != "" {
					t.Errorf("after %d requests: %+v", requests.Load(), stats)
				}
			})
		})
	}
}

func TestContractKeepsEventsOverARestart(t *testing.T) {
	t.Parallel()
	onEverySink(t, func(t *testing.T, s subject) {
		var mended atomic.Bool
		s.misbehave(sinktest.Denied, func() bool { return !mended.Load() })
		opts := Options{StateDir: t.TempDir()}
		d := open(t, s.cfg, opts)
		appendMixed(d, 0, 100)
		sinktest.Eventually(t, "the sink fails", func() bool { return d.Durable() == 100 && d.Stats().Sinks[0].LastError != "" })
		wantError(t, exit(d), "100 events not delivered, kept in "+opts.StateDir, "misconfigured")
		if n := d.Acknowledged(); n != 0 {
			t.Errorf("%d events count as acknowledged", n)
		}

		mended.Store(true)
		d = open(t, s.cfg, opts)
		appendMixed(d, 100, 120)
		must.Succeed(t, d.Close(t.Context()))
		wantIDs(t, s.received(), 0, 120)
	})
}

func TestContractIsolatesAPoisonedEvent(t *testing.T) {
	t.Parallel()
	onEverySink(t, func(t *testing.T, s subject) {
		if s.poison == nil {
			t.Skip("a file refuses no event")
		}
		dir := t.TempDir()
		d := open(t, s.cfg, Options{StateDir: dir})
		appendMixed(d, 0, 60)
		poisoned := sinktest.Finding(-1)
		s.poison(poisoned)
		d.Append(poisoned)
		appendMixed(d, 60, 100)
		must.Succeed(t, d.Close(t.Context()))

		wantIDs(t, s.received(), 0, 100)
		wantLoss(t, s.received(), "refused", "page", 1)
		stats := d.Stats().Sinks[0]
		letters, err := os.ReadFile(filepath.Join(dir, "dead-letter-"+stats.Name+".jsonl"))
		must.Succeed(t, err)
		if stats.DeadLettered != 1 || bytes.Count(letters, []byte{'\n'}) != 1 || !bytes.Contains(letters, poisoned.AppendFlat(nil)) {
			t.Errorf("%+v, with the dead letters %.300s", stats, letters)
		}
	})
}

func TestContractKeepsEachServersOrder(t *testing.T) {
	t.Parallel()
	onEverySink(t, func(t *testing.T, s subject) {
		const count = 4000
		d := open(t, s.cfg, Options{StateDir: t.TempDir(), Policy: RecordingPolicy()})
		appendMixed(d.Blocking(), 0, count)
		must.Succeed(t, d.Close(t.Context()))
		events := s.received()
		wantIDs(t, events, 0, count)
		latest := map[string]time.Time{}
		for _, e := range events {
			if !e.Timestamp.After(latest[e.Server]) {
				t.Fatalf("event %s is out of order, or came twice", e.ID)
			}
			latest[e.Server] = e.Timestamp
		}
	})
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want an error with %q, got %v", part, err)
		}
	}
}

func expired() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func open(t testing.TB, cfg Config, opts Options) *Delivery {
	t.Helper()
	d, err := Open(cfg, opts)
	must.Succeed(t, err)
	// Close leaves slow work behind, which would make files while the state directory is being removed.
	t.Cleanup(func() { d.stop(); d.running.Wait() })
	return d
}

// appender is a Delivery or its Blocking view.
type appender interface{ Append(*emitter.Event) }

// appendMixed appends the events from first up to end, every seventh a finding.
func appendMixed(d appender, first, end int) {
	for n := first; n < end; n++ {
		if n%7 == 0 {
			d.Append(sinktest.Finding(n))
		} else {
			d.Append(sinktest.Event(n))
		}
	}
}

func numbers(events []emitter.Event) (ids []int) {
	for _, e := range events {
		if n, err := strconv.Atoi(e.ID); err == nil {
			ids = append(ids, n)
		}
	}
	return ids
}

// wantIDs wants each event from first up to end at least once, and no other numbered one.
func wantIDs(t *testing.T, events []emitter.Event, first, end int) {
	t.Helper()
	ids := slices.Compact(slices.Sorted(slices.Values(numbers(events))))
	if len(ids) != end-first || ids[0] != first || ids[len(ids)-1] != end-1 {
		t.Errorf("want the %d events from %d, got %d different ones", end-first, first, len(ids))
	}
}

// wantLoss wants loss events of this reason and route whose counts add up to count.
func wantLoss(t *testing.T, events []emitter.Event, reason, route string, count int) {
	t.Helper()
	reports, sum := 0, 0
	for _, e := range events {
		if e.Type == emitter.Loss && e.Reason == reason && e.Route == route {
			reports, sum = reports+1, sum+e.Count
		}
	}
	if reports == 0 || sum != count {
		t.Errorf("want a %s loss of %d routed to %s, got %d in %d events", reason, count, route, sum, reports)
	}
}

// exit closes with no time to send, and then lets go of the spool as the end of a process would.
func exit(d *Delivery) error {
	err := d.Close(expired())
	d.running.Wait()
	if d.spool != nil {
		d.spool.Close()
	}
	return err
}
