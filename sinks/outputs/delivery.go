// Package outputs takes events from the pipeline to every configured sink, by way of the spool.
//
// Append fills batches in memory, one goroutine stores them, and a courier for each sink sends them.
// An environment with an index of its own has a courier of its own, so that a refused index holds up no other.
// Beside each courier is an express one, which takes pages past the backlog.
// Where there is no spool, or while it cannot be written, couriers take the batches from memory.
package outputs

import (
	"context"
	"errors"
	"io"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"mcptap/sinks"
	"mcptap/sinks/file"
	"mcptap/sinks/spool"
)

const (
	// linger is the longest that an event waits for others to share its batch.
	linger     = 50 * time.Millisecond
	batchBytes = 256 << 10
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
	d, err := assemble(routes, cfg.SpoolLimit, opts)
	if err != nil {
		return nil, err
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

// assemble starts no goroutine.
func assemble(routes []route, spoolLimit int, opts Options) (d *Delivery, err error) {
	d = newDelivery(opts)
	for _, r := range routes {
		if err := d.addRoute(r); err != nil {
			return nil, err
		}
	}
	if opts.StateDir != "" {
		d.spool, err = spool.New(d.spoolConfig(spoolLimit))
	}
	return d, err
}

// addRoute makes the sink of the main courier, which shows a bad setting. The others make theirs when they have events.
func (d *Delivery) addRoute(r route) error {
	main := d.addCouriers(r, "")
	for _, environment := range r.apart {
		d.addCouriers(r, environment)
	}
	err := main.connect()
	if err != nil && r.unusable {
		return nil
	}
	if err != nil {
		return err
	}
	for _, c := range d.couriers {
		if c.name == r.name {
			c.target = main.sink.Target()
		}
	}
	return nil
}

func (d *Delivery) spoolConfig(limit int) spool.Config {
	cfg := spool.Config{Dir: spoolDir(d.opts.StateDir), Limit: limit, Labels: map[string]string{}, OnLoss: d.lost, Report: d.opts.lossEvent}
	for _, c := range d.couriers {
		cfg.Queues = append(cfg.Queues, c.queue)
		cfg.Labels[spool.Destination(c.queue)] = strings.TrimSpace(c.target + " " + c.index)
	}
	return cfg
}

func spoolDir(stateDir string) string { return filepath.Join(stateDir, "spool") }

// Lines starts a delivery that writes flat JSON Lines to w, with no spool.
func Lines(w io.Writer, opts Options) *Delivery {
	opts.StateDir = ""
	d := newDelivery(opts)
	// A stream has no settings that could be wrong.
	_ = d.addRoute(route{name: "stdout", local: true, open: func() (target, error) { return file.NewStream(w, sinks.Flat), nil }})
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
		if c.pending() > 0 {
			c.wake.send()
		}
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

// Close sends what it can until ctx ends, and stores the rest.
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
	d.wakeCouriers()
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
