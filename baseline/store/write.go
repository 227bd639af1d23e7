package store

import (
	"context"
	"database/sql"

	"mcptap/baseline"
)

// idLength is the part of a record's digest that tells it from its server's others.
const idLength = 32

// Write stores a batch whole or not at all. It soon gives way to another writer, with ErrBusy.
func (s *Store) Write(batch *baseline.Batch) error {
	return s.explain(s.transact(false, func(tx *sql.Tx) error {
		w := writer{store: s, tx: tx, prepared: map[string]*sql.Stmt{}}
		w.totals, w.err = readTotals(tx)
		for i := range batch.Sightings {
			w.sighting(&batch.Sightings[i])
		}
		w.decisions(batch.Decisions)
		w.texts(&batch.Records)
		for i := range batch.Findings {
			w.finding(&batch.Findings[i])
		}
		for _, l := range batch.Listed {
			w.exec("REPLACE INTO listed VALUES (?, ?, ?)", l.Server, l.Kind, pack((*codec).entries, &l.Entries))
		}
		w.uses(batch.Uses)
		w.saveTotals()
		return w.err
	}))
}

// Merge adds records, and waits for other writers.
func (s *Store) Merge(records baseline.Records) error {
	return Patiently(context.Background(), func() error { return s.Write(&baseline.Batch{Records: records}) })
}

// writer is one transaction, which does nothing after its first error.
type writer struct {
	store    *Store
	tx       *sql.Tx
	prepared map[string]*sql.Stmt
	totals
	err error
}

// statement returns the prepared query, or nil after an error.
func (w *writer) statement(query string) *sql.Stmt {
	if w.err != nil {
		return nil
	}
	if w.prepared[query] == nil {
		w.prepared[query], w.err = w.tx.Prepare(query)
	}
	return w.prepared[query]
}

// exec returns the number of rows changed.
func (w *writer) exec(query string, args ...any) (changed int64) {
	if statement := w.statement(query); statement != nil {
		var result sql.Result
		if result, w.err = statement.Exec(args...); w.err == nil {
			changed, w.err = result.RowsAffected()
		}
	}
	return changed
}

// lookup reads one value, and reports whether there was one.
func (w *writer) lookup(into any, query string, args ...any) bool {
	statement := w.statement(query)
	if statement == nil {
		return false
	}
	err := statement.QueryRow(args...).Scan(into)
	w.err = optional(err)
	return err == nil
}

func (w *writer) sighting(seen *baseline.Sighting) {
	id, record := seen.ID()[:idLength], pack((*codec).sighting, seen)
	if w.exec("INSERT OR IGNORE INTO sightings VALUES (?, ?, ?, ?)", w.seq+1, seen.Server, id, record) == 1 {
		w.seq++
		w.sightings++
		return
	}
	var packed string
	if !w.lookup(&packed, "SELECT record FROM sightings WHERE server = ? AND id = ?", seen.Server, id) {
		return
	}
	var held baseline.Sighting
	if w.err = unpack((*codec).sighting, packed, &held); seen.Earlier(&held) {
		w.seq++
		w.exec("REPLACE INTO sightings VALUES (?, ?, ?, ?)", w.seq, seen.Server, id, record)
	}
}

// act is what the decisions that one person took at one moment share.
type act struct {
	server, by, reason string
	outcome            baseline.Outcome
	at                 int64
}

func (w *writer) decisions(decisions []baseline.Decision) {
	var acts []act
	entries := map[act][]baseline.Entry{}
	for i := range decisions {
		d := &decisions[i]
		a := act{d.Server, d.By, d.Reason, d.Outcome, d.At.UnixMicro()}
		held := entries[a]
		if held == nil {
			acts = append(acts, a)
		}
		entries[a] = append(held, baseline.Entry{ToolKey: d.ToolKey, Pin: d.Pin})
	}
	for _, a := range acts {
		if fresh := w.notYetIn(a, entries[a]); len(fresh) > 0 {
			w.seq++
			w.exec("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?)", w.seq, a.server, a.at, a.by, a.outcome, a.reason, pack((*codec).entries, &fresh))
		}
	}
}

// notYetIn returns the distinct entries of which the store has no record for this act.
func (w *writer) notYetIn(a act, entries []baseline.Entry) (fresh []baseline.Entry) {
	if w.err != nil {
		return nil
	}
	var held []baseline.Decision
	held, w.err = readDecisions(w.tx, "server = ? AND decided_at = ? AND decided_by = ? AND outcome = ?", a.server, a.at, a.by, a.outcome)
	known := make(map[baseline.Entry]bool, len(held)+len(entries))
	for i := range held {
		known[baseline.Entry{ToolKey: held[i].ToolKey, Pin: held[i].Pin}] = true
	}
	for _, e := range entries {
		if !known[e] {
			known[e], fresh = true, append(fresh, e)
		}
	}
	return fresh
}

func (w *writer) finding(f *baseline.Finding) {
	w.exec(`INSERT INTO findings (server, id, reported, record) VALUES (?, ?, ?, ?)
		ON CONFLICT (server, id) DO UPDATE SET reported = excluded.reported, record = excluded.record`,
		f.Server, f.ID()[:idLength], f.Reported, pack((*codec).finding, f))
}
