package baseline

import (
	"strconv"
	"strings"
	"time"
)

// Sighting records that a server served a definition under a version, and is every input of a verdict.
type Sighting struct {
	Server string `json:"mcp_server"`
	Kind   Kind   `json:"kind"`
	// Name is capped as in events, while ToolKey covers the full name.
	Name     string `json:"tool_name"`
	ToolKey  string `json:"tool_key"`
	Pin      string `json:"tool_sha256"`
	DescHash string `json:"tool_desc_sha256"`
	Schema   string `json:"schema_sha256"`
	// Version is the result of Version, empty when unknown.
	Version string `json:"version"`
	// First has microsecond precision, which every carrier of records must keep.
	First      time.Time `json:"first_seen"`
	ListingID  string    `json:"listing_id"`
	Cues       []string  `json:"cues,omitempty"`
	WeakCues   []string  `json:"weak_cues,omitempty"`
	MidSession bool      `json:"mid_session,omitzero"`
	Ambiguous  bool      `json:"ambiguous,omitzero"`
}

// LaterListing begins the ListingID of a listing that the records alone would take for the server's first, though a tap knows that it is not.
const LaterListing = "later-"

// ID is equal for sightings that say the same, of which a carrier need keep only the Earlier.
func (s *Sighting) ID() string {
	return Digest("sighting", s.ToolKey, s.Pin, s.Version, strconv.FormatBool(s.MidSession),
		strconv.FormatBool(s.Ambiguous), strings.Join(s.Cues, " "))
}

// Earlier orders sightings by time, and breaks ties the same way everywhere.
func (s *Sighting) Earlier(other *Sighting) bool { return s.moment().before(other.moment()) }

// Outcome is what a person decided.
type Outcome string

// The outcomes of a review.
const (
	Approve Outcome = "approved"
	Reject  Outcome = "rejected"
)

// Decision records a person's approval or rejection of one definition, and travels with a sighting of it.
type Decision struct {
	Server  string    `json:"mcp_server"`
	ToolKey string    `json:"tool_key"`
	Pin     string    `json:"tool_sha256"`
	Outcome Outcome   `json:"decision"`
	By      string    `json:"decided_by"`
	At      time.Time `json:"decided_at"`
	Reason  string    `json:"reason,omitzero"`
}

// ID is equal for copies of one decision.
func (d *Decision) ID() string {
	return Digest("decision", d.ToolKey, d.Pin, string(d.Outcome), d.By, strconv.FormatInt(d.At.UnixMicro(), 10))
}

// Records is a part of a baseline, to be merged with others by union.
type Records struct {
	Sightings []Sighting
	Decisions []Decision
	// Texts holds canonical definitions by pin, where the carrier has them.
	Texts map[string]string
}

// UnknownVersion stands in events for a server that claimed no version.
const UnknownVersion = "unknown"

// Version returns the version that verdicts compare, or the empty string when there is none.
func Version(deployed, claimed string) string {
	switch {
	case deployed != "":
		return deployed
	case claimed == UnknownVersion:
		return ""
	}
	return claimed
}

// DeployVersion returns what an operator gave, or the empty string for a tag that says nothing.
func DeployVersion(given string) string {
	given = strings.TrimSpace(given)
	if tag := strings.ToLower(given); tag == "latest" || strings.HasSuffix(tag, ":latest") || strings.HasSuffix(tag, "@latest") {
		return ""
	}
	return given
}
