package spool

import (
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
)

const (
	// passingBytes is how far a working sink's events may take the spool past its limit.
	passingBytes = 1 << 20

	// fairShare is how many changes, and how many pages, a server keeps while another has more.
	fairShare = 20

	// A notice is a loss event that the spool puts in a queue itself. These places make it the last thing to be evicted.
	namedNotice    = -1
	namelessNotice = -2
)

// Each of these finds the next row to evict among those below an id.
const (
	oldestRoutine = "SELECT id, place FROM batches WHERE rank = 0 AND id < ? ORDER BY id LIMIT 1"
	oldestFinding = "SELECT id, place FROM batches WHERE rank = 1 AND id < ? ORDER BY id LIMIT 1"
)

// noisiest finds a row of the server that has most of a rank, down to a place.
func noisiest(rank Rank, lowestPlace int) string {
	return fmt.Sprintf("SELECT id, place FROM batches INDEXED BY by_place WHERE rank >= 2 AND rank = %d AND place >= %d AND id < ? "+
		"ORDER BY place DESC, id LIMIT 1", rank, lowestPlace)
}

// Trim brings the spool back under its limit.
// Batches from the id passing on are about to reach a sink that works, so the newest passingBytes of them stay and do not count.
func (s *Spool) Trim(passing int64) error {
	if s.Status().Bytes <= s.cfg.Limit {
		return nil
	}
	below, spared := int64(math.MaxInt64), 0
	err := s.transact(true, func(tx *sql.Tx) error {
		var id int64
		var size int
		return each(tx, "SELECT id, length(data) FROM batches WHERE id >= ? ORDER BY id DESC", []any{passing}, []any{&id, &size}, func() bool {
			below, spared = id, spared+size
			return spared < passingBytes
		})
	})
	if err != nil {
		return err
	}
	cause := Loss{Reason: "spool_full", Detail: "the spool reached --spool-limit"}
	_, err = s.evict(cause, s.cfg.Limit+spared, below, oldestRoutine, oldestFinding,
		noisiest(Change, fairShare), noisiest(Page, fairShare), noisiest(Change, namedNotice), noisiest(Page, namedNotice))
	return err
}

// Shed gives up some routine events to make room on a full disk, and reports whether there were any.
func (s *Spool) Shed() (bool, error) {
	const step = 64 << 10
	return s.evict(Loss{Reason: "disk_full", Detail: "the spool's disk is full"}, s.Status().Bytes-step, math.MaxInt64, oldestRoutine)
}

// eviction is one transaction that gives up rows.
type eviction struct {
	*Spool
	tx *sql.Tx
	// own sums what this process's sinks lose, and foreign what only others do.
	own, foreign Loss
}

// evict takes the rows that each query finds in turn, until the spool has no more than target bytes.
func (s *Spool) evict(cause Loss, target int, below int64, queries ...string) (evicted bool, err error) {
	var e eviction
	err = s.transact(false, func(tx *sql.Tx) error {
		e = eviction{Spool: s, tx: tx, own: cause, foreign: cause}
		e.foreign.Foreign = true
		for _, query := range queries {
			if err := e.takeAll(query, target, below); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	for _, loss := range []Loss{e.own, e.foreign} {
		if loss.Count > 0 {
			s.cfg.OnLoss(loss)
			evicted = true
		}
	}
	return evicted, nil
}

func (e *eviction) takeAll(query string, target int, below int64) error {
	for {
		var used, place int
		if err := e.tx.QueryRow(usedBytes).Scan(&used); err != nil || used <= target {
			return err
		}
		var id int64
		err := e.tx.QueryRow(query, below).Scan(&id, &place)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		if err == nil {
			err = e.take(id, place)
		}
		if err != nil {
			return err
		}
	}
}

// take leaves its notices in the same transaction, so that no crash can come between a lost page and the report of it.
func (e *eviction) take(id int64, place int) error {
	r, rowErr := readRow(e.tx, id)
	queues, queuesErr := values[string](e.tx, "SELECT queue FROM owed WHERE batch = ?", id)
	_, err := e.tx.Exec("DELETE FROM owed WHERE batch = ?1; DELETE FROM batches WHERE id = ?1", id)
	if err := errors.Join(rowErr, queuesErr, err); err != nil {
		return err
	}
	nameless := Loss{Reason: e.own.Reason, Detail: e.own.Detail, Findings: r.rank > Routine}
	sum := &e.foreign
	for _, queue := range queues {
		isOwn := slices.Contains(e.cfg.Queues, queue)
		if isOwn {
			sum = &e.own
		}
		notices := e.namedNotices(r, nameless)
		if place == namedNotice || len(notices) == 0 && !isOwn {
			notices = []Loss{nameless}
		}
		for _, notice := range notices {
			if err := e.notify(e.tx, queue, notice); err != nil {
				return err
			}
		}
	}
	sum.Count += r.events
	sum.Findings = sum.Findings || nameless.Findings
	return nil
}

func (e *eviction) namedNotices(r row, loss Loss) (notices []Loss) {
	for _, server := range e.pagedServers(r) {
		loss.Server = server
		notices = append(notices, loss)
	}
	return notices
}

// pagedServers returns the server of each page in a row.
func (s *Spool) pagedServers(r row) (servers []string) {
	if r.rank < Change {
		return nil
	}
	// A row that fails its checksum is still counted by whoever takes it.
	lines, _ := s.decoder.DecodeAll(r.data, nil)
	for _, event := range merge(nil, lines, nil) {
		if event.IsPage() {
			servers = append(servers, string(event.Server()))
		}
	}
	return servers
}

// notify tells a queue's sink of a loss, unless a notice for that server waits there already.
func (s *Spool) notify(tx *sql.Tx, queue string, loss Loss) error {
	event := s.cfg.Report(loss)
	r := row{rank: RankOf(event), server: loss.Server, place: namedNotice}
	if loss.Server == "" {
		r.place = namelessNotice
	}
	queue = Express(Destination(queue))
	var waits bool
	err := tx.QueryRow(`SELECT EXISTS (SELECT 1 FROM batches INDEXED BY by_server CROSS JOIN owed ON batch = id
		WHERE rank >= 2 AND server = ? AND rank = ? AND place = ? AND queue = ?)`, r.server, r.rank, r.place, queue).Scan(&waits)
	if err != nil || waits {
		return err
	}
	if err := tx.QueryRow("UPDATE counter SET last = last + 2 RETURNING last").Scan(&r.id); err != nil {
		return err
	}
	r.add(event.AppendFlat(nil))
	r.size = len(r.data)
	r.data = s.encoder.EncodeAll(r.data, nil)
	return insert(tx, r, []string{queue})
}
