package file

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"mcptap/baseline"
	"mcptap/baseline/rfc3339"
)

const maxBytes = 1 << 30

// Load is Read for a path, which its errors name.
func Load(path string) (baseline.Records, error) {
	f, err := os.Open(path)
	if err != nil {
		return baseline.Records{}, err
	}
	defer f.Close()
	records, err := Read(f)
	if err != nil {
		return records, fmt.Errorf("%s: %w", path, err)
	}
	return records, nil
}

// Read returns a file's records, or else none and an error that names the line.
func Read(r io.Reader) (baseline.Records, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err == nil {
		err = checkHeader(data)
	}
	if err != nil {
		return baseline.Records{}, err
	}
	var file struct {
		header
		Entries []placed `json:"definitions"`
	}
	err = json.Unmarshal(data, &file, json.RejectUnknownMembers(true), json.WithUnmarshalers(json.UnmarshalFromFunc(readTime)))
	if err != nil {
		return baseline.Records{}, locate(data, err)
	}
	records := baseline.Records{Texts: map[string]string{}}
	for _, p := range file.Entries {
		if err := p.entry.addTo(&records); err != nil {
			start := len(data) - len(bytes.TrimLeft(data[p.after:], ", \t\r\n"))
			return baseline.Records{}, fmt.Errorf("line %d: %.80q of %.200q: %w", line(data, int64(start)), p.entry.Name, p.entry.Server, err)
		}
	}
	new(baseline.Renamer).Records(&records)
	return records, nil
}

func checkHeader(data []byte) error {
	var h header
	switch {
	case len(data) > maxBytes:
		return errors.New("the file is larger than the limit of 1 GiB; export it one --server at a time")
	case len(bytes.TrimSpace(data)) == 0:
		return errors.New("the file is empty")
	}
	if err := json.Unmarshal(data, &h); err != nil {
		return fmt.Errorf("not a valid baseline file: %w", locate(data, err))
	}
	switch {
	case h.Format != formatName || h.Version < 1 || h.Recipe < 1:
		return fmt.Errorf("not a baseline file: it needs \"format\": %q, format_version and hash_recipe, as mcptap baseline export writes them", formatName)
	case h.Version > formatVersion || h.Recipe > baseline.Recipe:
		return fmt.Errorf("a newer mcptap wrote the file (format_version %d, hash_recipe %d); upgrade this one", h.Version, h.Recipe)
	}
	return nil
}

// placed is an entry and the offset of the token before it.
type placed struct {
	entry entry
	after int64
}

func (p *placed) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	p.after = dec.InputOffset()
	return json.UnmarshalDecode(dec, &p.entry)
}

func readTime(dec *jsontext.Decoder, t *time.Time) error {
	var text string
	err := json.UnmarshalDecode(dec, &text)
	if err != nil {
		return err
	}
	*t, err = rfc3339.Parse(text)
	return err
}

// locate words a decoder's error for the person who edits the file.
func locate(data []byte, err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("line %d: %w", line(data, syntax.ByteOffset), syntax.Err)
	}
	if meaning, ok := errors.AsType[*json.SemanticError](err); ok {
		cause := cmp.Or(meaning.Err, errors.New("a value of the wrong type"))
		return fmt.Errorf("line %d: %.80q: %w", line(data, meaning.ByteOffset), meaning.JSONPointer.LastToken(), cause)
	}
	return err
}

func line(data []byte, offset int64) int {
	return 1 + bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n"))
}

func (e *entry) addTo(records *baseline.Records) error {
	if err := e.validate(); err != nil {
		return err
	}
	if len(e.Text) > 0 {
		def := baseline.Parse(e.Kind, e.Text)
		switch {
		case def.Pin != e.Pin:
			return fmt.Errorf("its definition does not hash to tool_sha256 %s, so one of them was edited", e.Pin)
		case e.ToolKey == "" && def.Name != e.Name:
			return fmt.Errorf("tool_name differs from the name in its definition, %.80q", def.Name)
		}
		records.Texts[e.Pin] = def.Text
		e.DescHash, e.Schema = cmp.Or(e.DescHash, def.DescHash), cmp.Or(e.Schema, def.Schema)
	}
	key := cmp.Or(e.ToolKey, baseline.Key(e.Server, e.Kind, e.Name))
	for _, s := range e.Sightings {
		records.Sightings = append(records.Sightings, baseline.Sighting{
			Server: e.Server, Kind: e.Kind, Name: e.Name, ToolKey: key, Pin: e.Pin, DescHash: e.DescHash, Schema: e.Schema, Version: s.Version,
			First: instant(s.First), ListingID: s.ListingID, Cues: s.Cues, WeakCues: s.WeakCues, MidSession: s.MidSession, Ambiguous: s.Ambiguous,
		})
	}
	for _, l := range e.LookAlikes {
		records.Comparisons = append(records.Comparisons, baseline.Comparison{
			Server: e.Server, ToolKey: key, Pin: e.Pin, LookAlike: l.Server, ReferencePin: l.ReferencePin, NewCues: l.NewCues,
		})
	}
	for _, d := range e.Decisions {
		records.Decisions = append(records.Decisions, baseline.Decision{
			Server: e.Server, ToolKey: key, Pin: e.Pin, Outcome: d.Outcome, By: d.By, At: instant(d.At), Reason: d.Reason,
		})
	}
	return nil
}

// validate checks what the decoder cannot, and folds the case of digests and of fixed words.
func (e *entry) validate() error {
	for _, field := range []*string{&e.Pin, &e.ToolKey, &e.DescHash, &e.Schema, (*string)(&e.Kind)} {
		*field = strings.ToLower(*field)
	}
	for i := range e.Decisions {
		d := &e.Decisions[i]
		d.Outcome = baseline.Outcome(strings.ToLower(string(d.Outcome)))
		switch {
		case d.Outcome != baseline.Approve && d.Outcome != baseline.Reject:
			return fmt.Errorf("decision is %.80q, and must be %s or %s", d.Outcome, baseline.Approve, baseline.Reject)
		case d.At.IsZero():
			return errors.New("a decision has no decided_at")
		}
	}
	switch {
	case e.Server == "":
		return errors.New("it has no mcp_server")
	case !baseline.IsDigest(e.Pin) || e.ToolKey != "" && !baseline.IsDigest(e.ToolKey):
		return errors.New("tool_sha256 and tool_key must be 64 hex digits")
	case e.Kind == "" && e.ToolKey != "" && len(e.Sightings) == 0:
		return nil // A decision that was exported before its sighting arrived.
	case !e.Kind.Valid():
		return fmt.Errorf("kind is %.80q, and must be tool, prompt or instructions", e.Kind)
	case len(e.Sightings) == 0 || slices.ContainsFunc(e.Sightings, func(s sighting) bool { return s.First.IsZero() }):
		return errors.New("it needs sightings, each with a first_seen")
	}
	return nil
}
