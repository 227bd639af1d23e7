package elastic

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"mcptap/internal/secret"
	"mcptap/sinks"
	"mcptap/sinks/sinktest"
)

func sendTo(t *testing.T, cfg Config, handler http.HandlerFunc) error {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	cfg.URLs = []secret.URL{secret.URL(strings.Replace(server.URL, "//", "//in:url@", 1))}
	s, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	return sinktest.First(s.Send(t.Context(), sinktest.Flat(sinktest.Event(1))))
}

func TestRepliesThatMustKeepTheEvent(t *testing.T) {
	item := func(status int, kind string) string {
		return fmt.Sprintf(`{"items":[{"create":{"status":%d,"error":{"type":%q}}}]}`, status, kind)
	}
	for body, config := range map[string]bool{
		`<html>Kibana</html>`:                 true,
		`{"items":[]}`:                        false,
		`{"items":[{}]}`:                      true,
		item(403, "security_exception"):       true,
		item(400, "index_closed_exception"):   true,
		item(429, "cluster_block_exception"):  false,
		item(503, "unavailable_shards_error"): false,
	} {
		err := sendTo(t, DefaultConfig(), func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		if err == nil || errors.Is(err, sinks.ErrRefused) || errors.Is(err, sinks.ErrConfig) != config {
			t.Errorf("%s gives %v", body, err)
		}
	}
}

func TestAnIllegalArgumentIsJudgedByItsReason(t *testing.T) {
	for reason, want := range map[string]error{
		`Document contains at least one immense term in field="mcptap.definition"`: sinks.ErrRefused,
		"mapper [mcptap.version] cannot be changed from type [date] to [keyword]":  sinks.ErrRefused,
		"pipeline with id [logs-mcptap] does not exist":                            sinks.ErrConfig,
	} {
		err := sendTo(t, DefaultConfig(), func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"items":[{"create":{"status":400,"error":{"type":"illegal_argument_exception","reason":%q}}}]}`, reason)
		})
		if !errors.Is(err, want) {
			t.Errorf("%s gives %v", reason, err)
		}
	}
}

func TestADocumentInTheFailureStoreWasRefused(t *testing.T) {
	for use, refused := range map[string]bool{"used": true, "not_applicable_or_unknown": false} {
		err := sendTo(t, DefaultConfig(), func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Query().Get("filter_path"), "items.*.failure_store") {
				fmt.Fprintf(w, `{"items":[{"create":{"status":201,"failure_store":%q}}]}`, use)
			}
		})
		if errors.Is(err, sinks.ErrRefused) != refused || (err != nil) != refused {
			t.Errorf("%s gives %v", use, err)
		}
	}
}

func TestAuthorization(t *testing.T) {
	for want, cfg := range map[string]Config{
		"ApiKey aWQ6a2V5":    {APIKey: "id:key"},
		"ApiKey ZW5jb2RlZA":  {APIKey: "ZW5jb2RlZA"},
		"Basic dGFwOnBhc3M=": {Username: "tap", Password: "pass"},
		"Basic aW46dXJs":     {},
	} {
		cfg.Namespace = "default"
		err := sendTo(t, cfg, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") == want && r.Header.Get("Content-Type") == "application/x-ndjson" {
				fmt.Fprint(w, `{"items":[{"create":{"status":201}}]}`)
			}
		})
		if err != nil {
			t.Errorf("%s: %v", want, err)
		}
	}
}

func TestCloudID(t *testing.T) {
	for decoded, want := range map[string]string{
		"cloud.example$abc$kibana":     "https://abc.cloud.example:443",
		"cloud.example:9243$abc$":      "https://abc.cloud.example:9243",
		"cloud.example:9243$abc:9244$": "https://abc.cloud.example:9244",
	} {
		s, err := New(Config{Namespace: "default", CloudID: "soc:" + base64.StdEncoding.EncodeToString([]byte(decoded))})
		if err != nil || s.Target() != want {
			t.Errorf("%s: want %s, got %v", decoded, want, err)
		}
	}
}
