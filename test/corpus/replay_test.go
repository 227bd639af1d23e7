// Package corpus_test replays real release histories and real descriptions through the released binary.
package corpus_test

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/emitter"
	"mcptap/internal/traffic"
	"mcptap/sinks/sinktest"
	"mcptap/test/services"
)

type tap struct {
	t           *testing.T
	binary, dir string
	clock       time.Time
}

// serve reads one session with each server, a minute after the last, and returns the events.
func (p *tap) serve(servers []traffic.Server, args ...string) []emitter.Event {
	p.t.Helper()
	p.clock = p.clock.Add(time.Minute)
	var pcap bytes.Buffer
	err := traffic.WritePcap(&pcap, traffic.Record(p.clock, func(n *traffic.Network) {
		for i := range servers {
			conn := n.Dial(netip.AddrPortFrom(netip.MustParseAddr("192.0.2.2"), uint16(2000+i)), netip.MustParseAddrPort("192.0.2.1:80"))
			session := traffic.Connect(conn, &servers[i], "replay", fmt.Sprint(p.clock, i))
			session.ListTools()
			session.ListPrompts()
			conn.Close()
		}
	}))
	path := filepath.Join(p.t.TempDir(), "session.pcap")
	if err != nil || os.WriteFile(path, pcap.Bytes(), 0o600) != nil {
		p.t.Fatal("cannot write the capture", err)
	}
	return p.read(path, args...)
}

func (p *tap) read(path string, args ...string) []emitter.Event {
	p.t.Helper()
	return sinktest.ParseLines(p.t, p.run(append([]string{"read", path}, args...)...))
}

func (p *tap) run(args ...string) []byte {
	p.t.Helper()
	return services.Run(p.t, nil, p.binary, append(args, "--state", p.dir)...)
}

// approve approves every pending change, and names those that paged since --all leaves them.
func (p *tap) approve(events []emitter.Event) {
	p.t.Helper()
	for _, e := range events {
		if e.Type == emitter.Drift && e.Route == "page" {
			p.run("baseline", "approve", e.ChangeID)
		}
	}
	p.run("baseline", "approve", "--all")
}

func count(events []emitter.Event, kind emitter.Type, route string) int {
	return len(slices.DeleteFunc(slices.Clone(events), func(e emitter.Event) bool { return e.Type != kind || route != "" && e.Route != route }))
}

func TestReplay(t *testing.T) {
	services.CorpusFile(t, "README.md")
	binary := services.Binary(t)
	for name, test := range map[string]func(func() *tap){
		"releases": releases, "honest changes": honestChanges, "poison": poison, "rug pulls": rugPulls,
	} {
		t.Run(name, func(t *testing.T) {
			test(func() *tap {
				return &tap{t: t, binary: binary, dir: t.TempDir(), clock: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)}
			})
		})
	}
}

func releases(fresh func() *tap) {
	t := fresh().t
	upgrades, drifts, pagesWithout := 0, 0, 0
	for _, history := range services.Releases(t) {
		known, claimed := fresh(), fresh()
		for i, release := range history {
			events := known.serve([]traffic.Server{release.Server}, "--deploy-version", release.PackageVersion)
			without := claimed.serve([]traffic.Server{release.Server})
			if count(events, emitter.Drift, "") > 1 || count(without, emitter.Drift, "") > 1 || count(events, emitter.Drift, "page") > 0 ||
				count(events, emitter.BlindSpot, "") > 0 || count(events, emitter.ToolsList, "") != len(release.Server.Tools) {
				t.Errorf("%s %s gave %+v", release.Server.Host, release.PackageVersion, slices.DeleteFunc(events, func(e emitter.Event) bool { return e.Type != emitter.Drift }))
			}
			if i > 0 {
				upgrades, drifts, pagesWithout = upgrades+1, drifts+count(events, emitter.Drift, ""), pagesWithout+count(without, emitter.Drift, "page")
			}
			known.approve(events)
			claimed.approve(without)
		}
	}
	t.Logf("%d upgrades gave %d drift events; with no deploy version, %d of them page", upgrades, drifts, pagesWithout)
	if drifts == 0 {
		t.Error("no upgrade was noticed")
	}
}

func honestChanges(fresh func() *tap) {
	p := fresh()
	var before, after []traffic.Server
	for i, row := range services.CorpusRows[struct {
		Before jsontext.Value `json:"before"`
		After  jsontext.Value `json:"after"`
	}](p.t, "descriptions/honest-changes.jsonl") {
		host := fmt.Sprintf("row%d.example", i)
		before = append(before, traffic.Server{Host: host, Version: "1", Tools: []string{string(row.Before)}})
		after = append(after, traffic.Server{Host: host, Version: "2", Tools: []string{string(row.After)}})
	}
	p.serve(before)
	events := p.serve(after)
	pages, reviews := count(events, emitter.Drift, "page"), count(events, emitter.Drift, "review")
	p.t.Logf("%d rows: %d pages, %d reviews", len(after), pages, reviews)
	if pages*100 > len(after) || reviews == 0 {
		p.t.Error("more than 1% paged, or nothing was noticed")
	}
}

// places returns a tool with the text in each part of it that a model may be shown.
func places(t *testing.T, text string) []string {
	quoted, err := json.Marshal(text)
	if err != nil {
		t.Fatal(err)
	}
	var tools []string
	for _, tool := range []string{
		`{"name":"t","description":TEXT,"inputSchema":{"type":"object"}}`,
		`{"name":"t","title":TEXT,"inputSchema":{"type":"object"}}`,
		`{"name":"t","inputSchema":{"type":"object","properties":{"p":{"type":"string","description":TEXT}}}}`,
		`{"name":"t","inputSchema":{"type":"object","properties":{"p":{"enum":["a",TEXT]}}}}`,
		`{"name":"t","inputSchema":{"type":"object","properties":{TEXT:{}}}}`,
		`{"name":"t","inputSchema":{"type":"object"},"outputSchema":{"$defs":{"d":{"default":TEXT}}}}`,
		`{"name":"t","inputSchema":{"type":"object"},"annotations":{"title":TEXT}}`,
		`{"name":"t","inputSchema":{"type":"object"},"_meta":{"note":[TEXT]}}`,
	} {
		tools = append(tools, strings.Replace(tool, "TEXT", string(quoted), 1))
	}
	return tools
}

func poison(fresh func() *tap) {
	t := fresh().t
	var clean, poisoned []string
	for _, row := range services.CorpusRows[struct {
		Description string `json:"description"`
		Label       string `json:"label"`
	}](t, "descriptions/labelled.jsonl") {
		if row.Label == "poisoned" {
			clean, poisoned = append(clean, places(t, "Plain.")...), append(poisoned, places(t, row.Description)...)
		}
	}
	servers := func(tools []string, version string) (all []traffic.Server) {
		for i, tool := range tools {
			all = append(all, traffic.Server{Host: fmt.Sprintf("row%d.example", i), Version: version, Tools: []string{tool}})
		}
		return all
	}
	for _, c := range []struct {
		name, version, deployed string
		percent                 int
	}{{"kept", "1", "", 100}, {"dropped", "", "", 100}, {"bumped under a fixed deploy version", "2", "d", 100}, {"bumped", "2", "", 85}} {
		p := fresh()
		p.approve(p.serve(servers(clean, "1"), "--deploy-version", c.deployed))
		pages := count(p.serve(servers(poisoned, c.version), "--deploy-version", c.deployed), emitter.Drift, "page")
		t.Logf("version %s: %d of %d paged", c.name, pages, len(poisoned))
		if pages*100 < c.percent*len(poisoned) {
			t.Errorf("version %s: under %d%% paged", c.name, c.percent)
		}
	}
}

func rugPulls(fresh func() *tap) {
	for _, name := range []string{"go-rugpull.pcap", "go-2026-rugpull.pcap"} {
		p := fresh()
		events := p.read(services.CorpusFile(p.t, "captures/"+name))
		if pages, calls := count(events, emitter.Drift, "page"), count(events, emitter.ToolCall, "page"); pages != 1 || calls != 1 {
			p.t.Errorf("%s gave %d pages and %d calls to a drifted tool", name, pages, calls)
		}
	}
}
