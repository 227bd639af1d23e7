// Package spool keeps events on disk, in a queue for each sink, until that sink acknowledges them. Many processes may share one.
package spool

import (
	"database/sql"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/zstd"

	"mcptap/emitter"
)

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
	// Labels gives the place of each Destination among those, with no secret in it.
	Labels map[string]string
	// OnLoss hears of every event that leaves unacknowledged, and Report makes the event that says so. Neither may call the spool.
	OnLoss func(Loss)
	Report func(Loss) *emitter.Event
}

// Loss is a number of events given up, which is zero if unknown.
type Loss struct {
	Reason   string
	Count    int
	Findings bool
	Detail   string
	// Server is set for a loss of that server's pages.
	Server string
	// Foreign says that only other processes' sinks were owed the events. The spool tells those itself.
	Foreign bool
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
			if err := s.insertEntry(tx, e, &last); err != nil {
				return err
			}
		}
		_, err := tx.Exec("UPDATE counter SET last = ?", last)
		return err
	})
	return last + 1, err
}

// insertEntry moves last on to the even id of the entry's last run.
func (s *Spool) insertEntry(tx *sql.Tx, e Entry, last *int64) error {
	first := *last + 2
	for _, r := range e.Batch.rows {
		r.id += first
		*last = r.id &^ 1
		if r.rank >= Change {
			const query = "SELECT max(ifnull(max(place), -1) + 1, 0) FROM batches WHERE rank >= 2 AND server = ? AND rank = ?"
			if err := tx.QueryRow(query, r.server, r.rank).Scan(&r.place); err != nil {
				return err
			}
		}
		if err := insert(tx, r, e.Queues); err != nil {
			return err
		}
	}
	return nil
}
