package export_test

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"testing"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"mcptap/baseline"
	"mcptap/baseline/export"
	"mcptap/baseline/review/reviewtest"
)

func TestChangesKeepNamesExactAndHideNothing(t *testing.T) {
	tap := reviewtest.Story(t)
	var out bytes.Buffer
	b := tap.Review()
	tap.Check(export.Changes(&out, b.Changes))
	if bytes.ContainsAny(out.Bytes(), "\x1b\u009b\u202e\u200b") {
		t.Errorf("a hidden character got through:\n%q", &out)
	}
	var got []struct {
		ID          string `json:"change_id"`
		Route       string `json:"route"`
		Definitions []struct {
			Name string `json:"tool_name"`
			Pin  string `json:"tool_sha256"`
		} `json:"definitions"`
	}
	tap.Check(json.Unmarshal(out.Bytes(), &got))
	want := []string{b.Changes[0].ID, "page", reviewtest.Hostile, reviewtest.Tool(reviewtest.Hostile, reviewtest.Hostile).Pin}
	if d := cmp.Diff(want, []string{got[0].ID, got[0].Route, got[1].Definitions[0].Name, got[1].Definitions[0].Pin}); d != "" {
		t.Error(d)
	}
}

func TestTheLookupHoldsReferencesAsText(t *testing.T) {
	tap := reviewtest.New(t)
	plain, formula, refused := reviewtest.Tool(`a,"b"`, "one"), reviewtest.Tool("=1+1", ""), reviewtest.Tool("refused", "")
	tap.Serve("s", "", plain, formula, refused, baseline.Parse(baseline.Instructions, []byte(`"Be kind."`)))
	tap.Serve("s", "2", reviewtest.Tool(plain.Name, "pending"))
	tap.Decide(baseline.Approve, plain.Pin)
	tap.Decide(baseline.Reject, refused.Pin)
	var out bytes.Buffer
	escaped, err := export.CSV(&out, tap.Review())
	tap.Check(err)
	rows, err := csv.NewReader(&out).ReadAll()
	tap.Check(err)
	want := [][]string{
		{"s", "'=1+1", formula.DescHash, formula.Schema, formula.Pin, "unknown", "first_seen", baseline.Key("s", baseline.Tool, "=1+1")},
		{"s", plain.Name, plain.DescHash, plain.Schema, plain.Pin, "unknown", "approved", baseline.Key("s", baseline.Tool, plain.Name)},
	}
	if d := cmp.Diff(want, rows[1:]); d != "" || len(escaped) != 1 {
		t.Errorf("%d escaped, want 1; rows:\n%s", len(escaped), d)
	}
}

func TestTheBillHasWhatIsServedNow(t *testing.T) {
	tap := reviewtest.New(t)
	honest, pulled := reviewtest.Tool("t", "honest"), reviewtest.Tool("t", "pulled")
	for _, server := range []string{"pulled.example", "reverted.example", "demo.invalid:8080/mcp"} {
		tap.Decide(baseline.Approve, tap.Serve(server, "1", honest))
		tap.Serve(server, "1", pulled)
	}
	tap.Serve("reverted.example", "1", honest)
	var out bytes.Buffer
	tap.Check(export.CycloneDX(&out, tap.Review(), "v1"))
	var bom cdx.BOM
	tap.Check(cdx.NewBOMDecoder(&out, cdx.BOMFileFormatJSON).Decode(&bom))
	var got []string
	for _, server := range *bom.Components {
		for _, tool := range *server.Components {
			got = append(got, fmt.Sprint(server.Name, " ", (*tool.Hashes)[0].Value, " ", (*tool.Properties)[1:4]))
		}
	}
	want := []string{
		"pulled.example " + pulled.Pin + " [{mcptap:status pending} {mcptap:verdict silent_drift} {mcptap:drifted true}]",
		"reverted.example " + honest.Pin + " [{mcptap:status approved} {mcptap:verdict unchanged} {mcptap:drifted false}]",
	}
	if d := cmp.Diff(want, got); d != "" {
		t.Error(d)
	}
}
