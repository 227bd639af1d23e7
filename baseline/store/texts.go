package store

import "mcptap/baseline"

// One server may hold a fifth of the texts' bound, and a further tenth is set aside for servers that someone has reviewed.
const (
	serverShare     = 5
	reviewedReserve = 10
)

// texts charges each text to a server that has a sighting of it in the batch.
func (w *writer) texts(records *baseline.Records) {
	servers := make(map[string]string, len(records.Texts))
	for i := range records.Sightings {
		servers[records.Sightings[i].Pin] = records.Sightings[i].Server
	}
	shares := map[string]*share{}
	for pin, text := range records.Texts {
		if w.lookup(new(int), "SELECT 1 FROM texts WHERE pin = ?", pin) {
			continue
		}
		server := servers[pin]
		if shares[server] == nil {
			shares[server] = w.share(server)
		}
		w.text(pin, text, shares[server])
	}
	for server, s := range shares {
		w.exec("REPLACE INTO text_shares VALUES (?, ?)", server, s.held)
	}
}

// share is the bytes of text that a server holds, and the store's total past which it may add none.
type share struct{ held, ceiling int64 }

func (w *writer) share(server string) *share {
	s := &share{ceiling: w.store.limits.textBytes}
	w.lookup(&s.held, "SELECT bytes FROM text_shares WHERE server = ?", server)
	if w.lookup(new(int), "SELECT 1 FROM decisions WHERE server = ? LIMIT 1", server) {
		s.ceiling += s.ceiling / reviewedReserve
	}
	return s
}

// text refuses a text past either bound, rather than evict one that may be a reference's.
func (w *writer) text(pin, text string, s *share) {
	packed := w.store.packer.EncodeAll([]byte(text), make([]byte, 0, len(text)/2))
	size := int64(len(packed))
	if s.held+size > w.store.limits.textBytes/serverShare || w.textBytes+size > s.ceiling {
		w.textsRefused++
		return
	}
	w.exec("INSERT INTO texts VALUES (?, ?)", pin, packed)
	s.held += size
	w.textBytes += size
}
