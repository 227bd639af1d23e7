// Package store keeps a journal in an SQLite file that many processes share.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"mcptap/baseline/journal"
)

// Errors that callers may act on.
var (
	ErrDamaged = errors.New("it is damaged or is no baseline; move it aside and import an exported baseline")
	ErrNewer   = errors.New("a newer mcptap wrote it; upgrade this one")
	ErrLost    = errors.New("it is missing or empty where a baseline has been; import an exported baseline, or delete " +
		MarkName + " and any empty " + FileName + " to start afresh")
)

// Store is an open file, safe for concurrent use; reads never wait for writes.
type Store struct {
	db   *sql.DB
	path string
	// unwritable says why the file is open only for reading, if it is.
	unwritable error
	// refused is set once SQLite has said that it fell back to reading, which it does only at the first write.
	refused atomic.Bool
	limits  limits
	packer  *zstd.Encoder
	opener  *zstd.Decoder
}

// limits bounds what the number of sightings does not.
type limits struct {
	textBytes, useBytes, offers int64
	clients, blobBytes          int
	// tail is the number of records after which a server gets a new checkpoint.
	tail int64
}

func defaultLimits() limits {
	return limits{textBytes: 1 << 30, useBytes: 256 << 20, offers: 200_000, clients: 256, blobBytes: 64 << 20, tail: 4096}
}

// querier is a database or a transaction.
type querier interface {
	Query(query string, args ...any) (*sql.Rows, error)
	QueryRow(query string, args ...any) *sql.Row
}

// Close releases the file.
func (s *Store) Close() error {
	s.opener.Close()
	return s.explain(s.db.Close())
}

func (s *Store) transact(readOnly bool, work func(*sql.Tx) error) error {
	if !readOnly && s.unwritable != nil {
		return s.unwritable
	}
	tx, err := s.db.BeginTx(context.Background(), &sql.TxOptions{ReadOnly: readOnly})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // It does nothing after a commit.
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// explain names the file, and turns SQLite's codes into this package's errors.
func (s *Store) explain(err error) error {
	if err == nil {
		return nil
	}
	if cause, ok := errors.AsType[*sqlite.Error](err); ok {
		switch cause.Code() & 0xff {
		case sqlite3.SQLITE_BUSY:
			err = journal.ErrBusy
		case sqlite3.SQLITE_READONLY:
			s.refused.Store(true)
		case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
			err = ErrDamaged
		}
	}
	return fmt.Errorf("%s: %w", s.path, err)
}

// LoadBlob returns what SaveBlob last stored under a name, or nil.
func (s *Store) LoadBlob(name string) ([]byte, error) {
	var value []byte
	err := s.db.QueryRow("SELECT value FROM blobs WHERE name = ?", name).Scan(&value)
	return value, s.explain(optional(err))
}

// SaveBlob stores a small piece of state that belongs with the records, such as a cursor.
func (s *Store) SaveBlob(name string, value []byte) error {
	if len(value) > s.limits.blobBytes {
		return s.explain(fmt.Errorf("%s is %d bytes, past the limit of %d", name, len(value), s.limits.blobBytes))
	}
	return s.explain(s.transact(false, func(tx *sql.Tx) error {
		_, err := tx.Exec("REPLACE INTO blobs VALUES (?, ?)", name, value)
		return err
	}))
}

// optional makes a missing row no error.
func optional(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}

// scan reads each row of a query into columns, and then calls visit.
func scan(q querier, query string, args, columns []any, visit func() error) error {
	rows, err := q.Query(query, args...)
	if err != nil {
		return err
	}
	for err == nil && rows.Next() {
		err = rows.Scan(columns...)
		if err == nil {
			err = visit()
		}
	}
	return errors.Join(err, rows.Err(), rows.Close())
}

// emptyLog moves the write-ahead log into the database, unless another process is using either.
func (s *Store) emptyLog() {
	conn, err := s.db.Conn(context.Background())
	if err != nil {
		return
	}
	defer conn.Close()
	// Whatever keeps this from working now, it is tried again at the next poll.
	_, _ = conn.ExecContext(context.Background(), "PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")
	_, _ = conn.ExecContext(context.Background(), "PRAGMA busy_timeout = "+busyMillis)
}

// readOnly reports whether the store will take no write until it is opened again.
func (s *Store) readOnly() bool { return s.unwritable != nil || s.refused.Load() }
