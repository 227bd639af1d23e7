package store

import (
	"database/sql"
	"slices"

	"mcptap/baseline"
	"mcptap/baseline/journal"
	"mcptap/baseline/track"
)

// serverWriter writes one server's records within a transaction.
type serverWriter struct {
	*writer
	name                             string
	id, revision, tail, ownTextBytes int64
	// twin is empty unless the store has records of one.
	twin  string
	lists map[sliceKey]int64
	// decided holds the DefinitionKey of each definition that has a decision, and is nil until an eviction needs it.
	decided map[string]bool
}

func (w *writer) server(name string) *serverWriter {
	sw := &serverWriter{writer: w, name: name, lists: map[sliceKey]int64{}}
	columns := []any{&sw.id, &sw.revision, &sw.tail, &sw.ownTextBytes}
	if !w.lookupRow(columns, "SELECT id, revision, tail, text_bytes FROM servers WHERE name = ?", name) {
		w.lookup(&sw.id, "INSERT INTO servers (name, hidden_name) VALUES (?, ?) RETURNING id", name, hiddenName(name))
	}
	if w.err == nil {
		sw.twin, w.err = twinOf(w.tx, name)
	}
	return sw
}

func (w *serverWriter) batch(b *baseline.Batch) {
	var decisions []*baseline.Decision
	retracted := map[string]bool{}
	others := make([]baseline.Record, 0, len(b.Records))
	for _, record := range b.Records {
		switch r := record.(type) {
		case *baseline.Decision:
			decisions = append(decisions, r)
		case *baseline.Retraction:
			retracted[r.Record.Key()] = true
		case *baseline.Removal:
			w.remove()
			decisions = nil
			others = others[:0]
		default:
			others = append(others, record)
		}
	}
	w.decide(decisions)
	records, keys := journal.Latest(others)
	for i, record := range records {
		w.record(record, keys[i], b.Owner)
	}
	if len(retracted) > 0 {
		w.retract(retracted)
	}
	if slices.ContainsFunc(b.Records, revises) {
		w.checkpointIfDue()
		w.seq++
		w.revision = w.seq
		w.exec("UPDATE servers SET revision = ?, tail = ?, text_bytes = ? WHERE id = ?", w.revision, w.tail, w.ownTextBytes, w.id)
		w.reviseTwin()
	}
}

func (w *serverWriter) record(record baseline.Record, key, owner string) {
	switch r := record.(type) {
	case *baseline.Text:
		w.text(r)
	case *baseline.Offer:
		w.offer(r)
	case *baseline.Use:
		w.use(r)
	case *baseline.Sighting:
		w.sighting(r, key)
	case *baseline.Eviction:
		w.evict(r, key)
	case *baseline.Finding:
		w.replace(r, key, sql.NullString{String: owner, Valid: !r.Reported})
	case *baseline.Address:
		if w.insert(r, key) {
			w.servers++
		} else {
			w.replace(r, key, sql.NullString{})
		}
	default:
		w.replace(r, key, sql.NullString{})
	}
}

// insert reports whether the key was new.
func (w *serverWriter) insert(record baseline.Record, key string) bool {
	w.seq++
	w.tail++
	return w.exec("INSERT OR IGNORE INTO records VALUES (?, ?, ?, NULL, ?)", w.seq, w.id, key, packRecord(record)) == 1
}

func (w *serverWriter) replace(record baseline.Record, key string, owner sql.NullString) {
	w.seq++
	w.tail++
	w.exec("REPLACE INTO records VALUES (?, ?, ?, ?, ?)", w.seq, w.id, key, owner, packRecord(record))
}

// sighting keeps the earlier of two that say the same. It writes that again, since the checkpoint may have left it out.
func (w *serverWriter) sighting(seen *baseline.Sighting, key string) {
	if w.insert(seen, key) {
		w.sightings++
		return
	}
	var packed string
	if !w.lookup(&packed, "SELECT record FROM records WHERE server = ? AND key = ?", w.id, key) {
		return
	}
	var held baseline.Record
	held, w.err = unpackRecord(packed)
	if twin, ok := held.(*baseline.Sighting); ok && twin.Earlier(seen) {
		seen = twin
	}
	w.replace(seen, key, sql.NullString{})
}

// deleteKeys deletes the server's records whose key has a prefix, but for unreported findings, and returns their number.
func (w *serverWriter) deleteKeys(prefix string) int64 {
	return w.exec("DELETE FROM records WHERE server = ?1 AND key >= ?2 AND key < ?2 || '~' AND owner IS NULL", w.id, prefix)
}

// evict leaves a definition that someone has decided on meanwhile.
func (w *serverWriter) evict(e *baseline.Eviction, key string) {
	if w.decided == nil {
		w.decided = definitionKeys(w.decisions("server = ?", w.name))
	}
	about := baseline.DefinitionKey(e.ToolKey, e.Pin)
	if w.decided[about] {
		return
	}
	w.sightings -= w.deleteKeys(baseline.SightingsKey(e.ToolKey, e.Pin))
	w.deleteKeys(about)
	w.dropText(e.Pin)
	// The record stays until the next checkpoint, since the present one may hold the definition.
	w.insert(e, key)
}

func (w *serverWriter) retract(keys map[string]bool) {
	for key := range keys {
		w.sightings -= w.exec("DELETE FROM records WHERE server = ? AND key = ?", w.id, key)
	}
	w.retractDecisions(keys)
	w.exec("DELETE FROM checkpoints WHERE server = ?", w.id)
	w.lookup(&w.tail, "SELECT count(*) FROM records WHERE server = ?", w.id)
}

// remove keeps the server's row, by whose revision other processes learn of the removal.
func (w *serverWriter) remove() {
	w.sightings -= w.exec("DELETE FROM records WHERE server = ? AND "+hasTag, w.id, tagByte(tagSighting))
	w.servers -= w.exec("DELETE FROM records WHERE server = ? AND "+hasTag, w.id, tagByte(tagAddress))
	w.exec("DELETE FROM records WHERE server = ?", w.id)
	w.exec("DELETE FROM checkpoints WHERE server = ?", w.id)
	w.exec("DELETE FROM decisions WHERE server = ?", w.name)
	w.exec("DELETE FROM texts WHERE server = ?", w.id)
	w.offers -= w.exec("DELETE FROM offers WHERE server = ?", w.id)
	w.exec("DELETE FROM lists WHERE server = ?", w.name)
	w.dropListless()
	w.chargeText(-w.ownTextBytes)
	w.tail = 0
}

const hasTag = "substr(record, 1, 1) = ?"

func tagByte(tag int64) []byte { return pack(func(c *codec, tag *int64) { c.tag(*tag) }, &tag) }

// checkpointIfDue keeps loading quick. A large checkpoint waits for a longer tail, which keeps the writing linear.
func (w *serverWriter) checkpointIfDue() {
	const bytesPerRecord = 2048
	if w.tail < w.store.limits.tail {
		return
	}
	var size int64
	w.lookup(&size, "SELECT length(records) FROM checkpoints WHERE server = ?", w.id)
	if w.err != nil || w.tail < size/bytesPerRecord {
		return
	}
	var loaded baseline.Batch
	loaded, w.err = load(w.tx, w.name)
	reduced := track.Checkpoint(loaded.Records)
	w.exec("DELETE FROM records WHERE server = ?1 AND seq > coalesce((SELECT seq FROM checkpoints WHERE server = ?1), 0) AND "+
		"substr(record, 1, 1) = ?2", w.id, tagByte(tagEviction))
	w.exec("REPLACE INTO checkpoints VALUES (?, ?, ?)", w.id, w.seq, pack((*codec).records, &reduced))
	w.tail = 0
}
