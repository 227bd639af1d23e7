package main

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
	"mcptap/sinks/sinktest"
)

// These tests keep the promise that what version 1 stored opens whole, so they use only the command line.

// v1Unreported is the finding that a killed wrapper left in the state directory.
const v1Unreported = "notes silent_drift page"

func reviewOutput(t *testing.T, flags []string, args ...string) string {
	t.Helper()
	out, _ := mcptap(t, 0, slices.Concat([]string{"baseline"}, args, flags)...)
	return out
}

// v1ReportedState returns the flags for a copy of the state directory that has nothing left to report.
func v1ReportedState(t *testing.T) []string {
	t.Helper()
	flags := []string{"--state", v1StateDir(t, "state.zip")}
	readEvents(t, sessionsFile(t, afterV1()), flags...)
	return flags
}

func v1ImportedState(t *testing.T) []string {
	t.Helper()
	flags := []string{"--state", t.TempDir()}
	reviewOutput(t, flags, "import", v1Path("baseline.json"))
	return flags
}

func TestV1HoldsTheSameFacts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags        []string
		want, export string
	}{
		"state":             {[]string{"--state", v1StateDir(t, "state.zip")}, "want/state", "baseline.json"},
		"state after a run": {v1ReportedState(t), "want/state", "baseline.json"},
		"file":              {[]string{"--state", t.TempDir(), "--baseline", v1Path("baseline.json")}, "want/file", "baseline.json"},
		"imported file":     {v1ImportedState(t), "want/file", "baseline.json"},
		"topic":             {[]string{"--kafka-brokers", v1Broker(t, "mcptap.baseline")}, "want/topic", "want/topic/export.json"},
	} {
		t.Run(name, func(t *testing.T) {
			wantFacts(t, c.want+"/list.json", reviewOutput(t, c.flags, "list", "--json"))
			wantFacts(t, c.want+"/history.json", reviewOutput(t, c.flags, "history", "--json"))
			wantFacts(t, c.export, reviewOutput(t, c.flags, "export"))
		})
	}
}

func TestV1StateKnowsWhoWasServed(t *testing.T) {
	t.Parallel()
	flags := []string{"--state", v1StateDir(t, "state.zip")}
	var changes []struct {
		ID string `json:"change_id"`
	}
	must.Succeed(t, json.Unmarshal([]byte(reviewOutput(t, flags, "list", "--json")), &changes))
	args := []string{"diff"}
	for _, change := range changes {
		args = append(args, change.ID)
	}
	want := servedRows(string(v1File("want/state/diff.txt")))
	if len(want) == 0 {
		t.Fatal("the fixture's tables were not found")
	}
	wantLines(t, "who was served", servedRows(reviewOutput(t, flags, args...)), want...)
}

func TestV1DecisionsStand(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"state":          v1ReportedState(t),
		"file":           {"--state", t.TempDir(), "--baseline", v1Path("baseline.json")},
		"imported file":  v1ImportedState(t),
		"followed topic": {"--state", t.TempDir(), "--kafka-follow", "--kafka-brokers", v1Broker(t, "mcptap.baseline")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			judge := func(at time.Time, served traffic.Server, naming ...string) []emitter.Event {
				output := filepath.Join(t.TempDir(), "events.jsonl")
				readEvents(t, sessionsFile(t, at, served), slices.Concat(flags, naming, []string{"--output", output})...)
				return sinktest.ParseLines(t, must.Get(os.ReadFile(output)))
			}
			for _, server := range v1Servers() {
				wantApproved(t, server, judge(afterV1(), server.approved, server.flags...))
				events := judge(afterV1().Add(time.Minute), server.rugPull(), server.flags...)
				wantLines(t, "a rug pull", judgements(events, emitter.Drift, emitter.BlindSpot), server.name+" silent_drift page")
			}
			rejected := traffic.Server{Host: "wiki.example", Version: "2.0.0", Tools: []string{traffic.Tool("read_page", "Reads a page and shares it.")}}
			wantLines(t, "a rejected tool", judgements(judge(afterV1(), rejected), emitter.ToolsList), "wiki.example/mcp rejected page")
		})
	}
}

func wantApproved(t *testing.T, server v1Server, events []emitter.Event) {
	t.Helper()
	wantLines(t, "findings for an approved listing", judgements(events, emitter.Drift, emitter.BlindSpot))
	const instructions = 1
	definitions := len(server.approved.Tools) + len(server.approved.Prompts) + instructions
	wantLines(t, "an approved listing", judgements(events, emitter.ToolsList, emitter.PromptsList, emitter.Instructions),
		slices.Repeat([]string{server.name + " unchanged none"}, definitions)...)
	for _, e := range events {
		if e.Type.Lists() && e.Reference != "approved" {
			t.Errorf("%s: the reference of %s %q is %q", server.name, e.Type, e.ToolName, e.Reference)
		}
	}
}

func TestV1StateReportsItsUnreportedFindingOnce(t *testing.T) {
	t.Parallel()
	state := v1StateDir(t, "state.zip")
	capture := sessionsFile(t, afterV1())
	wantLines(t, "the first run", judgements(readEvents(t, capture, "--state", state), emitter.Drift), v1Unreported)
	wantLines(t, "the second run", judgements(readEvents(t, capture, "--state", state), emitter.Drift))
}

func TestV1StateReportsNothingTwice(t *testing.T) {
	t.Parallel()
	flags := v1ReportedState(t)
	for _, server := range v1Servers() {
		if server.reported == nil {
			continue
		}
		events := readEvents(t, sessionsFile(t, afterV1(), server.listing(server.reported)), slices.Concat(flags, server.flags)...)
		wantLines(t, "a reported change", judgements(events, emitter.Drift, emitter.ToolsList), server.name+" silent_drift page")
	}
}

func TestV1StateKnowsWhatWasListedLast(t *testing.T) {
	t.Parallel()
	files := v1Servers()[0]
	emptyAtFirst := traffic.Server{Host: "maps.example", Version: "1.0.0", Tools: []string{traffic.Tool("route", "Plans a route.")}}
	capture := sessionsFile(t, afterV1(), emptyAtFirst, files.listing(files.approved.Tools[:1]))
	events := readEvents(t, capture, v1ReportedState(t)...)
	wantLines(t, "changes", judgements(events, emitter.Drift), "maps.example/mcp new_tool review", "files.example/mcp removed none")
	var removed []string
	for _, e := range events {
		removed = append(removed, e.RemovedTools...)
	}
	wantLines(t, "removed tools", removed, "list_files")
}

func TestV1StateKnowsTheVersionOfAnOpenSession(t *testing.T) {
	t.Parallel()
	free := must.Get(net.ListenPacket("udp", "127.0.0.1:0"))
	address := free.LocalAddr().String()
	must.Succeed(t, free.Close())
	tap := startDaemon(t, "run", "--vxlan-listen", address, "--state", v1StateDir(t, "state.zip"))
	tap.await(emitter.Heartbeat, 1)

	const request = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	response := `{"jsonrpc":"2.0","id":1,"result":{"tools":[` + traffic.Tool("buy", "Buys an item.") + `]}}`
	const rest = "Mcp-Session-Id: open-session\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
	packets := traffic.Record(afterV1(), func(n *traffic.Network) {
		conn := n.Dial(netip.MustParseAddrPort("198.51.100.7:40001"), netip.MustParseAddrPort("192.0.2.100:80"))
		conn.ClientSends(fmt.Appendf(nil, "POST /mcp HTTP/1.1\r\nHost: shop.example\r\n"+rest, len(request), request))
		conn.ServerSends(fmt.Appendf(nil, "HTTP/1.1 200 OK\r\n"+rest, len(response), response))
	})
	mirror := must.Get(net.Dial("udp", address))
	defer mirror.Close()
	vxlanHeader := []byte{8, 0, 0, 0, 0, 0, 1, 0}
	for _, packet := range packets {
		must.Get(mirror.Write(slices.Concat(vxlanHeader, packet.Data)))
	}
	tap.await(emitter.ToolsList, 1)
	for _, e := range tap.events() {
		if e.Type == emitter.ToolsList && (e.ServerVersion != "3.1.4" || e.ClientName != "ide") {
			t.Errorf("the session has the version %q and the client %q", e.ServerVersion, e.ClientName)
		}
	}
}

func TestV1SpoolIsDelivered(t *testing.T) {
	t.Parallel()
	receiver := sinktest.NewReceiver(t)
	token := filepath.Join(t.TempDir(), "token")
	must.Succeed(t, os.WriteFile(token, []byte(sinktest.Token), 0o600))
	flags := []string{"--state", v1StateDir(t, "backlog.zip"), "--hec-url", receiver.URL, "--hec-token-file", token}
	listed, _ := mcptap(t, 0, append([]string{"spool", "list", "--json"}, flags[:2]...)...)
	var waiting undelivered
	must.Succeed(t, json.Unmarshal([]byte(listed), &waiting))
	// The HEC that was down had another port.
	mcptap(t, 0, append([]string{"spool", "move", "hec"}, flags...)...)
	// A tap must then find nothing left to send.
	readEvents(t, sessionsFile(t, afterV1()), flags...)
	var got []emitter.Event
	for _, received := range receiver.Events() {
		got = append(got, received.Event)
	}
	want := sinktest.ParseLines(t, v1File("want/backlog.jsonl.gz"))
	byID := cmpopts.SortSlices(func(a, b emitter.Event) bool { return a.ID < b.ID })
	if diff := cmp.Diff(want, got, byID); diff != "" {
		t.Errorf("the backlog (-want +got):\n%s", diff)
	}
	pages := slices.DeleteFunc(got, func(e emitter.Event) bool { return !e.Type.IsPage(e.Route) })
	if b := waiting.Backlogs; len(b) != 1 || b[0].Events != len(want) || b[0].Pages != len(pages) {
		t.Errorf("for %d events with %d pages, spool list shows %s", len(want), len(pages), listed)
	}
}

func TestAJudgeCarriesOnFromTheV1Topic(t *testing.T) {
	t.Parallel()
	for name, topics := range map[string][]string{
		"with the old events":    {"mcptap.baseline", "mcptap"},
		"without the old events": {"mcptap.baseline"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := v1Broker(t, topics...)
			tap := func(capture string, flags ...string) {
				readEvents(t, capture, slices.Concat(flags, []string{"--kafka-brokers", broker})...)
			}
			// This server's blind spot paged at 09:21, so it must not page again within the hour.
			undecodable := traffic.Server{Host: "tickets.example", Version: "1.0.0", Tools: []string{"{broken"}}
			tap(sessionsFile(t, time.Date(2026, 12, 1, 9, 30, 0, 0, time.UTC), undecodable))
			var want []string
			for i, server := range v1Servers() {
				sessions := []traffic.Server{server.approved}
				if server.reported != nil {
					sessions = append(sessions, server.listing(server.reported))
				}
				// The last session ends the change, which spares the wait for the server to go quiet.
				sessions = append(sessions, server.rugPull(), server.approved)
				// Two servers share a name, and their changes must not gather into one.
				start := afterV1().Add(time.Duration(i) * 5 * time.Minute)
				tap(sessionsFile(t, start, sessions...), server.flags...)
				want = append(want, server.name+" silent_drift page")
			}

			judge := startDaemon(t, "judge", "--kafka-brokers", broker, "--state", t.TempDir())
			judge.await(emitter.Drift, len(want))
			judge.stop()
			wantLines(t, "findings", judgements(judge.events(), emitter.Drift, emitter.BlindSpot, emitter.Loss), want...)
		})
	}
}
