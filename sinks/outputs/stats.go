package outputs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	"github.com/dustin/go-humanize/english"
)

// Stats are totals since Open.
type Stats struct {
	// SpoolDepth is the number of events that the sink furthest behind waits for.
	SpoolDepth uint64
	SpoolBytes uint64
	// Stranded is the number of events in the spool for sinks that no running process has.
	Stranded uint64
	// SpoolError is empty while the spool works.
	SpoolError string
	Sinks      []SinkStats
	Discards   map[string]uint64
}

// SinkStats are one sink's totals.
type SinkStats struct {
	// Name is file, hec, kafka, elastic or stdout, and Target the place, with no secret in it.
	Name, Target                     string
	Delivered, Pending, DeadLettered uint64
	// LastError is empty while the sink works.
	LastError string
}

// Stats does not wait for the disk or the network.
func (d *Delivery) Stats() Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	stats := Stats{Discards: maps.Clone(d.losses.totals), SpoolError: text(d.stored.err), Stranded: d.stored.stranded}
	if d.spool != nil {
		stats.SpoolBytes = uint64(d.spool.Status().Bytes)
	}
	for _, c := range d.couriers {
		pending := c.pending() + c.abandoned
		if c.isMain() {
			stats.Sinks = append(stats.Sinks, SinkStats{Name: c.name, Target: c.target})
		}
		s := &stats.Sinks[len(stats.Sinks)-1]
		s.Delivered, s.Pending, s.DeadLettered = s.Delivered+c.delivered, s.Pending+pending, s.DeadLettered+c.refused
		s.LastError, stats.SpoolDepth = cmp.Or(s.LastError, text(c.lastError)), max(stats.SpoolDepth, s.Pending)
	}
	return stats
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// Appended is the number of events so far, loss events included. It is the scale of Durable and Acknowledged.
func (d *Delivery) Appended() uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.appended
}

// Durable is how many of the first events are in the spool, delivered, or counted as lost.
// It stops for good before a drift event that was lost without reaching the spool.
func (d *Delivery) Durable() uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.durable()
}

// Acknowledged is how many of the first events no sink waits for any more.
func (d *Delivery) Acknowledged() uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	acknowledged := d.durable()
	if len(d.stored.marks) > 0 {
		head := d.head()
		for _, m := range d.stored.marks {
			if m.last >= head {
				acknowledged = min(acknowledged, m.before)
			}
		}
	}
	return acknowledged
}

// Err is not nil once appending is in vain: every sink was given up, and there is no room to keep events for them.
func (d *Delivery) Err() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range d.couriers {
		// An environment that has had no event is no reason to go on.
		inUse := c.isMain() || c.express != nil && c.delivered > 0
		if (inUse && !c.gaveUp) || !d.fromMemory() {
			return nil
		}
	}
	return d.remainder()
}

var errOutOfTime = errors.New("there was no time left to send them")

// remainder says, for each sink, what it has not received and why.
func (d *Delivery) remainder() error {
	var problems []error
	for _, c := range d.couriers {
		express := c.express
		if express == nil {
			continue
		}
		report := func(events uint64, fate string, why error) {
			if events > 0 {
				problems = append(problems, fmt.Errorf("%s %s: %d %s %s: %w", c.name, c.target, events, english.PluralWord(int(events), "event", ""), fate, why))
			}
		}
		why := cmp.Or(c.lastError, express.lastError, errOutOfTime)
		report(d.spooled(c)+d.spooled(express), "not delivered, kept in "+d.opts.StateDir+" for the next run", why)
		if d.stored.err != nil {
			why = fmt.Errorf("%w; %w", why, d.stored.err)
		}
		report(d.owed(c.bit.plus(express.bit))+c.abandoned+express.abandoned, "not delivered and not kept", why)
		refused := c.refused + express.refused
		why = cmp.Or(c.lastRefusal, express.lastRefusal)
		if path := c.deadLetterPath(); path == "" {
			report(refused, "set aside and not kept", why)
		} else if d.opts.Policy.FailOnRefusal {
			report(refused, "set aside in "+path, why)
		}
	}
	return errors.Join(problems...)
}
