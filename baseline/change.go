package baseline

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Overdue is how long a change may wait for review.
const Overdue = 7 * 24 * time.Hour

// Finding is one definition's part in a change: newly differing, on a graver route, or removed.
type Finding struct {
	Server  string    `json:"mcp_server"`
	Kind    Kind      `json:"kind"`
	Name    string    `json:"tool_name"`
	ToolKey string    `json:"tool_key"`
	Pin     string    `json:"tool_sha256"`
	Version string    `json:"version"`
	At      time.Time `json:"found_at"`
	Judgement
	// Paths are the JSON paths that differ from the reference.
	Paths    []string `json:"changed_paths,omitempty"`
	WeakCues []string `json:"weak_cues,omitempty"`
	// ChangeID is empty while the change is still gathering.
	ChangeID string `json:"change_id"`
	// Reported is set once the change's drift event is safe in the spool.
	Reported bool `json:"-"`
}

// ID is equal for states of one finding, so that a store replaces the earlier.
func (f *Finding) ID() string {
	return Digest(f.ToolKey, f.Pin, string(f.Route), strconv.Itoa(f.Decisions), strconv.FormatBool(f.Verdict == Removed))
}

// Key implements Record.
func (f *Finding) Key() string {
	return DefinitionKey(f.ToolKey, f.Pin) + "f" + f.ID()[:keyDigits]
}

// ChangeID returns the SHA-256 of the server and the sorted, distinct pins, one to a line, a removed one behind a minus.
func ChangeID(server string, findings []Finding) string {
	pins := make([]string, len(findings))
	for i := range findings {
		pins[i] = findings[i].Pin
		if findings[i].Verdict == Removed {
			pins[i] = "-" + pins[i]
		}
	}
	slices.Sort(pins)
	return hash([]byte(server + "\n" + strings.Join(slices.Compact(pins), "\n")))
}

// Gravest returns the finding that speaks for a change, which must have one: by route, then verdict, then position.
func Gravest(findings []Finding) *Finding {
	gravest := &findings[0]
	for i := range findings {
		if findings[i].Rank(gravest) < 0 {
			gravest = &findings[i]
		}
	}
	return gravest
}

// Rank compares findings so that the graver sorts first: by route, then verdict.
func (f *Finding) Rank(other *Finding) int {
	switch {
	case f.Route != other.Route:
		return other.Route.Gravity() - f.Route.Gravity()
	case f.Verdict != other.Verdict:
		return other.Verdict.Gravity() - f.Verdict.Gravity()
	}
	return 0
}

// Reasons returns every reason that the findings give, sorted.
func Reasons(findings []Finding) []string {
	var reasons []string
	for i := range findings {
		reasons = append(reasons, findings[i].Reasons...)
	}
	slices.Sort(reasons)
	return slices.Compact(reasons)
}
