package sensor

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/gofrs/flock"

	"mcptap/baseline/store"
)

// Guest is for a sensor that lives with someone's server, and so starts with whichever of its parts work.
type Guest struct {
	// Hurry ends the wait for a locked store or a slow Splunk, when the process is about to exit.
	Hurry context.Context
	// Fault is told of each part that is left out.
	Fault func(error)
}

// bear returns a fault at start-up, unless the sensor is a guest.
func (s *Sensor) bear(err error) error {
	if err == nil || s.opts.Guest == nil {
		return err
	}
	s.opts.Guest.Fault(err)
	return nil
}

// bearUnread is bear for a fault that leaves records out of the baseline.
func (s *Sensor) bearUnread(err error) error {
	s.unread = s.unread || err != nil
	return s.bear(err)
}

// Unread reports whether the sensor started without a part of its baseline.
func (s *Sensor) Unread() bool { return s.unread }

// hurry returns the context of the waits at start-up.
func (s *Sensor) hurry(ctx context.Context) context.Context {
	if s.opts.Guest != nil {
		return s.opts.Guest.Hurry
	}
	return ctx
}

func (s *Sensor) openStore(ctx context.Context) (*store.Store, error) {
	var (
		opened *store.Store
		err    error
	)
	done := make(chan struct{})
	go func() {
		defer close(done)
		opened, err = store.Open(s.opts.StateDir)
	}()
	select {
	case <-done:
		return opened, err
	case <-s.hurry(ctx).Done():
		return nil, errors.New("the baseline store did not open in time")
	}
}

// attend holds a lock that all inline sensors of a state directory share, and reports whether another holds it too.
func (s *Sensor) attend(ctx context.Context) (company bool) {
	lock := flock.New(filepath.Join(s.opts.StateDir, "inline.lock"))
	alone, err := lock.TryLock()
	if err == nil {
		err = errors.Join(lock.Unlock(), lock.RLock())
	}
	context.AfterFunc(ctx, func() { _ = lock.Close() })
	// Without locks a change may be reported twice, under one event_id.
	return !alone && err == nil
}
