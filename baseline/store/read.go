package store

import (
	"database/sql"
	"errors"

	"mcptap/baseline"
)

// Load returns what the store holds of one server.
func (s *Store) Load(server string) (baseline.Snapshot, error) {
	snapshot := baseline.Snapshot{Listed: map[baseline.Kind][]baseline.Entry{}}
	err := s.transact(true, func(tx *sql.Tx) (err error) {
		if snapshot.Records, err = readRecords(tx, "server = ?", server); err != nil {
			return err
		}
		if snapshot.Findings, err = readPacked(tx, (*codec).finding, "findings WHERE server = ?", server); err != nil {
			return err
		}
		if snapshot.Served, err = readServed(tx, server); err != nil {
			return err
		}
		var kind baseline.Kind
		var packed string
		return scan(tx, "SELECT kind, entries FROM listed WHERE server = ?", []any{server}, []any{&kind, &packed}, func() error {
			var entries []baseline.Entry
			err := unpack((*codec).entries, packed, &entries)
			snapshot.Listed[kind] = entries
			return err
		})
	})
	return snapshot, s.explain(err)
}

// Servers returns the name of every server that was sighted, sorted.
func (s *Store) Servers() ([]string, error) {
	var servers []string
	var server string
	// Stepping from each name to the next reads one index entry for a server, where DISTINCT would read them all.
	err := scan(s.db, `WITH RECURSIVE names(name) AS (SELECT min(server) FROM sightings UNION ALL
		SELECT (SELECT min(server) FROM sightings WHERE server > name) FROM names WHERE name NOT NULL)
		SELECT name FROM names WHERE name NOT NULL`, nil, []any{&server}, func() error {
		servers = append(servers, server)
		return nil
	})
	return servers, s.explain(err)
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
	err := scan(q, "SELECT record FROM "+from, args, []any{&packed}, func() error {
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
	var decisions []baseline.Decision
	var d baseline.Decision
	var at int64
	var packed string
	err := scan(q, "SELECT server, decided_at, decided_by, outcome, reason, entries FROM decisions WHERE "+condition, args,
		[]any{&d.Server, &at, &d.By, &d.Outcome, &d.Reason, &packed}, func() error {
			var entries []baseline.Entry
			err := unpack((*codec).entries, packed, &entries)
			for _, e := range entries {
				d.ToolKey, d.Pin, d.At = e.ToolKey, e.Pin, fromMicros(at)
				decisions = append(decisions, d)
			}
			return err
		})
	return decisions, err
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
