package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcptap/baseline/policy"
	"mcptap/internal/config"
)

func loadValid(t *testing.T, file string) (*config.Config, config.Faults) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mcptap.yaml")
	t.Setenv("MCPTAP_CONFIG", path)
	err := os.WriteFile(path, []byte(file), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	cfg, faults, err := config.NewLoader().LoadValid()
	if err != nil {
		t.Fatal(err)
	}
	return cfg, faults
}

func TestABadSettingCostsOnlyItself(t *testing.T) {
	t.Setenv("MCPTAP_HEC_TOKEN", "token")
	const good = "state: /srv/state\nmax-definitions: 5000\nmax-sessions: 7\noutput: /srv/events\nhec-url: https://splunk.example\nhec-ack: true\n"
	want, _ := loadValid(t, good)
	for bad, name := range map[string]string{
		"sensr: SECRET":                 "an unknown key (nearest: sensor) on line 1",
		"SECRET: x":                     "an unknown key (nearest: state) on line 1",
		"max-tools: SECRET":             "max-tools on line 1",
		"max-tools: 0":                  "max-tools",
		"max-depth: 0":                  "max-depth",
		"sensor: [SECRET]":              "sensor on line 1",
		"sensor:\nsensor: SECRET":       "a second sensor on line 2",
		"hec-token: SECRET":             "hec-token on line 1",
		"log-level: SECRET":             "log-level",
		"deploy-version: ${SECRET}":     "deploy-version",
		"spool-limit: 1KiB":             "spool-limit",
		"output-format: SECRET":         "output-format",
		"hec-ack-timeout: 0s":           "hec-ack-timeout",
		"hec-environment-index: SECRET": "hec-environment-index",
		"kafka-follow: true":            "kafka-follow",
		"servers: SECRET":               "servers on line 1",
		"servers: [SECRET]":             "a server rule on line 1",
		"servers: [{owner: SECRET}]":    "a server rule on line 1",

		"servers: [{match: 'https://a/?key=SECRET'}]": "a server rule's match on line 1",
	} {
		got, faults := loadValid(t, bad+"\n"+good)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", bad, diff)
		}
		if diff := cmp.Diff([]string{name}, faults.Settings()); diff != "" {
			t.Errorf("%s: %s", bad, diff)
		}
	}
}

func TestASinkWithABadSettingStaysOnWithAllOfThem(t *testing.T) {
	// Without only its CA file, Kafka would be spoken to in the clear.
	cfg, faults := loadValid(t, "hec-url: htp://splunk.example\nkafka-brokers: kafka.example:9093\nkafka-ca-file: /no/such/file\n")
	got := cfg.Outputs
	if len(faults) != 2 || len(got.HEC.URLs) != 1 || got.Kafka.CAFile != "/no/such/file" || !cmp.Equal(got.Unusable, []string{"hec", "kafka"}) {
		t.Errorf("got %+v, with the faults %q", got, faults.Settings())
	}
}

func TestEveryFaultIsCollected(t *testing.T) {
	t.Setenv("MCPTAP_MAX_SESSIONS", "SECRET")
	cfg, faults := loadValid(t, "sensr: a\nmax-tools: 0\nmax-definitions: 1\n---\ndefinitions: perhaps\nmax-sessions: 7\n")
	want := []string{"an unknown key (nearest: sensor) on line 1", "definitions on line 5", "MCPTAP_MAX_SESSIONS", "max-tools", "max-definitions"}
	if diff := cmp.Diff(want, faults.Settings()); diff != "" {
		t.Error(diff)
	}
	if cfg.Decode.MaxSessions != 7 {
		t.Errorf("a bad variable hid the file's value: got %d", cfg.Decode.MaxSessions)
	}
}

func TestABadKeyLeavesTheRestOfItsRule(t *testing.T) {
	want := []policy.Rule{{Match: "a", Owner: "platform"}, {Match: "b"}}
	for _, bad := range []string{"dinamic: true", "dynamic: perhaps", "version: 2", "deny: [all]", "volatile: ['a[']", "deploy_version: $TAG"} {
		cfg, faults := loadValid(t, "servers:\n- "+bad+"\n  match: a\n  owner: platform\n- match: b\n")
		if diff := cmp.Diff(want, cfg.Tracking.Servers); diff != "" || len(faults) != 1 {
			t.Errorf("%s: faults %q, %s", bad, faults.Settings(), diff)
		}
	}
}

func TestNoSlipMakesASilenceLastForEver(t *testing.T) {
	now := time.Date(2027, 3, 31, 12, 0, 0, 0, time.UTC)
	for line, silenced := range map[string]bool{
		"expires: 2027-03-31 18:00:00Z": true,
		"expires: 2027-03-31t18:00:00z": true,
		"ownr: a":                       true,
		"expires: 2027-03-31 06:00:00Z": false,
		"expires: 3/4/27":               false,
		"expires: {}":                   false,
		"expries: 2027-04-30":           false,
	} {
		cfg, _ := loadValid(t, "servers:\n- match: a\n  name: b\n  dynamic: true\n  "+line)
		rules, err := policy.Compile(cfg.Tracking.Servers)
		if err != nil {
			t.Fatal(err)
		}
		rule := rules.For(now, "a")
		if rule.Dynamic != silenced || rule.Name != "b" {
			t.Errorf("%s: got %+v", line, rule)
		}
	}
}

func TestASizeHasOneReading(t *testing.T) {
	for text, want := range map[string]int{"1.5GB": 1_500_000_000, "1500 mb": 1_500_000_000, "0.125GiB": 128 << 20, "1.25MiB": 1280 << 10, "1048576": 1 << 20} {
		cfg, faults := loadValid(t, "spool-limit: "+text)
		if len(faults) > 0 || cfg.Outputs.SpoolLimit != want {
			t.Errorf("%s: got %d and error %v", text, cfg.Outputs.SpoolLimit, faults.Err())
		}
	}
	for _, text := range []string{"1,5GB", "1,500MB", "1,048,576", "1.500MB", "500.000", "2000000.5 B", "1.000.000", "1 500MB", "1_500MB", "-1GB", "9EiB"} {
		_, faults := loadValid(t, "spool-limit: "+text)
		if len(faults) != 1 || !strings.Contains(faults.Err().Error(), "a size such as") {
			t.Errorf("%s: got %v", text, faults.Err())
		}
	}
}
