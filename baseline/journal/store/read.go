package store

import (
	"database/sql"
	"errors"
	"slices"

	"mcptap/baseline"
	"mcptap/baseline/journal"
)

// Load returns a server's checkpoint, the records that were written after it, its decisions, and all of its twin's records.
func (s *Store) Load(server string) (batch baseline.Batch, err error) {
	err = s.transact(true, func(tx *sql.Tx) error {
		batch, err = load(tx, server)
		earlier, twinErr := twinRecords(tx, server)
		if len(earlier) > 0 {
			batch.Records = append(earlier, batch.Records...)
		}
		return errors.Join(err, twinErr)
	})
	return batch, s.explain(err)
}

func load(q querier, server string) (baseline.Batch, error) {
	batch := baseline.Batch{Server: server}
	var id, after int64
	var checkpoint sql.NullString
	// As text, the driver copies a record once rather than twice.
	err := q.QueryRow("SELECT id, revision, coalesce(seq, 0), CAST(records AS TEXT) FROM servers LEFT JOIN checkpoints ON server = id WHERE name = ?",
		server).Scan(&id, &batch.Revision, &after, &checkpoint)
	if err != nil {
		return batch, optional(err)
	}
	var reduced []baseline.Record
	if checkpoint.Valid {
		err = unpack((*codec).records, checkpoint.String, &reduced)
	}
	decisions, decisionsErr := decisionRecords(q, server)
	tail, tailErr := readRecords(q, "server = ? AND seq > ? ORDER BY seq", id, after)
	// The decisions come first, since no eviction takes a definition that has one.
	batch.Records = slices.Concat(decisions, reduced, tail)
	return batch, errors.Join(err, decisionsErr, tailErr)
}

// Whole returns every record of a server, apart from its texts, offers and uses.
func (s *Store) Whole(server string) (batch baseline.Batch, err error) {
	batch.Server = server
	err = s.transact(true, func(tx *sql.Tx) error {
		batch.Records, err = whole(tx, server)
		return err
	})
	return batch, s.explain(err)
}

func whole(q querier, server string) ([]baseline.Record, error) {
	decisions, decisionsErr := decisionRecords(q, server)
	records, err := readRecords(q, ofServer+" ORDER BY seq", server)
	return slices.Concat(decisions, records), errors.Join(decisionsErr, err)
}

// About returns the records that would go if a definition were evicted, apart from its text.
func (s *Store) About(server, toolKey, pin string) ([]baseline.Record, error) {
	records, err := readRecords(s.db, ofServer+" AND key >= ?2 AND key < ?2 || '~'", server, baseline.DefinitionKey(toolKey, pin))
	return records, s.explain(err)
}

const ofServer = "server = (SELECT id FROM servers WHERE name = ?1)"

func decisionRecords(q querier, server string) ([]baseline.Record, error) {
	decisions, err := readDecisions(q, "server = ?", server)
	records := make([]baseline.Record, len(decisions))
	for i := range decisions {
		records[i] = &decisions[i]
	}
	return records, err
}

func readRecords(q querier, condition string, args ...any) (records []baseline.Record, err error) {
	var packed string
	err = scan(q, "SELECT CAST(record AS TEXT) FROM records WHERE "+condition, args, []any{&packed}, func() error {
		record, err := unpackRecord(packed)
		records = append(records, record)
		return err
	})
	return records, err
}

// Servers returns the name of every server that has records.
func (s *Store) Servers() (names []string, err error) {
	var name string
	err = scan(s.db, "SELECT name FROM servers WHERE EXISTS (SELECT 1 FROM records WHERE server = id) ORDER BY name", nil, []any{&name}, func() error {
		names = append(names, name)
		return nil
	})
	return names, s.explain(err)
}

// Unreported returns the findings whose drift event is not known to be safe, by their owner and in the order written.
func (s *Store) Unreported() (map[string][]baseline.Finding, error) {
	byOwner := map[string][]baseline.Finding{}
	var owner, packed string
	err := scan(s.db, "SELECT owner, CAST(record AS TEXT) FROM records WHERE owner IS NOT NULL ORDER BY owner, seq", nil, []any{&owner, &packed}, func() error {
		record, err := unpackRecord(packed)
		if f, ok := record.(*baseline.Finding); ok {
			byOwner[owner] = append(byOwner[owner], *f)
		}
		return err
	})
	return byOwner, s.explain(err)
}

// Cursor is a place in one file's history. The zero value is before any.
type Cursor struct{ identity, seq int64 }

// Since returns what any process has changed after a cursor, and moves the cursor on.
func (s *Store) Since(cursor *Cursor) (journal.News, error) {
	t, err := readTotals(s.db)
	if err != nil {
		return journal.News{}, s.explain(err)
	}
	news := journal.News{Size: journal.Size{Sightings: int(t.sightings), Servers: int(t.servers)}, Discards: t.discards()}
	news.Replaced = t.identity != cursor.identity || t.seq < cursor.seq
	if !news.Replaced && t.seq > cursor.seq {
		news.Revisions = map[string]int64{}
		var name string
		var revision int64
		err = scan(s.db, "SELECT name, revision FROM servers WHERE revision > ?", []any{cursor.seq}, []any{&name, &revision}, func() error {
			news.Revisions[name] = revision
			return nil
		})
	}
	if err == nil {
		*cursor = Cursor{t.identity, t.seq}
	}
	return news, s.explain(err)
}
