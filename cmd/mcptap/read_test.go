package main

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcptap/emitter"
	"mcptap/internal/traffic"
	"mcptap/sinks/sinktest"
)

// mcptap runs a command, checks its status, and returns its standard output and error.
func mcptap(t *testing.T, status int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	if got := execute(t.Context(), newApp(strings.NewReader(""), &out, &errs), args); got != status {
		t.Fatalf("%v: status %d, want %d: %s", args, got, status, &errs)
	}
	return out.String(), errs.String()
}

func drifts(t *testing.T, lines string) (found []string) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var e emitter.Event
		if err := emitter.ParseFlat([]byte(line), &e); err != nil {
			t.Fatal(err)
		}
		if e.Type == emitter.Drift {
			found = append(found, e.Verdict+" "+e.Route)
		}
	}
	return found
}

func captureFile(t *testing.T, script func(*traffic.Conn)) string {
	t.Helper()
	var pcap bytes.Buffer
	err := traffic.WritePcap(&pcap, traffic.Record(time.Date(2027, 1, 1, 9, 0, 0, 0, time.UTC), func(n *traffic.Network) {
		script(n.Dial(netip.MustParseAddrPort("192.0.2.2:50000"), netip.MustParseAddrPort("192.0.2.1:80")))
	}))
	path := filepath.Join(t.TempDir(), "capture.pcap")
	if err != nil || os.WriteFile(path, pcap.Bytes(), 0o600) != nil {
		t.Fatal("cannot write the capture", err)
	}
	return path
}

func listing(t *testing.T, version, description string) string {
	t.Helper()
	return captureFile(t, func(conn *traffic.Conn) {
		server := &traffic.Server{Host: "files.example", Version: version, Tools: []string{traffic.Tool("read", description)}}
		traffic.Connect(conn, server, "ide", version+description).ListTools()
	})
}

func TestAnApprovalTravelsToAnEmptyDisk(t *testing.T) {
	state, file := t.TempDir(), filepath.Join(t.TempDir(), "baseline.json")
	mcptap(t, 0, "read", listing(t, "1", "A."), "--state", state)
	mcptap(t, 0, "baseline", "approve", "--all", "--state", state)
	mcptap(t, 0, "baseline", "export", "-o", file, "--state", state)

	wiped := t.TempDir()
	for _, step := range []struct {
		version, description string
		status               int
		want                 []string
	}{
		{"1", "A.", 0, nil},
		{"1", "B.", 2, []string{"silent_drift page"}},
		{"2", "B.", 2, nil},
		{"3", "C.", 0, []string{"version_drift review"}},
	} {
		out, _ := mcptap(t, step.status, "read", listing(t, step.version, step.description), "--state", wiped, "--baseline", file, "--fail-on", "page")
		if diff := cmp.Diff(step.want, drifts(t, out)); diff != "" {
			t.Errorf("%+v: %s", step, diff)
		}
	}
}

func TestReadNamesWhatIsWrong(t *testing.T) {
	text := filepath.Join(t.TempDir(), "notes.txt")
	if err := os.WriteFile(text, []byte("These notes are not a capture of anything."), 0o600); err != nil {
		t.Fatal(err)
	}
	talk := func(request, response string) string {
		return captureFile(t, func(conn *traffic.Conn) {
			conn.ClientSends([]byte(request))
			conn.ServerSends([]byte(response))
		})
	}
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{nil, 1, "name a capture file"},
		{[]string{text}, 1, "notes.txt"},
		{[]string{listing(t, "1", "A."), "--baseline", text + ".missing"}, 1, "notes.txt.missing"},
		{[]string{listing(t, "1", "A."), "--fail-on", "drift"}, 1, "neither review nor page"},
		{[]string{listing(t, "1", "A.")}, 0, "1 listing, 1 tool"},
		{[]string{captureFile(t, func(*traffic.Conn) {})}, 0, "No packet holds TCP data"},
		{[]string{talk("SSH-2.0-a\r\n", "SSH-2.0-b\r\n")}, 0, "No connection speaks HTTP"},
		{[]string{talk("GET / HTTP/1.1\r\nHost: a\r\n\r\n", "HTTP/1.1 204 No Content\r\n\r\n")}, 0, "carries no MCP messages"},
	} {
		if _, stderr := mcptap(t, c.status, append([]string{"read"}, c.args...)...); !strings.Contains(stderr, c.want) {
			t.Errorf("%v: no %q in %s", c.args, c.want, stderr)
		}
	}
}

func TestDemoTellsItsStoryAndSavesIt(t *testing.T) {
	pcap := filepath.Join(t.TempDir(), "story.pcap")
	events, story := mcptap(t, 0, "demo", "--save-pcap", pcap)
	if diff := cmp.Diff([]string{"new_server review", "version_drift review", "silent_drift page"}, drifts(t, events)); diff != "" {
		t.Error(diff)
	}
	if replayed, _ := mcptap(t, 0, "read", pcap); replayed != events {
		t.Error("the saved capture gives other events")
	}
	readme, err := os.ReadFile("../../README.md")
	if err != nil || !strings.Contains(strings.ReplaceAll(string(readme), "\r\n", "\n"), story) {
		t.Errorf("the README does not show the demo's output (%v):\n%s", err, story)
	}
}

func TestDemoReportsOnEachSink(t *testing.T) {
	receiver := sinktest.NewReceiver(t)
	file := filepath.Join(t.TempDir(), "events.jsonl")
	t.Setenv("MCPTAP_HEC_TOKEN", sinktest.Token)
	out, _ := mcptap(t, 0, "demo", "--hec-url", receiver.URL, "--output", file, "--server-name", "production")
	written, err := os.ReadFile(file)
	if arrived := fmt.Sprintf("all %d events arrived", bytes.Count(written, []byte("\n"))); err != nil || strings.Count(out, arrived) != 2 || !strings.Contains(out, ".invalid/mcp") {
		t.Errorf("%v: %s", err, out)
	}
	t.Setenv("MCPTAP_HEC_TOKEN", "wrong")
	if out, _ = mcptap(t, 1, "demo", "--hec-url", receiver.URL, "--output", file); !strings.Contains(out, "NOT DELIVERED") || !strings.Contains(out, "events arrived") {
		t.Error(out)
	}
}
