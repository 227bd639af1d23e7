package hec

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcptap/emitter"
	"mcptap/internal/secret"
	"mcptap/sinks"
	"mcptap/sinks/sinktest"
)

func config(urls ...string) Config {
	cfg := DefaultConfig()
	cfg.Token = sinktest.Token
	for _, u := range urls {
		cfg.URLs = append(cfg.URLs, secret.URL(u))
	}
	return cfg
}

func newSink(t *testing.T, cfg Config) *Sink {
	t.Helper()
	s, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func sendOne(t *testing.T, s *Sink) error {
	return sinktest.First(s.Send(t.Context(), sinktest.Flat(sinktest.Event(1))))
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func class(err error) string {
	switch {
	case err == nil:
		return "delivered"
	case errors.Is(err, sinks.ErrConfig):
		return "config"
	case errors.Is(err, sinks.ErrRefused):
		return "refused"
	}
	return "transient"
}

func TestReplies(t *testing.T) {
	for _, c := range []struct {
		status           int
		body, want, says string
	}{
		{200, `{"text":"Success","code":0}`, "delivered", ""},
		{200, `{"text":"HEC queue is approaching its capacity limit","code":24}`, "delivered", ""},
		{200, `{"text":"HEC is healthy","code":17}`, "config", "--hec-url"},
		{200, `<html>Sign in</html>`, "config", "--hec-url"},
		{200, `{}`, "config", "--hec-url"},
		{400, `{"text":"Incorrect index","code":7,"invalid-event-number":1}`, "config", `create the index "mcp"`},
		{400, `{"text":"Invalid token","code":21}`, "config", "MCPTAP_HEC_TOKEN"},
		{400, `Bad Request`, "config", "Bad Request"},
		{400, `{"text":"Invalid data format","code":6}`, "refused", "code 6"},
		{401, `{"text":"Token is required","code":2}`, "config", "MCPTAP_HEC_TOKEN"},
		{404, "\x1b[2J", "config", `\x1b`},
		{413, `too large`, "refused", "413"},
		{429, `{"text":"Queue is full","code":26}`, "transient", "code 26"},
		{502, `<html>`, "transient", "502"},
	} {
		err := sendOne(t, newSink(t, config(serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))))
		if class(err) != c.want || !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("%d %s is %s: %v", c.status, c.body, class(err), err)
		}
		if busy, ok := errors.AsType[*sinks.BusyError](err); c.want == "transient" && (!ok || busy.RetryAfter != 7*time.Second) {
			t.Errorf("%d: Retry-After is not honoured", c.status)
		}
	}
}

func TestAReplyThatEndsEarlyIsTransient(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"text":"Succ`) })
	if err := sendOne(t, newSink(t, config(url))); class(err) != "transient" {
		t.Errorf("it is %s: %v", class(err), err)
	}
}

func TestAHangUpOnPlainHTTPSuggestsTLS(t *testing.T) {
	url := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	if err := sendOne(t, newSink(t, config(url))); class(err) != "transient" || !strings.Contains(err.Error(), "https://") {
		t.Errorf("it is %s: %v", class(err), err)
	}
}

func TestURLsAndIndexes(t *testing.T) {
	for _, path := range []string{"", "/", "/services/collector", "/services/collector/", "/services/collector/event", "/services/collector/raw"} {
		r := sinktest.NewReceiver(t)
		cfg := config(r.URL + path)
		cfg.Indexes = []string{"Staging = mcp_stage"}
		want := map[string]string{"": "mcp", "prod": "mcp", "dev": "mcp_dev", "staging": "mcp_stage"}
		var events []*emitter.Event
		for environment := range want {
			events = append(events, sinktest.Event(len(events)))
			events[len(events)-1].Environment = environment
		}
		if err := newSink(t, cfg).Send(t.Context(), sinktest.Flat(events...)); err != nil || len(r.Events()) != len(want) {
			t.Fatalf("%q: %v", path, sinktest.First(err))
		}
		for _, e := range r.Events() {
			if e.Index != want[e.Environment] {
				t.Errorf("%q went to the index %q", e.Environment, e.Index)
			}
		}
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	err := sendOne(t, newSink(t, config(serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere+"/login?session=private", http.StatusTemporaryRedirect)
	}))))
	if class(err) != "config" || !strings.Contains(err.Error(), elsewhere+"/login") || strings.Contains(err.Error(), "private") {
		t.Errorf("Send returned %v", err)
	}
}

func TestTheNextURLTakesOver(t *testing.T) {
	r, busy := sinktest.NewReceiver(t), sinktest.NewReceiver(t)
	busy.Misbehave(func() sinktest.Fault { return sinktest.Busy })
	s := newSink(t, config(busy.URL, r.URL, busy.URL))
	for range 5 {
		_ = sendOne(t, s)
	}
	if n := len(r.Events()); n < 3 {
		t.Errorf("%d of 5 attempts got through", n)
	}
}

func TestProxy(t *testing.T) {
	proxy := sinktest.NewReceiver(t)
	cfg := config("http://splunk.invalid:8088")
	cfg.Proxy = secret.URL(proxy.URL)
	if err := sendOne(t, newSink(t, cfg)); err != nil || len(proxy.Events()) != 1 {
		t.Errorf("the proxy got %d events: %v", len(proxy.Events()), err)
	}
}

func TestTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(sinktest.NewReceiver(t))
	var cert, key string
	server.TLS, cert, key = sinktest.MutualTLS(t)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	cfg := config(server.URL)
	if err := sendOne(t, newSink(t, cfg)); class(err) != "config" || !strings.Contains(err.Error(), "--hec-ca-file") {
		t.Errorf("with an unknown CA: %v", err)
	}
	cfg.CAFile = cert
	if err := sendOne(t, newSink(t, cfg)); err == nil {
		t.Error("the server asked for no client certificate")
	}
	cfg.CertFile, cfg.KeyFile = cert, key
	if err := sendOne(t, newSink(t, cfg)); err != nil {
		t.Error(err)
	}
	plain := config(strings.Replace(sinktest.NewReceiver(t).URL, "http", "https", 1))
	if err := sendOne(t, newSink(t, plain)); class(err) != "config" {
		t.Errorf("with https to a plain port: %v", err)
	}
}

func TestAcknowledgements(t *testing.T) {
	for name, c := range map[string]struct {
		reply string
		acks  func(poll int32) string
		want  string
		posts int32
	}{
		"late": {`{"code":0,"ackId":ID}`, func(poll int32) string { return fmt.Sprintf(`{"acks":{"1":%t,"2":%[1]t}}`, poll%3 == 0) }, "delivered", 2},
		"lost": {`{"code":0,"ackId":ID}`, func(int32) string { return `{"acks":{"1":false,"3":true}}` }, "transient", 2},
		"off":  {`{"code":0}`, func(int32) string { return `{"text":"ACK is disabled","code":14}` }, "config", 1},
	} {
		var posts, polls atomic.Int32
		cfg := config(serve(t, func(w http.ResponseWriter, r *http.Request) {
			if _, err := r.Cookie("indexer"); r.Header.Get("X-Splunk-Request-Channel") == "" || (posts.Load() > 0 && err != nil) {
				t.Error("the channel or the cookie is missing")
			}
			http.SetCookie(w, &http.Cookie{Name: "indexer", Value: "3"})
			if r.URL.Path == collector+"/ack" {
				fmt.Fprint(w, c.acks(polls.Add(1)))
			} else {
				fmt.Fprint(w, strings.Replace(c.reply, "ID", fmt.Sprint(posts.Add(1)), 1))
			}
		}))
		if cfg.Ack = true; c.want == "transient" {
			cfg.AckTimeout = 20 * time.Millisecond
		}
		s := newSink(t, cfg)
		if first, second := sendOne(t, s), sendOne(t, s); class(first) != c.want || class(second) != c.want || posts.Load() != c.posts {
			t.Errorf("%s: %v, then %v, in %d posts", name, first, second, posts.Load())
		}
	}
}
