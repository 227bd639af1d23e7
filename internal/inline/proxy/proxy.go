// Package proxy is a reverse proxy for one MCP server, which decodes what it passes.
package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	stdlog "log"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"mcptap/internal/inline/enforce"
	"mcptap/internal/inline/relay"
	"mcptap/internal/secret"
	"mcptap/sinks"
)

const (
	// finishTime is how long requests get at a stop, which leaves the sinks their share of Kubernetes' 30 seconds.
	finishTime = 8 * time.Second
	headTime   = 30 * time.Second
	idleTime   = 5 * time.Minute
	maxIdle    = 256
	bufferSize = 32 << 10
)

// Proxy is an http.Handler that reaches nothing but its upstream's origin.
type Proxy struct {
	cfg       Config
	upstream  *url.URL
	origins   []string
	transport *http.Transport
	serverTLS *tls.Config
	relay     *relay.Relay
	guard     *enforce.Guard
	log       zerolog.Logger
	errorLog  *stdlog.Logger
	scrubber  secret.Scrubber
	buffers   buffers
	// busy counts the requests that will end by themselves.
	busy atomic.Int64
}

// New returns a proxy, which only observes when guard is nil.
func New(cfg Config, relay *relay.Relay, guard *enforce.Guard, log zerolog.Logger) (*Proxy, error) {
	upstream, err := cfg.upstream()
	if err != nil {
		return nil, err
	}
	origins, err := cfg.origins()
	if err != nil {
		return nil, err
	}
	p := &Proxy{cfg: cfg, upstream: upstream, origins: origins, relay: relay, guard: guard, log: log}
	warnings := slog.NewLogLogger(zerolog.NewSlogHandler(log), slog.LevelWarn)
	p.errorLog = stdlog.New(secret.LibraryLog{To: warnings.Writer()}, "", 0)
	p.transport = http.DefaultTransport.(*http.Transport).Clone()
	p.transport.DisableCompression, p.transport.MaxIdleConns, p.transport.MaxIdleConnsPerHost = true, maxIdle, maxIdle
	p.scrubber = sinks.NewScrubber(p.transport, "", upstream)
	if cfg.UpstreamH2C {
		p.transport.Protocols = new(http.Protocols)
		p.transport.Protocols.SetUnencryptedHTTP2(true)
	}
	var clientErr error
	p.transport.TLSClientConfig, clientErr = sinks.TLS{Prefix: "upstream", CAFile: cfg.UpstreamCAFile, CertFile: cfg.UpstreamCertFile, KeyFile: cfg.UpstreamKeyFile}.Load()
	p.serverTLS, err = sinks.TLS{Prefix: "tls", CertFile: cfg.CertFile, KeyFile: cfg.KeyFile}.Load()
	return p, errors.Join(clientErr, err)
}

// Listen opens the address for clients.
func (p *Proxy) Listen() (net.Listener, error) {
	listener, err := net.Listen("tcp", p.cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	return listener, nil
}

// Serve runs until ctx ends, then lets the requests under way finish, and cuts the streams that have no end.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) error {
	serving, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	server := &http.Server{
		Handler: p, TLSConfig: p.serverTLS, Protocols: new(http.Protocols), ErrorLog: p.errorLog,
		ReadHeaderTimeout: headTime, IdleTimeout: idleTime, BaseContext: func(net.Listener) context.Context { return serving },
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	defer p.transport.CloseIdleConnections()
	defer server.Close()
	failed := make(chan error, 1)
	go func() {
		if p.cfg.CertFile != "" {
			failed <- server.ServeTLS(listener, "", "")
		} else {
			failed <- server.Serve(listener)
		}
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTime)
	defer cancel()
	go func() {
		for p.busy.Load() > 0 && finishing.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		cut()
		// What still holds a connection open by then is a client that has sent nothing.
		time.AfterFunc(time.Second, cancel)
	}()
	if server.Shutdown(finishing) != nil && p.busy.Load() > 0 {
		p.log.Warn().Int64("requests", p.busy.Load()).Msg("stopped with requests unfinished")
	}
	return nil
}

// ServeHTTP passes one request on.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if status, why := p.check(r); status != 0 {
		http.Error(w, "mcptap: "+why, status)
		return
	}
	if standing := r.Method == http.MethodGet && acceptsEvents(r) || r.Header.Get("Mcp-Method") == "subscriptions/listen"; !standing {
		p.busy.Add(1)
		defer p.busy.Add(-1)
	}
	x := p.begin(w, r)
	defer x.close()
	x.forward()
}

func acceptsEvents(r *http.Request) bool { return has(r.Header, "Accept", "event-stream") }

// has reports whether a word is anywhere in a field, as loosely as any peer might look for it.
func has(header http.Header, field, word string) bool {
	return strings.Contains(strings.ToLower(strings.Join(header[field], ",")), word)
}

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
