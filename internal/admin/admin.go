// Package admin serves a running sensor's probes, metrics and API.
package admin

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"
	"golang.org/x/net/netutil"

	"mcptap/internal/engine"
)

const (
	// maxConnections bounds the memory that the listener's clients can take.
	maxConnections = 512
	patience       = 10 * time.Second
)

// Config says where the admin listener is.
type Config struct {
	Listen   string `key:"admin-listen" help:"Address for /healthz, /readyz and /metrics, or off (default 127.0.0.1:9627, if free)"`
	ShareAPI bool   `key:"admin-share-api" help:"Answer /v1/ at that address too, and not only on loopback"`
}

func (c Config) off() bool { return strings.EqualFold(c.Listen, "off") }

// Validate checks the address's form.
func (c Config) Validate() error {
	if c.Listen == "" || c.off() {
		return nil
	}
	_, port, _ := net.SplitHostPort(c.Listen)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return fmt.Errorf("admin-listen %q is neither HOST:PORT nor off", c.Listen)
	}
	return nil
}

// Server is the admin listener. It is safe for concurrent use, and not ready until it is given a sensor to Watch.
type Server struct {
	// Metrics takes a command's own collectors.
	Metrics *prometheus.Registry

	cfg Config
	// usual is the address when cfg gives none.
	usual string
	log   zerolog.Logger
	mux   *http.ServeMux
	http  *http.Server

	mu           sync.Mutex
	stats        func() engine.Stats
	required     func() error
	reloadFailed bool
}

// New returns a server that does not listen yet.
func New(cfg Config, version string, log zerolog.Logger) *Server {
	s := &Server{Metrics: prometheus.NewRegistry(), cfg: cfg, usual: "127.0.0.1:9627", log: log, mux: http.NewServeMux()}
	s.Metrics.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{s, version},
	)
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	s.mux.HandleFunc("GET /readyz", s.ready)
	// A compressor would hold a megabyte to save a few kilobytes.
	s.mux.Handle("GET /metrics", promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 8}))
	s.http = &http.Server{
		Handler: s.mux, ReadTimeout: patience, WriteTimeout: patience, MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(zerolog.NewSlogHandler(log.With().Str("listener", "admin").Logger()), slog.LevelWarn),
	}
	return s
}

// Listen starts serving. Several taps may share a host, so it is no error if the default address is taken.
func (s *Server) Listen() error {
	switch {
	case s.cfg.off():
		return nil
	case s.cfg.Listen == "":
		s.tryToServe(s.usual)
		return nil
	}
	address, err := s.serve(s.cfg.Listen)
	if err != nil {
		return fmt.Errorf("admin-listen: %w", err)
	}
	// The API stays within reach of a gateway in the same pod.
	if !address.IP.IsLoopback() && !address.IP.IsUnspecified() {
		s.tryToServe(net.JoinHostPort("127.0.0.1", strconv.Itoa(address.Port)))
	}
	return nil
}

func (s *Server) tryToServe(address string) {
	if _, err := s.serve(address); err != nil {
		s.log.Warn().Err(err).Msg("going on without this admin address; choose another with --admin-listen")
	}
}

func (s *Server) serve(address string) (*net.TCPAddr, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s.log.Info().Stringer("address", listener.Addr()).Msg("admin listener")
	go func() {
		if err := s.http.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error().Err(err).Msg("the admin listener stopped")
		}
	}()
	return listener.Addr().(*net.TCPAddr), nil
}

// Close stops listening.
func (s *Server) Close() { _ = s.http.Close() }

// HandleAPI mounts a handler that tells more than probes and metrics do, and so answers on loopback only.
func (s *Server) HandleAPI(pattern string, handler http.Handler) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		// The address that was dialled decides, since a mesh's proxy connects from loopback on anyone's behalf.
		dialled, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if !s.cfg.ShareAPI && !dialled.IP.IsLoopback() {
			http.Error(w, "the API answers on loopback only, unless mcptap is given --admin-share-api", http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// Watch makes a sensor's counters the metrics, and nil says that no sensor is running.
func (s *Server) Watch(stats func() engine.Stats) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats = stats
}

// Require makes the sensor unready while check returns an error, whose text is shown to anyone who asks.
func (s *Server) Require(check func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.required = check
}

// Reloaded records how the latest reload went.
func (s *Server) Reloaded(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reloadFailed = err != nil
}

type status struct {
	engine.Stats
	running, reloadFailed bool
	unmet                 error
}

func (s *Server) status() status {
	s.mu.Lock()
	stats, now := s.stats, status{running: s.stats != nil, reloadFailed: s.reloadFailed}
	required := s.required
	s.mu.Unlock()
	if required != nil {
		now.unmet = required()
	}
	if now.running {
		now.Stats = stats()
	}
	return now
}

// unready says why no traffic is being judged. A failing sink is no such reason, since the spool keeps its events.
func (s status) unready() string {
	switch {
	case !s.running:
		return "the sensor is not running; its log says why"
	case s.Source.Down:
		return "the interface is down"
	case s.BaselineFault != nil:
		return s.BaselineFault.Error()
	case s.unmet != nil:
		return s.unmet.Error()
	}
	return ""
}

func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	if why := s.status().unready(); why != "" {
		http.Error(w, why, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
