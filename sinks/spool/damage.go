package spool

import (
	"database/sql"
	"errors"
	"fmt"
	"os"

	sqlite3 "modernc.org/sqlite/lib"
)

func showsDamage(err error) bool {
	switch sqliteCode(err) {
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT:
		return true
	}
	return errors.Is(err, sql.ErrNoRows)
}

// replace sets a damaged file aside and starts a new one with the batches that can still be read.
func (s *Spool) replace(cause error) error {
	if !s.isNamed() {
		return nil
	}
	s.disconnect()
	damaged := s.file() + ".damaged"
	if err := os.Rename(s.file(), damaged); err != nil {
		return errors.Join(cause, err)
	}
	_ = os.Remove(s.file() + "-journal")
	saved := 0
	err := s.open()
	if err == nil {
		err = s.commit(false, func(tx *sql.Tx) (err error) {
			saved, err = salvage(damaged, tx)
			return err
		})
	}
	if err != nil {
		saved = 0
	}
	s.cfg.OnLoss(Loss{Reason: "spool_damaged", Findings: true,
		Detail: fmt.Sprintf("the spool was damaged (%v) and is now %s; %d events were saved from it, and any others are lost", cause, damaged, saved)})
	return err
}

// salvage reads the damaged file's queues as far as they go, and each batch on its own.
func salvage(path string, tx *sql.Tx) (saved int, err error) {
	old, err := connect(path)
	if err != nil {
		return 0, err
	}
	defer old.Close()
	queues := map[int64][]string{}
	var queue string
	var id int64
	_ = each(old, "SELECT queue, batch FROM owed", nil, []any{&queue, &id}, func() bool {
		queues[id] = append(queues[id], queue)
		return true
	})
	for id, names := range queues {
		r, unreadable := readRow(old, id)
		if unreadable != nil {
			continue
		}
		if err := insert(tx, r, names); err != nil {
			return 0, err
		}
		saved += r.events
	}
	_, err = tx.Exec("UPDATE counter SET last = max(last, (SELECT ifnull(max(id), 0) / 2 * 2 FROM batches))")
	return saved, err
}
