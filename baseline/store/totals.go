package store

// totals is the one row that spares counting the tables.
type totals struct {
	seq, sightings, textBytes, useBytes       int64
	textsRefused, listsEvicted, clientsFolded int64
}

const totalColumns = "seq, sightings, text_bytes, use_bytes, texts_refused, lists_evicted, clients_folded"

func (t *totals) fields() []any {
	return []any{&t.seq, &t.sightings, &t.textBytes, &t.useBytes, &t.textsRefused, &t.listsEvicted, &t.clientsFolded}
}

func readTotals(q querier) (totals, error) {
	var t totals
	err := q.QueryRow("SELECT " + totalColumns + " FROM totals").Scan(t.fields()...)
	return t, err
}

func (w *writer) saveTotals() {
	w.exec("UPDATE totals SET ("+totalColumns+") = (?, ?, ?, ?, ?, ?, ?)", w.fields()...)
}

// Cursor returns the position after the last record written.
func (s *Store) Cursor() (int64, error) {
	t, err := readTotals(s.db)
	return t.seq, s.explain(err)
}

// Count returns the number of sightings.
func (s *Store) Count() (int, error) {
	t, err := readTotals(s.db)
	return int(t.sightings), s.explain(err)
}

// Stats holds totals over the life of the file, from every process.
type Stats struct {
	Discards map[string]uint64
}

// Stats returns what the store's bounds have cost.
func (s *Store) Stats() (Stats, error) {
	t, err := readTotals(s.db)
	if err != nil {
		return Stats{}, s.explain(err)
	}
	return Stats{Discards: map[string]uint64{
		"text_not_kept": uint64(t.textsRefused), "uses_evicted": uint64(t.listsEvicted), "client_not_named": uint64(t.clientsFolded),
	}}, nil
}
