// Package emitter defines the one event schema, flat and ECS.
package emitter

import (
	"time"
)

// Type is an event's kind, and with the prefix "mcp:" its Splunk sourcetype.
type Type string

// The event types.
const (
	ToolsList    Type = "toolslist"
	PromptsList  Type = "promptslist"
	Instructions Type = "instructions"
	ListChanged  Type = "list_changed"
	ToolCall     Type = "tool_call"
	Drift        Type = "drift"
	Definition   Type = "definition"
	BlindSpot    Type = "blind_spot"
	Heartbeat    Type = "heartbeat"
	Denial       Type = "denial"
	Loss         Type = "loss"
	Probe        Type = "probe"
)

// Event is the flat event, in the order written: identity and hashes first, so that padding cannot hide them.
type Event struct {
	Type      Type      `json:"event_type"`
	ID        string    `json:"event_id"`
	Timestamp time.Time `json:"timestamp"`
	Sensor    string    `json:"sensor"`
	Instance  string    `json:"instance"`
	Server    string    `json:"mcp_server,omitzero"`

	// A definition's identity, on listings, definition, tool_call and denial.
	ToolKey   string `json:"tool_key,omitzero"`
	Pin       string `json:"tool_sha256,omitzero"`
	DescHash  string `json:"tool_desc_sha256,omitzero"`
	Schema    string `json:"schema_sha256,omitzero"`
	Recipe    int    `json:"hash_recipe,omitzero"`
	Kind      string `json:"kind,omitzero"`
	ListingID string `json:"listing_id,omitzero"`
	ChangeID  string `json:"change_id,omitzero"`

	// The judgement.
	Verdict      string   `json:"verdict,omitzero"`
	Route        string   `json:"route,omitzero"`
	Reasons      []string `json:"reasons,omitzero"`
	Reference    string   `json:"reference,omitzero"`
	ReferencePin string   `json:"reference_sha256,omitzero"`
	LookAlike    string   `json:"look_alike,omitzero"`
	JudgedBy     string   `json:"judged_by,omitzero"`

	// Inputs of the verdict, which listing events carry even when empty or false.
	Cues          []string `json:"cues,omitzero"`
	WeakCues      []string `json:"weak_cues,omitzero"`
	MidSession    bool     `json:"mid_session,omitzero"`
	Ambiguous     bool     `json:"ambiguous,omitzero"`
	DeployVersion string   `json:"deploy_version,omitzero"`
	ServerVersion string   `json:"server_version,omitzero"`

	SessionID     string `json:"session_id,omitzero"`
	SessionSource string `json:"session_source,omitzero"`
	ToolName      string `json:"tool_name,omitzero"`
	ClientName    string `json:"client_name,omitzero"`
	ClientVersion string `json:"client_version,omitzero"`
	ClientAddr    string `json:"client_addr,omitzero"`
	ServerAddr    string `json:"server_addr,omitzero"`
	Protocol      string `json:"protocol_version,omitzero"`
	Owner         string `json:"owner,omitzero"`
	Environment   string `json:"environment,omitzero"`

	// Inferred marks a tool_call whose session was not seen listing, so that its pin is the server's latest.
	Inferred bool `json:"inferred,omitzero"`

	// List is the list that a list_changed is about.
	List string `json:"list,omitzero"`

	// Reason is why a blind_spot, a denial or a loss happened, and Count how often, or how many tools a drift has.
	Reason string `json:"reason,omitzero"`
	Count  int    `json:"count,omitzero"`

	// A drift's versions are those that the verdict compared.
	Version         string   `json:"version,omitzero"`
	PreviousVersion string   `json:"previous_version,omitzero"`
	Tools           []string `json:"tools,omitzero"`
	RemovedTools    []string `json:"removed_tools,omitzero"`
	ChangedPaths    []string `json:"changed_paths,omitzero"`

	// Message is one sentence for a person.
	Message string `json:"message,omitzero"`

	*Health

	// Text is a definition event's canonical JSON, which is untrusted.
	Text string `json:"definition,omitzero"`
}

// Health holds a heartbeat's counts since the sensor started.
type Health struct {
	Packets     uint64 `json:"packets"`
	Messages    uint64 `json:"mcp_messages"`
	Drops       uint64 `json:"drops"`
	SpoolDepth  uint64 `json:"spool_depth"`
	HasBaseline bool   `json:"has_baseline"`
	// Stopping marks the heartbeat of a clean exit, so that a finished pod is not taken for a dead one.
	Stopping bool `json:"stopping"`
}

// Lists reports whether events of this type carry the inputs of a verdict.
func (t Type) Lists() bool { return t == ToolsList || t == PromptsList || t == Instructions }

// Routine reports whether the event only repeats what is known, so that a full spool gives it up first.
func (e *Event) Routine() bool {
	switch {
	case e.Type.Lists(), e.Type == ToolCall:
		return e.Verdict == "unchanged"
	case e.Type == ListChanged:
		return e.Route == "none"
	}
	return e.Type == Heartbeat
}

// IsPage reports whether an event of this type and route wakes someone. A listing only shares the route of its drift.
func (t Type) IsPage(route string) bool {
	return route == "page" && (t == Drift || t == BlindSpot || t == Loss)
}
