package topic

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"mcptap/baseline"
)

const formatVersion = 1

// ErrNewer is for a record that this release must not guess at.
var ErrNewer = errors.New("a newer mcptap wrote to it; upgrade this one")

// Update is a part of the topic.
type Update struct {
	baseline.Records
	// Findings have been delivered, and must not be told again.
	Findings []baseline.Finding
	Windows  []Window
	Progress []Progress
}

// Window says that a server's blind spot has paged, and when it may again.
type Window struct {
	Server string    `json:"mcp_server"`
	Reason string    `json:"reason"`
	Until  time.Time `json:"until"`
}

// Progress says that the records already reflect a server's events in one partition, up to and including an offset.
type Progress struct {
	Server    string `json:"mcp_server"`
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
	// Written is the latest Kafka timestamp up to there, which tells those events from a recreated topic's.
	Written time.Time `json:"written"`
}

// header is the part of a value that every version has.
type header struct {
	Format int `json:"format_version"`
	Recipe int `json:"hash_recipe"`
}

// record is one value in the topic, which has one of the optional fields.
type record struct {
	header
	Sighting *baseline.Sighting `json:"sighting,omitzero"`
	Decision *baseline.Decision `json:"decision,omitzero"`
	Text     *text              `json:"text,omitzero"`
	Finding  *baseline.Finding  `json:"finding,omitzero"`
	Window   *Window            `json:"window,omitzero"`
	Progress *Progress          `json:"progress,omitzero"`
}

type text struct {
	Pin  string `json:"tool_sha256"`
	Text string `json:"definition"`
}

// keyPrefix lets a tap pick out its server's records without parsing the rest.
func keyPrefix(server string) string { return baseline.Digest(server)[:32] + "/" }

// key is equal only where the later record should replace the earlier.
func (r *record) key() string {
	switch {
	case r.Sighting != nil:
		// Compaction keeps the last written, and of two that say the same the Earlier must survive.
		return "sighting/" + baseline.Digest(r.Sighting.ID(), strconv.FormatInt(r.Sighting.First.UnixMicro(), 10), r.Sighting.ListingID)
	case r.Decision != nil:
		return "decision/" + r.Decision.ID()
	case r.Text != nil:
		return "text/" + r.Text.Pin
	case r.Finding != nil:
		return "finding/" + r.Finding.ID()
	case r.Window != nil:
		return "window/" + r.Window.Reason
	}
	return fmt.Sprintf("progress/%s/%d", r.Progress.Topic, r.Progress.Partition)
}

// add reads one value.
func (u *Update) add(value []byte) error {
	var r record
	err := json.Unmarshal(value, &r)
	if err != nil {
		// A later format may give a field another type, and its header says so.
		_ = json.Unmarshal(value, &r.header)
	}
	switch s, d, f := r.Sighting, r.Decision, r.Finding; {
	case r.Format > formatVersion || r.Recipe > baseline.Recipe:
		return fmt.Errorf("format_version %d, hash_recipe %d: %w", r.Format, r.Recipe, ErrNewer)
	case err != nil:
		return err
	case r.Format < 1 || r.Recipe < 1:
		return errors.New("it has no format_version or no hash_recipe")
	case s != nil && names(s.Server, s.ToolKey, s.Pin) && s.Kind.Valid() && !s.First.IsZero():
		u.Sightings = append(u.Sightings, *s)
	case d != nil && names(d.Server, d.ToolKey, d.Pin) && (d.Outcome == baseline.Approve || d.Outcome == baseline.Reject) && !d.At.IsZero():
		u.Decisions = append(u.Decisions, *d)
	case f != nil && names(f.Server, f.ToolKey, f.Pin) && baseline.IsDigest(f.ChangeID) && f.Route.Gravity() >= 0 && f.Verdict.Gravity() >= 0:
		f.Reported = true
		u.Findings = append(u.Findings, *f)
	case r.Text != nil && baseline.Pins(r.Text.Pin, r.Text.Text):
		u.AddText(r.Text.Pin, r.Text.Text)
	case r.Window != nil:
		u.Windows = append(u.Windows, *r.Window)
	case r.Progress != nil:
		u.Progress = append(u.Progress, *r.Progress)
	default:
		return errors.New("it lacks a field, or has a wrong digest")
	}
	return nil
}

func names(server, toolKey, pin string) bool {
	return server != "" && baseline.IsDigest(toolKey) && baseline.IsDigest(pin)
}

// AddText adds the canonical text of a pin.
func (u *Update) AddText(pin, text string) {
	if u.Texts == nil {
		u.Texts = map[string]string{}
	}
	u.Texts[pin] = text
}
