package store

import (
	"database/sql"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"mcptap/baseline"
	"mcptap/internal/mcp"
	"mcptap/internal/servername"
)

// Version 1 had a table for each kind of record, and one text for each pin whichever servers had it.
const (
	beforeMigration = "ALTER TABLE totals RENAME TO totals_v1; ALTER TABLE texts RENAME TO texts_v1;"
	carryTotals     = `INSERT INTO totals (recipe, seq, use_bytes, texts_refused, lists_evicted, clients_folded)
		SELECT recipe, seq, use_bytes, texts_refused, lists_evicted, clients_folded FROM totals_v1;`
	afterMigration = `DROP TABLE totals_v1; DROP TABLE texts_v1; DROP TABLE text_shares;
		DROP TABLE sightings; DROP TABLE findings; DROP TABLE listed;`

	// earlierOwner owns the findings that version 1 left unreported. No process has that name, so the next one adopts them.
	earlierOwner = "v1"
)

// migrate rewrites a file of version 1 in one transaction, and evicts nothing.
func (s *Store) migrate() error {
	renamed := false
	err := s.transact(false, func(tx *sql.Tx) error {
		if version, err := inspect(tx); err != nil || version == formatVersion {
			return err
		}
		if _, err := tx.Exec(beforeMigration + schema + carryTotals); err != nil {
			return err
		}
		var servers []string
		var server string
		err := scan(tx, "SELECT server FROM sightings UNION SELECT server FROM listed UNION SELECT server FROM decisions UNION SELECT server FROM lists", nil, []any{&server}, func() error {
			servers = append(servers, server)
			return nil
		})
		if err != nil {
			return err
		}
		w := newWriter(s, tx)
		for _, server := range servers {
			name := baseline.CurrentName(server)
			renamed = renamed || name != server
			if err := w.migrateServer(server, name); err != nil {
				return err
			}
		}
		w.migrateFacts()
		if err := w.finish(); err != nil {
			return err
		}
		_, err = tx.Exec(afterMigration + fmt.Sprintf("PRAGMA user_version = %d", formatVersion))
		return err
	})
	if err == nil && renamed {
		// This clears what version 1 left in free space. It needs room for a copy, and the baseline must open without that too.
		_, _ = s.db.Exec("VACUUM")
		s.emptyLog()
	}
	return err
}

// migrateFacts hides the keys in the names of the sessions' servers, which are all from the wire.
func (w *writer) migrateFacts() {
	const name = "sessions/1"
	var blob []byte
	var facts []mcp.Fact
	if !w.lookup(&blob, "SELECT value FROM blobs WHERE name = ?", name) || json.Unmarshal(blob, &facts) != nil {
		return
	}
	hidden := servername.NewCache()
	for i := range facts {
		facts[i].Server = hidden.Hide(facts[i].Server)
	}
	blob, w.err = json.Marshal(facts)
	w.exec("UPDATE blobs SET value = ? WHERE name = ?", blob, name)
}

func (w *writer) migrateServer(server, name string) error {
	sightings, sightingsErr := readVersionOne(w.tx, (*codec).sighting, "sightings", server)
	findings, findingsErr := readVersionOne(w.tx, (*codec).finding, "findings", server)
	served := Snapshots{}
	if err := errors.Join(sightingsErr, findingsErr, served.readServed(w.tx, "server = ?", []any{server})); err != nil {
		return err
	}
	sw := w.server(name)
	batch := baseline.Batch{Owner: earlierOwner}
	renamer := baseline.RenamerOf(server, name)
	for _, seen := range sightings {
		renamer.Rename(seen)
		batch.Records = append(batch.Records, seen)
		if at := served.Of(server).Served[seen.Pin]; at.After(seen.First) {
			batch.Records = append(batch.Records, &baseline.Serving{ToolKey: seen.ToolKey, Pin: seen.Pin, At: at})
		}
		var size int64
		w.lookup(&size, "INSERT OR IGNORE INTO texts SELECT pin, ?, zstd FROM texts_v1 WHERE pin = ? RETURNING length(zstd)", sw.id, seen.Pin)
		sw.chargeText(size)
	}
	for _, f := range findings {
		renamer.Rename(f)
		batch.Records = append(batch.Records, f)
	}
	var kind baseline.Kind
	var packed string
	err := scan(w.tx, "SELECT kind, CAST(entries AS TEXT) FROM listed WHERE server = ?", []any{server}, []any{&kind, &packed}, func() error {
		entries, err := renamedEntries(packed, renamer)
		batch.Records = append(batch.Records, &baseline.Listed{Kind: kind, Entries: entries})
		return err
	})
	if err == nil && sw.name != server {
		err = errors.Join(sw.renameRows("decisions", "seq", server, renamer), sw.renameRows("lists", "id", server, renamer))
	}
	sw.batch(&batch)
	return errors.Join(err, w.err)
}

func readVersionOne[T any](q querier, layout func(*codec, *T), table, server string) (records []*T, err error) {
	var packed string
	err = scan(q, "SELECT CAST(record AS TEXT) FROM "+table+" WHERE server = ? ORDER BY seq", []any{server}, []any{&packed}, func() error {
		record := new(T)
		records = append(records, record)
		return unpack(layout, packed, record)
	})
	return records, err
}

// renameRows moves a table's rows from an earlier name of the server.
func (w *serverWriter) renameRows(table, idColumn, earlier string, renamer *baseline.Renamer) error {
	var id int64
	var packed string
	rows := map[int64][]baseline.Entry{}
	err := scan(w.tx, "SELECT "+idColumn+", CAST(entries AS TEXT) FROM "+table+" WHERE server = ?", []any{earlier}, []any{&id, &packed}, func() (err error) {
		rows[id], err = renamedEntries(packed, renamer)
		return err
	})
	for id, entries := range rows {
		// Both spellings may have an empty list, and one of those is enough.
		w.exec("UPDATE OR IGNORE "+table+" SET server = ?, entries = ? WHERE "+idColumn+" = ?", w.name, pack((*codec).entries, &entries), id)
	}
	return err
}

func renamedEntries(packed string, renamer *baseline.Renamer) ([]baseline.Entry, error) {
	entries, err := unpackEntries(packed)
	renamer.Entries(entries)
	return entries, err
}
