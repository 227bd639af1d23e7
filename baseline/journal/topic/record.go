package topic

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/baseline"
)

// formatVersion stays as it is when a kind of record is added, since an earlier reader passes over what it does not know.
const formatVersion = 1

// ErrNewer is for a record that this release must not guess at.
var ErrNewer = errors.New("a newer mcptap wrote to it; upgrade this one")

// Progress says that the records already reflect a server's events in one partition, up to and including an offset.
type Progress struct {
	Server    string `json:"mcp_server"`
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"`
	// Written is the latest Kafka timestamp up to there, which tells those events from a recreated topic's.
	Written time.Time `json:"written"`
}

// Key implements baseline.Record.
func (p *Progress) Key() string { return fmt.Sprintf("progress/%s/%d", p.Topic, p.Partition) }

// header is the part of a value that every version has.
type header struct {
	Format int `json:"format_version"`
	Recipe int `json:"hash_recipe"`
}

// value is one in the topic, and has one record.
type value struct {
	header
	// Server is set for the records that do not name theirs. The first release left it out for a text.
	Server     string               `json:"mcp_server,omitzero"`
	Sighting   *baseline.Sighting   `json:"sighting,omitzero"`
	Decision   *baseline.Decision   `json:"decision,omitzero"`
	Comparison *baseline.Comparison `json:"comparison,omitzero"`
	Text       *baseline.Text       `json:"text,omitzero"`
	Finding    *baseline.Finding    `json:"finding,omitzero"`
	Serving    *baseline.Serving    `json:"serving,omitzero"`
	Address    *baseline.Address    `json:"address,omitzero"`
	Window     *baseline.Window     `json:"window,omitzero"`
	Eviction   *baseline.Eviction   `json:"eviction,omitzero"`
	Removal    *baseline.Removal    `json:"removal,omitzero"`
	Progress   *Progress            `json:"progress,omitzero"`
}

// keyPrefix lets a tap pick out its server's records without parsing the rest.
func keyPrefix(server string) string { return baseline.Digest(server)[:32] + "/" }

// messageKey is equal only where compaction should let the later record replace the earlier.
func messageKey(server string, record baseline.Record) []byte {
	key := record.Key()
	switch r := record.(type) {
	case *baseline.Sighting:
		// Compaction keeps the last written, and of two that say the same the Earlier must survive.
		key = "sighting/" + baseline.Digest(r.ID(), strconv.FormatInt(r.First.UnixMicro(), 10), r.ListingID)
	case *baseline.Finding:
		key = "finding/" + r.ID()
	}
	return []byte(keyPrefix(server) + key)
}

func encode(server string, record baseline.Record) (m Message, err error) {
	v := value{header: header{formatVersion, baseline.Recipe}}
	switch r := record.(type) {
	case *baseline.Sighting:
		v.Sighting = r
	case *baseline.Decision:
		v.Decision = r
	case *baseline.Comparison:
		v.Comparison = r
	case *baseline.Finding:
		v.Finding = r
	case *baseline.Window:
		v.Window = r
	case *Progress:
		v.Progress = r
	case *baseline.Text:
		v = value{header: v.header, Server: server, Text: r}
	case *baseline.Serving:
		v = value{header: v.header, Server: server, Serving: r}
	case *baseline.Address:
		v = value{header: v.header, Server: server, Address: r}
	case *baseline.Eviction:
		v = value{header: v.header, Server: server, Eviction: r}
	case *baseline.Removal:
		v = value{header: v.header, Server: server, Removal: r}
	default:
		return m, fmt.Errorf("it cannot carry a %T", record)
	}
	m.Key = messageKey(server, record)
	m.Value, err = json.Marshal(&v, jsontext.AllowInvalidUTF8(true))
	if err == nil && size(m) > batchBytes {
		err = fmt.Errorf("a record of %d bytes is past the limit of %d", size(m), batchBytes)
	}
	return m, err
}

func decode(data []byte) (server string, record baseline.Record, err error) {
	var v value
	err = json.Unmarshal(data, &v)
	if err != nil {
		// A later format may give a field another type, and its header says so.
		_ = json.Unmarshal(data, &v.header)
	}
	switch {
	case v.Format > formatVersion || v.Recipe > baseline.Recipe:
		return "", nil, fmt.Errorf("format_version %d, hash_recipe %d: %w", v.Format, v.Recipe, ErrNewer)
	case err != nil:
		return "", nil, err
	case v.Format < 1 || v.Recipe < 1:
		return "", nil, errors.New("it has no format_version or no hash_recipe")
	}
	server, record, valid := v.record()
	if !valid || server == "" && v.Text == nil {
		return "", nil, errors.New("it lacks a field, or has a wrong digest")
	}
	return server, record, nil
}

func (v *value) record() (server string, record baseline.Record, valid bool) {
	switch {
	case v.Sighting != nil:
		s := v.Sighting
		return s.Server, s, digests(s.ToolKey, s.Pin) && s.Kind.Valid() && !s.First.IsZero()
	case v.Decision != nil:
		d := v.Decision
		return d.Server, d, digests(d.ToolKey, d.Pin) && (d.Outcome == baseline.Approve || d.Outcome == baseline.Reject) && !d.At.IsZero()
	case v.Comparison != nil:
		return v.Comparison.Server, v.Comparison, digests(v.Comparison.ToolKey, v.Comparison.Pin)
	case v.Finding != nil:
		f := v.Finding
		// A judge publishes a finding only once its sinks have it.
		f.Reported = true
		return f.Server, f, digests(f.ToolKey, f.Pin, f.ChangeID) && f.Route.Gravity() >= 0 && f.Verdict.Gravity() >= 0
	case v.Text != nil:
		return v.Server, v.Text, baseline.Pins(v.Text.Pin, v.Text.Text)
	case v.Serving != nil:
		return v.Server, v.Serving, digests(v.Serving.ToolKey, v.Serving.Pin)
	case v.Address != nil:
		return v.Server, v.Address, true
	case v.Window != nil:
		return v.Window.Server, v.Window, true
	case v.Eviction != nil:
		return v.Server, v.Eviction, digests(v.Eviction.ToolKey, v.Eviction.Pin)
	case v.Removal != nil:
		return v.Server, v.Removal, true
	case v.Progress != nil:
		return v.Progress.Server, v.Progress, true
	}
	return "", nil, false
}

func digests(values ...string) bool {
	for _, value := range values {
		if !baseline.IsDigest(value) {
			return false
		}
	}
	return true
}
