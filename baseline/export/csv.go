package export

import (
	"cmp"
	"encoding/csv"
	"io"
	"strings"

	"mcptap/baseline"
	"mcptap/baseline/diff"
	"mcptap/baseline/review"
)

// CSV writes the Splunk lookup: a row for each reference of each tool. It returns those whose names had to be escaped.
func CSV(w io.Writer, b *review.Baseline) (escaped []*review.Definition, err error) {
	rows := [][]string{{
		"mcp_server", "tool_name", "baseline_desc_sha256", "baseline_schema_sha256", "baseline_tool_sha256", "baseline_version", "reference", "tool_key",
	}}
	for _, s := range b.Servers {
		for _, t := range s.Tools {
			for _, d := range t.References() {
				if d.Kind != baseline.Tool {
					continue
				}
				reference := baseline.FirstSeen
				if d.Status() == review.Approved {
					reference = baseline.Approved
				}
				version := cmp.Or(d.Latest().Version, baseline.UnknownVersion)
				row := cells(s.Name, d.Name, d.DescHash, d.Schema, d.Pin, version, string(reference), d.ToolKey)
				if rows = append(rows, row); row[0] != s.Name || row[1] != d.Name {
					escaped = append(escaped, d)
				}
			}
		}
	}
	return escaped, csv.NewWriter(w).WriteAll(rows)
}

// cells keeps each value text in a spreadsheet, which would run one that starts like a formula. Digests never change.
func cells(values ...string) []string {
	for i, value := range values {
		values[i] = diff.Visible(value)
		if strings.IndexAny(strings.TrimSpace(value), "=+-@") == 0 {
			values[i] = "'" + values[i]
		}
	}
	return values
}
