package outputs

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/secret"
	"mcptap/sinks/sinktest"
)

// discarder acknowledges HEC and bulk requests.
func discarder(b *testing.B) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/_bulk" {
			_, _ = io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, `{"code":0}`)
			return
		}
		unzipped, _ := gzip.NewReader(r.Body)
		lines := 0
		for scanner := bufio.NewScanner(unzipped); scanner.Scan(); {
			lines++
		}
		fmt.Fprintf(w, `{"items":[%s]}`, strings.Repeat(`,{"create":{"status":201}}`, lines/2)[1:])
	}))
	b.Cleanup(server.Close)
	return server.URL
}

func discardingBroker(b *testing.B, topic string) []string {
	cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, topic))
	b.Cleanup(cluster.Close)
	cluster.ControlKey(kmsg.Produce.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		res := r.ResponseKind().(*kmsg.ProduceResponse)
		res.Topics = []kmsg.ProduceResponseTopic{{Topic: topic, Partitions: make([]kmsg.ProduceResponseTopicPartition, 1)}}
		return res, nil, true
	})
	return cluster.ListenAddrs()
}

func drain(b *testing.B, d *Delivery) {
	events := make([]*emitter.Event, 10_000)
	for n := range events {
		events[n] = sinktest.Event(n)
	}
	b.ResetTimer()
	for n := range b.N {
		d.Blocking().Append(events[n%len(events)])
	}
	must.Succeed(b, d.Close(b.Context()))
	b.ReportMetric(float64(d.Stats().Sinks[0].Delivered)/b.Elapsed().Seconds(), "events/s")
}

// BenchmarkDrain times events from Append, through the spool, to a receiver in this process that discards them.
func BenchmarkDrain(b *testing.B) {
	for name, point := range map[string]func(*testing.B, *Config){
		"hec":     func(b *testing.B, c *Config) { c.HEC.URLs, c.HEC.Token = []secret.URL{secret.URL(discarder(b))}, "any" },
		"elastic": func(b *testing.B, c *Config) { c.Elastic.URLs = []secret.URL{secret.URL(discarder(b))} },
		"kafka":   func(b *testing.B, c *Config) { c.Kafka.Brokers = discardingBroker(b, c.Kafka.Topic) },
		"file":    func(b *testing.B, c *Config) { c.File.Path = filepath.Join(b.TempDir(), "events") },
	} {
		b.Run(name, func(b *testing.B) {
			cfg := DefaultConfig()
			point(b, &cfg)
			drain(b, open(b, cfg, Options{StateDir: b.TempDir(), Policy: RecordingPolicy()}))
		})
	}
}

func BenchmarkFileWithoutSpool(b *testing.B) {
	cfg := DefaultConfig()
	cfg.File.Path = os.DevNull
	b.ReportAllocs()
	drain(b, open(b, cfg, Options{Policy: RecordingPolicy()}))
}

// BenchmarkShortRun is the share of delivery in a process that lives for one event.
func BenchmarkShortRun(b *testing.B) {
	cfg, opts := DefaultConfig(), Options{StateDir: b.TempDir()}
	cfg.HEC.URLs, cfg.HEC.Token = []secret.URL{secret.URL(discarder(b))}, "any"
	b.ReportAllocs()
	for b.Loop() {
		d := open(b, cfg, opts)
		d.Append(sinktest.Event(0))
		must.Succeed(b, d.Close(b.Context()))
	}
}
