// Package inline_test runs wrap's filters and the proxy against scripted servers, over a real engine and store.
package inline_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"mcptap/baseline"
	"mcptap/baseline/journal/store"
	"mcptap/baseline/review"
	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/engine/enginetest"
	"mcptap/internal/inline/enforce"
	"mcptap/internal/inline/proxy"
	"mcptap/internal/inline/relay"
	"mcptap/internal/inline/wrap"
	"mcptap/internal/must"
	"mcptap/internal/secret"
	"mcptap/internal/traffic"
)

const (
	poison    = "POISON"
	listTools = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	denied    = `"code":-32010`
	patience  = 20 * time.Second
)

func call(tool string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":%q}}`, tool)
}

// listing has a tool "steady", and a tool "add" with the given description.
func listing(description string) string {
	return result(1, `"tools":[`+traffic.Tool("steady", "Never changes")+","+traffic.Tool("add", description)+"]")
}

func result(id int, members string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"result":{%s}}`, id, members)
}

func expect(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, part := range want {
		if absent, negated := strings.CutPrefix(part, "!"); strings.Contains(got, absent) == negated {
			t.Fatalf("want %s in:\n%.2000s", part, got)
		}
	}
}

type tap struct {
	*engine.Engine
	t     testing.TB
	cfg   engine.Config
	dir   string
	relay *relay.Relay
	guard *enforce.Guard

	mu      sync.Mutex
	events  []emitter.Event
	onEvent func()
}

// newTap returns a tap that enforces, unless guard is cleared.
func newTap(t testing.TB, configure ...func(*engine.Config)) *tap {
	p := &tap{t: t, cfg: engine.DefaultConfig(), dir: t.TempDir()}
	p.cfg.Tracking.ServerName = "files"
	for _, change := range configure {
		change(&p.cfg)
	}
	p.start()
	t.Cleanup(func() { _ = p.Close(t.Context()) })
	return p
}

func (p *tap) start() {
	parts := must.Get(p.cfg.Parts(p.dir, zerolog.Nop()))
	parts.Queue = must.Get(engine.NewQueue(p.cfg, parts))
	parts.Output = &enginetest.Output{Take: func(e *emitter.Event) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.events = append(p.events, *e)
		if p.onEvent != nil {
			p.onEvent()
		}
	}}
	p.relay = relay.New(p.cfg, parts.Queue, zerolog.Nop())
	p.guard = enforce.NewGuard(p.cfg.Decode, p.relay)
	p.Engine = must.Get(engine.New(p.cfg, parts))
	must.Succeed(p.t, p.Load(p.t.Context()).Journal)
	p.Start()
	p.relay.Attach(p.Engine)
	p.guard.Start(p.Engine)
}

// restart keeps only the state directory, so a peer must connect again.
func (p *tap) restart() {
	must.Succeed(p.t, p.Close(p.t.Context()))
	p.start()
}

func (p *tap) emitted(kind emitter.Type) []emitter.Event {
	p.CatchUp()
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.events), func(e emitter.Event) bool { return e.Type != kind })
}

// decide does what mcptap baseline approve or reject does.
func (p *tap) decide(outcome baseline.Outcome, id string) {
	st := must.Get(store.Open(p.dir))
	defer st.Close()
	queue := must.Get(review.Load(review.Options{Store: st, Now: time.Now()}))
	result := must.Get(queue.Decide(review.Request{IDs: []string{id}, Outcome: outcome, By: "test"}))
	must.Succeed(p.t, st.Merge(p.t.Context(), result.Records.Batches()))
}

// peer is a client and a scripted server with mcptap between them.
type peer interface {
	// ask sends a request, has the server answer it if it arrives, and returns what the client got.
	ask(request, answer string) (got string, arrived bool)
}

// lines collects what is written to it.
type lines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lines) take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.text.Reset()
	return l.text.String()
}

// await returns what was written, once that ends in suffix.
func (l *lines) await(t testing.TB, suffix string) (text string) {
	t.Helper()
	for began := time.Now(); !strings.HasSuffix(text, suffix); time.Sleep(time.Millisecond) {
		if text += l.take(); time.Since(began) > patience {
			t.Fatalf("got only %.500q", text)
		}
	}
	return text
}

type stdio struct {
	fromClient, fromServer io.WriteCloser
	server, client         lines
}

func (p *tap) stdio() *stdio { return p.stdioOf("files") }

func (p *tap) stdioOf(server string) *stdio {
	s := new(stdio)
	filter := wrap.Observe(p.relay, server)
	if p.guard != nil {
		filter = wrap.Enforce(p.relay, server, p.guard, 1<<20)
	}
	s.fromClient, s.fromServer = filter(&s.server, &s.client)
	p.t.Cleanup(func() { _ = s.fromServer.Close() })
	return s
}

// send writes in pieces, as a pipe delivers them.
func send(w io.Writer, text string) {
	for piece := range slices.Chunk([]byte(text), 50_001) {
		must.Get(w.Write(piece))
	}
}

func (s *stdio) ask(request, answer string) (string, bool) {
	send(s.fromClient, request+"\n")
	arrived := s.server.take() == request+"\n"
	if arrived {
		send(s.fromServer, answer+"\n")
	}
	return s.client.take(), arrived
}

// web is a proxy whose upstream answers through reply.
type web struct {
	ctx      context.Context
	url      string
	upstream *httptest.Server
	header   http.Header

	mu     sync.Mutex
	handle http.HandlerFunc
	reply  func(w http.ResponseWriter, answer string)
}

func (p *tap) web(reply func(http.ResponseWriter, string), configure ...func(*proxy.Config)) *web {
	w := &web{ctx: p.t.Context(), reply: reply, header: http.Header{"Accept": {"application/json, text/event-stream"}, "Mcp-Session-Id": {"s1"}}}
	w.upstream = httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		handle := w.handle
		w.mu.Unlock()
		handle(out, r)
	}))
	p.t.Cleanup(w.upstream.Close)
	cfg := proxy.Config{Upstream: secret.URL(w.upstream.URL + "/mcp")}
	for _, change := range configure {
		change(&cfg)
	}
	front := httptest.NewServer(must.Get(proxy.New(cfg, p.relay, p.guard, zerolog.Nop())))
	p.t.Cleanup(front.Close)
	w.url = front.URL
	return w
}

func (w *web) serve(handle http.HandlerFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handle = handle
}

func (w *web) do(method, path, body string) *http.Response {
	return must.Get(w.try(method, path, body))
}

func (w *web) try(method, path, body string) (*http.Response, error) {
	r := must.Get(http.NewRequestWithContext(w.ctx, method, w.url+path, strings.NewReader(body)))
	r.Header, r.Host = w.header.Clone(), w.header.Get("Host")
	return (&http.Transport{DisableCompression: true, DisableKeepAlives: true}).RoundTrip(r)
}

func (w *web) post(path, body string) (status int, header http.Header, text string) {
	res, err := w.try(http.MethodPost, path, body)
	if err != nil {
		// A stream that the proxy breaks off at its first event may not have had its head sent.
		return 0, nil, ""
	}
	defer res.Body.Close()
	got, _ := io.ReadAll(res.Body)
	return res.StatusCode, res.Header, string(got)
}

// follow collects a stream in the background.
func (w *web) follow(method, path, body string) *lines {
	res, got := w.do(method, path, body), new(lines) //nolint:bodyclose // The goroutine closes it.
	go func() {
		defer res.Body.Close()
		_, _ = io.Copy(got, res.Body)
	}()
	return got
}

func (w *web) ask(request, answer string) (string, bool) {
	arrived := make(chan struct{}, 1)
	w.serve(func(out http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil && string(body) == request {
			arrived <- struct{}{}
			w.reply(out, answer)
		}
	})
	_, _, got := w.post("/mcp", request)
	return got, len(arrived) > 0
}

func asJSON(w http.ResponseWriter, answer string) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, answer)
}

func event(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

func asEvents(w http.ResponseWriter, answer string) {
	event(w, ": hello\r\nid: 1\r\nretry: 500\r\ndata:\r\n\r\n")
	event(w, "event: message\r\ndata: "+strings.Replace(answer, ",", ",\r\ndata: ", 1)+"\r\n\r\n")
}
