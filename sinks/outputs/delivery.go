// Package outputs takes events from the pipeline to every configured sink, by way of the spool.
//
// Append fills batches in memory, one goroutine stores them, and a courier for each sink sends them.
// An environment with an index of its own has a courier of its own, so that a refused index holds up no other.
// Where there is no spool, or while it cannot be written, couriers take the batches from memory.
package outputs

import (
	"context"
	"errors"
	"io"
	"math"
	"path/filepath"
	"sync"
	"time"

	"mcptap/emitter"
	"mcptap/sinks"
	"mcptap/sinks/file"
	"mcptap/sinks/spool"
)

const (
	// linger is the longest that an event waits for others to share its batch.
	linger     = 50 * time.Millisecond
	batchBytes = 256 << 10
	// rankBytes is how much more memory each rank may fill than the one below.
	rankBytes = 16 << 20
	// storeGrace is the time that the spool gets to open, and to take the last events even if Close has none left.
	storeGrace = 500 * time.Millisecond
)

// Delivery is safe for concurrent use.
type Delivery struct {
	opts     Options
	spool    *spool.Spool
	couriers []*courier
	toStore  signal
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	backlog
	lingering *time.Timer
	stored    storage
	losses    losses
	closing   bool
	// patience is nil for as long as no sink may be given up.
	patience *Patience
}

// Open starts delivery to the configured sinks, and connects to none before there is something to send.
func Open(cfg Config, opts Options) (*Delivery, error) {
	routes := cfg.routes(opts)
	if len(routes) == 0 {
		return nil, errors.New("no sink is configured")
	}
	d := newDelivery(opts)
	var queues []string
	for _, r := range routes {
		for _, environment := range append([]string{""}, r.apart...) {
			c := d.addCourier(r, environment)
			if err := c.connect(); err != nil {
				return nil, err
			}
			queues = append(queues, c.queue)
		}
	}
	if opts.StateDir != "" {
		var err error
		d.spool, err = spool.New(spool.Config{Dir: filepath.Join(opts.StateDir, "spool"), Limit: cfg.SpoolLimit, Queues: queues, OnLoss: d.lost})
		if err != nil {
			return nil, err
		}
	}
	start := d.startDespiteFaults
	if opts.Policy.FailEarly {
		start = d.startOrFail
	}
	if err := start(); err != nil {
		d.shutDown()
		return nil, err
	}
	return d, nil
}

// Lines starts a delivery that writes flat JSON Lines to w, with no spool.
func Lines(w io.Writer, opts Options) *Delivery {
	opts.StateDir = ""
	d := newDelivery(opts)
	// A stream has no settings that could be wrong.
	_ = d.addCourier(route{name: "stdout", open: func() (target, error) { return file.NewStream(w, sinks.Flat), nil }}, "").connect()
	d.start()
	return d
}

func newDelivery(opts Options) *Delivery {
	d := &Delivery{opts: opts, toStore: newSignal(), losses: newLosses(), patience: opts.Policy.Patience, stop: func() {}}
	d.changed.L = &d.mu
	d.firstLost = math.MaxUint64
	d.lingering = time.AfterFunc(math.MaxInt64, func() { d.update(d.seal) })
	return d
}

func (d *Delivery) start() {
	ctx, stop := context.WithCancel(context.Background())
	d.stop = stop
	for _, c := range d.couriers {
		d.running.Go(func() { c.run(ctx) })
	}
	if d.spool != nil {
		d.running.Go(func() { d.store(ctx) })
	}
}

// startOrFail finds a bad path before the work begins, and leaves an output file even if no event follows.
func (d *Delivery) startOrFail() error {
	for _, c := range d.couriers {
		if output, isFile := c.sink.(*file.Sink); isFile {
			if err := output.Send(context.Background(), nil); err != nil {
				return err
			}
		}
	}
	d.start()
	return d.awaitSpool(context.Background())
}

// startDespiteFaults fails only on a spool that a newer release wrote, since any other fault may mend.
func (d *Delivery) startDespiteFaults() error {
	d.start()
	ctx, cancel := context.WithTimeout(context.Background(), storeGrace)
	defer cancel()
	if err := d.awaitSpool(ctx); errors.Is(err, spool.ErrNewer) {
		return err
	}
	return nil
}

// awaitSpool returns the result of the first attempt to open the spool.
func (d *Delivery) awaitSpool(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.await(ctx, func() bool { return d.spool == nil || d.stored.tidied })
	return d.stored.err
}

// Append encodes the event at once and keeps nothing of it. It never blocks, so it discards the event when memory is full.
func (d *Delivery) Append(e *emitter.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	rank := spool.RankOf(e)
	if d.size > rankBytes*int(rank+1) {
		if e.Type == emitter.Drift {
			d.firstLost = min(d.firstLost, d.appended)
		}
		d.appended++
		d.count(spool.Loss{Reason: "memory_full", Count: 1, Findings: rank > spool.Routine, Detail: "events came faster than they could be stored or sent"})
		return
	}
	d.keep(e, rank)
}

func (d *Delivery) keep(e *emitter.Event, rank spool.Rank) {
	if len(d.open) == 0 {
		d.lingering.Reset(linger)
	}
	var owed sinkSet
	for _, c := range d.couriers {
		if c.carries(e.Environment) {
			owed |= c.bit
		}
	}
	b := d.openFor(owed)
	d.appended++
	b.Add(e, rank)
	if b.Size() >= batchBytes {
		d.seal()
	}
}

// seal hands the open batches on.
func (d *Delivery) seal() {
	if len(d.open) == 0 {
		return
	}
	d.push()
	d.toStore.send()
	d.offerMemory()
}

// fromMemory reports whether couriers must take batches from memory.
func (d *Delivery) fromMemory() bool { return d.spool == nil || d.stored.err != nil }

// offerMemory calls the couriers to what cannot be stored.
func (d *Delivery) offerMemory() {
	if d.fromMemory() {
		d.wakeCouriers()
	}
}

func (d *Delivery) wakeCouriers() {
	for _, c := range d.couriers {
		c.wake.send()
	}
}

// update changes the state under the lock, and wakes those who wait on it.
func (d *Delivery) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	d.changed.Broadcast()
}

// await is called with the lock held.
func (d *Delivery) await(ctx context.Context, done func() bool) {
	defer context.AfterFunc(ctx, func() { d.update(func() {}) })()
	for !done() && ctx.Err() == nil {
		d.changed.Wait()
	}
}

// Close sends what it can until ctx ends, and stores the rest. Findings go first, unless the policy keeps the order.
// Its error says what remains for which sink, and why.
func (d *Delivery) Close(ctx context.Context) error {
	grace, cancel := context.WithTimeout(context.Background(), storeGrace)
	defer cancel()
	d.mu.Lock()
	d.closing = true
	if d.patience == nil {
		d.patience = exitPatience()
	}
	for _, c := range d.couriers {
		c.retry.send()
	}
	d.toStore.send()
	if d.spool != nil {
		d.stored.goal = max(d.stored.goal, d.spool.Status().Last)
	}
	// The second round reports what the first one lost.
	for range 2 {
		d.reportLosses()
		d.seal()
		d.await(ctx, d.drained)
	}
	d.await(grace, d.nothingToStore)
	err := d.remainder()
	d.mu.Unlock()
	d.shutDown()
	return err
}

func (d *Delivery) shutDown() {
	d.stop()
	stopped := make(chan struct{})
	go func() {
		d.running.Wait()
		if d.spool != nil {
			d.spool.Close()
		}
		close(stopped)
	}()
	// A write to a pipe or a locked spool cannot be interrupted, and must not hold up the exit.
	select {
	case <-stopped:
	case <-time.After(linger):
	}
}

func (d *Delivery) nothingToStore() bool { return d.fromMemory() || len(d.sealed) == 0 }

func (d *Delivery) drained() bool {
	for _, c := range d.couriers {
		if !c.gaveUp && (c.inTurn || d.owed(c.bit) > 0 || d.spooled(c) > 0) {
			return false
		}
	}
	return d.nothingToStore() && (d.spool == nil || d.stored.tidied)
}

// signal wakes one goroutine, and remembers one call while that is busy.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep ends early on the signal, which may be nil.
func sleep(ctx context.Context, d time.Duration, early signal) {
	select {
	case <-ctx.Done():
	case <-early:
	case <-time.After(d):
	}
}
