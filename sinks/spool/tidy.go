package spool

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
)

const (
	// orphanDays is how long events wait for a sink that no process has any more. Changes and pages wait without end.
	orphanDays = 7
	// maxLabels is how many of the latest are kept.
	maxLabels = "1000"
	// A file that an outage grew past shrinkFrom is rewritten once it holds less than shrinkBelow.
	shrinkFrom, shrinkBelow = 16 << 20, 1 << 20
)

// Tidy labels this process's queues, clears up those that no running process has, and returns space that an outage took.
// It returns the number of events that wait in the latter.
func (s *Spool) Tidy() (stranded int, err error) {
	var queues, labelled []string
	err = s.transact(true, func(tx *sql.Tx) (err error) {
		queues, err = values[string](tx, "SELECT name FROM queues")
		if err == nil {
			labelled, err = values[string](tx, "SELECT queue FROM labels")
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	s.label(labelled)
	for _, name := range queues {
		if slices.Contains(s.cfg.Queues, name) || !filepath.IsLocal(name) {
			continue
		}
		waiting, err := s.settle(name)
		if err != nil {
			return stranded, err
		}
		stranded += waiting
	}
	return stranded, s.shrink()
}

// label may fail, as on a full disk, since a label only helps a person to tell backlogs apart.
func (s *Spool) label(labelled []string) {
	for queue, label := range s.cfg.Labels {
		if slices.Contains(labelled, queue) {
			continue
		}
		_ = s.transact(false, func(tx *sql.Tx) error {
			_, err := tx.Exec(`REPLACE INTO labels VALUES (?, ?);
				DELETE FROM labels WHERE rowid <= last_insert_rowid() - `+maxLabels, queue, label)
			return err
		})
	}
}

func (s *Spool) shrink() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if info, err := os.Stat(s.file()); err == nil && s.db != nil && info.Size() > shrinkFrom && s.Status().Bytes < shrinkBelow {
		_, err = s.db.Exec("VACUUM")
		return err
	}
	return nil
}

// orphaned reports whether no process has the queue, and if so clears away its lock files.
func (s *Spool) orphaned(name string) (orphan bool, err error) {
	err = s.exclusively(func() error {
		lock := flock.New(s.path(name + inUse))
		if orphan, err = lock.TryLock(); orphan {
			lock.Close()
			// A lock file that stays behind does no harm.
			_, _ = os.Remove(lock.Path()), os.Remove(s.path(name+leased))
		}
		return err
	})
	return orphan, err
}

// settle returns the number of events that still wait in a queue that no process has.
func (s *Spool) settle(queue string) (waiting int, err error) {
	if orphan, err := s.orphaned(queue); !orphan {
		return 0, err
	}
	var loss Loss
	err = s.transact(false, func(tx *sql.Tx) error {
		var usedAt int64
		err := tx.QueryRow("SELECT ifnull(max(pending), 0), ifnull(max(used_at), 0) FROM queues WHERE name = ?", queue).Scan(&waiting, &usedAt)
		switch {
		case err != nil:
			return err
		case waiting <= 0:
			return forget(tx, queue)
		case time.Since(time.Unix(usedAt, 0)) >= orphanDays*24*time.Hour:
			loss, err = s.expire(tx, queue)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	if loss.Count > 0 {
		s.cfg.OnLoss(loss)
	}
	return max(waiting-loss.Count, 0), nil
}

// forget deletes a queue with all that it holds. Its label stays, since another process may yet store events for that sink.
func forget(tx *sql.Tx, queue string) error {
	_, err := tx.Exec("DELETE FROM owed WHERE queue = ?1; DELETE FROM queues WHERE name = ?1", queue)
	return err
}

func (s *Spool) expire(tx *sql.Tx, queue string) (Loss, error) {
	const lesser = "FROM owed WHERE queue = ? AND (SELECT rank FROM batches WHERE id = batch) < 2"
	loss := Loss{Reason: "sink_removed", Detail: fmt.Sprintf("no process has had the sink %s for %d days; see mcptap spool list", Destination(queue), orphanDays)}
	var count int
	err := tx.QueryRow("SELECT ifnull(sum(events), 0), ifnull(max(NOT batch & 1), 0) "+lesser, queue).Scan(&count, &loss.Findings)
	if err != nil || count == 0 {
		return loss, err
	}
	if _, err := tx.Exec("DELETE "+lesser, queue); err != nil {
		return loss, err
	}
	err = s.notify(tx, queue, loss)
	loss.Count = count
	return loss, err
}
