// Package spool keeps events on disk, in a queue for each sink, until that sink acknowledges them. Many processes may share one.
package spool

import (
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/zstd"
)

// passingBytes is how far a working sink's events may take the spool past its limit.
const passingBytes = 1 << 20

var (
	// ErrFull is Append's refusal to go further past the limit.
	ErrFull = errors.New("it has reached --spool-limit")
	// ErrDiskFull means that the file cannot grow.
	ErrDiskFull = errors.New("the disk is full; free some space, or lower --spool-limit")
	// ErrNewer means that the file is left as it is.
	ErrNewer = errors.New("a newer mcptap wrote it")
)

// Config describes one process's use of a spool.
type Config struct {
	Dir   string
	Limit int
	// Queues are those of this process's sinks, from QueueName.
	Queues []string
	// OnLoss hears of every event that leaves unacknowledged. It must not call the spool.
	OnLoss func(Loss)
}

// Loss is a number of events given up, which is zero if unknown.
type Loss struct {
	Reason   string
	Count    int
	Findings bool
	Detail   string
}

// Status is the spool as of this process's latest use of it.
type Status struct {
	Bytes int
	// Last is at least the id of every batch so far.
	Last   int64
	Queues map[string]Queue
}

// Queue is what one sink is owed. Head is its oldest batch, and above Status.Last if there is none.
type Queue struct {
	Pending uint64
	Head    int64
}

// Spool is safe for concurrent use, except that one goroutine appends.
type Spool struct {
	cfg     Config
	status  atomic.Pointer[Status]
	encoder *zstd.Encoder
	decoder *zstd.Decoder

	mu     sync.Mutex
	db     *sql.DB
	opened fs.FileInfo
	inUse  []*flock.Flock
	stalls map[string]stall
	closed bool
}

// QueueName names the queue of a kind of sink at a target, for one environment's events or, with none, for the rest.
func QueueName(kind, environment, target string) string {
	short := func(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }
	if environment != "" {
		kind += "." + short(environment)
	}
	return kind + "-" + short(target)
}

// New touches no file: every method opens the spool if it must, so a fault lasts no longer than its cause.
func New(cfg Config) (*Spool, error) {
	s := &Spool{cfg: cfg, stalls: map[string]stall{}}
	s.status.Store(&Status{})
	var encoderErr, decoderErr error
	s.encoder, encoderErr = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(256<<10), zstd.WithLowerEncoderMem(true))
	s.decoder, decoderErr = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxRow))
	return s, errors.Join(encoderErr, decoderErr)
}

// Status does not block.
func (s *Spool) Status() *Status { return s.status.Load() }

// Close leaves what is owed for the next process.
func (s *Spool) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disconnect()
	s.closed = true
}

const usedBytes = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"

func (s *Spool) readStatus(tx *sql.Tx) (*Status, error) {
	status := &Status{Queues: map[string]Queue{}}
	if err := tx.QueryRow("SELECT ("+usedBytes+"), last + 1 FROM counter").Scan(&status.Bytes, &status.Last); err != nil {
		return nil, err
	}
	for _, name := range s.cfg.Queues {
		var q Queue
		err := tx.QueryRow(`SELECT ifnull((SELECT max(pending, 0) FROM queues WHERE name = ?1), 0),
			ifnull((SELECT min(batch) FROM owed WHERE queue = ?1), ?2)`, name, status.Last+1).Scan(&q.Pending, &q.Head)
		if err != nil {
			return nil, err
		}
		status.Queues[name] = q
	}
	return status, nil
}

// Entry is a batch and the queues that it goes to.
type Entry struct {
	Batch  *Batch
	Queues []string
}

// Append stores the entries durably, and returns an id that none of them is above.
// With evict, a spool over its limit takes them all the same, and the caller calls Trim.
func (s *Spool) Append(entries []Entry, evict bool) (last int64, err error) {
	for _, e := range entries {
		e.Batch.compress(s.encoder)
	}
	err = s.transact(false, func(tx *sql.Tx) error {
		s.reserveJournal()
		var used int
		if err := tx.QueryRow("SELECT ("+usedBytes+"), last FROM counter").Scan(&used, &last); err != nil {
			return err
		}
		if used > s.cfg.Limit && !evict {
			return ErrFull
		}
		for _, e := range entries {
			last += 2
			for _, r := range e.Batch.rows {
				r.id += last
				if err := insert(tx, r, e.Queues); err != nil {
					return err
				}
			}
		}
		_, err := tx.Exec("UPDATE counter SET last = ?", last)
		return err
	})
	return last + 1, err
}

// Trim brings the spool back under its limit, giving up the oldest events of the lowest rank.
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
	_, err = s.evict(s.cfg.Limit+spared, Page, below, Loss{Reason: "spool_full", Detail: "the spool reached --spool-limit"})
	return err
}

// Shed gives up some routine events to make room on a full disk, and reports whether there were any.
func (s *Spool) Shed() (bool, error) {
	const step = 64 << 10
	return s.evict(s.Status().Bytes-step, Routine, math.MaxInt64, Loss{Reason: "disk_full", Detail: "the spool's disk is full"})
}

func (s *Spool) evict(target int, highest Rank, below int64, loss Loss) (bool, error) {
	err := s.transact(false, func(tx *sql.Tx) error {
		loss.Count, loss.Findings = 0, false
		for {
			var r row
			err := tx.QueryRow("SELECT id, rank, events FROM batches WHERE rank <= ? AND id < ? AND ("+usedBytes+") > ? ORDER BY rank, id LIMIT 1",
				highest, below, target).Scan(&r.id, &r.rank, &r.events)
			if errors.Is(err, sql.ErrNoRows) {
				return nil
			}
			if err == nil {
				err = discard(tx, r.id)
			}
			if err != nil {
				return err
			}
			loss.Count, loss.Findings = loss.Count+r.events, loss.Findings || r.rank > Routine
		}
	})
	if err != nil || loss.Count == 0 {
		return false, err
	}
	s.cfg.OnLoss(loss)
	return true, nil
}

func discard(tx *sql.Tx, id int64) error {
	_, err := tx.Exec("DELETE FROM owed WHERE batch = ?1; DELETE FROM batches WHERE id = ?1", id)
	return err
}
