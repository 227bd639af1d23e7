// Package splunk_test checks the Splunk app against real release histories and Splunk's own vetting tool.
package splunk_test

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"mcptap/emitter"
	"mcptap/internal/mcp"
	"mcptap/internal/pipeline"
	"mcptap/internal/spltest"
	"mcptap/internal/traffic"
	"mcptap/splunk"
	"mcptap/test/services"
)

// events keeps a pipeline's output.
type events struct {
	all   []emitter.Event
	lines []byte
}

func (o *events) Append(e *emitter.Event) {
	o.all, o.lines = append(o.all, *e), append(e.AppendFlat(o.lines), '\n')
}
func (o *events) Appended() uint64 { return 0 }
func (o *events) Durable() uint64  { return 0 }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// replay shows a tap one session with a server.
func replay(tap *pipeline.Pipeline, server *traffic.Server, at time.Time) {
	origin := func(position string) mcp.Origin {
		return mcp.Origin{
			Time: at, Position: position + at.String(), Server: server.Host, ServerVersion: server.Version,
			SessionID: at.String(), SessionSource: mcp.FromHeader,
		}
	}
	tap.Instructions(&mcp.Instructions{Origin: origin("instructions"), Value: must(json.Marshal(server.Instructions))})
	for list, items := range map[mcp.List][]string{mcp.Tools: server.Tools, mcp.Prompts: server.Prompts} {
		o := origin(string(list))
		tap.Listing(&mcp.Listing{Origin: o, List: list, Items: []byte("[" + strings.Join(items, ",") + "]"), Chain: o.Position, Complete: true})
	}
	tap.Finish()
}

// Splunk hears only from taps with empty disks, and must judge as one tap does that has seen every release.
func TestReleasesAreJudgedAsInGo(t *testing.T) {
	histories := services.Releases(t)
	for _, deployed := range []bool{false, true} {
		for _, approving := range []bool{false, true} {
			t.Run(fmt.Sprintf("deployed=%t,approving=%t", deployed, approving), func(t *testing.T) {
				tally := map[string]int{}
				for _, h := range histories {
					follow(t, h, deployed, approving, tally)
				}
				t.Log(tally)
				if tally["definitions"] == 0 || tally["review"] == 0 || (tally["page"] == 0) != deployed {
					t.Errorf("want reviews, and pages only without deploy versions: %v", tally)
				}
			})
		}
	}
}

func follow(t *testing.T, history []services.Release, deployed, approving bool, tally map[string]int) {
	s := must(spltest.Load(must(splunk.Files())))
	api := httptest.NewServer(s.API("token"))
	defer api.Close()
	client := must(splunk.NewClient(splunk.Config{URL: api.URL, Token: "token"}))
	cfg, judged := pipeline.DefaultConfig(), &events{}
	veteran := must(pipeline.New(cfg, pipeline.Options{Out: judged}))
	for _, r := range history {
		if deployed {
			cfg.DeployVersion = r.PackageVersion
		}
		*judged = events{}
		check(t, veteran.Reconfigure(cfg))
		sent := &events{}
		s.Now = s.Now.Add(time.Second)
		replay(veteran, &r.Server, s.Now)
		replay(must(pipeline.New(cfg, pipeline.Options{Out: sent})), &r.Server, s.Now)
		check(t, s.Index(s.Now, sent.lines))

		name := r.Server.Host + " " + r.PackageVersion
		var got []string
		for _, alert := range must(s.Advance(10 * time.Minute)) {
			got = append(got, alert.Row.Get("verdict")+" "+alert.Row.Get("route"))
			tally[alert.Row.Get("route")]++
		}
		if want := changes(judged.all); !slices.Equal(got, want) {
			t.Errorf("%s: Splunk alerts %q, and the tap %q", name, got, want)
		}
		tally["definitions"] += compareVerdicts(t, name, judged.all, s.Collection("mcp_tool_status"))
		if approving {
			must(s.Search("| `mcptap_open` | `mcptap_approve`"))
			veteran.Merge(must(client.Pull(t.Context())))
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
