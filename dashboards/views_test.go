package dashboards_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mcptap/dashboards"
	"mcptap/internal/must"
	"mcptap/internal/spltest"
	"mcptap/splunk"
)

// definition is the part of Dashboard Studio that the views use, so that decoding refuses a misspelt key.
// The names of a visualization's options are checked against Splunk's own schemas in test/dashboards.
type definition struct {
	Title, Description     string
	Inputs, Visualizations map[string]panel
	DataSources            map[string]source
	Defaults               struct {
		Tokens         map[string]map[string]struct{ Value string }
		DataSources    map[string]source
		Visualizations map[string]panel
	}
	Layout json.RawMessage
}

type source struct {
	Type, Name string
	Options    struct {
		Query, Refresh, RefreshType string
		QueryParameters             struct{ Earliest, Latest string }
		EnableSmartSources          bool
	}
}

type panel struct {
	Type, Title, Description string
	DataSources              struct{ Primary string }
	Options, Context         map[string]json.RawMessage
	EventHandlers            []struct {
		Type    string
		Options struct {
			URL, TokenNamespace string
			Fields              []string
			Tokens              []struct{ Token, Key, Value string }
		}
	}
}

var (
	tokenUse = regexp.MustCompile(`\$([\w.:]+)(\|\w)?\$`)
	link     = regexp.MustCompile(`^/(manager/mcptap/saved/searches|app/mcptap/(\w+)(\?form\.(\w+)=\$row\._id\.value\|u\$)?)$`)
	hexID    = regexp.MustCompile(`_id=((change|definition|server)_id|tool_sha256|\$change\|s\$|sha256\(".*"\))[,\n]`)
)

func newSplunk() *spltest.Splunk { return must.Get(spltest.Load(must.Get(splunk.Files()))) }

func decode(file []byte) (d definition, err error) {
	var view struct {
		Definition string `xml:"definition"`
	}
	if err := xml.Unmarshal(file, &view); err != nil {
		return d, err
	}
	decoder := json.NewDecoder(strings.NewReader(view.Definition))
	decoder.DisallowUnknownFields()
	return d, decoder.Decode(&d)
}

// audit collects the faults of one view that Splunk's validator lets through.
type audit struct {
	definition
	splunk *spltest.Splunk
	views  map[string][]byte
	faults []string
}

func faults(views map[string][]byte, name string) []string {
	d, err := decode(views[name])
	if err != nil {
		return []string{err.Error()}
	}
	a := &audit{definition: d, splunk: newSplunk(), views: views}
	unused := maps.Clone(d.DataSources)
	for _, p := range d.panels() {
		a.panel(p)
		delete(unused, p.DataSources.Primary)
	}
	a.expect(len(unused) == 0, "unused data sources %v", slices.Collect(maps.Keys(unused)))
	for id := range d.Inputs {
		a.expect(strings.HasPrefix(id, "input_"), "the id %s lacks the prefix that Splunk's manual requires", id)
	}
	for _, s := range d.DataSources {
		a.search(s)
	}
	return a.faults
}

func (a *audit) expect(ok bool, format string, args ...any) {
	if !ok {
		a.faults = append(a.faults, fmt.Sprintf(format, args...))
	}
}

func (d definition) panels() []panel {
	return slices.AppendSeq(slices.Collect(maps.Values(d.Inputs)), maps.Values(d.Visualizations))
}

func (d definition) tokens() []string {
	var names []string
	for _, p := range d.panels() {
		if name := strings.Trim(string(p.Options["token"]), `"`); p.Type == "input.timerange" {
			names = append(names, name+".earliest", name+".latest")
		} else if name != "" {
			names = append(names, name)
		}
		for _, h := range p.EventHandlers {
			for _, set := range h.Options.Tokens {
				names = append(names, strings.TrimPrefix(h.Options.TokenNamespace+":"+set.Token, ":"))
			}
		}
	}
	for _, s := range d.DataSources {
		for name := range d.Defaults.Tokens[s.Name] {
			if s.Options.EnableSmartSources {
				names = append(names, s.Name+":"+name)
			}
		}
	}
	return names
}

// run fills a query's tokens with an id and runs it on a Splunk that has no data.
func (a *audit) run(s source) (spltest.Table, error) {
	return a.splunk.Table(tokenUse.ReplaceAllString(s.Options.Query, `"`+strings.Repeat("a", 64)+`"`))
}

func (a *audit) search(s source) {
	o := s.Options
	a.expect(s.Type == "ds.search" && o.Query != "", "%s is no search", s.Name)
	writes := strings.Contains(o.Query, "`mcptap_decide`")
	for _, use := range tokenUse.FindAllStringSubmatch(o.Query+o.QueryParameters.Earliest+o.QueryParameters.Latest, -1) {
		a.expect(slices.Contains(a.tokens(), use[1]), "%s: undefined token %s", s.Name, use[0])
		a.expect(use[2] == "|s" || !strings.Contains(o.Query, use[0]), "%s: unquoted token %s", s.Name, use[0])
		a.expect(!writes || strings.HasPrefix(use[1], "clicked:"), "%s would write again when %s changes", s.Name, use[0])
	}
	a.expect(!writes || o.Refresh+a.Defaults.DataSources[s.Type].Options.Refresh == "", "%s would write on a timer", s.Name)
	_, err := a.run(s)
	a.expect(err == nil, "%s: %v", s.Name, err)
}

func (a *audit) panel(p panel) {
	s, bound := a.DataSources[p.DataSources.Primary]
	a.expect(bound || strings.HasPrefix(p.Type, "input.") && p.DataSources.Primary == "", "%s: no data source %q", p.Title, p.DataSources.Primary)
	shown := p.Title + p.Description + string(must.Get(json.Marshal([]any{p.Options, p.Context})))
	a.expect(p.Type != "splunk.markdown" && !tokenUse.MatchString(shown), "%s: text from the wire could become markup", p.Title)
	result, _ := a.run(s)
	for _, h := range p.EventHandlers {
		switch h.Type {
		case "drilldown.customUrl":
			a.link(h.Options.URL, result.Columns)
		case "drilldown.setToken":
			for _, set := range h.Options.Tokens {
				column := strings.TrimSuffix(strings.TrimPrefix(set.Key, "row."), ".value")
				a.expect(set.Key == "" || slices.Contains(result.Columns, column), "%s: no column %s", p.Title, column)
				a.expect(slices.Contains([]string{"", "_id", "_decision", "_until", "Reason"}, column), "%s: drills down on %s", p.Title, column)
			}
		default:
			a.expect(false, "%s: unknown handler %s", p.Title, h.Type)
		}
	}
	if strings.Contains(s.Options.Query, " _id=") {
		a.expect(hexID.MatchString(s.Options.Query), "%s: _id is no digest", s.Name)
	}
}

func (a *audit) link(url string, columns []string) {
	found := link.FindStringSubmatch(url)
	a.expect(found != nil, "link %s holds more than a view and an id", url)
	if found == nil || found[2] == "" {
		return
	}
	target, err := decode(a.views[found[2]+".xml"])
	a.expect(err == nil, "link %s: no such view", url)
	a.expect(found[4] == "" || slices.Contains(target.tokens(), found[4]) && slices.Contains(columns, "_id"), "link %s: no such token or id", url)
}

func TestViewsHaveNoFault(t *testing.T) {
	views := must.Get(dashboards.Views())
	want := []string{"mcptap_coverage.xml", "mcptap_overview.xml", "mcptap_review.xml", "mcptap_server.xml"}
	if got := slices.Sorted(maps.Keys(views)); !slices.Equal(got, want) {
		t.Fatalf("views are %v", got)
	}
	for name := range views {
		for _, fault := range faults(views, name) {
			t.Errorf("%s: %s", name, fault)
		}
	}
}

func TestAuditFindsPlantedFaults(t *testing.T) {
	for _, c := range []struct{ view, right, wrong, fault string }{
		{"review", `"primary": "queue"`, `"primary": "queues"`, "no data source"},
		{"review", "$show|s$", "$shown|s$", "undefined token"},
		{"review", "$show|s$", `\"$show$\"`, "unquoted token"},
		{"review", "$clicked:reason|s$", "$reason|s$", "would write again"},
		{"review", "drilldown.setToken", "drilldown.setTokens", "unknown handler"},
		{"review", `"enableSmartSources"`, `"enableSmartSource"`, "unknown field"},
		{"review", "| stats count", "| statz count", "unknown command"},
		{"review", "row._id.value", "row.Tool.value", "drills down on Tool"},
		{"review", "_id=definition_id", "_id=tool_name", "no digest"},
		{"review", "Before and after", "Changes to $change$", "markup"},
		{"overview", "$row._id.value|u$", "$row.Server.value|u$", "holds more than"},
		{"server", "input_time", "time", "prefix"},
		{"overview", "form.server", "form.host", "no such token"},
	} {
		views, name := must.Get(dashboards.Views()), "mcptap_"+c.view+".xml"
		views[name] = []byte(strings.ReplaceAll(string(views[name]), c.right, c.wrong))
		if found := strings.Join(faults(views, name), "\n"); !strings.Contains(found, c.fault) {
			t.Errorf("with %s, want %q, found %q", c.wrong, c.fault, found)
		}
	}
}

func TestOverviewWarnsUntilSomeoneIsPaged(t *testing.T) {
	query := must.Get(decode(must.Get(dashboards.Views())["mcptap_overview.xml"])).DataSources["paging"].Options.Query
	s := newSplunk()
	saved := s.Conf("savedsearches")["MCP - Paging drift"]
	for _, step := range []struct{ setting, state, says string }{
		{"alert.track", "bad", "no alert action"},
		{"action.webhook", "good", "sent to: webhook"},
		{"disabled", "bad", "switched off"},
	} {
		saved[step.setting] = "1"
		if row := must.Get(s.Search(query))[0]; row.Get("state") != step.state || !strings.Contains(row.Get("message"), step.says) {
			t.Errorf("with %s: %v", step.setting, row)
		}
	}
}
