package splunk

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"

	"mcptap/baseline"
)

// rowFormat is the version of the KV rows. It covers the hash recipe, which they do not name.
const rowFormat = 1

// The collections that carry records.
const (
	sightings = "mcp_tool_seen"
	decisions = "mcp_tool_decisions"
	texts     = "mcp_tool_text"
)

// noCues stands for an empty list, since stats drops a row whose key is empty.
const noCues = "none"

// header starts every row. Keys and encodings must equal those in macros.conf.
type header struct {
	Key    string  `json:"_key"`
	Format float64 `json:"format"`
	// WrittenAt is Splunk's time in seconds, by which a follower finds what is new.
	WrittenAt float64 `json:"written_at"`
}

func (h header) head() header { return h }

type identity struct {
	Server  string        `json:"mcp_server"`
	Kind    baseline.Kind `json:"kind,omitzero"`
	Name    string        `json:"tool_name,omitzero"`
	ToolKey string        `json:"tool_key"`
	Pin     string        `json:"tool_sha256"`
}

// sightingRow has a letter before its version and listing, so that SPL never takes them for numbers.
type sightingRow struct {
	header
	identity
	DescHash   string `json:"tool_desc_sha256"`
	Schema     string `json:"schema_sha256"`
	Version    string `json:"version"`
	First      string `json:"first_seen"`
	ListingID  string `json:"listing_id"`
	Cues       string `json:"cues"`
	WeakCues   string `json:"weak_cues,omitzero"`
	MidSession string `json:"mid_session"`
	Ambiguous  string `json:"ambiguous"`
}

type decisionRow struct {
	header
	identity
	DefinitionID string `json:"definition_id"`
	// Ruling is the moment, a space and the outcome, so that the greatest is the one that stands.
	Ruling string `json:"ruling"`
	By     string `json:"decided_by"`
	Reason string `json:"reason,omitzero"`
}

type textRow struct {
	header
	Pin  string `json:"tool_sha256"`
	Text string `json:"definition"`
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func newHeader(now time.Time, parts ...string) header {
	return header{digest(strings.Join(parts, "|")), rowFormat, float64(now.Unix())}
}

func moment(at time.Time) string {
	micros := max(at.UnixMicro(), 0)
	return fmt.Sprintf("t%010d.%06d", micros/1e6, micros%1e6)
}

func parseMoment(text string) (time.Time, error) {
	var seconds, micros int64
	_, err := fmt.Sscanf(text, "t%10d.%6d", &seconds, &micros)
	at := time.Unix(seconds, micros*1000).UTC()
	if err != nil || moment(at) != text {
		return time.Time{}, fmt.Errorf("%q is not a moment such as t1767225600.000000", text)
	}
	return at, nil
}

func newSightingRow(s *baseline.Sighting, now time.Time) sightingRow {
	r := sightingRow{
		identity: identity{s.Server, s.Kind, s.Name, s.ToolKey, s.Pin}, DescHash: s.DescHash, Schema: s.Schema,
		Version: "v" + s.Version, First: moment(s.First), ListingID: "l" + s.ListingID,
		Cues: cmp.Or(strings.Join(s.Cues, " "), noCues), WeakCues: strings.Join(s.WeakCues, " "),
		MidSession: strconv.FormatBool(s.MidSession), Ambiguous: strconv.FormatBool(s.Ambiguous),
	}
	r.header = newHeader(now, r.ToolKey, r.Pin, r.MidSession, r.Ambiguous, r.Cues, r.Version)
	return r
}

func (r sightingRow) addTo(records *baseline.Records) error {
	first, err := parseMoment(r.First)
	if err != nil {
		return err
	}
	records.Sightings = append(records.Sightings, baseline.Sighting{
		Server: r.Server, Kind: r.Kind, Name: r.Name, ToolKey: r.ToolKey, Pin: r.Pin, DescHash: r.DescHash, Schema: r.Schema,
		Version: strings.TrimPrefix(r.Version, "v"), First: first, ListingID: strings.TrimPrefix(r.ListingID, "l"),
		Cues: tokens(r.Cues), WeakCues: tokens(r.WeakCues), MidSession: r.MidSession == "true", Ambiguous: r.Ambiguous == "true",
	})
	return nil
}

func tokens(list string) []string {
	if list == "" || list == noCues {
		return nil
	}
	return strings.Fields(list)
}

func newDecisionRow(d *baseline.Decision, now time.Time) decisionRow {
	r := decisionRow{
		identity:     identity{Server: d.Server, ToolKey: d.ToolKey, Pin: d.Pin},
		DefinitionID: digest(d.ToolKey + ":" + d.Pin), Ruling: moment(d.At) + " " + string(d.Outcome), By: d.By, Reason: d.Reason,
	}
	r.header = newHeader(now, r.DefinitionID, r.Ruling, r.By)
	return r
}

func (r decisionRow) addTo(records *baseline.Records) error {
	when, word, _ := strings.Cut(r.Ruling, " ")
	at, err := parseMoment(when)
	if err != nil {
		return err
	}
	outcome := baseline.Outcome(word)
	if outcome != baseline.Approve && outcome != baseline.Reject {
		return fmt.Errorf("%q is neither %s nor %s", word, baseline.Approve, baseline.Reject)
	}
	records.Decisions = append(records.Decisions, baseline.Decision{
		Server: r.Server, ToolKey: r.ToolKey, Pin: r.Pin, Outcome: outcome, By: r.By, At: at, Reason: r.Reason,
	})
	return nil
}

func newTextRow(pin, text string, now time.Time) textRow {
	return textRow{header{pin, rowFormat, float64(now.Unix())}, pin, text}
}

// addTo passes over a text that is not its pin's, which a push then replaces.
func (r textRow) addTo(records *baseline.Records) error {
	if digest(r.Text) == r.Pin {
		records.Texts[r.Pin] = r.Text
	}
	return nil
}
