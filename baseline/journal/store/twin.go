package store

import (
	"database/sql"
	"errors"

	"mcptap/baseline"
	"mcptap/internal/servername"
)

// A twin is the same server under its name with the keys or without them, as baseline.CurrentName describes.

// hiddenName returns the value of the column hidden_name.
func hiddenName(name string) sql.NullString {
	if !servername.HoldsKey(name) {
		return sql.NullString{}
	}
	return sql.NullString{String: baseline.HiddenName(name), Valid: true}
}

// twinOf returns the name of a server's twin, or nothing if the store has no records of one.
func twinOf(q querier, name string) (twin string, err error) {
	const withRecords = "SELECT name FROM servers WHERE EXISTS (SELECT 1 FROM records WHERE server = id) AND "
	switch {
	case servername.HasMark(name):
		err = q.QueryRow(withRecords+"hidden_name = ?", name).Scan(&twin)
	case servername.HoldsKey(name):
		err = q.QueryRow(withRecords+"name = ?", baseline.HiddenName(name)).Scan(&twin)
	}
	return twin, optional(err)
}

// twinRecords returns the records of a server's twin, as the server's own.
func twinRecords(q querier, name string) ([]baseline.Record, error) {
	twin, err := twinOf(q, name)
	if twin == "" {
		return nil, err
	}
	records, err := whole(q, twin)
	if err != nil {
		return nil, err
	}
	baseline.RenamerOf(twin, name).All(records)
	return records, nil
}

// absorbTwin moves all that the store holds of the server's twin, now that a tap has shown which name is in use.
func (w *serverWriter) absorbTwin() {
	if w.twin == "" || w.err != nil {
		return
	}
	var records []baseline.Record
	records, w.err = whole(w.tx, w.twin)
	if w.err != nil {
		return
	}
	twin := w.server(w.twin)
	renamer := baseline.RenamerOf(twin.name, w.name)
	renamer.All(records)
	w.exec("UPDATE OR IGNORE texts SET server = ? WHERE server = ?", w.id, twin.id)
	w.lookup(&w.ownTextBytes, "SELECT coalesce(sum(length(zstd)), 0) FROM texts WHERE server = ?", w.id)
	w.lookup(&twin.ownTextBytes, "SELECT coalesce(sum(length(zstd)), 0) FROM texts WHERE server = ?", twin.id)
	w.err = errors.Join(w.err, w.renameRows("lists", "id", twin.name, renamer))
	twin.batch(&baseline.Batch{Records: []baseline.Record{new(baseline.Removal)}})
	if servername.HasMark(w.name) {
		// The row's name holds the key.
		w.exec("DELETE FROM servers WHERE id = ?", twin.id)
	}
	w.twin = ""
	w.batch(&baseline.Batch{Owner: earlierOwner, Records: records})
}

// reviseTwin has the processes that go by the server's other name load its records again.
func (w *serverWriter) reviseTwin() {
	if w.twin != "" {
		w.exec("UPDATE servers SET revision = ? WHERE name = ?", w.revision, w.twin)
	}
}
