package splunk

import (
	"bytes"
	"encoding/csv"
	"strconv"
	"strings"

	"mcptap/baseline"
	"mcptap/baseline/cases"
	"mcptap/emitter"
)

// selfTestLookups returns the shared verdict cases as the files that the macro mcptap_self_test reads.
func selfTestLookups() (map[string][]byte, error) {
	all, err := cases.All()
	if err != nil {
		return nil, err
	}
	events := [][]string{{"mcp_server", "name", "expected", "rule_dynamic", "rule_uninformative", "rule_dev", "seconds", "event"}}
	seen := [][]string{{
		"mcp_server", "kind", "tool_key", "tool_sha256", "tool_desc_sha256", "schema_sha256",
		"version", "first_seen", "listing_id", "cues", "mid_session", "ambiguous",
	}}
	decided := [][]string{{"definition_id", "ruling", "written_at"}}
	bit := map[bool]string{false: "0", true: "1"}
	for i := range all {
		c := &all[i]
		expected := append([]string{string(c.Want.Verdict), string(c.Want.Route)}, c.Want.Reasons...)
		events = append(events, []string{
			c.Event.Server, c.Name, strings.Join(expected, " "), bit[c.Policy.Dynamic], bit[c.Policy.UninformativeVersion], bit[c.Policy.Dev],
			strconv.FormatInt(c.Event.First.Unix(), 10), string(caseEvent(c).AppendFlat(nil)),
		})
		for _, s := range c.Records.Sightings {
			r := newSightingRow(&s, s.First)
			seen = append(seen, []string{
				r.Server, string(r.Kind), r.ToolKey, r.Pin, r.DescHash, r.Schema, r.Version, r.First, r.ListingID, r.Cues, r.MidSession, r.Ambiguous,
			})
		}
		for _, d := range c.Records.Decisions {
			r := newDecisionRow(&d, d.At)
			decided = append(decided, []string{r.DefinitionID, r.Ruling, strconv.FormatInt(d.At.Unix(), 10)})
		}
	}
	files := map[string][]byte{}
	for name, records := range map[string][][]string{"cases": events, "case_sightings": seen, "case_decisions": decided} {
		var b bytes.Buffer
		if err := csv.NewWriter(&b).WriteAll(records); err != nil {
			return nil, err
		}
		files["lookups/mcptap_"+name+".csv"] = b.Bytes()
	}
	return files, nil
}

// caseEvent returns a case's event as a tap writes it, without the tap's verdict.
func caseEvent(c *cases.Case) *emitter.Event {
	s := &c.Event
	types := map[baseline.Kind]emitter.Type{
		baseline.Tool: emitter.ToolsList, baseline.Prompt: emitter.PromptsList, baseline.Instructions: emitter.Instructions,
	}
	return &emitter.Event{
		Type: types[s.Kind], Timestamp: s.First, Server: s.Server, Kind: string(s.Kind), ToolName: s.Name, ToolKey: s.ToolKey,
		Pin: s.Pin, DescHash: s.DescHash, Schema: s.Schema, Recipe: baseline.Recipe, ListingID: s.ListingID, Cues: s.Cues,
		MidSession: s.MidSession, Ambiguous: s.Ambiguous, DeployVersion: c.DeployVersion, ServerVersion: c.ServerVersion,
	}
}
