// Package file reads and writes the baseline file, which carries records through a pull request or a ConfigMap.
package file

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcptap/baseline"
)

const (
	formatName    = "mcptap-baseline"
	formatVersion = 2
)

// header is the part of a file that every version has.
type header struct {
	Format  string `json:"format"`
	Version int    `json:"format_version"`
	Recipe  int    `json:"hash_recipe"`
}

// entry is all that is known of one definition. Each names its server, so that a hunk of a diff explains itself.
type entry struct {
	Server string        `json:"mcp_server"`
	Kind   baseline.Kind `json:"kind,omitzero"`
	Name   string        `json:"tool_name,omitzero"`
	Pin    string        `json:"tool_sha256"`
	// These three are left out where the name and the text give them.
	ToolKey  string `json:"tool_key,omitzero"`
	DescHash string `json:"tool_desc_sha256,omitzero"`
	Schema   string `json:"schema_sha256,omitzero"`

	Decisions []decision `json:"decisions,omitempty"`
	Sightings []sighting `json:"sightings,omitempty"`
	// LookAlikes came with version 2.
	LookAlikes []lookAlike    `json:"look_alikes,omitempty"`
	Text       jsontext.Value `json:"definition,omitzero"`
}

type decision struct {
	Outcome baseline.Outcome `json:"decision"`
	By      string           `json:"decided_by"`
	At      time.Time        `json:"decided_at"`
	Reason  string           `json:"reason,omitzero"`
}

type sighting struct {
	Version    string    `json:"version"`
	First      time.Time `json:"first_seen"`
	ListingID  string    `json:"listing_id"`
	Cues       []string  `json:"cues,omitempty"`
	WeakCues   []string  `json:"weak_cues,omitempty"`
	MidSession bool      `json:"mid_session,omitzero"`
	Ambiguous  bool      `json:"ambiguous,omitzero"`
}

type lookAlike struct {
	Server       string   `json:"mcp_server"`
	ReferencePin string   `json:"reference_sha256,omitzero"`
	NewCues      []string `json:"new_cues"`
}

// instant gives a time the precision and the zone that records have everywhere.
func instant(t time.Time) time.Time { return t.Truncate(time.Microsecond).UTC() }
