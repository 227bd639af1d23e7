// Package inbox passes unfinished work from a process that has ended to the next one in its state directory.
//
// Each process is an owner, and holds a lock for as long as it lives. It keeps what it has observed in letters
// until that is judged and recorded. Whoever gets an owner's lock takes over its letters and its unreported findings.
package inbox

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

const (
	// maxBytes bounds the letters of all owners, each of which counts as at least a block.
	maxBytes   = 256 << 20
	blockBytes = 4096
	// lockGrace is longer than it takes an owner to lock the file that it has made.
	lockGrace = time.Minute

	lockSuffix     = ".lock"
	letterSuffix   = ".json"
	recordedSuffix = ".recorded" + letterSuffix
	doubtedSuffix  = ".doubted" + recordedSuffix
)

var errFull = errors.New("too much waits there to be judged")

// Inbox is one owner's view of the directory, and is safe for concurrent use.
type Inbox struct {
	dir, owner string

	mu sync.Mutex
	// lock is nil until Enter has worked.
	lock *flock.Flock
	// number is that of the latest letter: the clock's microseconds, but never below an earlier letter's.
	number int64
	// bytes is at least the size of the letters, as it is counted again only when it reaches the bound.
	bytes int64
}

// New returns a new owner's inbox in a state directory, and touches nothing yet.
func New(stateDir string) *Inbox {
	return &Inbox{dir: filepath.Join(stateDir, "inbox"), owner: strings.ToLower(rand.Text()[:16])}
}

// Owner names this process.
func (in *Inbox) Owner() string { return in.owner }

// Enter takes this owner's lock, unless it has it already.
func (in *Inbox) Enter() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.enter()
}

func (in *Inbox) enter() error {
	if in.lock != nil {
		return nil
	}
	if err := os.MkdirAll(in.dir, 0o700); err != nil {
		return err
	}
	lock := in.lockOf(in.owner)
	if err := lock.Lock(); err != nil {
		return err
	}
	in.lock = lock
	in.bytes = in.measure()
	for _, entry := range in.entries() {
		in.number = max(in.number, numberOf(entry.Name()))
	}
	return nil
}

func (in *Inbox) lockOf(owner string) *flock.Flock {
	return flock.New(filepath.Join(in.dir, owner+lockSuffix))
}

// entries returns the files, of which an unreadable directory has none.
func (in *Inbox) entries() []fs.DirEntry {
	entries, _ := os.ReadDir(in.dir)
	return entries
}

func (in *Inbox) measure() (bytes int64) {
	for _, entry := range in.entries() {
		if info, err := entry.Info(); err == nil {
			bytes += info.Size() + blockBytes
		}
	}
	return bytes
}

// Put writes a letter, which outlasts a killed process but not a power cut, and returns its name.
func (in *Inbox) Put(data []byte) (string, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if err := in.enter(); err != nil {
		return "", err
	}
	size := int64(len(data) + blockBytes)
	if in.bytes+size > maxBytes {
		in.bytes = in.measure()
	}
	if in.bytes+size > maxBytes {
		return "", fmt.Errorf("%s: %w", in.dir, errFull)
	}
	in.number = max(in.number+1, time.Now().UnixMicro())
	name := fmt.Sprintf("%s.%018d%s", in.owner, in.number, letterSuffix)
	if err := os.WriteFile(filepath.Join(in.dir, name), data, 0o600); err != nil {
		in.Remove(name)
		return "", err
	}
	in.bytes += size
	return name, nil
}

// numberOf returns zero for a file that is no letter.
func numberOf(name string) int64 {
	_, rest, _ := strings.Cut(name, ".")
	digits, _, _ := strings.Cut(rest, ".")
	number, _ := strconv.ParseInt(digits, 10, 64)
	return number
}

// Compare orders letters, of any owners, as they were written.
func Compare(a, b string) int { return cmp.Compare(numberOf(a), numberOf(b)) }

// MarkRecorded notes that the journal has all that a letter taught, and returns the letter's name from now on.
// With doubted, it also notes that the baseline was failing then.
func (in *Inbox) MarkRecorded(name string, doubted bool) string {
	suffix := recordedSuffix
	if doubted {
		suffix = doubtedSuffix
	}
	marked := strings.TrimSuffix(name, letterSuffix) + suffix
	if IsRecorded(name) || os.Rename(filepath.Join(in.dir, name), filepath.Join(in.dir, marked)) != nil {
		return name
	}
	return marked
}

// IsRecorded reports whether a letter has been marked.
func IsRecorded(name string) bool { return strings.HasSuffix(name, recordedSuffix) }

// IsDoubted reports whether a letter was marked as doubted too.
func IsDoubted(name string) bool { return strings.HasSuffix(name, doubtedSuffix) }

// Read returns a letter.
func (in *Inbox) Read(name string) ([]byte, error) { return os.ReadFile(filepath.Join(in.dir, name)) }

// Remove deletes a letter. One that cannot be deleted is only judged again.
func (in *Inbox) Remove(name string) { _ = os.Remove(filepath.Join(in.dir, name)) }

// Letters returns those of every owner.
func (in *Inbox) Letters() (names []string) {
	for _, entry := range in.entries() {
		if strings.HasSuffix(entry.Name(), letterSuffix) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// OwnerOf returns the process that wrote a letter.
func OwnerOf(name string) string {
	owner, _, _ := strings.Cut(name, ".")
	return owner
}

// Others returns the other owners that have letters, and those whose lock has been there for a while.
func (in *Inbox) Others(now time.Time) (owners []string) {
	for _, entry := range in.entries() {
		owner := OwnerOf(entry.Name())
		if owner != in.owner && (strings.HasSuffix(entry.Name(), letterSuffix) || isOldLock(entry, now)) {
			owners = append(owners, owner)
		}
	}
	return slices.Compact(owners)
}

func isOldLock(entry fs.DirEntry, now time.Time) bool {
	info, err := entry.Info()
	return err == nil && strings.HasSuffix(entry.Name(), lockSuffix) && now.Sub(info.ModTime()).Abs() >= lockGrace
}

// Claim is the right to finish the work of an owner that has ended.
type Claim struct {
	Owner string
	// Letters are in the order written.
	Letters []string
	lock    *flock.Flock
}

// Claim returns nil if the owner is alive, or another process has claimed it.
func (in *Inbox) Claim(owner string) *Claim {
	lock := in.lockOf(filepath.Base(owner))
	// Where nothing can be locked, reporting a change twice is better than never.
	if locked, err := lock.TryLock(); !locked && err == nil {
		return nil
	}
	c := &Claim{Owner: owner, lock: lock}
	for _, entry := range in.entries() {
		if name := entry.Name(); strings.HasPrefix(name, owner+".") && strings.HasSuffix(name, letterSuffix) {
			c.Letters = append(c.Letters, name)
		}
	}
	return c
}

// Release gives up a claim. The letters that were not removed wait for the next one.
func (c *Claim) Release() { release(c.lock) }

// Close gives up this owner's lock, and so leaves its letters to the next process.
func (in *Inbox) Close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.lock != nil {
		release(in.lock)
		in.lock = nil
	}
}

// release ignores its errors, since a lock that is left behind is claimed and removed later.
func release(lock *flock.Flock) {
	_ = lock.Close()
	_ = os.Remove(lock.Path())
}
