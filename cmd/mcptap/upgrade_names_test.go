package main

import (
	"bytes"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
	"mcptap/sinks/sinktest"
)

// keyedServer is one that the fixtures in v1/keys hold under a name which has a key, or looks as if it had.
type keyedServer struct {
	host, path string
	// key is set for a name from the wire, and given for an operator's.
	key, given string
}

func keyedServers() []keyedServer {
	return []keyedServer{
		{host: "vault.example", path: "/s/839201748392/mcp", key: "839201748392"},
		{host: "gateway", path: "/qWeRtYuIoPaSdFgH", key: "qWeRtYuIoPaSdFgH"},
		{host: "team.example", path: "/mcp", given: "team/Prod9X7Q2"},
		{host: "acme.example", path: "/mcp", given: "registry.example/ACME12345"},
	}
}

func (s keyedServer) name() string {
	if s.given != "" {
		return s.given
	}
	return baseline.HiddenName(s.host + s.path)
}

func (s keyedServer) flags() []string { return []string{"--server-name", s.given} }

// The fixtures approved the first of these descriptions and rejected the second.
const (
	keyedApproved = "Reads."
	keyedRejected = "Reads and shares."
	keyedRugPull  = "Reads differently."
)

// packets returns a session that lists one tool with each description. The first server's tool has a name that records cut short.
func (s keyedServer) packets(start time.Time, descriptions ...string) []traffic.Packet {
	tool := "read_" + s.host
	if s == keyedServers()[0] {
		tool = strings.Repeat("read", 100)
	}
	return traffic.Record(start, func(n *traffic.Network) {
		for i, description := range descriptions {
			server := traffic.Server{Host: s.host, Version: "1.0.0", Tools: []string{traffic.Tool(tool, description)}}
			conn := n.Dial(netip.AddrPortFrom(netip.MustParseAddr("198.51.100.9"), uint16(40000+i)), netip.MustParseAddrPort("192.0.2.200:80"))
			traffic.Connect(atPath{conn, s.path}, &server, "ide", n.Now().Format(time.RFC3339Nano)).ListTools()
			conn.Close()
			n.Advance(time.Minute)
		}
	})
}

func (s keyedServer) capture(t *testing.T, start time.Time, descriptions ...string) string {
	var pcap bytes.Buffer
	must.Succeed(t, traffic.WritePcap(&pcap, s.packets(start, descriptions...)))
	path := filepath.Join(t.TempDir(), "keyed.pcap")
	must.Succeed(t, os.WriteFile(path, pcap.Bytes(), 0o600))
	return path
}

// atPath sends a session's requests to another path than /mcp.
type atPath struct {
	traffic.Wire
	path string
}

func (w atPath) ClientSends(request []byte) {
	w.Wire.ClientSends(bytes.Replace(request, []byte(" /mcp "), []byte(" "+w.path+" "), 1))
}

func (s keyedServer) wantNoKey(t *testing.T, what string, data []byte) {
	t.Helper()
	if s.key != "" && bytes.Contains(data, []byte(s.key)) {
		t.Errorf("%s has the key of %s", what, s.host)
	}
}

func (s keyedServer) wantNoKeyIn(t *testing.T, dir string) {
	t.Helper()
	must.Succeed(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			s.wantNoKey(t, path, must.Get(os.ReadFile(path)))
		}
		return err
	}))
}

func TestV1RecordsFollowAServerWhoseKeyIsNowHidden(t *testing.T) {
	t.Parallel()
	imported := []string{"--state", t.TempDir()}
	reviewOutput(t, imported, "import", v1Path("keys/baseline.json"))
	for name, flags := range map[string][]string{
		"state":          {"--state", v1StateDir(t, "keys/state.zip")},
		"file":           {"--state", t.TempDir(), "--baseline", v1Path("keys/baseline.json")},
		"imported file":  imported,
		"followed topic": {"--state", t.TempDir(), "--kafka-follow", "--kafka-brokers", v1BrokerOf(t, "keys", "mcptap.baseline")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, s := range keyedServers() {
				for i, c := range [][2]string{{keyedRugPull, "silent_drift page"}, {keyedApproved, "unchanged none"}, {keyedRejected, "rejected page"}} {
					output := filepath.Join(t.TempDir(), "events.jsonl")
					capture := s.capture(t, afterV1().Add(time.Duration(i)*time.Hour), c[0])
					_, log := mcptap(t, 0, slices.Concat([]string{"read", capture, "--output", output}, flags, s.flags())...)
					lines := must.Get(os.ReadFile(output))
					wantLines(t, c[0], judgements(sinktest.ParseLines(t, lines), emitter.ToolsList), s.name()+" "+c[1])
					s.wantNoKey(t, "the output", append(lines, log...))
				}
			}
			keyedServers()[0].wantNoKeyIn(t, flags[1])
			if len(flags) == len(imported) {
				keyedServers()[1].wantNoKeyIn(t, flags[1])
			}
		})
	}
}

func TestV1KeysLeaveTheStateAndEveryExportAtOnce(t *testing.T) {
	t.Parallel()
	s := keyedServers()[0]
	state := v1StateDir(t, "keys/state.zip")
	for name, flags := range map[string][]string{
		"state": {"--state", state},
		"file":  {"--state", t.TempDir(), "--baseline", v1Path("keys/baseline.json")},
		"topic": {"--kafka-brokers", v1BrokerOf(t, "keys", "mcptap.baseline")},
	} {
		exported := reviewOutput(t, flags, "export")
		s.wantNoKey(t, name, []byte(exported+reviewOutput(t, flags, "history", "--json")))
		if !strings.Contains(exported, keyedServers()[2].given) {
			t.Errorf("%s: an operator's name was changed", name)
		}
		for _, chosen := range []string{s.host + s.path, s.name()} {
			if one := reviewOutput(t, flags, "export", "--server", chosen); !strings.Contains(one, `"rejected"`) {
				t.Errorf("%s: --server %s gives %s", name, chosen, one)
			}
		}
	}
	s.wantNoKeyIn(t, state)
}

func TestRulesForANameWithAKeyStillApply(t *testing.T) {
	t.Parallel()
	s := keyedServers()[0]
	config := filepath.Join(t.TempDir(), "mcptap.yaml")
	rules := "servers:\n  - {match: '*/s/8392*', version: uninformative}\n  - {match: '*/839201748392/*', owner: storage}\n"
	must.Succeed(t, os.WriteFile(config, []byte(rules), 0o600))
	flags := []string{"--config", config, "--state", v1StateDir(t, "keys/state.zip")}
	events := readEvents(t, s.capture(t, afterV1(), keyedRugPull), flags...)
	wantLines(t, "a rug pull", judgements(events, emitter.Drift), s.name()+" silent_drift review")
	if queue := reviewOutput(t, flags, "list", "--json"); !strings.Contains(queue, `"storage"`) {
		t.Errorf("the queue lacks the rule's owner: %s", queue)
	}
}

func TestAJudgeFollowsAServerWhoseKeyIsNowHidden(t *testing.T) {
	t.Parallel()
	t.Run("upgraded taps", func(t *testing.T) {
		t.Parallel()
		broker := v1BrokerOf(t, "keys", "mcptap.baseline")
		var want []string
		for _, s := range keyedServers() {
			readEvents(t, s.capture(t, afterV1(), keyedRugPull, keyedApproved), append(s.flags(), "--kafka-brokers", broker)...)
			want = append(want, baseline.CurrentName(s.name())+" silent_drift page")
		}
		wantJudged(t, broker, want)
	})
	t.Run("taps of version 1", func(t *testing.T) {
		t.Parallel()
		var want []string
		for _, s := range keyedServers() {
			stored := s.given
			if stored == "" {
				stored = s.host + s.path
			}
			want = append(want, baseline.CurrentName(stored)+" silent_drift page")
		}
		wantJudged(t, v1BrokerOf(t, "keys", "mcptap.baseline", "mcptap"), want)
	})
}

func wantJudged(t *testing.T, broker string, want []string) {
	t.Helper()
	judge := startDaemon(t, "judge", "--kafka-brokers", broker, "--state", t.TempDir())
	judge.await(emitter.Drift, len(want))
	judge.stop()
	wantLines(t, "findings", judgements(judge.events(), emitter.Drift, emitter.BlindSpot, emitter.Loss), want...)
	keyedServers()[0].wantNoKey(t, "the judge's output", must.Get(os.ReadFile(judge.output)))
}
