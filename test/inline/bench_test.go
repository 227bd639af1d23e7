//go:build linux

package inline_test

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/inline/enforce"
	"mcptap/internal/inline/proxy"
	"mcptap/internal/inline/relay"
	"mcptap/internal/must"
	"mcptap/internal/secret"
	"mcptap/internal/traffic"
	"mcptap/sinks/outputs"
	"mcptap/sinks/sinktest"
	"mcptap/test/services"
)

const callRequest = `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"add","arguments":{"a":1,"b":2}}}` + "\n"

func catalog() string {
	return `{"jsonrpc":"2.0","id":1,"result":{"tools":[` + strings.Join(traffic.Catalog(rand.New(rand.NewPCG(1, 1))), ",") + "]}}\n"
}

// echo is cat as a server, so that all of a round trip's time is the pipes' and the wrapper's.
type echo struct {
	*exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func startEcho(b *testing.B, prefix []string) *echo {
	e := &echo{Cmd: command(b, append(prefix, "cat")...)}
	e.in, e.out = must.Get(e.StdinPipe()), bufio.NewReader(must.Get(e.StdoutPipe()))
	must.Succeed(b, e.Start())
	return e
}

func (e *echo) roundTrip(line string) {
	must.Get(io.WriteString(e.in, line))
	must.Get(e.out.ReadString('\n'))
}

func (e *echo) megabytes(field string) (size float64) {
	_, after, _ := strings.Cut(string(must.Get(os.ReadFile(fmt.Sprintf("/proc/%d/status", e.Process.Pid)))), field+":")
	must.Get(fmt.Sscan(after, &size))
	return size * 1024 / 1e6
}

func (e *echo) stop(b *testing.B) {
	e.in.Close()
	must.Succeed(b, e.Wait())
}

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func median[T time.Duration | float64](values []T) T {
	slices.Sort(values)
	return values[len(values)/2]
}

func modes(b *testing.B, run func(b *testing.B, enforcing bool)) {
	b.Run("observe", func(b *testing.B) { run(b, false) })
	b.Run("enforce", func(b *testing.B) { run(b, true) })
}

func BenchmarkWrap(b *testing.B) {
	binary := services.Binary(b)
	b.Run("start", func(b *testing.B) {
		p := newTap(b, binary)
		var wrapped, bare []time.Duration
		var started, listed, private []float64
		for b.Loop() {
			var e *echo
			bare = append(bare, timed(func() { e = startEcho(b, nil); e.roundTrip(callRequest) }))
			e.stop(b)
			wrapped = append(wrapped, timed(func() { e = startEcho(b, p.wrap("--")); e.roundTrip(callRequest) }))
			sinktest.Eventually(b, "the sensor", func() bool { return len(p.events(emitter.Heartbeat)) > 2*len(started) })
			started = append(started, e.megabytes("VmHWM"))
			before := len(p.events(emitter.ToolsList))
			e.roundTrip(catalog())
			sinktest.Eventually(b, "the events", func() bool { return len(p.events(emitter.ToolsList)) > before })
			listed, private = append(listed, e.megabytes("VmHWM")), append(private, e.megabytes("RssAnon"))
			e.stop(b)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(median(wrapped).Seconds()*1e3, "ms-to-first-answer")
		b.ReportMetric(median(bare).Seconds()*1e3, "ms-unwrapped")
		b.ReportMetric(median(started), "MB-at-start")
		b.ReportMetric(median(listed), "MB-after-listing")
		b.ReportMetric(median(private), "MB-unshared")
	})
	modes(b, func(b *testing.B, enforcing bool) {
		wrapped, bare := startEcho(b, newTap(b, binary).wrap(fmt.Sprint("--enforce=", enforcing), "--")), startEcho(b, nil)
		wrapped.roundTrip(listing("Adds"))
		var with, without []time.Duration
		for b.Loop() {
			with = append(with, timed(func() { wrapped.roundTrip(callRequest) }))
			without = append(without, timed(func() { bare.roundTrip(callRequest) }))
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric((median(with)-median(without)).Seconds()*1e6, "µs-added/call")
		b.ReportMetric(float64(median(with))/float64(median(without)), "x-unwrapped")
	})
}

// BenchmarkProxy alternates between the two proxies, under eight clients that list once for every twenty calls.
func BenchmarkProxy(b *testing.B) {
	const clients, requests = 8, 105
	modes(b, func(b *testing.B, enforcing bool) {
		serve := func(h http.Handler) string {
			server := httptest.NewServer(h)
			b.Cleanup(server.Close)
			return server.URL
		}
		tools, result := catalog(), `{"jsonrpc":"2.0","id":2,"result":{"content":[{"type":"text","text":"`+strings.Repeat("x", 1000)+`"}]}}`
		upstream := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer := tools
			if string(must.Get(io.ReadAll(r.Body))) == callRequest {
				answer = result
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, answer)
		}))
		plain := httputil.NewSingleHostReverseProxy(must.Get(url.Parse(upstream)))
		plain.Transport = &http.Transport{MaxIdleConnsPerHost: clients}

		cfg := engine.DefaultConfig()
		dir := b.TempDir()
		cfg.Outputs.File.Path = filepath.Join(dir, "events.jsonl")
		parts := must.Get(cfg.Parts(dir, zerolog.Nop()))
		parts.Queue = must.Get(engine.NewQueue(cfg, parts))
		parts.Output = must.Get(cfg.OpenDelivery(nil, outputs.Options{StateDir: dir}))
		relay := relay.New(cfg, parts.Queue, zerolog.Nop())
		e := must.Get(engine.New(cfg, parts))
		must.Succeed(b, e.Load(b.Context()).Journal)
		e.Start()
		defer func() { must.Succeed(b, e.Close(b.Context())) }()
		relay.KeepFacts(e)
		relay.Attach(e)
		var guard *enforce.Guard
		if enforcing {
			guard = enforce.NewGuard(cfg.Decode, relay)
			guard.Start(e)
		}
		ours, bare := serve(must.Get(proxy.New(proxy.Config{Upstream: secret.URL(upstream)}, relay, guard, zerolog.Nop()))), serve(plain)

		transport := &http.Transport{MaxIdleConnsPerHost: clients}
		load := func(url string) {
			var running sync.WaitGroup
			for client := range clients {
				running.Go(func() {
					for i := range requests {
						body := callRequest
						if i%21 == 0 {
							body = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
						}
						r := must.Get(http.NewRequest(http.MethodPost, url, strings.NewReader(body)))
						r.Header = http.Header{"Accept": {"application/json, text/event-stream"}, "Mcp-Session-Id": {fmt.Sprint(client)}}
						res, err := transport.RoundTrip(r)
						must.Succeed(b, err)
						must.Get(io.Copy(io.Discard, res.Body))
						res.Body.Close()
					}
				})
			}
			running.Wait()
		}
		var ratios []float64
		var spent time.Duration
		for b.Loop() {
			with := timed(func() { load(ours) })
			ratios, spent = append(ratios, float64(timed(func() { load(bare) }))/float64(with)), spent+with
		}
		if stats := e.Stats(); stats.Verdicts.Listings == 0 || len(stats.Verdicts.BlindSpots) > 0 {
			b.Fatalf("the proxy did not do its work: %+v", stats.Verdicts)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(median(ratios), "x-bare-throughput")
		b.ReportMetric(float64(len(ratios)*clients*requests)/spent.Seconds(), "requests/s")
	})
}
