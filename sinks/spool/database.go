package spool

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	format = 2
	// lockWait bounds the wait for another process.
	lockWait = 5 * time.Second

	journalReserve = 256 << 10
)

// schema is that of format 1. It gives each queue a row for each batch that its sink is owed, and deletes a batch with its last such row.
// Ids start from the clock, so that they still rise after a damaged file is replaced.
const schema = `
CREATE TABLE counter (last INTEGER NOT NULL);
INSERT INTO counter VALUES (unixepoch() * 2000000);
CREATE TABLE batches (id INTEGER PRIMARY KEY, rank INTEGER NOT NULL, events INTEGER NOT NULL, size INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX eviction ON batches (rank, id);
CREATE TABLE queues (name TEXT PRIMARY KEY, pending INTEGER NOT NULL, used_at INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE owed (queue TEXT, batch INTEGER, events INTEGER NOT NULL, PRIMARY KEY (queue, batch)) WITHOUT ROWID;
CREATE INDEX owners ON owed (batch);
CREATE TRIGGER added AFTER INSERT ON owed BEGIN
	INSERT INTO queues VALUES (new.queue, new.events, unixepoch())
	ON CONFLICT DO UPDATE SET pending = pending + new.events, used_at = unixepoch();
END;
CREATE TRIGGER settled AFTER DELETE ON owed BEGIN
	UPDATE queues SET pending = pending - old.events WHERE name = old.queue;
	DELETE FROM batches WHERE id = old.batch AND NOT EXISTS (SELECT 1 FROM owed WHERE batch = old.batch);
END;`

// toFormat2 lets a full spool find the server that has most rows, and a person the sink that a queue is for.
const toFormat2 = `
ALTER TABLE batches ADD server TEXT NOT NULL DEFAULT '';
ALTER TABLE batches ADD place INTEGER NOT NULL DEFAULT 0;
CREATE INDEX by_server ON batches (server, rank, place) WHERE rank >= 2;
CREATE INDEX by_place ON batches (rank, place DESC, id) WHERE rank >= 2;
CREATE TABLE labels (queue TEXT PRIMARY KEY, label TEXT NOT NULL);
PRAGMA user_version = 2;`

func (s *Spool) path(name string) string { return filepath.Join(s.cfg.Dir, name) }
func (s *Spool) file() string            { return s.path("spool.db") }

// connect uses a rollback journal, because a write-ahead log on a full disk can be neither added to nor emptied.
func connect(path string) (*sql.DB, error) {
	db, err := sql.Open("sqlite", "file:"+(&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()+"?"+url.Values{
		"_txlock": {"immediate"},
		"_pragma": {
			fmt.Sprintf("busy_timeout(%d)", lockWait.Milliseconds()), fmt.Sprintf("journal_size_limit(%d)", 4*journalReserve),
			"journal_mode(persist)", "temp_store(memory)", "cache_size(-1024)", "cell_size_check(on)",
		},
	}.Encode())
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

// transact runs work on the file that has the spool's name now, and replaces that file if it proves damaged.
func (s *Spool) transact(readOnly bool, work func(*sql.Tx) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return fs.ErrClosed
	}
	err := s.attempt(readOnly, work)
	if showsDamage(err) {
		// It takes a second connection to show that the fault is the file's.
		if err = s.attempt(readOnly, work); showsDamage(err) {
			cause := err
			if err = s.exclusively(func() error { return s.replace(cause) }); err == nil {
				err = s.attempt(readOnly, work)
			}
		}
	}
	if sqliteCode(err) == sqlite3.SQLITE_FULL {
		err = ErrDiskFull
	}
	if err != nil {
		return fmt.Errorf("spool %s: %w", s.file(), err)
	}
	return nil
}

// attempt drops a connection that SQLite failed on, since it may be left in a transaction.
func (s *Spool) attempt(readOnly bool, work func(*sql.Tx) error) error {
	if s.db == nil || !s.isNamed() {
		if err := s.exclusively(s.open); err != nil {
			return err
		}
	}
	err := s.commit(readOnly, work)
	if sqliteCode(err) != sqlite3.SQLITE_OK {
		s.db.Close()
		s.db = nil
	}
	return err
}

func (s *Spool) commit(readOnly bool, work func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(context.Background(), &sql.TxOptions{ReadOnly: readOnly})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It does nothing after a commit.
	if err := work(tx); err != nil {
		return err
	}
	status, err := s.readStatus(tx)
	if err == nil {
		err = tx.Commit()
	}
	if err == nil {
		s.status.Store(status)
	}
	return err
}

func sqliteCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return sqlite3.SQLITE_OK
}

// isNamed is false once another process has replaced the file, or someone has deleted it.
func (s *Spool) isNamed() bool {
	now, err := os.Stat(s.file())
	return err == nil && os.SameFile(now, s.opened)
}

// exclusively keeps other processes from opening, replacing or tidying the spool meanwhile.
func (s *Spool) exclusively(work func() error) error {
	if err := os.MkdirAll(s.cfg.Dir, 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	lock := flock.New(s.path("open.lock"))
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return fmt.Errorf("cannot lock %s: %w", lock.Path(), err)
	}
	defer lock.Close()
	return work()
}

func (s *Spool) open() (err error) {
	s.disconnect()
	defer func() {
		if err != nil {
			s.disconnect()
		}
	}()
	for _, queue := range s.cfg.Queues {
		lock := flock.New(s.path(queue + inUse))
		if _, err := lock.TryRLock(); err != nil {
			return err
		}
		s.inUse = append(s.inUse, lock)
	}
	// SQLite would let everyone read a file that it creates.
	if f, err := os.OpenFile(s.file(), os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		f.Close()
	}
	if s.opened, err = os.Stat(s.file()); err != nil {
		return err
	}
	if s.db, err = connect(s.file()); err != nil {
		return err
	}
	var version int
	switch err := s.db.QueryRow("PRAGMA user_version").Scan(&version); {
	case err != nil:
		return err
	case version > format:
		return fmt.Errorf("%w: it has format %d, and this one reads %d; upgrade, or use another --state", ErrNewer, version, format)
	case version == 0:
		return s.layOut(schema + toFormat2)
	case version == 1:
		return s.layOut(toFormat2)
	}
	return nil
}

func (s *Spool) layOut(statements string) error {
	return s.commit(false, func(tx *sql.Tx) error {
		_, err := tx.Exec(statements)
		return err
	})
}

// reserveJournal takes the space that acknowledgements need, so that they can empty a spool that has filled its disk.
// It must come first in a write transaction, when the journal is not in use.
func (s *Spool) reserveJournal() {
	path := s.file() + "-journal"
	if info, err := os.Stat(path); err != nil || info.Size() < journalReserve {
		// If there is no room, the write that follows says so.
		_ = os.WriteFile(path, make([]byte, journalReserve), 0o600)
	}
}

func (s *Spool) disconnect() {
	if s.db != nil {
		s.db.Close()
	}
	for _, lock := range s.inUse {
		lock.Close()
	}
	s.db, s.inUse = nil, nil
}

type querier interface {
	Query(query string, args ...any) (*sql.Rows, error)
	QueryRow(query string, args ...any) *sql.Row
}

// each scans every row into columns and calls visit, until that returns false.
func each(q querier, query string, args, columns []any, visit func() bool) error {
	rows, err := q.Query(query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil || !visit() {
			return err
		}
	}
	return rows.Err()
}

func readRow(q querier, id int64) (row, error) {
	r := row{id: id}
	err := q.QueryRow("SELECT rank, events, size, data FROM batches WHERE id = ?", id).Scan(&r.rank, &r.events, &r.size, &r.data)
	return r, err
}

func insert(tx *sql.Tx, r row, queues []string) error {
	_, err := tx.Exec("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?)", r.id, r.rank, r.events, r.size, r.data, r.server, r.place)
	if err != nil {
		return err
	}
	for _, queue := range queues {
		if _, err := tx.Exec("INSERT OR IGNORE INTO owed VALUES (?, ?, ?)", queue, r.id, r.events); err != nil {
			return err
		}
	}
	return nil
}

// values returns the one column of each row.
func values[T any](q querier, query string, args ...any) (all []T, err error) {
	var value T
	err = each(q, query, args, []any{&value}, func() bool {
		all = append(all, value)
		return true
	})
	return all, err
}
