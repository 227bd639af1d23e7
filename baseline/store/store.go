// Package store keeps the baseline in an SQLite file that many processes share.
package store

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/klauspost/compress/zstd"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"mcptap/baseline"
)

// FileName is the database's name in the state directory.
const FileName = "baseline.db"

const (
	formatVersion = 1
	applicationID = 0x6d637062 // "mcpb"
	// patience is how long opening and merging wait for other processes.
	patience = 30 * time.Second
	pragmas  = "_txlock=immediate&_pragma=busy_timeout(250)&_pragma=synchronous(NORMAL)" +
		"&_pragma=cache_size(-8192)&_pragma=journal_size_limit(16777216)&_pragma=temp_store(MEMORY)"
)

//go:embed schema.sql
var schema string

// Errors that callers may act on.
var (
	ErrBusy    = errors.New("another process is writing to it")
	ErrDamaged = errors.New("it is damaged or is no baseline; move it aside and import an exported baseline")
	ErrNewer   = errors.New("a newer mcptap wrote it; upgrade this one")
)

// Store is an open baseline, safe for concurrent use; reads never wait for writes.
type Store struct {
	db     *sql.DB
	path   string
	limits limits
	packer *zstd.Encoder
	opener *zstd.Decoder
}

// limits bounds what the number of sightings does not.
type limits struct {
	textBytes, useBytes int64
	clients, blobBytes  int
}

// Open opens the baseline in a state directory, and creates both if need be.
func Open(dir string) (*Store, error) {
	path, err := create(dir)
	if err != nil {
		return nil, fmt.Errorf("state directory: %w", err)
	}
	s := &Store{path: path, limits: limits{textBytes: 1 << 30, useBytes: 256 << 20, clients: 256, blobBytes: 64 << 20}}
	if s.packer, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(1<<17), zstd.WithLowerEncoderMem(true)); err != nil {
		return nil, err
	}
	if s.opener, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(1<<30)); err != nil {
		return nil, err
	}
	if s.db, err = sql.Open("sqlite", "file:"+url.PathEscape(path)+"?"+pragmas); err != nil {
		return nil, err
	}
	if err := Patiently(context.Background(), func() error { return s.explain(s.prepare()) }); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// create makes the file itself, since SQLite would let everyone read it.
func create(dir string) (string, error) {
	path, err := filepath.Abs(filepath.Join(dir, FileName))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	// An existing file is left unopened: closing it would drop the locks that this process holds on it.
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return path, nil
	} else if err != nil {
		return "", err
	}
	return path, f.Close()
}

// prepare lays out an empty file, and takes the write lock for nothing else.
func (s *Store) prepare() error {
	if empty, err := inspect(s.db); err != nil || !empty {
		return err
	}
	if _, err := s.db.Exec("PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	return s.transact(false, func(tx *sql.Tx) error {
		if empty, err := inspect(tx); err != nil || !empty {
			return err
		}
		_, err := tx.Exec(schema + fmt.Sprintf("INSERT INTO totals (recipe) VALUES (%d); PRAGMA application_id = %d; PRAGMA user_version = %d",
			baseline.Recipe, applicationID, formatVersion))
		return err
	})
}

// querier is a database or a transaction.
type querier interface {
	Query(query string, args ...any) (*sql.Rows, error)
	QueryRow(query string, args ...any) *sql.Row
}

// inspect reports whether the file is empty, and refuses one that this release cannot read.
func inspect(q querier) (empty bool, err error) {
	var application, version, tables, recipe int
	err = q.QueryRow("SELECT a.*, v.*, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id a, pragma_user_version v").
		Scan(&application, &version, &tables)
	switch {
	case err != nil:
		return false, err
	case application == 0 && tables == 0:
		return true, nil
	case application != applicationID:
		return false, ErrDamaged
	case version > formatVersion:
		return false, fmt.Errorf("format %d: %w", version, ErrNewer)
	}
	if err = q.QueryRow("SELECT recipe FROM totals").Scan(&recipe); err == nil && recipe > baseline.Recipe {
		err = fmt.Errorf("hash recipe %d: %w", recipe, ErrNewer)
	}
	return false, err
}

// Close releases the file.
func (s *Store) Close() error {
	s.opener.Close()
	return s.explain(s.db.Close())
}

func (s *Store) transact(readOnly bool, work func(*sql.Tx) error) error {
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
			err = ErrBusy
		case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
			err = ErrDamaged
		}
	}
	return fmt.Errorf("%s: %w", s.path, err)
}

// Patiently runs an operation, and repeats it while other processes keep it out and ctx lasts.
func Patiently(ctx context.Context, operation func() error) (err error) {
	// The operation's last error says more than the context's.
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		if err = operation(); errors.Is(err, ErrBusy) {
			return struct{}{}, err
		}
		return struct{}{}, nil
	}, backoff.WithBackOff(backoff.NewConstantBackOff(5*time.Millisecond)), backoff.WithMaxElapsedTime(patience))
	return err
}

// LoadBlob returns what SaveBlob last stored under a name, or nil.
func (s *Store) LoadBlob(name string) ([]byte, error) {
	var value []byte
	err := s.db.QueryRow("SELECT value FROM blobs WHERE name = ?", name).Scan(&value)
	return value, s.explain(optional(err))
}

// SaveBlob stores a small piece of state that belongs with the records, such as a cursor, and waits for other writers.
func (s *Store) SaveBlob(name string, value []byte) error {
	if len(value) > s.limits.blobBytes {
		return s.explain(fmt.Errorf("%s is %d bytes, past the limit of %d", name, len(value), s.limits.blobBytes))
	}
	return Patiently(context.Background(), func() error {
		_, err := s.db.Exec("REPLACE INTO blobs VALUES (?, ?)", name, value)
		return s.explain(err)
	})
}

// optional makes a missing row no error.
func optional(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}
