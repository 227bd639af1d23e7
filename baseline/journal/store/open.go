package store

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/zstd"

	"mcptap/baseline"
	"mcptap/baseline/journal"
)

const (
	// FileName is the database's name in the state directory.
	FileName = "baseline.db"
	// MarkName is the empty file beside it which says that it has had records, so that their loss is not taken for a first run.
	MarkName = "has-baseline"

	formatVersion = 2
	applicationID = 0x6d637062 // "mcpb"

	busyMillis = "250"
	// forWriting overwrites what is deleted, since a name from an earlier release may hold a key.
	forWriting = "mode=rw&_txlock=immediate&_pragma=busy_timeout(" + busyMillis + ")&_pragma=synchronous(NORMAL)" +
		"&_pragma=cache_size(-8192)&_pragma=journal_size_limit(16777216)&_pragma=temp_store(MEMORY)&_pragma=secure_delete(ON)"
	// forReading needs no file beside the database, which a full or read-only disk would refuse.
	forReading = "mode=ro&immutable=1&_pragma=temp_store(MEMORY)"
)

//go:embed schema.sql
var schema string

// Open opens the baseline in a state directory, and creates both if there has never been one. It waits for other processes.
func Open(dir string) (s *Store, err error) {
	err = journal.Patiently(context.Background(), func() error {
		s, err = open(dir)
		return err
	})
	return s, err
}

// Restore is Open for a person who brings records, and so may start afresh where a baseline was lost.
func Restore(dir string) (*Store, error) {
	s, err := Open(dir)
	if !errors.Is(err, ErrLost) {
		return s, err
	}
	for _, name := range []string{FileName, MarkName} {
		if err := removeIfExists(filepath.Join(dir, name)); err != nil {
			return nil, err
		}
	}
	return Open(dir)
}

// Exists reports whether a state directory has a baseline, or has had one.
func Exists(dir string) bool {
	return exists(filepath.Join(dir, FileName)) || exists(filepath.Join(dir, MarkName))
}

// Delete removes the baseline from a state directory, as if it had never had one.
func Delete(dir string) error {
	return errors.Join(removeDatabase(filepath.Join(dir, FileName)), removeIfExists(filepath.Join(dir, MarkName)))
}

func removeDatabase(path string) error {
	return errors.Join(removeIfExists(path), removeIfExists(path+"-wal"), removeIfExists(path+"-shm"))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func removeIfExists(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func open(dir string) (*Store, error) {
	path, err := filepath.Abs(filepath.Join(dir, FileName))
	if err != nil {
		return nil, fmt.Errorf("state directory: %w", err)
	}
	// The mark is written after the database, so it must be looked for first.
	marked := exists(filepath.Join(dir, MarkName))
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !marked:
		err = create(path)
	case errors.Is(err, fs.ErrNotExist), err == nil && info.Size() == 0:
		return nil, fmt.Errorf("%s: %w", path, ErrLost)
	}
	if err != nil {
		return nil, fmt.Errorf("state directory: %w", err)
	}

	s, err := connect(path, forWriting, marked)
	if err == nil || errors.Is(err, journal.ErrBusy) || !logIsEmpty(path) {
		return s, err
	}
	s, readErr := connect(path, forReading, marked)
	if readErr != nil {
		return nil, err
	}
	s.unwritable = errors.Unwrap(err)
	// SQLite would never look at an immutable file again.
	s.db.SetMaxIdleConns(0)
	return s, nil
}

// logIsEmpty reports whether the database file alone holds everything.
func logIsEmpty(path string) bool {
	info, err := os.Stat(path + "-wal")
	return errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0
}

// create lays out a draft and then gives it its name, so that an empty database is never one that is just being made.
func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock, err := lockDirectory(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer lock.Close()
	if exists(path) {
		return nil
	}
	draft := path + ".draft"
	// A log that an earlier database left would be taken for this one's.
	if err := errors.Join(removeDatabase(draft), removeIfExists(path+"-wal"), removeIfExists(path+"-shm")); err != nil {
		return err
	}
	if err := layOut(draft); err != nil {
		return errors.Join(err, removeDatabase(draft))
	}
	return os.Rename(draft, path)
}

// lockDirectory keeps other processes from making or removing the database's files, until the lock is closed.
func lockDirectory(dir string) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(dir, "baseline.lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = journal.ErrBusy
	}
	return lock, err
}

func layOut(path string) error {
	// SQLite would let everyone read a file that it makes.
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_pragma=journal_mode(OFF)&_pragma=synchronous(NORMAL)")
	if err != nil {
		return err
	}
	_, err = db.Exec(fmt.Sprintf("BEGIN; %s INSERT INTO totals (recipe) VALUES (%d); PRAGMA application_id = %d; PRAGMA user_version = %d; "+
		"COMMIT; PRAGMA journal_mode = WAL", schema, baseline.Recipe, applicationID, formatVersion))
	return errors.Join(err, db.Close())
}

func connect(path, options string, marked bool) (s *Store, err error) {
	s = &Store{path: path, limits: defaultLimits()}
	s.packer, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(1<<17), zstd.WithLowerEncoderMem(true))
	if err != nil {
		return nil, err
	}
	s.opener, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(1<<30))
	if err != nil {
		return nil, err
	}
	s.db, err = sql.Open("sqlite", "file:"+url.PathEscape(path)+"?"+options)
	if err != nil {
		return nil, err
	}
	if err := s.explain(s.prepare(marked)); err != nil {
		_ = s.Close() // The first fault says more.
		return nil, err
	}
	return s, nil
}

// prepare refuses a file that this release cannot read, and migrates one from an earlier release.
func (s *Store) prepare(marked bool) error {
	version, err := inspect(s.db)
	if err == nil && version < formatVersion {
		err = s.migrate()
	}
	if err != nil {
		return err
	}
	t, err := readTotals(s.db)
	if err == nil && marked && t.seq == 0 {
		return ErrLost
	}
	if t.sightings > 0 {
		s.mark()
	}
	return err
}

// mark is tried again with each write, should the disk be full now.
func (s *Store) mark() {
	if path := filepath.Join(filepath.Dir(s.path), MarkName); !exists(path) {
		_ = os.WriteFile(path, nil, 0o600)
	}
}

// inspect returns the version of the file's format.
func inspect(q querier) (version int, err error) {
	var application, recipe int
	err = q.QueryRow("SELECT a.*, v.* FROM pragma_application_id a, pragma_user_version v").Scan(&application, &version)
	switch {
	case err != nil:
		return 0, err
	case application != applicationID:
		return 0, ErrDamaged
	case version > formatVersion:
		return 0, fmt.Errorf("format %d: %w", version, ErrNewer)
	}
	err = q.QueryRow("SELECT recipe FROM totals").Scan(&recipe)
	if err == nil && recipe > baseline.Recipe {
		err = fmt.Errorf("hash recipe %d: %w", recipe, ErrNewer)
	}
	return version, err
}
