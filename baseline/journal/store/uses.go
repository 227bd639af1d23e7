package store

import (
	"crypto/sha256"
	"database/sql"
	"slices"
	"strings"
	"time"
	"unsafe"

	"mcptap/baseline"
)

// OtherClients is the ClientHost of the use that sums a listing's clients past the bound.
const OtherClients = "(others)"

// useOverhead is what a row of uses is charged beyond its client's name.
const useOverhead = 128

func (w *serverWriter) use(u *baseline.Use) {
	list := w.list(u.Entries)
	if w.count(list, u.ClientName, u.ClientHost, u) {
		return
	}
	var clients int
	w.lookup(&clients, "SELECT count(*) FROM uses WHERE list = ?", list)
	name := u.ClientName
	host := u.ClientHost
	if clients >= w.store.limits.clients {
		w.clientsFolded++
		name = ""
		host = OtherClients
		if w.count(list, name, host, u) {
			return
		}
	}
	w.exec("INSERT INTO uses VALUES (?, ?, ?, ?, ?, ?, ?, ?)", list, name, host, u.SessionID, u.First.UnixMicro(), u.Last.UnixMicro(), u.Served, u.Called)
	w.useBytes += int64(len(name) + useOverhead)
}

// list returns the row that stands for some definitions, in whatever order they came.
func (w *serverWriter) list(given []baseline.Entry) (id int64) {
	// Most of a server's uses and offers share one slice of entries.
	key := sliceKey{unsafe.SliceData(given), len(given)}
	if known, ok := w.lists[key]; ok {
		return known
	}
	entries := slices.Clone(given)
	slices.SortFunc(entries, func(a, b baseline.Entry) int { return strings.Compare(a.Pin, b.Pin) })
	packed := pack((*codec).entries, &entries)
	digest := sha256.Sum256(packed)
	if !w.lookup(&id, "SELECT id FROM lists WHERE server = ? AND digest = ?", w.name, digest[:]) {
		w.lookup(&id, "INSERT INTO lists (server, digest, entries) VALUES (?, ?, ?) RETURNING id", w.name, digest[:], packed)
		w.useBytes += int64(len(packed))
	}
	w.lists[key] = id
	return id
}

type sliceKey struct {
	first  *baseline.Entry
	length int
}

// count adds a use to a client's row, and reports whether it has one.
func (w *writer) count(list int64, name, host string, u *baseline.Use) bool {
	return w.exec(`UPDATE uses SET session_id = iif(?3 >= last_at, ?1, session_id), first_at = min(first_at, ?2), last_at = max(last_at, ?3),
		served = served + ?4, called = called + ?5 WHERE list = ?6 AND client_name = ?7 AND client_host = ?8`,
		u.SessionID, u.First.UnixMicro(), u.Last.UnixMicro(), u.Served, u.Called, list, name, host) == 1
}

// listSizes gives the bytes that each list is charged, with its uses.
const listSizes = `WITH sizes AS (SELECT id, server, max(last_at) AS last_at, length(entries) + total(octet_length(client_name) + ?1) AS bytes
	FROM lists LEFT JOIN uses ON list = id GROUP BY id) `

// evictLists forgets the quarter of the lists that have the most newer bytes of their server above them, so that a noisy server loses its own.
func (w *writer) evictLists() {
	w.listsEvicted += w.exec(listSizes+`DELETE FROM lists WHERE id IN (SELECT id FROM
		(SELECT id, ntile(4) OVER (ORDER BY held DESC, last_at) AS quarter FROM
			(SELECT *, sum(bytes) OVER (PARTITION BY server ORDER BY last_at DESC, id DESC) AS held FROM sizes)) WHERE quarter = 1)`, useOverhead)
	w.dropListless()
}

// dropListless follows the deletion of lists.
func (w *writer) dropListless() {
	w.exec("DELETE FROM uses WHERE list NOT IN (SELECT id FROM lists)")
	w.offers -= w.exec("DELETE FROM offers WHERE list > 0 AND list NOT IN (SELECT id FROM lists)")
	w.lookup(&w.useBytes, listSizes+"SELECT CAST(total(bytes) AS INTEGER) FROM sizes", useOverhead)
}

// Uses returns who was served a server's definitions and who called them; uses of one listing are adjacent and share Entries.
func (s *Store) Uses(server string) ([]baseline.Use, error) {
	var uses []baseline.Use
	err := s.transact(true, func(tx *sql.Tx) error {
		var list, first, last int64
		var packed string
		lists := map[int64][]baseline.Entry{}
		err := scan(tx, "SELECT id, entries FROM lists WHERE server = ?", []any{server}, []any{&list, &packed}, func() (err error) {
			lists[list], err = unpackEntries(packed)
			return err
		})
		if err != nil {
			return err
		}
		var u baseline.Use
		return scan(tx, "SELECT * FROM uses WHERE list IN (SELECT id FROM lists WHERE server = ?) ORDER BY list", []any{server},
			[]any{&list, &u.ClientName, &u.ClientHost, &u.SessionID, &first, &last, &u.Served, &u.Called}, func() error {
				u.Entries = lists[list]
				u.First = fromMicros(first)
				u.Last = fromMicros(last)
				uses = append(uses, u)
				return nil
			})
	})
	return uses, s.explain(err)
}

// readServed fills in when each definition was last served.
func (all Snapshots) readServed(q querier, condition string, args []any) error {
	var server, packed string
	var last int64
	return scan(q, `SELECT server, CAST(entries AS TEXT), (SELECT coalesce(max(last_at), 0) FROM uses WHERE list = id AND served > 0)
		FROM lists WHERE `+condition,
		args, []any{&server, &packed, &last}, func() error {
			entries, err := unpackEntries(packed)
			if err != nil || last == 0 {
				return err
			}
			snapshot := all.Of(server)
			at := fromMicros(last)
			if snapshot.Served == nil {
				snapshot.Served = make(map[string]time.Time, len(entries))
			}
			for _, e := range entries {
				if at.After(snapshot.Served[e.Pin]) {
					snapshot.Served[e.Pin] = at
				}
			}
			return nil
		})
}
