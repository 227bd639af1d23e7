// Package engine runs the stages: it takes observations through digest and track to the journal and the sinks.
//
// Every command uses the same engine, and differs only in the source of observations and the journal that it gives it.
package engine

import (
	"context"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"mcptap/baseline"
	"mcptap/baseline/digest"
	"mcptap/baseline/journal"
	"mcptap/baseline/journal/store"
	"mcptap/emitter"
	"mcptap/internal/inbox"
	"mcptap/internal/mcp"
)

// Parts are what an engine is wired to.
type Parts struct {
	Journal journal.Journal
	Sources []Source
	Output  Output
	// Queues name the output's sinks in the spool, so that a process which finishes this one's work sends the events there.
	Queues []string
	// Inbox, if set, is where unfinished work passes between the processes that share the journal.
	Inbox *inbox.Inbox
	// Queue, if set, brings the observations of a source that must never wait.
	Queue *Queue
	// Local tells this host's addresses. It is set for live capture, where a loopback server belongs to the sensor.
	Local func(netip.Addr) bool
	// JudgedBy is set for an engine that judges other taps' events. It emits only findings, and marks them with this.
	JudgedBy string
	// Watch, if set, sees each event and must keep nothing of it.
	Watch func(*emitter.Event)
	Log   zerolog.Logger
}

// Parts returns the journal and the inbox of a state directory, and the sources that the settings name. It touches none of them.
// Without a directory nothing is kept. With an error the parts are those that could be set up.
func (c *Config) Parts(stateDir string, log zerolog.Logger) (parts Parts, err error) {
	parts = Parts{Journal: journal.None{}, Queues: c.Outputs.Queues(), Log: log}
	if stateDir != "" {
		parts.Journal = store.NewDirectory(stateDir)
		parts.Inbox = inbox.New(stateDir)
	}
	parts.Sources, err = c.Sources(stateDir, log)
	return parts, err
}

// Traffic is where an engine's observations come from.
type Traffic interface {
	// Report adds the counters of the stages before the engine.
	Report(*Stats)
	// End hands over what is still being decoded, when the engine closes.
	End()
}

// Engine is safe for concurrent use.
type Engine struct {
	parts Parts
	out   Output

	// mu guards the shard, and is never held while the journal is written or polled.
	mu            sync.Mutex
	shard         *shard
	traffic       Traffic
	storeDiscards map[string]uint64

	writer  writer
	adopter adopter
	garbage garbageLimit
	beating bool
	// gaveUpWaiting belongs to the source that calls AwaitRoom.
	gaveUpWaiting bool

	running context.Context
	stop    context.CancelFunc
	chores  sync.WaitGroup
}

// New returns an engine that does nothing by itself until Start.
func New(cfg Config, parts Parts) (*Engine, error) {
	names, err := newNames(cfg.Tracking, parts.JudgedBy, parts.Local)
	if err != nil {
		return nil, err
	}
	e := &Engine{parts: parts, out: parts.Output, garbage: garbageLimit{buffers: int64(cfg.Capture.MaxBuffered)}}
	e.running, e.stop = context.WithCancel(context.Background())
	e.shard = &shard{
		names: names, digester: digest.New(cfg.Tracking.MaxTools),
		precedence: precedence{adopter: &e.adopter, known: map[string]knownLetter{}},
		outlet:     outlet{out: parts.Output, watch: parts.Watch, names: names, stats: newVerdictStats(), keeps: parts.Journal.Keeps()},
	}
	e.shard.servers = e.newServers(make([]journal.View, len(parts.Sources)))
	e.writer = writer{engine: e, wake: make(chan struct{}, 1)}
	e.adopter = adopter{engine: e, claims: map[string]*inbox.Claim{}}
	return e, nil
}

func (e *Engine) newServers(views []journal.View) *servers {
	discards := e.shard.outlet.stats.Discards
	return &servers{
		journal: e.parts.Journal, views: views, byName: map[string]*server{},
		unwritten: unwritten{keeps: e.parts.Journal.Keeps(), servers: map[*server]struct{}{}, discards: discards},
		memory:    memory{discards: discards},
		faults:    faultLog{log: e.parts.Log, counts: discards},
	}
}

// locked runs work with the shard to itself, and then wakes the writer for any record that should not wait.
func (e *Engine) locked(work func(*shard)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	work(e.shard)
	if e.shard.servers.unwritten.urgent {
		signal(e.writer.wake)
	}
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Observer returns where a decoder's observations go. Each is judged before the call returns, unless the baseline fails.
func (e *Engine) Observer() mcp.Observer {
	return observer(func(o *observation) {
		e.locked(func(s *shard) {
			o.identify(s.names)
			s.observe(o)
		})
	})
}

// Attach gives the engine the stages before it.
func (e *Engine) Attach(traffic Traffic) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.traffic = traffic
}

// ReportBadSettings raises a blind spot for the settings that a wrapper goes on without, each named without its value.
func (e *Engine) ReportBadSettings(settings []string) {
	now := time.Now()
	e.locked(func(s *shard) {
		o := &observation{BlindSpot: &mcp.BlindSpot{
			Origin: mcp.Origin{Time: now, Position: e.owner().process + now.String(), Server: s.names.cfg.ServerName},
			Reason: "bad_setting", Detail: baseline.Cap("mcptap goes on without "+strings.Join(settings, ", "), baseline.MaxMessage),
		}}
		o.identify(s.names)
		s.observe(o)
	})
}

// Advance moves event time on, and reports the changes and blind spots that have come to rest by then.
func (e *Engine) Advance(now time.Time) {
	e.locked(func(s *shard) {
		e.takeQueued(s)
		s.advance(now)
	})
}

// Finish reports all that is still open, at the end of input.
func (e *Engine) Finish() { e.locked((*shard).finish) }

// Reconfigure applies new names, rules and limits, or keeps the old ones and says why.
func (e *Engine) Reconfigure(cfg Tracking) error {
	names, err := newNames(cfg, e.parts.JudgedBy, e.parts.Local)
	if err == nil && e.parts.Queue != nil {
		err = e.parts.Queue.reconfigure(cfg)
	}
	if err != nil {
		return err
	}
	e.locked(func(s *shard) {
		*s.names = *names
		s.digester = digest.New(cfg.MaxTools)
	})
	return nil
}

const syncEvery = 250 * time.Millisecond

// Start takes over what earlier processes left, and then keeps the engine in step with the journal until Close.
func (e *Engine) Start() {
	e.Sync(time.Now())
	e.Every(syncEvery, func() { e.Sync(time.Now()) })
	e.on(e.writer.wake, e.writer.writeUrgent)
	if q := e.parts.Queue; q != nil {
		e.on(q.wake, e.CatchUp)
	}
}

// Sync does all that waits for no observation. It takes the wall clock, and Start has it called several times a second.
func (e *Engine) Sync(now time.Time) {
	e.writer.poll()
	// An earlier process's observations came before this one's.
	e.adopter.adoptIfDue(now)
	e.locked(func(s *shard) {
		s.retryHeld(now)
		e.takeQueued(s)
		s.markReported()
	})
	// A failure has paged, and the records wait for the next time.
	_ = e.writer.write(e.writer.usesDue(now))
	e.locked(func(s *shard) {
		e.adopter.settle()
		s.evictIfHeavy()
		e.garbage.raise(s.servers.memory.weight)
	})
}

// Every runs a chore until the engine closes.
func (e *Engine) Every(period time.Duration, chore func()) {
	e.chores.Go(func() {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		repeat(e.running, ticker.C, chore)
	})
}

func (e *Engine) on(wake chan struct{}, chore func()) {
	e.chores.Go(func() { repeat(e.running, wake, chore) })
}

func repeat[T any](ctx context.Context, when <-chan T, chore func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-when:
			chore()
		}
	}
}
