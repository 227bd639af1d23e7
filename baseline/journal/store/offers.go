package store

import (
	"slices"

	"mcptap/baseline"
)

// maxOffers bounds the pages that are read back of one session.
const maxOffers = 1000

func (w *serverWriter) offer(o *baseline.Offer) {
	var list int64
	if !o.Notice {
		list = w.list(o.Entries)
	}
	w.seq++
	row := []any{w.id, o.SessionID, o.Kind, list, w.seq, o.DeployVersion}
	if w.exec("INSERT OR IGNORE INTO offers VALUES (?, ?, ?, ?, ?, ?)", row...) == 1 {
		w.offers++
	} else {
		w.exec("REPLACE INTO offers VALUES (?, ?, ?, ?, ?, ?)", row...)
	}
}

// evictOffers forgets the quarter that have the most newer ones of their server above them, so that a busy server loses its own.
func (w *writer) evictOffers() {
	evicted := w.exec(`DELETE FROM offers WHERE seq IN (SELECT seq FROM
		(SELECT seq, row_number() OVER (PARTITION BY server ORDER BY seq DESC) AS newer FROM offers) ORDER BY newer DESC, seq LIMIT ?)`,
		w.offers/4+1)
	w.offersEvicted += evicted
	w.lookup(&w.offers, "SELECT count(*) FROM offers")
}

// Offers returns what a session was served, the oldest first.
func (s *Store) Offers(server, sessionID string) (offers []baseline.Offer, err error) {
	o := baseline.Offer{SessionID: sessionID}
	var packed string
	err = scan(s.db, `SELECT kind, deploy_version, list = 0, coalesce(CAST(entries AS TEXT), '') FROM offers LEFT JOIN lists ON lists.id = list
		WHERE offers.server = (SELECT id FROM servers WHERE name = ?) AND session_id = ? ORDER BY seq DESC LIMIT ?`,
		[]any{server, sessionID, maxOffers}, []any{&o.Kind, &o.DeployVersion, &o.Notice, &packed}, func() (err error) {
			o.Entries = nil
			if !o.Notice {
				o.Entries, err = unpackEntries(packed)
			}
			offers = append(offers, o)
			return err
		})
	slices.Reverse(offers)
	return offers, s.explain(err)
}
