package outputs

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"mcptap/sinks/spool"
)

// SenderLock is held by the one process that finishes what short-lived ones have left for a set of sinks.
type SenderLock struct{ path string }

// NewSenderLock takes the sinks' Config.Queues.
func NewSenderLock(stateDir string, queues []string) SenderLock {
	name := spool.QueueName("sender", "", strings.Join(spool.Carriers(queues, ""), " "))
	return SenderLock{filepath.Join(spoolDir(stateDir), name+".lock")}
}

// Held reports whether a sender is at work.
func (l SenderLock) Held() bool {
	lock := flock.New(l.path)
	defer lock.Close()
	free, err := lock.TryRLock()
	return !free && err == nil
}

// While runs work with the lock, and reports false if another process has that.
func (l SenderLock) While(ctx context.Context, work func()) bool {
	// If there can be no directory, there is no lock either.
	_ = os.Mkdir(filepath.Dir(l.path), 0o700)
	lock := flock.New(l.path)
	defer lock.Close()
	// Held takes the lock for a moment.
	trying, cancel := context.WithTimeout(ctx, linger)
	defer cancel()
	locked, _ := lock.TryLockContext(trying, time.Millisecond)
	if locked {
		work()
	}
	return locked
}

func (c *courier) leavesToSender() bool {
	sender := c.d.opts.Policy.YieldTo
	return sender != nil && c.d.spool.Status().Queues[c.queue].Pending > 0 && sender.Held()
}

// RanOutOfTime reports whether events are left in the spool for a sink that has not failed.
func (d *Delivery) RanOutOfTime() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.couriers, func(c *courier) bool { return c.lastError == nil && d.spooled(c) > 0 })
}
