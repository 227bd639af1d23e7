// Package spltest runs the app's .conf text over events and a KV store, for tests where no Splunk can be had.
//
// It follows Splunk's documentation and refuses the rest: syntax that it does not know, and values whose
// treatment is undocumented, such as a multivalue in a comparison. It proves the searches' logic, not Splunk's.
package spltest

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Row is one result, in which a null field is absent.
type Row map[string][]string

// Get returns a field's values, one to a line.
func (r Row) Get(field string) string { return strings.Join(r[field], "\n") }

func (r Row) set(field string, values []string) {
	if len(values) == 0 {
		delete(r, field)
	} else {
		r[field] = values
	}
}

// Table is the result of a search.
type Table struct {
	Columns []string
	Rows    []Row
}

// Splunk is one search head with the app installed, and is not safe for concurrent use.
type Splunk struct {
	// Now is the clock, and User the name of whoever searches.
	Now  time.Time
	User string

	files       map[string][]byte
	confs       map[string]Conf
	events      []Row
	collections map[string]map[string]Row
	throttled   map[string]time.Time
}

// Load installs an app from its files, named as in default/macros.conf.
func Load(files map[string][]byte) (s *Splunk, err error) {
	defer catch(&err)
	s = &Splunk{
		Now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), User: "admin", files: files,
		confs: map[string]Conf{}, collections: map[string]map[string]Row{}, throttled: map[string]time.Time{},
	}
	for name, text := range files {
		if base, ok := strings.CutSuffix(path.Base(name), ".conf"); ok {
			s.confs[base] = parseConf(name, string(text))
		}
	}
	for name := range s.confs["collections"] {
		s.collections[name] = map[string]Row{}
	}
	return s, nil
}

// Conf returns the stanzas of one file, such as savedsearches, for reading or changing.
func (s *Splunk) Conf(name string) Conf { return s.confs[name] }

// Index adds flat events, one to a line, to the index mcp as the HEC sink delivers them.
func (s *Splunk) Index(indexedAt time.Time, lines []byte) (err error) {
	defer catch(&err)
	for line := range bytes.Lines(lines) {
		raw := strings.TrimSpace(string(line))
		all := extract(raw, len(raw))
		at, err := time.Parse(time.RFC3339Nano, all.Get("timestamp"))
		if err != nil {
			return fmt.Errorf("event without a timestamp: %w", err)
		}
		sourcetype, event := "mcp:"+all.Get("event_type"), Row{}
		if s.confs["props"][sourcetype]["KV_MODE"] == "json" {
			event = extract(raw, extractionCutoff)
		}
		// Splunk adds timestamp=none to an event whose time it failed to read, so no search may rest on that field.
		event["timestamp"] = append([]string{"none"}, event["timestamp"]...)
		maps.Copy(event, Row{
			"_raw": {raw}, "index": {"mcp"}, "sourcetype": {sourcetype},
			"_time":      {fmt.Sprintf("%d.%06d", at.Unix(), at.Nanosecond()/1000)},
			"_indextime": {strconv.FormatInt(indexedAt.Unix(), 10)},
		})
		s.events = append(s.events, event)
	}
	return nil
}

// Search runs SPL over all time, as typed in the search bar.
func (s *Splunk) Search(spl string) ([]Row, error) {
	t, err := s.Table(spl)
	return t.Rows, err
}

// Table is Search with the order of the columns.
func (s *Splunk) Table(spl string) (Table, error) { return s.Between(spl, "", "") }

// Between is Table within a time range, such as -24h to now, of which either end may be empty.
func (s *Splunk) Between(spl, earliest, latest string) (t Table, err error) {
	defer catch(&err)
	t = (&job{s, earliest, latest}).search(s.expand(spl))(Table{})
	if t.Columns == nil {
		for _, row := range t.Rows {
			t.Columns = slices.AppendSeq(t.Columns, maps.Keys(row))
		}
		slices.Sort(t.Columns)
		t.Columns = slices.Compact(t.Columns)
	}
	return t, nil
}

// Parse checks SPL without running it.
func (s *Splunk) Parse(spl string) (err error) {
	defer catch(&err)
	(&job{Splunk: s}).search(s.expand(spl))
	return nil
}

// Collection returns a KV collection's rows in the order of their keys.
func (s *Splunk) Collection(name string) []Row {
	var rows []Row
	for _, key := range slices.Sorted(maps.Keys(s.collections[name])) {
		rows = append(rows, maps.Clone(s.collections[name][key]))
	}
	return rows
}

// refusal unwinds a search to the exported call that began it.
type refusal struct{ error }

func refuse(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(refusal{err})
	}
	return value
}

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case refusal:
		*err = r.error
	default:
		panic(r)
	}
}
