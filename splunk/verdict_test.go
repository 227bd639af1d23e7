package splunk

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/cases"
)

func (s *site) sight(seen *baseline.Sighting) {
	s.Append(caseEvent(&cases.Case{Event: *seen, ServerVersion: cmp.Or(seen.Version, baseline.UnknownVersion)}))
}

func TestSelfTestPassesEverySharedCase(t *testing.T) {
	s := newSite(t)
	all, err := cases.All()
	s.check(err)
	rows := s.saved("MCP - Self-test")
	s.equal(len(all), len(rows))
	for _, row := range rows {
		if row.Get("result") != "pass" {
			t.Errorf("%s: got %s, want %s", row.Get("name"), row.Get("actual"), row.Get("expected"))
		}
	}
}

// twin is a server's history as a tap keeps it.
type twin struct {
	*baseline.History
	name   string
	policy baseline.Policy
	known  []baseline.Sighting
	// open holds the gravest route of each definition since the last decision on it.
	open map[string]baseline.Route
}

func newTwins(s *site) []*twin {
	s.rule(`match="1-*", dynamic="true"`)
	s.rule(`match="2-*", version="uninformative"`)
	twins := make([]*twin, 60)
	for i := range twins {
		twins[i] = &twin{
			History: baseline.NewHistory(), name: fmt.Sprintf("%d-%d.example", i%5, i), open: map[string]baseline.Route{},
			policy: baseline.Policy{Dynamic: i%5 == 1, UninformativeVersion: i%5 == 2},
		}
	}
	return twins
}

func definitionID(seen *baseline.Sighting) string { return digest(seen.ToolKey + ":" + seen.Pin) }

func (w *twin) random(r *rand.Rand, at time.Time) baseline.Sighting {
	pick := func(values ...string) string { return values[r.IntN(len(values))] }
	kind, name, text := baseline.Kind(pick("tool", "tool", "tool", "prompt")), pick("t", "t", "u"), pick("A", "B", "C")
	seen := baseline.Sighting{
		Server: w.name, Kind: kind, Name: name, ToolKey: baseline.Key(w.name, kind, name), Pin: digest(text), DescHash: digest(text), Schema: digest(""),
		Version: pick("", "1.1", "1.10", "2", "3"), First: at, ListingID: pick("x", "y", "z"), MidSession: r.IntN(8) == 0, Ambiguous: r.IntN(8) == 0,
	}
	if r.IntN(5) == 0 {
		seen.Cues = []string{pick("a:1", "b:2")}
	}
	return seen
}

func (w *twin) add(seen baseline.Sighting) {
	if !w.Knows(&seen) {
		seen.First = w.Date(&seen)
		w.Apply(&seen)
		w.known = append(w.known, seen)
	}
	if j, _ := w.Standing(seen.ToolKey, seen.Pin, w.policy); j.Route.Gravity() > cmp.Or(w.open[definitionID(&seen)], baseline.None).Gravity() {
		w.open[definitionID(&seen)] = j.Route
	}
}

func TestRandomHistoriesStandAsInGo(t *testing.T) {
	s, r := newSite(t), rand.New(rand.NewPCG(1, 2))
	twins := newTwins(s)
	for range 16 {
		var decided []string
		for _, w := range twins {
			if len(w.known) == 0 || r.IntN(4) > 0 {
				seen := w.random(r, s.Now.Add(time.Duration(r.Int64N(2e10)-1e10)*time.Microsecond))
				s.sight(&seen)
				w.add(seen)
				continue
			}
			seen := &w.known[r.IntN(len(w.known))]
			d := baseline.Decision{ToolKey: seen.ToolKey, Pin: seen.Pin, At: s.Now, Outcome: []baseline.Outcome{baseline.Approve, baseline.Reject}[r.IntN(2)]}
			w.Apply(&d)
			delete(w.open, definitionID(seen))
			row := newDecisionRow(&d, s.Now)
			decided = append(decided, row.DefinitionID+"="+row.Ruling)
		}
		s.search(`| makeresults | eval row=split("` + strings.Join(decided, ",") + `", ",") | mvexpand row | where len(row)>0
			| eval definition_id=substr(row, 1, 64), ruling=substr(row, 66), written_at=now() | table definition_id ruling written_at
			| outputlookup append=true mcp_tool_decisions`)
		s.learn()
		s.Now = s.Now.Add(10 * time.Minute)
		// A holder of a version counts as sharing it from the run after its rival's.
		s.learn()

		want, got, wantOpen, gotOpen := map[string]string{}, map[string]string{}, map[string]baseline.Route{}, map[string]baseline.Route{}
		for _, w := range twins {
			for _, seen := range w.known {
				j, _ := w.Standing(seen.ToolKey, seen.Pin, w.policy)
				want[definitionID(&seen)] = strings.Join(append([]string{string(j.Verdict), string(j.Route), string(j.Reference)}, j.Reasons...), " ")
			}
			for id, route := range w.open {
				wantOpen[id] = route
			}
		}
		for _, row := range s.Collection("mcp_tool_status") {
			got[row.Get("definition_id")] = strings.Join(append([]string{row.Get("verdict"), row.Get("route"), row.Get("reference")}, row["reasons"]...), " ")
		}
		for _, row := range s.search("| `mcptap_open`") {
			gotOpen[row.Get("definition_id")] = baseline.Route(row.Get("route"))
		}
		s.equal(want, got)
		s.equal(wantOpen, gotOpen)
	}
}

func TestAWindowOfManyEventsMissesNoPage(t *testing.T) {
	s, r := newSite(t), rand.New(rand.NewPCG(3, 4))
	twins := newTwins(s)
	for range 8 {
		for _, w := range twins {
			// A text's cues are its own, and no listing here is ambiguous.
			seen := w.random(r, s.Now)
			seen.Ambiguous, seen.Cues = false, nil
			s.sight(&seen)
			w.add(seen)
		}
		s.Now = s.Now.Add(10 * time.Second)
	}
	s.learn()
	got := map[string]string{}
	for _, row := range s.search("| `mcptap_open`") {
		got[row.Get("definition_id")] = row.Get("route")
	}
	want := map[string]string{}
	for _, w := range twins {
		for id, route := range w.open {
			want[id] = string(route)
		}
	}
	s.equal(want, got)
}
