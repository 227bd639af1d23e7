package baseline

import (
	"cmp"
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

// Key implements Record.
func (s *Sighting) Key() string {
	return SightingsKey(s.ToolKey, s.Pin) + s.ID()[:keyDigits]
}

// Earlier orders sightings by time, and breaks ties the same way everywhere.
func (s *Sighting) Earlier(other *Sighting) bool { return s.moment().before(other.moment()) }

// EvictedPin stands in a sighting for every evicted definition of a tool, so that the versions which they had stay known.
const EvictedPin = "0000000000000000000000000000000000000000000000000000000000000000"

// Text is the canonical definition that a pin covers.
type Text struct {
	Pin  string `json:"tool_sha256"`
	Text string `json:"definition"`
}

// Key implements Record.
func (t *Text) Key() string { return "text/" + t.Pin }

// Comparison records how a definition in a server's first listing differed from a look-alike's references.
type Comparison struct {
	Server    string `json:"mcp_server"`
	ToolKey   string `json:"tool_key"`
	Pin       string `json:"tool_sha256"`
	LookAlike string `json:"look_alike"`
	// ReferencePin is empty if the look-alike has no such tool.
	ReferencePin string `json:"reference_sha256,omitzero"`
	// NewCues are the strong cues that the look-alike's references lack.
	NewCues []string `json:"new_cues,omitempty"`
}

// Key implements Record.
func (c *Comparison) Key() string {
	return DefinitionKey(c.ToolKey, c.Pin) + "c" + Digest(c.LookAlike)[:keyDigits]
}

// Eviction takes an undecided definition out of the journal, with every record about it but the findings that are still to be reported.
type Eviction struct {
	ToolKey string `json:"tool_key"`
	Pin     string `json:"tool_sha256"`
}

// Key implements Record.
func (e *Eviction) Key() string { return DefinitionKey(e.ToolKey, e.Pin) + "e" }

// Retraction takes one sighting or decision out of the journal.
type Retraction struct{ Record Record }

// Key implements Record.
func (r *Retraction) Key() string { return "retraction/" + r.Record.Key() }

// Removal takes a whole server out of the journal.
type Removal struct{}

// Key implements Record.
func (*Removal) Key() string { return "removal" }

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

// Key implements Record.
func (d *Decision) Key() string { return "decision/" + d.ID() }

// Overrules reports whether the decision stands over another: the latest does, and of two at once the rejection.
func (d *Decision) Overrules(other *Decision) bool {
	order := cmp.Compare(d.At.UnixMicro(), other.At.UnixMicro())
	return order > 0 || order == 0 && d.Outcome == Reject
}

// Rejections returns the rejections that no other of the decisions overrules.
func Rejections(decisions []Decision) []*Decision {
	standing := map[[2]string]*Decision{}
	for i := range decisions {
		d := &decisions[i]
		key := [2]string{d.ToolKey, d.Pin}
		if standing[key] == nil || d.Overrules(standing[key]) {
			standing[key] = d
		}
	}
	var rejections []*Decision
	for _, d := range standing {
		if d.Outcome == Reject {
			rejections = append(rejections, d)
		}
	}
	return rejections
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
