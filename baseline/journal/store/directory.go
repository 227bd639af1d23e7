package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"mcptap/baseline"
	"mcptap/baseline/journal"
)

// Directory is the journal of whichever store a state directory holds.
//
// It opens the store when that is first needed, and again after a poll has failed or once another file has taken its place.
type Directory struct {
	dir string

	// mu is held for reading while the store is in use.
	mu    sync.RWMutex
	store *Store
	// file is the database as it was opened, and log its write-ahead log then. Both outlast the store.
	file, log fs.FileInfo
	closed    bool

	polling sync.Mutex
	cursor  Cursor
}

// NewDirectory touches nothing yet.
func NewDirectory(dir string) *Directory { return &Directory{dir: dir} }

func (d *Directory) path() string { return filepath.Join(d.dir, FileName) }

// use runs an operation on the store that the directory holds now.
func use[T any](d *Directory, operation func(*Store) (T, error)) (result T, err error) {
	d.mu.RLock()
	for !d.current() {
		d.mu.RUnlock()
		if err := d.reopen(); err != nil {
			return result, err
		}
		d.mu.RLock()
	}
	defer d.mu.RUnlock()
	return operation(d.store)
}

func (d *Directory) current() bool {
	if d.store == nil {
		return false
	}
	info, err := os.Stat(d.path())
	return err == nil && info.Size() > 0 && os.SameFile(info, d.file)
}

func (d *Directory) reopen() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current() {
		return nil
	}
	if d.store != nil {
		if err := d.dropStaleLog(); err != nil {
			return err
		}
		d.release()
	}
	switch {
	case d.closed:
		return fmt.Errorf("%s: %w", d.path(), fs.ErrClosed)
	case d.file != nil && !exists(d.path()):
		// The whole directory may be gone, and its mark with it.
		return fmt.Errorf("%s: %w", d.path(), ErrLost)
	}
	s, err := open(d.dir)
	if err != nil {
		return err
	}
	file, err := os.Stat(s.path)
	if err != nil {
		_ = s.Close() // The first fault says more.
		return err
	}
	d.store = s
	d.file = file
	d.log, _ = os.Stat(s.path + "-wal") // A store that is only read has none.
	return nil
}

func (d *Directory) release() {
	_ = d.store.Close() // Nothing more can be done for a file that is given up.
	d.store = nil
}

// dropStaleLog keeps the log of a database that was moved or replaced from its successor, to which SQLite would apply it.
func (d *Directory) dropStaleLog() error {
	file, fileErr := os.Stat(d.path())
	if d.log == nil || fileErr == nil && os.SameFile(file, d.file) {
		return nil
	}
	// A connection that is already open still has the earlier file, whatever that is called now.
	if d.store.db.Stats().Idle > 0 {
		d.store.emptyLog()
	}
	if fileErr != nil {
		// There is no successor yet, and opening says so.
		return nil
	}
	// Without the lock, this process could remove the log that another has just begun for the successor.
	lock, err := lockDirectory(d.dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	log, err := os.Stat(d.path() + "-wal")
	if err == nil && os.SameFile(log, d.log) {
		// If either cannot be removed, opening reports what comes of that.
		_ = os.Remove(d.path() + "-shm")
		_ = os.Remove(d.path() + "-wal")
	}
	return nil
}

// releaseIf gives up the store if that is outworn, so that the next operation opens it afresh.
func (d *Directory) releaseIf(outworn func(*Store) bool) {
	d.mu.RLock()
	s := d.store
	due := s != nil && outworn(s)
	d.mu.RUnlock()
	if !due {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	// A store that is no longer current is left to reopen, which sees to its log.
	if d.store == s && d.current() {
		d.release()
	}
}

// Close releases the store, and makes every later operation fail.
func (d *Directory) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	s := d.store
	d.store = nil
	if s == nil {
		return nil
	}
	return s.Close()
}

// Poll implements journal.Journal.
func (d *Directory) Poll() (journal.News, error) {
	d.polling.Lock()
	defer d.polling.Unlock()
	// The disk may take writes again by now.
	d.releaseIf((*Store).readOnly)
	before := d.cursor
	news, err := d.since()
	switch {
	case errors.Is(err, journal.ErrBusy):
	case err != nil:
		d.releaseIf(func(*Store) bool { return true })
	case d.cursor == before:
		d.releaseIf(d.settle)
		// Opening at once leaves no time in which the file could be replaced unnoticed.
		return d.since()
	}
	return news, err
}

func (d *Directory) since() (journal.News, error) {
	return use(d, func(s *Store) (journal.News, error) { return s.Since(&d.cursor) })
}

// settle leaves an idle file whole without its log, and reports whether it has changed since it was opened.
// SQLite would not notice that a copy was written over it.
func (d *Directory) settle(s *Store) (changed bool) {
	if !logIsEmpty(s.path) {
		s.emptyLog()
	}
	file, err := os.Stat(s.path)
	return err == nil && logIsEmpty(s.path) && (!file.ModTime().Equal(d.file.ModTime()) || file.Size() != d.file.Size())
}

// Load implements journal.Journal.
func (d *Directory) Load(server string) (baseline.Batch, error) {
	return use(d, func(s *Store) (baseline.Batch, error) { return s.Load(server) })
}

// Text implements journal.Journal.
func (d *Directory) Text(pin string) (string, error) {
	return use(d, func(s *Store) (string, error) { return s.Text(pin) })
}

// Offers implements journal.Journal.
func (d *Directory) Offers(server, sessionID string) ([]baseline.Offer, error) {
	return use(d, func(s *Store) ([]baseline.Offer, error) { return s.Offers(server, sessionID) })
}

// Servers implements journal.Journal.
func (d *Directory) Servers() ([]string, error) { return use(d, (*Store).Servers) }

// Unreported implements journal.Journal.
func (d *Directory) Unreported() (map[string][]baseline.Finding, error) {
	return use(d, (*Store).Unreported)
}

// Append implements journal.Journal.
func (d *Directory) Append(batches []baseline.Batch) ([]int64, error) {
	return use(d, func(s *Store) ([]int64, error) { return s.Append(batches) })
}

// Keeps implements journal.Journal.
func (*Directory) Keeps() bool { return true }

// LoadBlob is as for a Store.
func (d *Directory) LoadBlob(name string) ([]byte, error) {
	return use(d, func(s *Store) ([]byte, error) { return s.LoadBlob(name) })
}

// SaveBlob is as for a Store.
func (d *Directory) SaveBlob(name string, value []byte) error {
	_, err := use(d, func(s *Store) (struct{}, error) { return struct{}{}, s.SaveBlob(name, value) })
	return err
}
