package store

// totals is the one row that spares counting the tables.
type totals struct {
	identity, seq                                            int64
	sightings, servers, offers, textBytes, useBytes          int64
	textsRefused, listsEvicted, clientsFolded, offersEvicted int64
}

const totalColumns = "identity, seq, sightings, servers, offers, text_bytes, use_bytes, texts_refused, lists_evicted, clients_folded, offers_evicted"

func (t *totals) fields() []any {
	return []any{
		&t.identity, &t.seq, &t.sightings, &t.servers, &t.offers, &t.textBytes, &t.useBytes,
		&t.textsRefused, &t.listsEvicted, &t.clientsFolded, &t.offersEvicted,
	}
}

func readTotals(q querier) (totals, error) {
	var t totals
	err := q.QueryRow("SELECT " + totalColumns + " FROM totals").Scan(t.fields()...)
	return t, err
}

func (w *writer) saveTotals() {
	w.exec("UPDATE totals SET ("+totalColumns+") = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", w.fields()...)
}

// discards returns what the store's bounds have cost over the life of the file, in every process.
func (t *totals) discards() map[string]uint64 {
	return map[string]uint64{
		"text_not_kept": uint64(t.textsRefused), "uses_evicted": uint64(t.listsEvicted),
		"client_not_named": uint64(t.clientsFolded), "offer_evicted": uint64(t.offersEvicted),
	}
}
