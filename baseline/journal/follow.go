package journal

import (
	"context"
	"errors"
	"hash/maphash"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"mcptap/baseline"
	"mcptap/baseline/file"
)

// Source is someone else's baseline, which a tap reads and never copies into its own journal.
type Source interface {
	// Read returns all of the source's records, or nil if they are as it last returned them.
	Read(ctx context.Context) (*baseline.Records, error)
	// Identity is the same for every process that follows this source. It may hold a secret.
	Identity() string
}

// ErrEmptied is the fault of a source that has lost its records.
var ErrEmptied = errors.New("it holds no records, and it had some before")

// Follower turns a source's reads into views. It is not safe for concurrent use.
type Follower struct {
	source Source
	// remote is set for a source that may be out of reach for a while, and whose last good copy then stands in.
	remote bool
	// path is where the last good copy is kept or, for a file, an empty mark that it had records. It may be unset.
	path string

	seed     maphash.Seed
	view     View
	failures int
	// unsaved is what the last good copy is still to be written from.
	unsaved *baseline.Records
}

// FollowFile returns a follower of a baseline file. Without a state directory it remembers nothing between runs.
func FollowFile(path, stateDir string) *Follower {
	return newFollower(&fileSource{path: path}, stateDir, ".seen")
}

// FollowRemote returns a follower that keeps the last good copy of its source in the state directory, if there is one.
func FollowRemote(source Source, stateDir string) *Follower {
	f := newFollower(source, stateDir, ".json")
	f.remote = true
	return f
}

func newFollower(source Source, stateDir, suffix string) *Follower {
	f := &Follower{source: source, seed: maphash.MakeSeed()}
	if stateDir != "" {
		f.path = filepath.Join(stateDir, "followed", f.ID()+suffix)
	}
	return f
}

// FollowBroken returns a follower of a source that could not even be set up, and so never loads.
func FollowBroken(err error) *Follower { return newFollower(brokenSource{err}, "", "") }

type brokenSource struct{ err error }

func (s brokenSource) Read(context.Context) (*baseline.Records, error) { return nil, s.err }
func (brokenSource) Identity() string                                  { return "broken" }

// Close releases the source's connections, if it has any.
func (f *Follower) Close() {
	if closer, ok := f.source.(interface{ Close() }); ok {
		closer.Close()
	}
}

// ID names the source, and holds no secret.
func (f *Follower) ID() string { return baseline.Digest(f.source.Identity())[:16] }

// Remote reports whether the source may be out of reach for a while.
func (f *Follower) Remote() bool { return f.remote }

// Unsaved reports whether Save has something to write.
func (f *Follower) Unsaved() bool { return f.unsaved != nil && f.path != "" }

// Recall returns the view of the last good copy, for as long as a remote source has not answered.
func (f *Follower) Recall() View {
	if f.remote && f.path != "" && !f.view.Loaded && !errors.Is(f.view.Fault, ErrEmptied) {
		// A copy that is missing or damaged leaves the source unloaded, which pages if that lasts.
		if records, err := file.Load(f.path); err == nil {
			f.view = viewOf(&records, f.seed)
		}
	}
	return f.view
}

// Refresh reads the source. Its error is for the log, and the view says what that means for verdicts.
func (f *Follower) Refresh(ctx context.Context) (View, error) {
	records, err := f.source.Read(ctx)
	switch {
	case err != nil:
		f.failed(err)
		return f.view, err
	case records == nil:
		if !errors.Is(f.view.Fault, ErrEmptied) {
			f.view.Fault = nil
		}
	case len(records.Sightings)+len(records.Decisions) > 0:
		f.view = viewOf(records, f.seed)
		f.unsaved = records
	case f.hadRecords():
		f.view.Fault = ErrEmptied
	default:
		f.view = View{Loaded: true}
	}
	f.failures = 0
	return f.view, f.view.Fault
}

func (f *Follower) failed(err error) {
	f.failures++
	// An editor may leave a file half written for a moment.
	lasting := !f.remote && f.failures > 1
	// Only records end ErrEmptied, so no other fault may take its place.
	if (!f.view.Loaded || lasting) && !errors.Is(f.view.Fault, ErrEmptied) {
		f.view.Fault = err
	}
}

func (f *Follower) hadRecords() bool {
	_, err := os.Stat(f.path)
	return len(f.view.servers) > 0 || err == nil
}

// Save writes the last good copy, if the source has changed since the last time.
func (f *Follower) Save() error {
	if !f.Unsaved() {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	var err error
	if f.remote {
		err = saveCopy(f.path, f.unsaved)
	} else {
		err = os.WriteFile(f.path, nil, 0o600)
	}
	if err == nil {
		f.unsaved = nil
	}
	return err
}

// saveCopy replaces the copy in one step, and leaves that to another process that is already at it.
func saveCopy(path string, records *baseline.Records) error {
	lock := flock.New(path + ".lock")
	defer lock.Close()
	if locked, err := lock.TryLock(); !locked {
		return err
	}
	draft, err := os.OpenFile(path+".draft", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Write(draft, *records), draft.Close()); err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return os.Rename(draft.Name(), path)
}
