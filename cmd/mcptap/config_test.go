package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestConfigCheck(t *testing.T) {
	t.Setenv("MCPTAP_HEC_TOKEN", "s3cret")
	path := filepath.Join(t.TempDir(), "mcptap.yaml")
	for _, c := range []struct {
		file, says string
		status     int
	}{
		{"hec-url: https://splunk.example\nhec-proxy: http://me:s3cret@proxy.example\ndefinitions: no\nservers: [{match: a}]",
			"definitions: false\nservers: (a list of 1)\n", 0},
		{"spool-limit: 2GiB", "spool-limit: 2GiB\n", 0},
		{"interfce: lo", `line 1: unknown key "interfce"`, 1},
		{"interface: lo\nports: [http]", `"http" is not a port`, 1},
		{"admin-listen: 9627", "neither HOST:PORT nor off", 1},
		{"baseline: " + path, "not a valid baseline file", 1},
		{"splunk-url: https://splunk.example", "needs an authentication token", 1},
		{"upstream: https://mcp.example/s3cret\nkafka-brokers: kafka.example:9092\nlog-level: WARN", "is good", 0},
		{"upstream: mcp.example/s3cret", "give --upstream", 1},
		{"upstream: https://mcp.example\ntls-cert-file: cert.pem", "go together", 1},
		{"kafka-brokers: kafka.example:9092\nkafka-findings-topic: mcptap", "a topic of their own", 1},
		{`log-level: ""`, "is not debug", 1},
		{"log-level: 9", "is not debug", 1},
	} {
		if err := os.WriteFile(path, []byte(c.file), 0o600); err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		status := execute(t.Context(), newApp(nil, &out, &out), []string{"config", "check", "--config", path})
		if status != c.status || !strings.Contains(out.String(), c.says) || strings.Contains(out.String(), "s3cret") {
			t.Errorf("%q: status %d, want %d, %q and no secret in:\n%s", c.file, status, c.status, c.says, &out)
		}
	}
}
