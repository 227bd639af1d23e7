package outputs

import (
	"context"
	"errors"
	"slices"
	"time"

	"mcptap/sinks/spool"
)

const (
	// writeBytes bounds one transaction, and with it how far the spool can pass its limit.
	writeBytes = 2 << 20
	storeRetry = 250 * time.Millisecond
	// idleWake is how often an idle process looks for events that others left behind.
	idleWake = 30 * time.Second
	maxMarks = 1024
)

// storage is this process's dealings with the spool. Delivery's lock guards it.
type storage struct {
	err    error
	tidied bool
	// stranded counts the events for sinks that no running process has.
	stranded uint64
	// writes counts those that succeeded.
	writes uint64
	// goal is the id up to which Close drains, so that it need not keep up with other processes.
	goal  int64
	marks []mark
}

// mark says that the events after the first `before` are acknowledged only once no queue has ids up to last.
type mark struct {
	before uint64
	last   int64
}

// store moves sealed batches to the spool.
func (d *Delivery) store(ctx context.Context) {
	var tidiedAt time.Time
	for ctx.Err() == nil {
		if time.Since(tidiedAt) >= idleWake {
			d.tidy()
			tidiedAt = time.Now()
		}
		switch wrote, err := d.write(); {
		case err != nil:
			sleep(ctx, storeRetry, nil)
		case !wrote:
			sleep(ctx, idleWake, d.toStore)
		}
	}
}

func (d *Delivery) tidy() {
	stranded, err := d.spool.Tidy()
	d.update(func() {
		if uint64(stranded) > d.stored.stranded {
			d.opts.Log.Warn().Int("events", stranded).Msg("events wait for a sink that no running process has; see mcptap spool list")
		}
		d.stored.stranded = uint64(stranded)
		d.stored.tidied, d.stored.goal = true, max(d.stored.goal, d.spool.Status().Last)
		// While batches wait, it takes a write to show that the spool has mended.
		if err != nil || len(d.sealed) == 0 {
			d.spoolResult(err)
		}
		d.wakeCouriers()
	})
}

// spoolResult logs when the spool fails or mends.
func (d *Delivery) spoolResult(err error) {
	failed := func(err error) bool { return err != nil && !errors.Is(err, spool.ErrFull) }
	if failed(err) && !failed(d.stored.err) {
		d.opts.Log.Error().Err(err).Msg("cannot use the spool; events wait in memory")
	} else if err == nil && failed(d.stored.err) {
		d.opts.Log.Info().Msg("the spool works again")
	}
	d.stored.err = err
	d.offerMemory()
}

type claim struct {
	*batch
	sinks sinkSet
}

func (d *Delivery) write() (wrote bool, err error) {
	var claims []claim
	var entries []spool.Entry
	var stuck bool
	d.update(func() { claims, entries, stuck = d.claimForSpool() })
	if len(claims) == 0 {
		return false, nil
	}
	var last int64
	if d.opts.Policy.KeepSpooled {
		last, err = d.spool.Append(entries, false)
	} else {
		last, err = d.appendEvicting(entries, stuck)
	}
	d.update(func() {
		if err == nil {
			d.stored.wrote(mark{claims[0].before, last}, d.head())
			// Notices of what was evicted come after the batches.
			d.stored.goal = d.spool.Status().Last
		}
		for _, c := range claims {
			d.release(c.batch, c.sinks, err == nil)
		}
		d.spoolResult(err)
		d.wakeCouriers()
	})
	return true, err
}

// appendEvicting discards old events when the spool or its disk is full.
func (d *Delivery) appendEvicting(entries []spool.Entry, stuck bool) (last int64, err error) {
	last, err = d.spool.Append(entries, true)
	// While every sink is taking events, a full disk need cost none.
	for stuck && errors.Is(err, spool.ErrDiskFull) {
		if shed, _ := d.spool.Shed(); !shed {
			break
		}
		last, err = d.spool.Append(entries, true)
	}
	if err != nil {
		return last, err
	}
	if err := d.spool.Trim(d.passing()); err != nil {
		d.losses.log(d.opts.Log).Err(err).Msg("cannot bring the spool under its limit")
	}
	return last, nil
}

// claimForSpool also reports whether some sink is failing.
func (d *Delivery) claimForSpool() (claims []claim, entries []spool.Entry, stuck bool) {
	size := 0
	for _, b := range d.sealed {
		free := b.owed.minus(b.busy)
		if free.empty() {
			continue
		}
		entry := spool.Entry{Batch: b.Batch, Queues: b.foreign}
		for _, c := range d.couriers {
			if free.has(c.bit) {
				entry.Queues = append(entry.Queues, c.queue)
			}
			stuck = stuck || c.lastError != nil
		}
		b.busy = b.busy.plus(free)
		claims, entries = append(claims, claim{b, free}), append(entries, entry)
		// After a failure there may be room for little.
		if size += b.Size(); size >= writeBytes || d.stored.err != nil {
			break
		}
	}
	return claims, entries, stuck
}

func (s *storage) wrote(m mark, head int64) {
	s.writes++
	s.marks = slices.DeleteFunc(s.marks, func(m mark) bool { return m.last < head })
	if n := len(s.marks); n == maxMarks {
		s.marks[n-1] = mark{min(s.marks[n-1].before, m.before), m.last}
	} else {
		s.marks = append(s.marks, m)
	}
}

// head is the oldest batch that one of our sinks is owed.
func (d *Delivery) head() int64 {
	status := d.spool.Status()
	head := status.Last + 1
	for _, q := range status.Queues {
		head = min(head, q.Head)
	}
	return head
}

// passing is the oldest batch that a sink that works is owed.
func (d *Delivery) passing() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	status := d.spool.Status()
	oldest := status.Last + 1
	for _, c := range d.couriers {
		if c.express != nil && c.lastError == nil && c.express.lastError == nil {
			oldest = min(oldest, status.Queues[c.queue].Head, status.Queues[c.express.queue].Head)
		}
	}
	return oldest
}

// spooled counts the events in a sink's queue, unless they all came after the goal.
func (d *Delivery) spooled(c *courier) uint64 {
	if d.spool == nil {
		return 0
	}
	if q := d.spool.Status().Queues[c.queue]; q.Head <= d.stored.goal {
		return q.Pending
	}
	return 0
}
