package store

import (
	"context"
	"database/sql"
	"slices"

	"mcptap/baseline"
	"mcptap/baseline/journal"
)

// Append is as in journal.Journal. It soon gives way to another writer, with journal.ErrBusy.
func (s *Store) Append(batches []baseline.Batch) ([]int64, error) {
	revisions := make([]int64, len(batches))
	err := s.write(func(w *writer) {
		for i := range batches {
			b := &batches[i]
			sw := w.server(b.Server)
			switch {
			case !slices.ContainsFunc(b.Records, revises):
				sw.batch(b)
				revisions[i] = b.Revision
			case sw.revision == b.Revision:
				sw.absorbTwin()
				sw.batch(b)
				revisions[i] = sw.revision
			default:
				revisions[i] = journal.Behind
			}
		}
	})
	return revisions, err
}

// revises reports whether a record is one that other processes must learn of.
func revises(record baseline.Record) bool {
	switch record.(type) {
	case *baseline.Offer, *baseline.Use:
		return false
	}
	return true
}

// Merge adds records whatever their servers' revisions are, and waits for other writers.
func (s *Store) Merge(ctx context.Context, batches []baseline.Batch) error {
	return journal.Patiently(ctx, func() error {
		return s.write(func(w *writer) {
			for i := range batches {
				w.server(batches[i].Server).batch(&batches[i])
			}
		})
	})
}

func (s *Store) write(work func(*writer)) error {
	var w *writer
	err := s.transact(false, func(tx *sql.Tx) error {
		w = newWriter(s, tx)
		work(w)
		return w.finish()
	})
	if err == nil && w.sightings > 0 {
		s.mark()
	}
	return s.explain(err)
}

// writer is one transaction, which does nothing after its first error.
type writer struct {
	store    *Store
	tx       *sql.Tx
	prepared map[string]*sql.Stmt
	totals
	err error
}

func newWriter(s *Store, tx *sql.Tx) *writer {
	w := &writer{store: s, tx: tx, prepared: map[string]*sql.Stmt{}}
	w.totals, w.err = readTotals(tx)
	return w
}

func (w *writer) finish() error {
	for w.err == nil && w.useBytes > w.store.limits.useBytes {
		w.evictLists()
	}
	for w.err == nil && w.offers > w.store.limits.offers {
		w.evictOffers()
	}
	w.saveTotals()
	return w.err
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
	statement := w.statement(query)
	if statement == nil {
		return 0
	}
	var result sql.Result
	result, w.err = statement.Exec(args...)
	if w.err == nil {
		changed, w.err = result.RowsAffected()
	}
	return changed
}

// lookup reads one value, and reports whether there was one.
func (w *writer) lookup(into any, query string, args ...any) bool {
	return w.lookupRow([]any{into}, query, args...)
}

func (w *writer) lookupRow(columns []any, query string, args ...any) bool {
	statement := w.statement(query)
	if statement == nil {
		return false
	}
	err := statement.QueryRow(args...).Scan(columns...)
	w.err = optional(err)
	return err == nil
}
