package spool

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"mcptap/sinks"
)

const (
	// ParcelBytes is where a parcel stops taking batches.
	ParcelBytes = 2 << 20
	// parcelRows keeps an acknowledgement within the journal's reserve.
	parcelRows = 128
	// maxRow is far above any batch, and stops a damaged length from taking the memory.
	maxRow = 256 << 20
	// leaseTime is longer than a request may take.
	leaseTime = sinks.RequestTimeout + 15*time.Second

	leased = ".lease"
	inUse  = ".use"
)

// ErrLeased means that another process is sending from the queue.
var ErrLeased = errors.New("another process is sending them")

// Lease is the sole right to send from a queue. It is a file lock, so it ends the moment that its process does.
type Lease struct {
	spool *Spool
	queue string
	lock  *flock.Flock
}

// Parcel is the front of a queue.
type Parcel struct {
	Events []sinks.Event
	ids    []int64
}

// Lease returns nil if the queue is empty.
func (s *Spool) Lease(queue string) (*Lease, error) {
	if err := s.transact(true, func(*sql.Tx) error { return nil }); err != nil {
		return nil, err
	}
	if status := s.Status(); status.Queues[queue].Head > status.Last {
		return nil, nil
	}
	lock := flock.New(s.path(queue + leased))
	switch got, err := lock.TryLock(); {
	case err != nil:
		return nil, err
	case !s.mayProceed(queue, got):
		return nil, ErrLeased
	}
	return &Lease{s, queue, lock}, nil
}

// stall is a queue's head, and since when another process has held the lease without moving it.
type stall struct {
	head    int64
	since   time.Time
	expired bool
}

// mayProceed ends the lease of a process that is suspended, and overlooks its lock until that is free again.
func (s *Spool) mayProceed(queue string, locked bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.stalls[queue]
	switch head := s.Status().Queues[queue].Head; {
	case locked:
		delete(s.stalls, queue)
	case seen.expired, seen.head == head && time.Since(seen.since) > leaseTime:
		s.stalls[queue] = stall{expired: true}
		return true
	case seen.head != head:
		s.stalls[queue] = stall{head: head, since: time.Now()}
	}
	return locked
}

// Release lets other processes send.
func (l *Lease) Release() { l.lock.Close() }

// Read returns the oldest events, in the order appended.
// It returns previous itself while that is still at the front, so that the caller can go on where it stopped.
func (l *Lease) Read(previous *Parcel) (*Parcel, error) {
	var p *Parcel
	var rows []row
	err := l.spool.transact(true, func(tx *sql.Tx) error {
		ids, err := l.front(tx)
		if err != nil {
			return err
		}
		if previous != nil && len(previous.ids) > 0 && len(ids) >= len(previous.ids) && slices.Equal(ids[:len(previous.ids)], previous.ids) {
			p = previous
			return nil
		}
		p, rows = &Parcel{ids: ids}, make([]row, len(ids))
		for i, id := range ids {
			// A batch that has gone missing has no data, and is reported with the others that cannot be read.
			if rows[i], err = readRow(tx, id); err != nil && !errors.Is(err, sql.ErrNoRows) {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var halves [2][]byte
	for i, r := range rows {
		halves[r.id&1] = l.spool.decompress(r)
		if i+1 == len(rows) || rows[i+1].id/2 != r.id/2 {
			p.Events, halves = merge(p.Events, halves[0], halves[1]), [2][]byte{}
		}
	}
	return p, nil
}

func (s *Spool) decompress(r row) []byte {
	lines, err := s.decoder.DecodeAll(r.data, nil)
	if err != nil || len(lines) == 0 {
		s.cfg.OnLoss(Loss{Reason: "spool_damaged", Count: r.events, Findings: r.id&1 == 0,
			Detail: fmt.Sprintf("a batch in %s fails its checksum", s.file())})
		return nil
	}
	return lines
}

// front never parts the two halves of a run.
func (l *Lease) front(tx *sql.Tx) (ids []int64, err error) {
	const query = "SELECT batch, ifnull(size, 0) FROM owed LEFT JOIN batches ON id = batch WHERE queue = ? ORDER BY batch"
	var id int64
	var size, total int
	err = each(tx, query, []any{l.queue}, []any{&id, &size}, func() bool {
		full := total >= ParcelBytes || len(ids) >= parcelRows
		if full && id/2 != ids[len(ids)-1]/2 {
			return false
		}
		ids = append(ids, id)
		total += size
		return true
	})
	return ids, err
}

// Acknowledge takes the parcel off the queue.
func (l *Lease) Acknowledge(p *Parcel) error {
	return l.spool.transact(false, func(tx *sql.Tx) error {
		for _, id := range p.ids {
			if _, err := tx.Exec("DELETE FROM owed WHERE queue = ? AND batch = ?", l.queue, id); err != nil {
				return err
			}
		}
		return nil
	})
}
