package store

import (
	"database/sql"
	"errors"
	"slices"

	"mcptap/baseline"
)

// Load returns what the store holds of one server.
func (s *Store) Load(server string) (baseline.Snapshot, error) {
	all, err := s.load("server = ?", server)
	if err != nil {
		return baseline.Snapshot{}, err
	}
	return *all.Of(server), nil
}

// All returns what the store holds of every server.
func (s *Store) All() (Snapshots, error) { return s.load("true") }

// Snapshots holds a snapshot for each server, by name.
type Snapshots map[string]*baseline.Snapshot

// Of returns a server's snapshot, and adds an empty one if there is none.
func (all Snapshots) Of(server string) *baseline.Snapshot {
	if all[server] == nil {
		all[server] = &baseline.Snapshot{Listed: map[baseline.Kind][]baseline.Entry{}}
	}
	return all[server]
}

// Add gives each record to its server, and keeps the slices that it is handed.
func (all Snapshots) Add(records baseline.Records) {
	spread(records.Sightings, func(s *baseline.Sighting) *[]baseline.Sighting { return &all.Of(s.Server).Sightings })
	spread(records.Decisions, func(d *baseline.Decision) *[]baseline.Decision { return &all.Of(d.Server).Decisions })
}

// spread appends each record to its list. Most lists get a single run of records, which is not copied.
func spread[T any](records []T, listOf func(*T) *[]T) {
	for len(records) > 0 {
		list, n := listOf(&records[0]), 1
		for n < len(records) && listOf(&records[n]) == list {
			n++
		}
		if *list == nil {
			*list = records[:n:n]
		} else {
			*list = append(*list, records[:n]...)
		}
		records = records[n:]
	}
}

func (s *Store) load(condition string, args ...any) (Snapshots, error) {
	all := Snapshots{}
	err := s.transact(true, func(tx *sql.Tx) error {
		records, err := readRecords(tx, condition, args...)
		if err != nil {
			return err
		}
		all.Add(records)
		findings, err := readPacked(tx, (*codec).finding, "findings WHERE "+condition, args...)
		if err != nil {
			return err
		}
		spread(findings, func(f *baseline.Finding) *[]baseline.Finding { return &all.Of(f.Server).Findings })
		var server, packed string
		var kind baseline.Kind
		err = scan(tx, "SELECT server, kind, CAST(entries AS TEXT) FROM listed WHERE "+condition, args, []any{&server, &kind, &packed}, func() (err error) {
			all.Of(server).Listed[kind], err = unpackEntries(packed)
			return err
		})
		return errors.Join(err, all.readServed(tx, condition, args))
	})
	return all, s.explain(err)
}

// Since returns the records that any process wrote after a cursor, less their texts, and the next cursor. Zero is the start.
func (s *Store) Since(cursor int64) (baseline.Records, int64, error) {
	next, err := s.Cursor()
	if err != nil || next == cursor {
		return baseline.Records{}, cursor, err
	}
	// A sighting that is replaced meanwhile moves past next, and comes with the following call.
	records, err := readRecords(s.db, "seq > ? AND seq <= ?", cursor, next)
	if err != nil {
		return baseline.Records{}, cursor, s.explain(err)
	}
	return records, next, nil
}

// Unreported returns the findings whose drift event is not known to be in the spool, in the order first written.
func (s *Store) Unreported() ([]baseline.Finding, error) {
	findings, err := readPacked(s.db, (*codec).finding, "findings WHERE NOT reported ORDER BY seq")
	return findings, s.explain(err)
}

// Text returns the canonical definition with a pin, or the empty string if the store does not hold it.
func (s *Store) Text(pin string) (string, error) {
	var packed []byte
	if err := s.db.QueryRow("SELECT zstd FROM texts WHERE pin = ?", pin).Scan(&packed); err != nil {
		return "", s.explain(optional(err))
	}
	text, err := s.opener.DecodeAll(packed, nil)
	if err != nil {
		return "", s.explain(ErrDamaged)
	}
	return string(text), nil
}

func readRecords(q querier, condition string, args ...any) (records baseline.Records, err error) {
	if records.Sightings, err = readPacked(q, (*codec).sighting, "sightings WHERE "+condition, args...); err == nil {
		records.Decisions, err = readDecisions(q, condition, args...)
	}
	return records, err
}

func readPacked[T any](q querier, layout func(*codec, *T), from string, args ...any) ([]T, error) {
	var rows []string
	var packed string
	// As text, the driver copies each record once rather than twice.
	err := scan(q, "SELECT CAST(record AS TEXT) FROM "+from, args, []any{&packed}, func() error {
		rows = append(rows, packed)
		return nil
	})
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	records := make([]T, len(rows))
	for i := range rows {
		if err := unpack(layout, rows[i], &records[i]); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func readDecisions(q querier, condition string, args ...any) ([]baseline.Decision, error) {
	var acts [][]baseline.Decision
	var d baseline.Decision
	var at int64
	var packed string
	err := scan(q, "SELECT server, decided_at, decided_by, outcome, reason, CAST(entries AS TEXT) FROM decisions WHERE "+condition, args,
		[]any{&d.Server, &at, &d.By, &d.Outcome, &d.Reason, &packed}, func() error {
			entries, err := unpackEntries(packed)
			decisions := make([]baseline.Decision, len(entries))
			for i, e := range entries {
				d.ToolKey, d.Pin, d.At = e.ToolKey, e.Pin, fromMicros(at)
				decisions[i] = d
			}
			acts = append(acts, decisions)
			return err
		})
	return slices.Concat(acts...), err
}

// scan reads each row of a query into columns, and then calls visit.
func scan(q querier, query string, args, columns []any, visit func() error) error {
	rows, err := q.Query(query, args...)
	if err != nil {
		return err
	}
	for err == nil && rows.Next() {
		if err = rows.Scan(columns...); err == nil {
			err = visit()
		}
	}
	return errors.Join(err, rows.Err(), rows.Close())
}
