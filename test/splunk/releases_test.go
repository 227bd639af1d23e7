// Package splunk_test checks the Splunk app against real release histories and Splunk's own vetting tool.
package splunk_test

import (
	"bytes"
	"fmt"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/spltest"
	"mcptap/internal/traffic"
	"mcptap/sinks/sinktest"
	"mcptap/splunk"
	"mcptap/test/services"
)

// session returns a capture in which a client lists a server's tools and prompts.
func session(t *testing.T, server *traffic.Server, at time.Time) []byte {
	var capture bytes.Buffer
	must.Succeed(t, traffic.WritePcap(&capture, traffic.Record(at, func(n *traffic.Network) {
		conn := n.Dial(netip.MustParseAddrPort("192.0.2.2:50000"), netip.MustParseAddrPort("192.0.2.1:80"))
		client := traffic.Connect(conn, server, "ide", fmt.Sprint(at.Unix()))
		client.ListTools()
		client.ListPrompts()
		conn.Close()
	})))
	return capture.Bytes()
}

// Splunk hears only from taps with empty disks, and must judge as one tap does that has seen every release.
func TestReleasesAreJudgedAsInGo(t *testing.T) {
	histories, binary := services.Releases(t), services.Binary(t)
	t.Setenv("MCPTAP_SPLUNK_TOKEN", "token")
	for _, deployed := range []bool{false, true} {
		for _, approving := range []bool{false, true} {
			t.Run(fmt.Sprintf("deployed=%t,approving=%t", deployed, approving), func(t *testing.T) {
				tally := map[string]int{}
				for _, h := range histories {
					follow(t, binary, h, deployed, approving, tally)
				}
				t.Log(tally)
				if tally["definitions"] == 0 || tally["review"] == 0 || (tally["page"] == 0) != deployed {
					t.Errorf("want reviews, and pages only without deploy versions: %v", tally)
				}
			})
		}
	}
}

func follow(t *testing.T, binary string, history []services.Release, deployed, approving bool, tally map[string]int) {
	s := must.Get(spltest.Load(must.Get(splunk.Files())))
	api := httptest.NewServer(s.API("token"))
	defer api.Close()
	state := t.TempDir()
	for _, r := range history {
		s.Now = s.Now.Add(time.Second)
		capture, read := session(t, &r.Server, s.Now), []string{"read", "-"}
		if deployed {
			read = append(read, "--deploy-version", r.PackageVersion)
		}
		must.Succeed(t, s.Index(s.Now, services.Run(t, capture, binary, read...)))
		judged := sinktest.ParseLines(t, services.Run(t, capture, binary, append(read, "--state", state)...))
		name := r.Server.Host + " " + r.PackageVersion
		var got []string
		for _, alert := range must.Get(s.Advance(10 * time.Minute)) {
			got = append(got, alert.Row.Get("verdict")+" "+alert.Row.Get("route"))
			tally[alert.Row.Get("route")]++
		}
		if want := changes(judged); !slices.Equal(got, want) {
			t.Errorf("%s: Splunk alerts %q, and the tap %q", name, got, want)
		}
		tally["definitions"] += compareVerdicts(t, name, judged, s.Collection("mcp_tool_status"))
		if approving {
			must.Get(s.Search("| `mcptap_open` | `mcptap_approve`"))
			services.Run(t, nil, binary, "baseline", "pull", "--state", state, "--splunk-url", api.URL)
		}
	}
}

func changes(all []emitter.Event) []string {
	var alerts []string
	for i := range all {
		if e := &all[i]; e.Type == emitter.Drift && e.Route != "none" {
			alerts = append(alerts, e.Verdict+" "+e.Route)
		}
	}
	return alerts
}

func compareVerdicts(t *testing.T, name string, all []emitter.Event, status []spltest.Row) (compared int) {
	standing := map[string]string{}
	for _, row := range status {
		standing[row.Get("tool_key")+row.Get("tool_sha256")] = row.Get("verdict") + " " + row.Get("route") + " " + strings.Join(row["reasons"], " ")
	}
	for i := range all {
		e := &all[i]
		if !e.Type.Lists() {
			continue
		}
		want := e.Verdict + " " + e.Route + " " + strings.Join(e.Reasons, " ")
		if e.Verdict == "unchanged" && e.Reference == "first_seen" {
			// The event is a repeat, and first sight still waits in the queue.
			want = "new_server review "
		}
		if got := standing[e.ToolKey+e.Pin]; got != want {
			t.Errorf("%s, %s %s: Splunk says %q, and the tap %q", name, e.Kind, e.ToolName, got, want)
		}
		compared++
	}
	return compared
}
