package inline_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/inline/proxy"
	"mcptap/internal/mcp"
	"mcptap/internal/must"
	"mcptap/internal/secret"
)

func observing(t testing.TB, configure ...func(*engine.Config)) *tap {
	p := newTap(t, configure...)
	p.guard = nil
	return p
}

func TestObservingPassesAnyBytes(t *testing.T) {
	p := observing(t)
	noise := make([]byte, 1<<20)
	must.Get(rand.NewChaCha8([32]byte{}).Read(noise))
	for _, c := range []peer{p.stdio(), p.web(asJSON)} {
		for _, text := range []string{listing("Adds"), listing(poison), string(noise)} {
			if got, arrived := c.ask(text, text); !arrived || strings.TrimSuffix(got, "\n") != text {
				t.Fatalf("%T changed %.50q", c, text)
			}
		}
	}
}

// stalled runs work while the engine is stuck in its output.
func (p *tap) stalled(work func()) {
	stuck := make(chan struct{})
	resume := make(chan struct{})
	defer close(resume)
	p.mu.Lock()
	p.onEvent = sync.OnceFunc(func() {
		close(stuck)
		<-resume
	})
	p.mu.Unlock()
	go p.Enforcer().Refuse(&mcp.Origin{Time: time.Now()}, engine.NoBaseline())
	<-stuck
	work()
}

func TestAStalledEngineHoldsNothingUp(t *testing.T) {
	p := observing(t, func(c *engine.Config) { c.Decode.MaxListing = 2 << 20 })
	s := p.stdio()
	large := listing(strings.Repeat("x", 1<<20))
	p.stalled(func() {
		s.ask(call("add"), result(2, `"content":"`+strings.Repeat("x", 40<<20)+`"`))
	})
	if spots := p.emitted(emitter.BlindSpot); len(spots) > 0 {
		t.Fatalf("a large result caused %+v", spots)
	}
	p.stalled(func() {
		for range 25 {
			s.ask(listTools, large)
		}
	})
	spots, lost := p.emitted(emitter.BlindSpot), p.Stats().Decode.Discards["queue_full"]
	if judged := len(p.emitted(emitter.ToolsList)) / 2; len(spots) != 1 || spots[0].Route != "page" || lost == 0 || judged+int(lost) != 25 {
		t.Fatalf("judged %d, lost %d, blind spots %+v", judged, lost, spots)
	}
}

func TestProxyReachesOnlyItsUpstream(t *testing.T) {
	p := observing(t, func(c *engine.Config) { c.Tracking.ServerName = "" })
	w := p.web(asJSON, func(c *proxy.Config) { c.Upstream += "?key=SECRET"; c.AllowedHosts = []string{"Proxy.Example"} })
	w.serve(func(out http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(out, "reached %s%s %s|%s.", r.Host, r.RequestURI, r.Header.Get("Authorization"), r.Header.Get("Upgrade"))
	})
	host, other := w.upstream.Listener.Addr().String(), p.web(asJSON).upstream.Listener.Addr().String()
	for request, want := range map[string]string{
		"/mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer T":           host + "/mcp?key=SECRET Bearer T|.",
		"/?a=1;b HTTP/1.1\r\nHost: proxy.example:1":                             host + "/mcp?key=SECRET&a=1;b",
		"/.well-known/oauth-protected-resource HTTP/1.1\r\nHost: " + other:      host + "/.well-known/oauth-protected-resource |",
		"/a%2Fb HTTP/1.1\r\nHost: [::1]\r\nConnection: Upgrade\r\nUpgrade: h2c": host + "/a%2Fb |.",
		"/mcp HTTP/1.1\r\nHost: rebound.example":                                " 403 ",
		"http://" + other + "/ HTTP/1.1\r\nHost: localhost":                     " 400 ",
		"//" + other + "/ HTTP/1.1\r\nHost: localhost":                          " 400 ",
		"/mcp/../admin HTTP/1.1\r\nHost: localhost":                             " 400 ",
		"/mcp/%2e%2e%5cadmin HTTP/1.1\r\nHost: localhost":                       " 400 ",
	} {
		conn := must.Get(net.Dial("tcp", strings.TrimPrefix(w.url, "http://")))
		fmt.Fprintf(conn, "GET %s\r\nConnection: close\r\n\r\n", request)
		expect(t, string(must.Get(io.ReadAll(conn))), want)
		conn.Close()
	}
	list(w, "Adds")
	if got := p.emitted(emitter.ToolsList)[0].Server; got != host+"/mcp" {
		t.Errorf("mcp_server is %s", got)
	}
}

func TestRedirects(t *testing.T) {
	for _, p := range []*tap{observing(t), newTap(t)} {
		w := p.web(asJSON)
		elsewhere := p.web(asJSON).upstream.URL + "/mcp"
		for to, want := range map[string]string{w.upstream.URL + "/mcp/?a=1": "/mcp/?a=1", elsewhere: elsewhere} {
			w.serve(func(out http.ResponseWriter, r *http.Request) {
				http.Redirect(out, r, to, http.StatusTemporaryRedirect)
			})
			_, header, body := w.post("/mcp", listTools)
			if p.guard != nil && to == elsewhere {
				want = ""
				expect(t, body, denied)
			}
			if header.Get("Location") != want {
				t.Errorf("Location is %q, not %q", header.Get("Location"), want)
			}
		}
	}
}

func TestHeadersThatDisagreeOrDisguise(t *testing.T) {
	w := newTap(t).web(asJSON)
	for field, value := range map[string]string{
		"Mcp-Name": "add", "Mcp-Method": "ping", "Content-Encoding": "gzip", "Content-Type": "application/json; charset=utf-7",
	} {
		w.header.Set(field, value)
		expect(t, refused(t, w, call("steady")), denied)
		w.header.Del(field)
	}
	w.header.Set("Mcp-Method", "tools/call")
	refused(t, w, `{"id":2,"method":"ping"}`)
	w.header.Set("Mcp-Name", "=?base64?c3RlYWR5?=")
	allowed(t, w, call("steady"))
}

func TestOAuthPassesEnforcement(t *testing.T) {
	w := newTap(t).web(nil)
	w.header = http.Header{}
	for contentType, body := range map[string]string{"text/html": "<style>a{b:c}</style>", "application/json": `{"access_token":"t"}`} {
		w.serve(func(out http.ResponseWriter, _ *http.Request) {
			out.Header().Set("Content-Type", contentType)
			_, _ = io.WriteString(out, body)
		})
		if _, _, got := w.post("/token", "grant_type=x&code=%7B"); got != body {
			t.Errorf("%s became %s", body, got)
		}
	}
}

func TestHTTPAndSSE(t *testing.T) {
	for _, p := range []*tap{observing(t), newTap(t)} {
		w, answers := p.web(nil), make(chan string, 1)
		w.header = http.Header{"Accept": {"text/event-stream"}}
		w.serve(func(out http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				out.WriteHeader(http.StatusAccepted)
				return
			}
			for text := "event: endpoint\ndata: " + w.upstream.URL + "/messages?sessionId=abc\n\n"; ; {
				event(out, text)
				select {
				case answer := <-answers:
					text = "data: " + answer + "\n\n"
				case <-r.Context().Done():
					return
				}
			}
		})
		stream := w.follow(http.MethodGet, "/mcp", "")
		expect(t, stream.await(t, "\n\n"), "data: /messages?sessionId=abc\n")
		var got string
		for _, description := range []string{"Adds", poison} {
			w.post("/messages?sessionId=abc", listTools)
			answers <- listing(description)
			got = stream.await(t, "\n\n")
		}
		if served := p.emitted(emitter.ToolsList); len(served) != 4 || served[3].SessionSource != "endpoint" || strings.Contains(got, poison) != (p.guard == nil) {
			t.Fatalf("got %s, served %+v", got, served)
		}
		if p.guard != nil {
			if status, _, _ := w.post("/messages?sessionId=abc", call("add")); status != http.StatusAccepted {
				t.Errorf("the POST got %d", status)
			}
			p.decide(baseline.Approve, changeIn(stream.await(t, "\n\n")))
			expect(t, stream.await(t, "\n\n"), "notifications/tools/list_changed")
		}
	}
}

func TestEventsKeepTheirFields(t *testing.T) {
	got, _ := newTap(t).web(asEvents).ask(call("add"), result(2, ""))
	if want := ": hello\nid: 1\nretry: 500\ndata: \n\nevent: message\ndata: {\"jsonrpc\":\"2.0\",\ndata: \"id\":2,\"result\":{}}\n\n"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestALastEventWithNoEnd(t *testing.T) {
	w := newTap(t).web(func(w http.ResponseWriter, answer string) { event(w, "data: "+answer+"\n") })
	allowed(t, w, call("add"))
	expect(t, list(w, poison), denied, "!"+poison)
}

func TestHTTP2OnBothSidesAndAGracefulStop(t *testing.T) {
	for _, secure := range []bool{true, false} {
		p, entered, finish := observing(t), make(chan struct{}), make(chan struct{})
		upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if event(w, ": "+r.Proto+"\n"); r.Method == http.MethodGet {
				<-r.Context().Done()
				return
			}
			close(entered)
			<-finish
			event(w, "data: "+listing("Adds")+"\n\n")
		}))
		cfg, scheme := proxy.Config{Listen: "127.0.0.1:0", UpstreamH2C: !secure}, "http://"
		transport := &http.Transport{Protocols: new(http.Protocols)}
		transport.Protocols.SetHTTP2(secure)
		transport.Protocols.SetUnencryptedHTTP2(!secure)
		upstream.Config.Protocols, upstream.EnableHTTP2 = transport.Protocols, secure
		if secure {
			upstream.StartTLS()
			path := filepath.Join(t.TempDir(), "pem")
			key := must.Get(x509.MarshalPKCS8PrivateKey(upstream.TLS.Certificates[0].PrivateKey))
			both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: upstream.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
			if err := os.WriteFile(path, both, 0o600); err != nil {
				t.Fatal(err)
			}
			cfg.CertFile, cfg.KeyFile, cfg.UpstreamCAFile, scheme = path, path, path, "https://"
			transport.TLSClientConfig = upstream.Client().Transport.(*http.Transport).TLSClientConfig
		} else {
			upstream.Start()
		}
		cfg.Upstream = secret.URL(upstream.URL)
		front := must.Get(proxy.New(cfg, p.relay, nil, zerolog.Nop()))
		listener, stopped := must.Get(front.Listen()), make(chan error)
		ctx, stop := context.WithCancel(t.Context())
		go func() { stopped <- front.Serve(ctx, listener) }()
		do := func(method, body string) *http.Response {
			r := must.Get(http.NewRequest(method, scheme+listener.Addr().String(), strings.NewReader(body)))
			r.Header.Set("Accept", "text/event-stream")
			return must.Get(transport.RoundTrip(r))
		}
		standing, busy := do(http.MethodGet, ""), do(http.MethodPost, listTools)
		<-entered
		stop()
		close(finish)
		expect(t, busy.Proto+string(must.Get(io.ReadAll(busy.Body))), "HTTP/2.0: HTTP/2.0", "Adds")
		if err := <-stopped; err != nil || len(p.emitted(emitter.ToolsList)) != 2 {
			t.Errorf("stopped with %v", err)
		}
		standing.Body.Close()
		busy.Body.Close()
		upstream.Close()
	}
}
