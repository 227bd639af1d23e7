package export

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/google/uuid"

	"mcptap/baseline"
	"mcptap/baseline/diff"
	"mcptap/baseline/review"
)

// CycloneDX writes a bill of materials: each real server, and within it each tool as last served, with its pin and drift state.
func CycloneDX(w io.Writer, b *review.Baseline, release string) error {
	servers := []cdx.Component{}
	for _, s := range b.Servers {
		if !madeUp(s.Name) && len(s.Tools) > 0 {
			servers = append(servers, serverComponent(s))
		}
	}
	bom := cdx.NewBOM()
	bom.SerialNumber, bom.Components = uuid.New().URN(), &servers
	bom.Metadata = &cdx.Metadata{
		Timestamp: b.Now.UTC().Format(time.RFC3339),
		Tools:     &cdx.ToolsChoice{Components: &[]cdx.Component{{Type: cdx.ComponentTypeApplication, Name: "mcptap", Version: release}}},
	}
	return cdx.NewBOMEncoder(w, cdx.BOMFileFormatJSON).SetPretty(true).EncodeVersion(bom, cdx.SpecVersion1_6)
}

// madeUp reports whether a server is under .invalid, as those of the demo and of self-tests are.
func madeUp(server string) bool {
	host, _, _ := strings.Cut(server, "/")
	host, _, _ = strings.Cut(host, ":")
	return strings.HasSuffix(strings.TrimSuffix(host, "."), ".invalid")
}

func serverComponent(s *review.Server) cdx.Component {
	tools := make([]cdx.Component, len(s.Tools))
	var newest *baseline.Sighting
	var newestAt time.Time
	drifted := false
	for i, t := range s.Tools {
		d := t.Current
		standing := d.Standing()
		tools[i] = toolComponent(t, d, &standing)
		drifted = drifted || standing.Verdict.Drifted() && !t.Removed
		if at := d.LastSeen(); newest == nil || at.After(newestAt) {
			newest, newestAt = d.Latest(), at
		}
	}
	return cdx.Component{
		BOMRef: "server:" + baseline.Digest(s.Name), Type: cdx.ComponentTypeApplication, Name: diff.Visible(s.Name), Version: version(newest),
		Properties: properties("kind", "server", "owner", s.Owner, "drifted", strconv.FormatBool(drifted)), Components: &tools,
	}
}

func toolComponent(t *review.Tool, d *review.Definition, standing *baseline.Judgement) cdx.Component {
	decision := cmp.Or(d.Decision(), &baseline.Decision{})
	return cdx.Component{
		BOMRef: string(d.Kind) + ":" + d.ToolKey, Type: cdx.ComponentTypeData, Name: diff.Visible(cmp.Or(d.Name, d.Label())), Version: version(d.Latest()),
		Hashes: &[]cdx.Hash{{Algorithm: cdx.HashAlgoSHA256, Value: d.Pin}},
		Properties: properties(
			"kind", string(d.Kind), "status", string(d.Status()), "verdict", string(standing.Verdict),
			"drifted", strconv.FormatBool(standing.Verdict.Drifted()), "removed", strconv.FormatBool(t.Removed),
			"reference", string(standing.Reference), "reference_sha256", standing.ReferencePin,
			"first_seen", d.First.Format(time.RFC3339), "decided_by", decision.By,
		),
	}
}

// version keeps within the schema's limit, which the markers for hidden characters could pass.
func version(s *baseline.Sighting) string { return fmt.Sprintf("%.1024s", diff.Visible(s.Version)) }

// properties makes one of each name and value, unless the value is empty.
func properties(pairs ...string) *[]cdx.Property {
	var list []cdx.Property
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			list = append(list, cdx.Property{Name: "mcptap:" + pair[0], Value: diff.Visible(pair[1])})
		}
	}
	return &list
}
