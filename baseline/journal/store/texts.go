package store

import "mcptap/baseline"

// One server may hold a fifth of the texts' bound, and a further tenth is set aside for servers that someone has reviewed.
const (
	serverShare     = 5
	reviewedReserve = 10
)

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

// text refuses a text past either bound, rather than evict one that may be a reference's.
func (w *serverWriter) text(t *baseline.Text) {
	packed := w.store.packer.EncodeAll([]byte(t.Text), make([]byte, 0, len(t.Text)/2))
	size := int64(len(packed))
	limit := w.store.limits.textBytes
	ceiling := limit
	if w.textBytes+size > ceiling && w.lookup(new(int), "SELECT 1 FROM decisions WHERE server = ? LIMIT 1", w.name) {
		ceiling += limit / reviewedReserve
	}
	if w.ownTextBytes+size <= limit/serverShare && w.textBytes+size <= ceiling {
		w.chargeText(size * w.exec("INSERT OR IGNORE INTO texts VALUES (?, ?, ?)", t.Pin, w.id, packed))
	} else if !w.lookup(new(int), "SELECT 1 FROM texts WHERE pin = ?", t.Pin) {
		w.textsRefused++
	}
}

func (w *serverWriter) dropText(pin string) {
	var size int64
	w.lookup(&size, "DELETE FROM texts WHERE pin = ? AND server = ? RETURNING length(zstd)", pin, w.id)
	w.chargeText(-size)
}

func (w *serverWriter) chargeText(bytes int64) {
	w.ownTextBytes += bytes
	w.textBytes += bytes
}
