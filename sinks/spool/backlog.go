package spool

import (
	"database/sql"
	"maps"
	"slices"
	"time"
)

// Backlog is what waits for one sink.
type Backlog struct {
	// ID is the Destination of its queues.
	ID string `json:"id"`
	// Label is empty for a sink that only a release with format 1 has had.
	Label     string    `json:"target"`
	Events    int       `json:"events"`
	Pages     int       `json:"pages"`
	LastAdded time.Time `json:"last_added"`
}

// Backlogs returns those of every sink that events wait for.
func (s *Spool) Backlogs() (backlogs []Backlog, err error) {
	byID := map[string]Backlog{}
	err = s.transact(true, func(tx *sql.Tx) error {
		clear(byID)
		queues, err := values[string](tx, "SELECT name FROM queues WHERE pending > 0")
		for _, queue := range queues {
			b := byID[Destination(queue)]
			if err := s.addQueue(tx, &b, queue); err != nil {
				return err
			}
			byID[b.ID] = b
		}
		return err
	})
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		backlogs = append(backlogs, byID[id])
	}
	return backlogs, err
}

func (s *Spool) addQueue(tx *sql.Tx, b *Backlog, queue string) error {
	b.ID = Destination(queue)
	var events int
	var usedAt int64
	err := tx.QueryRow("SELECT pending, used_at, ifnull((SELECT label FROM labels WHERE queue = ?), '') FROM queues WHERE name = ?",
		b.ID, queue).Scan(&events, &usedAt, &b.Label)
	if err != nil {
		return err
	}
	b.Events += events
	if added := time.Unix(usedAt, 0).UTC(); added.After(b.LastAdded) {
		b.LastAdded = added
	}
	var r row
	const query = "SELECT rank, data FROM owed JOIN batches ON id = batch WHERE queue = ? AND rank >= 2"
	return each(tx, query, []any{queue}, []any{&r.rank, &r.data}, func() bool {
		b.Pages += len(s.pagedServers(r))
		return true
	})
}

// Move gives a backlog, in its order, to a Destination among this process's queues.
func (s *Spool) Move(id, destination string) error {
	return s.clear(id, func(tx *sql.Tx, queue string) error {
		heir := carrier(s.cfg.Queues, destination, environmentOf(queue))
		if queue == Express(queue) {
			heir = Express(heir)
		}
		_, err := tx.Exec("INSERT OR IGNORE INTO owed SELECT ?, batch, events FROM owed WHERE queue = ?", heir, queue)
		return err
	})
}

// Drop gives up a backlog.
func (s *Spool) Drop(id string) error {
	return s.clear(id, func(*sql.Tx, string) error { return nil })
}

// clear deletes each of a backlog's queues once before has seen it.
func (s *Spool) clear(id string, before func(tx *sql.Tx, queue string) error) error {
	return s.transact(false, func(tx *sql.Tx) error {
		queues, err := values[string](tx, "SELECT name FROM queues")
		for _, queue := range queues {
			if Destination(queue) != id {
				continue
			}
			if err := before(tx, queue); err != nil {
				return err
			}
			if err := forget(tx, queue); err != nil {
				return err
			}
		}
		return err
	})
}
