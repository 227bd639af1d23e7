// Package delivery tests the sinks against real servers, real crashes and a real full disk.
package delivery

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/segmentio/kafka-go"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/secret"
	"mcptap/sinks"
	"mcptap/sinks/outputs"
	"mcptap/sinks/sinktest"
	"mcptap/test/elasticrules"
	"mcptap/test/services"
)

func open(t testing.TB, cfg outputs.Config, opts outputs.Options) *outputs.Delivery {
	t.Helper()
	d, err := outputs.Open(cfg, opts)
	must.Succeed(t, err)
	return d
}

func send(t *testing.T, cfg outputs.Config, events ...*emitter.Event) error {
	t.Helper()
	d := open(t, cfg, outputs.Options{Policy: outputs.RecordingPolicy()}).Blocking()
	for _, e := range events {
		d.Append(e)
	}
	return d.Close(t.Context())
}

func TestHECWithAcknowledgements(t *testing.T) {
	receiver := services.StartHEC(t)
	cfg := outputs.DefaultConfig()
	cfg.HEC.URLs, cfg.HEC.Token, cfg.HEC.Ack = []secret.URL{secret.URL(receiver.URL + "/services/collector")}, "any", true
	events := everyKind()
	for n := range 3000 {
		events = append(events, sinktest.Event(n))
	}
	must.Succeed(t, send(t, cfg, events...))

	received := map[string]services.HECEvent{}
	for _, e := range receiver.Events() {
		received[e.Event.ID] = e
	}
	for _, want := range events {
		got, index := received[want.ID], "mcp"
		if want.Environment == "dev" {
			index = "mcp_dev"
		}
		if !bytes.Equal(got.Event.AppendFlat(nil), want.AppendFlat(nil)) || got.Sourcetype != "mcp:"+string(want.Type) ||
			got.Index != index || got.Host != want.Instance || got.Time.Sub(want.Timestamp).Abs() > time.Microsecond {
			t.Fatalf("sent %+v\nreceived %+v", want, got)
		}
	}
}

func TestKafka(t *testing.T) {
	broker := services.StartKafka(t)
	cfg := outputs.DefaultConfig()
	cfg.Kafka.Brokers = []string{broker.Addr}

	for compression, format := range map[string]string{"none": "flat", "gzip": "ecs", "lz4": "hec", "zstd": "flat"} {
		t.Run(compression+" "+format, func(t *testing.T) {
			cfg, e := cfg, sinktest.Finding(1)
			cfg.Kafka.Topic, cfg.Kafka.Compression, cfg.Kafka.Format = compression, compression, format
			must.Succeed(t, send(t, cfg, e))
			opening := map[string]string{"flat": `{"event_type":`, "ecs": `{"@timestamp":`, "hec": `{"time":`}[format]
			messages := broker.Messages(compression)
			if len(messages) != 1 || !bytes.HasPrefix(messages[0].Value, []byte(opening)) || !bytes.Contains(messages[0].Value, e.AppendFlat(nil)) ||
				time.Since(messages[0].Time).Abs() > time.Hour {
				t.Errorf("the topic holds %v", messages)
			}
		})
	}

	t.Run("an event too large for the broker", func(t *testing.T) {
		cfg, large := cfg, sinktest.Finding(2)
		cfg.Kafka.Topic, cfg.Kafka.Compression, large.Text = "large", "none", strings.Repeat("x", 2<<20)
		err := send(t, cfg, sinktest.Event(1), large, sinktest.Event(3))
		messages := slices.DeleteFunc(broker.Messages("large"), func(m kafka.Message) bool { return sinks.Event(m.Value).Type() == emitter.Probe })
		if err == nil || !strings.Contains(err.Error(), "1 event set aside") || len(messages) != 3 {
			t.Errorf("want an error, two events and a loss, got %v and %d messages", err, len(messages))
		}
	})

	t.Run("a restart in mid-stream", func(t *testing.T) {
		d := open(t, cfg, outputs.Options{StateDir: t.TempDir()})
		stop, appended := make(chan struct{}), make(chan int)
		go func() {
			for n := 0; ; n++ {
				select {
				case <-stop:
					appended <- n
					return
				case <-time.After(time.Millisecond):
					d.Append([]func(int) *emitter.Event{sinktest.Finding, sinktest.Event, sinktest.Event}[n%3](n))
				}
			}
		}()
		sinktest.Eventually(t, "events flow", func() bool { return d.Acknowledged() > 500 })
		broker.Stop()
		sinktest.Eventually(t, "the outage shows", func() bool { return d.Stats().Sinks[0].LastError != "" })
		broker.Start()
		sinktest.Eventually(t, "events flow again", func() bool { return d.Stats().Sinks[0].LastError == "" })
		close(stop)
		count := <-appended
		sinktest.Eventually(t, "all are acknowledged", func() bool { return d.Acknowledged() == uint64(count) })
		must.Succeed(t, d.Close(t.Context()))

		seen, latest, partitions := map[int]bool{}, map[string]int{}, map[string]int{}
		for _, m := range broker.Messages(cfg.Kafka.Topic) {
			var e emitter.Event
			must.Succeed(t, emitter.ParseFlat(m.Value, &e))
			n, _ := strconv.Atoi(e.ID)
			if p, known := partitions[e.Server]; string(m.Key) != e.Server || (known && p != m.Partition) || (!seen[n] && n < latest[e.Server]) {
				t.Fatalf("event %d of %s has the key %s, or is out of place in partition %d", n, e.Server, m.Key, m.Partition)
			}
			seen[n], latest[e.Server], partitions[e.Server] = true, max(n, latest[e.Server]), m.Partition
		}
		if len(seen) != count {
			t.Errorf("%d of %d events arrived", len(seen), count)
		}
	})
}

func TestOpenSearch(t *testing.T) {
	url := services.StartOpenSearch(t)
	t.Run("DetectionRules", func(t *testing.T) { elasticrules.Check(t, url) })
	call := func(method, path, body string) []byte {
		req, err := http.NewRequest(method, url+path, strings.NewReader(body))
		must.Succeed(t, err)
		req.Header.Set("Content-Type", "application/json")
		res, err := http.DefaultClient.Do(req)
		must.Succeed(t, err)
		defer res.Body.Close()
		reply, err := io.ReadAll(res.Body)
		if err != nil || res.StatusCode != http.StatusOK {
			t.Fatalf("%s %s: %s %v", method, path, reply, err)
		}
		return reply
	}
	wantCount := func(stream, query string, want int) {
		t.Helper()
		call(http.MethodPost, "/logs-mcptap.*/_refresh", "")
		var answer struct {
			Count int `json:"count"`
		}
		must.Succeed(t, json.Unmarshal(call(http.MethodPost, "/"+stream+"/_count", fmt.Sprintf(`{"query":{"query_string":{"query":%q}}}`, query)), &answer))
		if answer.Count != want {
			t.Errorf("%s in %s: %d documents, want %d", query, stream, answer.Count, want)
		}
	}
	cfg := outputs.DefaultConfig()
	cfg.Elastic.URLs = []secret.URL{secret.URL(url)}
	binary := services.Binary(t)
	setup := func() string {
		out, err := exec.Command(binary, "elastic", "setup", "--elastic-url", url).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return string(out)
	}
	const stream = "logs-mcptap.events-default"

	setup()
	events := everyKind()
	must.Succeed(t, send(t, cfg, events...))
	must.Succeed(t, send(t, cfg, events...))
	wantCount("logs-mcptap.*", "event.ingested:*", len(events))
	wantCount("logs-mcptap.events-dev", "mcptap.environment:dev", 1)
	wantCount(stream, "event.kind:alert AND mcptap.event_type:drift AND mcptap.route:page AND event.severity:73 AND source.ip:192.0.2.0\\/24", 1)
	if mapping := call(http.MethodGet, "/"+stream+"/_mapping", ""); bytes.Contains(mapping, []byte("injected")) {
		t.Errorf("a server made a field: %s", mapping)
	}

	call(http.MethodPut, "/_component_template/logs-mcptap@custom", `{"template":{"settings":{"number_of_replicas":0}}}`)
	if steps := setup(); !strings.Contains(steps, "rollover of "+stream) {
		t.Errorf("a second setup did only %q", steps)
	}
	if template := call(http.MethodGet, "/_index_template/logs-mcptap", ""); !bytes.Contains(template, []byte("@custom")) {
		t.Errorf("the operator's template is not used: %.300s", template)
	}
	call(http.MethodPut, "/_index_template/narrow", `{"index_patterns":["logs-mcptap.events-narrow"],"priority":300,"data_stream":{},
		"template":{"mappings":{"properties":{"mcptap":{"properties":{"owner":{"type":"long"}}}}}}}`)
	cfg.Elastic.Namespace = "narrow"
	unfit := sinktest.Event(2)
	unfit.Owner = "payments"
	if err := send(t, cfg, sinktest.Event(1), unfit, sinktest.Event(3)); err == nil || !strings.Contains(err.Error(), "1 event set aside") {
		t.Errorf("an event that does not fit the mapping: %v", err)
	}
	wantCount("logs-mcptap.events-narrow", "event.action:toolslist", 2)

	call(http.MethodPut, "/logs-mcptap.events-narrow/_settings", `{"index.blocks.write":true}`)
	if err := send(t, cfg, sinktest.Event(4)); err == nil || !strings.Contains(err.Error(), "1 event not delivered") {
		t.Errorf("a blocked index must not set events aside: %v", err)
	}
}
