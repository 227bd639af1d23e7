// Package sensor joins the decoder, the pipeline, the store and the sinks, and keeps their housekeeping going.
package sensor

import (
	"context"
	"errors"
	"sync"
	"time"

	"mcptap/baseline/store"
	"mcptap/emitter"
	"mcptap/internal/capture"
	"mcptap/internal/capture/source"
	"mcptap/internal/mcp"
	"mcptap/internal/pipeline"
	"mcptap/sinks/outputs"
)

const (
	syncEvery      = 250 * time.Millisecond
	heartbeatEvery = time.Minute
)

// Sensor is safe for concurrent use, since one lock orders all that touches sessions and verdicts.
type Sensor struct {
	// Delivery and Store are safe without the lock, and Store is nil when nothing is kept.
	Delivery *outputs.Delivery
	Store    *store.Store

	cfg  Config
	opts Options

	mu sync.Mutex
	// budget and decoder are nil where a relay has its own.
	budget    *capture.Budget
	decoder   *mcp.Decoder
	pipeline  *pipeline.Pipeline
	assembler *capture.Assembler
	live      source.Live

	sessions    saved
	unread      bool
	memoryLimit int64

	stop   context.CancelFunc
	chores sync.WaitGroup
}

// Open starts a sensor, which holds its baseline by the time that Open returns.
func Open(cfg Config, opts Options) (*Sensor, error) {
	s := &Sensor{cfg: cfg, opts: opts}
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	if err := s.open(ctx); err != nil {
		s.stop()
		s.chores.Wait()
		if s.Delivery != nil {
			// What is in the spool waits there for the next run.
			_ = s.Delivery.Close(ctx)
		}
		return nil, errors.Join(err, s.closeStore())
	}
	s.Judge(func(*pipeline.Pipeline) { s.limitGarbage() })
	s.every(ctx, syncEvery, s.sync)
	if opts.Relay != nil {
		s.followRelay(ctx)
	}
	if opts.Mode != Recording {
		s.heartbeat(false)
		s.every(ctx, heartbeatEvery, func() { s.heartbeat(false) })
	}
	return s, nil
}

func (s *Sensor) open(ctx context.Context) (err error) {
	if s.opts.StateDir != "" {
		if s.Store, err = s.openStore(ctx); s.bearUnread(err) != nil {
			return err
		}
	}
	delivery := outputs.Options{StateDir: s.opts.StateDir, Log: s.opts.Log}
	if s.opts.Mode == Recording {
		delivery.Policy = outputs.RecordingPolicy()
	}
	delivery.Sensor, delivery.Instance = s.cfg.Pipeline.Names()
	if !s.cfg.Outputs.Any() {
		s.Delivery = outputs.Lines(s.opts.Lines, delivery)
	} else if s.Delivery, err = outputs.Open(s.cfg.Outputs, delivery); err != nil {
		// A guest goes on without the spool.
		if delivery.StateDir = ""; s.bear(err) == nil {
			s.Delivery, err = outputs.Open(s.cfg.Outputs, delivery)
		}
		if err != nil {
			return err
		}
	}
	judging := pipeline.Options{Out: s.Delivery, Store: s.Store, Patient: s.opts.Mode == Recording, Log: s.opts.Log}
	if s.opts.Mode == Recording {
		judging.Out = s.Delivery.Blocking()
	}
	if s.opts.Mode == Mirror {
		judging.Aside = s.aside
		if judging.Local, err = localAddresses(); err != nil {
			return err
		}
	}
	judging.Company = s.opts.Mode == Inline && s.Store != nil && s.attend(ctx)
	if s.opts.Watch != nil {
		judging.Out = watched{judging.Out, s.opts.Watch}
	}
	if s.opts.Mode == Fleet {
		judging.JudgedBy = "fleet"
	}
	if s.pipeline, err = pipeline.New(s.cfg.Pipeline, judging); s.pipeline == nil || s.bearUnread(err) != nil {
		return err
	}
	if s.opts.Relay == nil {
		s.budget = capture.NewBudget(s.cfg.Capture.MaxBuffered)
		s.decoder = mcp.NewDecoder(s.cfg.Decode, s.budget, s.pipeline)
	}
	s.keepSessions(ctx)
	if err := s.bearUnread(s.followFile(ctx)); err != nil {
		return err
	}
	if err := s.bearUnread(s.followTopic(ctx)); err != nil {
		return err
	}
	return s.bearUnread(s.followSplunk(ctx))
}

type watched struct {
	pipeline.Output
	watch func(*emitter.Event)
}

func (w watched) Append(e *emitter.Event) {
	w.watch(e)
	w.Output.Append(e)
}

// Judge runs f with the pipeline to itself, once that has had all that was decoded so far.
func (s *Sensor) Judge(f func(*pipeline.Pipeline)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catchUp()
	f(s.pipeline)
}

// Reconfigure applies new names, rules and pipeline limits; the other settings hold until a restart.
func (s *Sensor) Reconfigure(cfg Config) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pipeline.Reconfigure(cfg.Pipeline)
}

func (s *Sensor) every(ctx context.Context, period time.Duration, chore func()) {
	s.chores.Go(func() {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				chore()
			}
		}
	})
}

func (s *Sensor) sync() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.opts.Mode == Inline {
		s.catchUp()
		s.advance(now)
	}
	s.pipeline.Sync(now)
	s.limitGarbage()
}

// aside gives up the lock for a write to the store, since packets do not wait.
func (s *Sensor) aside(write func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	write()
}

func (s *Sensor) advance(now time.Time) {
	s.withDecoder(func(d *mcp.Decoder) { d.Tick(now) })
	s.pipeline.Advance(now)
}

func (s *Sensor) heartbeat(stopping bool) {
	stats := s.Stats()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pipeline.Heartbeat(time.Now(), emitter.Health{
		Packets: stats.Capture.Packets, Messages: stats.Decode.Messages, Drops: stats.Source.Drops,
		SpoolDepth: stats.Delivery.SpoolDepth, Stopping: stopping,
	})
}

// Close reports what is still open and drains until ctx ends; its error says what was not delivered or not stored.
func (s *Sensor) Close(ctx context.Context) error {
	s.stop()
	s.chores.Wait()
	s.saveSessions()
	s.Judge(func(p *pipeline.Pipeline) {
		s.withDecoder((*mcp.Decoder).Close)
		s.catchUp()
		p.Finish()
	})
	if s.opts.Mode != Recording {
		s.heartbeat(true)
	}
	err := s.Delivery.Close(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(err, store.Patiently(ctx, s.pipeline.Save), s.closeStore())
}

func (s *Sensor) closeStore() error {
	if s.Store == nil {
		return nil
	}
	return s.Store.Close()
}

// Stats holds every stage's counters.
type Stats struct {
	Source   source.Stats
	Capture  capture.Stats
	Decode   mcp.Stats
	Pipeline pipeline.Stats
	Delivery outputs.Stats
	// Store is empty while the store cannot be read, which the pipeline counts.
	Store store.Stats
	// Buffered is the part of max-buffered that is in use.
	Buffered int
}

// Stats returns the counters as they are now, also after Close.
func (s *Sensor) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := Stats{Pipeline: s.pipeline.Stats(), Delivery: s.Delivery.Stats()}
	if s.opts.Relay != nil {
		s.opts.Relay.report(&stats)
	} else {
		stats.Decode, stats.Buffered = s.decoder.Stats(), s.budget.Used()
	}
	if s.assembler != nil {
		stats.Capture = s.assembler.Stats()
	}
	if s.Store != nil {
		stats.Store, _ = s.Store.Stats()
	}
	if s.live != nil {
		stats.Source = s.live.Stats()
	}
	return stats
}
