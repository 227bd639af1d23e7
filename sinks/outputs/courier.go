package outputs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"mcptap/sinks"
	"mcptap/sinks/spool"
)

const (
	firstRetry = 100 * time.Millisecond
	maxRetry   = 15 * time.Second
	// maxHurriedRetry applies where someone is waiting for the result.
	maxHurriedRetry = time.Second
	leasePoll       = 10 * time.Millisecond
	remindEvery     = 5 * time.Minute
)

var errIdle = errors.New("nothing to send")

// courier takes one sink its events, and owns the retries.
type courier struct {
	route
	// environment is one of those that the route keeps apart, or empty for all other events.
	environment string
	// express is the courier beside an ordinary one, which takes pages past its backlog. It is nil for that courier itself.
	express *courier

	d      *Delivery
	bit    sinkSet
	target string
	queue  string
	// wake announces events, and retry cuts a pause short.
	wake, retry signal

	sink        target
	filesDigest [sha256.Size]byte
	// The parcel in hand from the spool, and the batches in hand from memory, each with what is left of it.
	parcel                *spool.Parcel
	batches               []*batch
	events                []sinks.Event
	parcelLeft, batchLeft work
	failures              int
	failingSince          time.Time
	loggedAt              time.Time

	// Delivery's lock guards these.
	delivered, refused, abandoned uint64
	lastError, lastRefusal        error
	gaveUp                        bool
	// overtaken counts, for each server, the pages that an express courier has been given since it last had none.
	overtaken map[string]int
	// inTurn makes Close wait, since a send that is broken off would be repeated by another process.
	inTurn bool
}

// addCouriers adds an ordinary courier and its express, and returns the former.
func (d *Delivery) addCouriers(r route, environment string) *courier {
	c := d.newCourier(r, environment, r.queue(environment))
	c.express = d.newCourier(r, environment, spool.Express(c.queue))
	return c
}

func (d *Delivery) newCourier(r route, environment, queue string) *courier {
	c := &courier{
		route: r, environment: environment, d: d, bit: only(len(d.couriers)), target: r.label, queue: queue,
		wake: newSignal(), retry: newSignal(),
	}
	d.couriers = append(d.couriers, c)
	return c
}

// isMain is true for one courier of each sink.
func (c *courier) isMain() bool { return c.queue == spool.Destination(c.queue) }

func (c *courier) carries(environment string) bool {
	return c.express != nil && (environment == c.environment || c.environment == "" && !slices.Contains(c.apart, environment))
}

// connect makes the sink, and makes it anew when a token or a certificate has been rotated.
func (c *courier) connect() error {
	var contents []byte
	for _, path := range c.files {
		if path != "" {
			// A file that cannot be read counts as changed, and then open says what is wrong with it.
			data, _ := os.ReadFile(path)
			contents = append(contents, data...)
		}
	}
	digest := sha256.Sum256(contents)
	if c.sink != nil && digest == c.filesDigest {
		return nil
	}
	sink, err := c.open()
	if err != nil {
		return err
	}
	c.disconnect()
	c.sink = sink
	c.filesDigest = digest
	return nil
}

func (c *courier) disconnect() {
	if c.sink != nil {
		c.sink.Close()
	}
}

func (c *courier) run(ctx context.Context) {
	defer c.disconnect()
	pauses := backoff.ExponentialBackOff{InitialInterval: firstRetry, MaxInterval: maxRetry, Multiplier: 2, RandomizationFactor: 0.5}
	poll := leasePoll
	for {
		if c.failures == 0 {
			c.failingSince = time.Now()
		}
		err := c.turn(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, spool.ErrLeased):
			sleep(ctx, poll, c.retry)
			poll = min(poll+leasePoll, maxHurriedRetry)
			continue
		case errors.Is(err, errIdle):
			if c.failures > 0 && !c.waiting() {
				c.mended()
			}
			sleep(ctx, cmp.Or(c.d.opts.Policy.Poll, idleWake), c.wake)
		case err != nil:
			if c.failures == 0 {
				pauses.Reset()
			}
			pause, giveUp := c.failed(err, pauses.NextBackOff())
			if giveUp {
				return
			}
			sleep(ctx, pause, c.retry)
		}
		poll = leasePoll
	}
}

// turn sends one parcel: from the spool, which has the older events, or else from memory.
func (c *courier) turn(ctx context.Context) error {
	var writes uint64
	var useSpool bool
	spoolErr := errIdle
	c.d.update(func() {
		c.inTurn = true
		writes = c.d.stored.writes
		useSpool = c.d.spool != nil && (!c.d.closing || c.d.spooled(c) > 0)
		// A full spool can be drained. Trying one that is locked or broken would only delay what is in memory.
		if err := c.d.stored.err; err != nil && !errors.Is(err, spool.ErrFull) && !errors.Is(err, spool.ErrDiskFull) {
			useSpool, spoolErr = false, err
		}
	})
	defer c.d.update(func() { c.inTurn = false })
	if useSpool {
		var sendErr error
		sendErr, spoolErr = c.fromSpool(ctx)
		if spoolErr == nil {
			return sendErr
		}
	}
	var batches []*batch
	c.d.update(func() {
		// A write since the spool was read may have put older events there.
		if c.d.fromMemory() && writes == c.d.stored.writes {
			batches = c.d.claim(c.bit, c.batches)
		}
		if c.d.spooled(c) == 0 && !errors.Is(spoolErr, spool.ErrLeased) {
			spoolErr = errIdle
		}
	})
	if len(batches) == 0 {
		return spoolErr
	}
	return c.sendBatches(ctx, batches)
}

func (c *courier) sendBatches(ctx context.Context, batches []*batch) error {
	if !slices.Equal(batches, c.batches) {
		c.events = c.events[:0]
		for _, b := range batches {
			c.events = b.AppendEvents(c.events)
		}
		c.batches, c.batchLeft = batches, newWork(c.events)
	}
	err := c.send(ctx, &c.batchLeft)
	c.d.update(func() {
		for _, b := range batches {
			c.d.release(b, c.bit, err == nil)
		}
	})
	c.d.toStore.send()
	return err
}

// fromSpool holds the lease for one attempt only, so that a process with a wrong token does not block one with the right token.
func (c *courier) fromSpool(ctx context.Context) (sendErr, spoolErr error) {
	if c.leavesToSender() {
		return nil, spool.ErrLeased
	}
	lease, err := c.d.spool.Lease(c.queue)
	if lease == nil {
		return nil, cmp.Or(err, errIdle)
	}
	defer lease.Release()
	parcel, err := lease.Read(c.parcel)
	if err != nil {
		return nil, err
	}
	if parcel != c.parcel {
		c.parcel, c.parcelLeft = parcel, newWork(parcel.Events)
	}
	if err := c.send(ctx, &c.parcelLeft); err != nil {
		return err, nil
	}
	if err := lease.Acknowledge(parcel); err != nil {
		return nil, err
	}
	c.parcel, c.parcelLeft = nil, work{}
	return nil, nil
}

// failed records a fault, and decides how long to pause or to give up.
func (c *courier) failed(err error, pause time.Duration) (_ time.Duration, giveUp bool) {
	c.failures++
	var retryAfter time.Duration
	if busy, ok := errors.AsType[*sinks.BusyError](err); ok {
		retryAfter = busy.RetryAfter
	}
	c.d.update(func() {
		if patience := c.d.patience; patience != nil {
			pause = min(pause, maxHurriedRetry)
			retryAfter = min(retryAfter, patience.Transient)
			giveUp = c.failures >= c.addresses && time.Since(c.failingSince) >= patience.limit(err, c.delivered > 0)
		}
		c.lastError = err
		c.gaveUp = giveUp
	})
	if time.Since(c.loggedAt) >= remindEvery && (c.failures > 1 || errors.Is(err, sinks.ErrConfig)) {
		c.loggedAt = time.Now()
		log := c.d.opts.Log.Warn()
		if errors.Is(err, sinks.ErrConfig) {
			log = c.d.opts.Log.Error()
		}
		log.Str("sink", c.name).Err(err).Msg("cannot deliver; trying again")
	}
	return max(pause, retryAfter), giveUp
}

// waiting reports whether events in memory are owed to this sink, which it cannot claim while they are being stored.
func (c *courier) waiting() (waiting bool) {
	c.d.update(func() { waiting = c.d.owed(c.bit) > 0 })
	return waiting
}

// mended ends a run of failures.
func (c *courier) mended() {
	if c.failures > 0 {
		if c.loggedAt.After(c.failingSince) {
			c.d.opts.Log.Info().Str("sink", c.name).Msg("delivering again")
		}
		c.d.update(func() { c.lastError = nil })
	}
	c.failures, c.failingSince = 0, time.Now()
}
