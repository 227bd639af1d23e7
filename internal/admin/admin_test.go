package admin

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"mcptap/internal/engine"
	"mcptap/sinks/outputs"
)

func expect(t *testing.T, s *Server, dialled, path string, status int, texts ...string) {
	t.Helper()
	ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(dialled)})
	request, answer := httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil), httptest.NewRecorder()
	request.RemoteAddr = "127.0.0.6:40000"
	s.mux.ServeHTTP(answer, request)
	for _, text := range append(texts, "") {
		if answer.Code != status || !strings.Contains(answer.Body.String(), text) {
			t.Errorf("%s at %s: want %d and %q, got %d:\n%s", path, dialled, status, text, answer.Code, answer.Body)
		}
	}
}

func TestProbesAndMetricsFollowTheSensor(t *testing.T) {
	const pod = "192.0.2.7"
	s := New(Config{}, "1.2.3", zerolog.Nop())
	expect(t, s, pod, "/healthz", http.StatusOK)
	expect(t, s, pod, "/readyz", http.StatusServiceUnavailable, "not running")
	expect(t, s, pod, "/metrics", http.StatusOK, "\nmcptap_ready 0", `mcptap_build_info{version="1.2.3"} 1`, "go_goroutines")

	var stats engine.Stats
	stats.Delivery = outputs.Stats{
		Sinks:    []outputs.SinkStats{{Name: "hec", Pending: 7, LastError: "refused"}},
		Discards: map[string]uint64{"spool_full": 2, "refused": 1},
	}
	s.Watch(func() engine.Stats { return stats })
	expect(t, s, pod, "/readyz", http.StatusOK)
	expect(t, s, pod, "/metrics", http.StatusOK, "\nmcptap_ready 1", `mcptap_changes_total{route="page"} 0`, "\nmcptap_events_lost_total 3",
		`mcptap_sink_up{sink="hec"} 0`, `mcptap_sink_pending_events{sink="hec"} 7`, `mcptap_discards_total{reason="spool_full",stage="delivery"} 2`)

	stats.Source.Down = true
	expect(t, s, pod, "/readyz", http.StatusServiceUnavailable, "interface is down")
	expect(t, s, pod, "/healthz", http.StatusOK)
}

func TestTheAPIStaysOnLoopback(t *testing.T) {
	for shared, status := range map[bool]int{false: http.StatusForbidden, true: http.StatusOK} {
		s := New(Config{ShareAPI: shared}, "", zerolog.Nop())
		s.HandleAPI("GET /v1/thing", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		expect(t, s, "127.0.0.1", "/v1/thing", http.StatusOK)
		expect(t, s, "::1", "/v1/thing", http.StatusOK)
		expect(t, s, "192.0.2.7", "/v1/thing", status)
	}
}

func TestABusyAddressIsAnErrorOnlyIfItWasChosen(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for listen, fails := range map[string]bool{"": false, "OFF": false, taken.Addr().String(): true} {
		s := New(Config{Listen: listen}, "", zerolog.Nop())
		s.usual = taken.Addr().String()
		if err := s.Listen(); (err != nil) != fails {
			t.Errorf("%q: %v", listen, err)
		}
	}
}

func TestAddressForms(t *testing.T) {
	for listen, good := range map[string]bool{":9627": true, "[192.0.2.7]:9627": true, "[::1]:0": true, "9627": false, "host:70000": false} {
		if err := (Config{Listen: listen}).Validate(); (err == nil) != good {
			t.Errorf("%q: %v", listen, err)
		}
	}
}
