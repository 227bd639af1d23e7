package outputs

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"mcptap/sinks/spool"
)

// senderLock is held by the one process that is finishing the backlog of the sinks that have these queues.
func senderLock(stateDir string, queues []string) *flock.Flock {
	name := spool.QueueName("sender", "", strings.Join(spool.Carriers(queues, ""), " "))
	return flock.New(filepath.Join(spoolDir(stateDir), name+".lock"))
}

func (d *Delivery) hasSender() bool {
	var queues []string
	for _, c := range d.couriers {
		queues = append(queues, c.queue)
	}
	lock := senderLock(d.opts.StateDir, queues)
	defer lock.Close()
	free, err := lock.TryRLock()
	return !free && err == nil
}

// leavesToSender is false for an express courier, since a page must not wait for the sender's request.
func (c *courier) leavesToSender() bool {
	return c.d.opts.Policy.YieldToSender && c.express != nil && c.d.spool.Status().Queues[c.queue].Pending > 0 && c.d.hasSender()
}

// WantsSender reports whether events are left in the spool for a sink that is only slow, and no SendBacklog is at work on them.
func (d *Delivery) WantsSender() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	onlySlow := func(c *courier) bool { return c.lastError == nil && d.spooled(c) > 0 }
	return slices.ContainsFunc(d.couriers, onlySlow) && !d.hasSender()
}

// SendBacklog sends what the spool holds for the sinks, until ctx ends or one is given up. It leaves that to any process that is at it already.
func SendBacklog(ctx context.Context, cfg Config, opts Options) error {
	for {
		sent, err := sendOnce(ctx, cfg, opts)
		if err != nil || !sent {
			return err
		}
		// A process that ended meanwhile saw the lock, and left its events to this one.
	}
}

// sendOnce reports whether it had the lock and there was something to send.
func sendOnce(ctx context.Context, cfg Config, opts Options) (sent bool, err error) {
	k, err := NewKeeper(cfg, opts)
	if err != nil {
		return false, err
	}
	backlogs, err := k.Backlogs()
	k.Close()
	if !slices.ContainsFunc(backlogs, func(b spool.Backlog) bool { return slices.Contains(k.queues, b.ID) }) {
		return false, err
	}
	lock := senderLock(opts.StateDir, k.queues)
	defer lock.Close()
	// Others hold the lock for a moment, to see whether it is free.
	trying, cancel := context.WithTimeout(ctx, linger)
	defer cancel()
	if locked, _ := lock.TryLockContext(trying, time.Millisecond); !locked {
		return false, nil
	}
	d, err := Open(cfg, opts)
	if err != nil {
		return false, err
	}
	return true, d.Close(ctx)
}
