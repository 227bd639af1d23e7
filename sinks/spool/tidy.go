package spool

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	// orphanDays is how long events wait for a kind of sink that no process has any more.
	orphanDays = 7
	// A file that an outage grew past shrinkFrom is rewritten once it holds less than shrinkBelow.
	shrinkFrom, shrinkBelow = 16 << 20, 1 << 20
)

// Tidy settles the queues that no running process has, and returns space that an outage took.
// A queue of the same kind as one of ours is that sink at its old address, and ours takes over its events.
func (s *Spool) Tidy() (adopted uint64, err error) {
	var others []string
	err = s.transact(true, func(tx *sql.Tx) error {
		var name string
		others = nil
		return each(tx, "SELECT name FROM queues", nil, []any{&name}, func() bool {
			if !slices.Contains(s.cfg.Queues, name) && filepath.IsLocal(name) {
				others = append(others, name)
			}
			return true
		})
	})
	if err != nil {
		return 0, err
	}
	for _, name := range others {
		n, err := s.settle(name)
		if adopted += uint64(n); err != nil {
			return adopted, err
		}
	}
	return adopted, s.shrink()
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

// roleOf is a queue's kind and environment, which outlast a change of target.
func roleOf(queue string) string {
	role, _, _ := strings.Cut(queue, "-")
	return role
}

func kindOf(queue string) string {
	kind, _, _ := strings.Cut(roleOf(queue), ".")
	return kind
}

// heir finds our queue for the same environment, or else the one for all others, and is negative without such a sink.
func (s *Spool) heir(queue string) int {
	find := func(role string) int {
		return slices.IndexFunc(s.cfg.Queues, func(ours string) bool { return roleOf(ours) == role })
	}
	if same := find(roleOf(queue)); same >= 0 {
		return same
	}
	return find(kindOf(queue))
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

func (s *Spool) settle(name string) (adopted int, err error) {
	if orphan, err := s.orphaned(name); !orphan {
		return 0, err
	}
	heir := s.heir(name)
	loss := Loss{Reason: "sink_removed", Detail: fmt.Sprintf("no process has had a %s sink for %d days", kindOf(name), orphanDays)}
	err = s.transact(false, func(tx *sql.Tx) error {
		var pending int
		var usedAt int64
		err := tx.QueryRow("SELECT ifnull(max(pending), 0), ifnull(max(used_at), 0) FROM queues WHERE name = ?", name).Scan(&pending, &usedAt)
		switch {
		case err != nil:
		case heir >= 0:
			adopted = pending
			_, err = tx.Exec("INSERT OR IGNORE INTO owed SELECT ?, batch, events FROM owed WHERE queue = ?", s.cfg.Queues[heir], name)
		case pending > 0 && time.Since(time.Unix(usedAt, 0)) < orphanDays*24*time.Hour:
			return nil
		default:
			loss.Count = pending
			err = tx.QueryRow("SELECT EXISTS (SELECT 1 FROM owed WHERE queue = ? AND NOT batch & 1)", name).Scan(&loss.Findings)
		}
		if err == nil {
			_, err = tx.Exec("DELETE FROM owed WHERE queue = ?1; DELETE FROM queues WHERE name = ?1", name)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	if loss.Count > 0 {
		s.cfg.OnLoss(loss)
	}
	return adopted, nil
}
