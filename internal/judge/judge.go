// Package judge gives one verdict over a fleet of taps, as a consumer group on their Kafka topic.
//
// Kafka holds all of a judge's state. Its store is a copy of the baseline topic that is made anew at each start.
package judge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"
	kafkago "github.com/segmentio/kafka-go"

	"mcptap/baseline/journal/store"
	"mcptap/baseline/journal/topic"
	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/sinks"
	"mcptap/sinks/kafka"
	"mcptap/sinks/outputs"
)

const (
	followEvery = 500 * time.Millisecond
	// A fault is tried again after a pause that doubles between these two.
	firstPause, longestPause = 100 * time.Millisecond, 2 * time.Second
	// remindEvery is how often a lasting fault is logged.
	remindEvery = time.Minute
)

// sourceWait is how long a judge waits for Splunk at its start. The events then wait in Kafka for the rest.
const sourceWait = 5 * time.Second

// Options are what the command decides.
type Options struct {
	StateDir string
	// Lines takes the findings as JSON Lines when no sink is configured, and Watch is as for an engine.
	Lines io.Writer
	Watch func(*emitter.Event)
	Log   zerolog.Logger
}

// Judge is one member of the group.
type Judge struct {
	Engine   *engine.Engine
	Delivery *outputs.Delivery

	cfg            Config
	events         kafka.Config
	name, instance string
	maxSpooled     uint64
	log            zerolog.Logger

	lock     *flock.Flock
	topic    *topic.Topic
	mirror   *topic.Mirror
	lessons  *lessons
	counters *counters
	faults   writeFaults
}

// Open creates the baseline topic if need be, and returns once it is loaded. The judge keeps its files apart from a tap's.
func Open(ctx context.Context, cfg Config, stages engine.Config, opts Options) (_ *Judge, err error) {
	j := &Judge{cfg: cfg, events: stages.Outputs.Kafka, maxSpooled: uint64(stages.Outputs.SpoolLimit / 2), log: opts.Log, counters: newCounters()}
	j.name, j.instance = stages.Tracking.Names()
	own, err := cfg.engineConfig(stages)
	if err != nil {
		return nil, err
	}
	j.topic, err = stages.OpenTopic(j.log)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, j.Close(ctx))
		}
	}()
	opts.StateDir = filepath.Join(opts.StateDir, "judge")
	if err := j.openMirror(opts.StateDir); err != nil {
		return nil, err
	}
	if err := j.topic.Create(ctx); err != nil {
		return nil, err
	}
	if err := j.catchUp(ctx); err != nil {
		return nil, err
	}
	if err := j.tryWriting(ctx); err != nil {
		j.log.Error().Err(err).Msg(cannotWrite)
	}
	return j, j.startEngine(ctx, own, opts)
}

func (j *Judge) openMirror(dir string) (err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("state directory: %w", err)
	}
	j.lock = flock.New(filepath.Join(dir, "lock"))
	if locked, err := j.lock.TryLock(); err != nil {
		return fmt.Errorf("state directory: %w", err)
	} else if !locked {
		return fmt.Errorf("another judge is using %s; give each its own --state", dir)
	}
	reader := j.topic.Reader("")
	reader.PassedOver = j.counters.badRecord
	j.mirror, err = topic.NewMirror(reader, dir)
	return err
}

func (j *Judge) startEngine(ctx context.Context, cfg engine.Config, opts Options) (err error) {
	j.lessons = newLessons(j.mirror.Store)
	parts := engine.Parts{Journal: j.lessons, JudgedBy: "fleet", Watch: opts.Watch, Log: j.log}
	parts.Sources, err = cfg.Sources(opts.StateDir, j.log)
	if err != nil {
		return err
	}
	j.Delivery, err = cfg.OpenDelivery(opts.Lines, outputs.Options{StateDir: opts.StateDir, Log: j.log})
	if err != nil {
		return err
	}
	parts.Output = j.Delivery
	cfg.Tracking.Definitions = false
	j.Engine, err = engine.New(cfg, parts)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sourceWait)
	defer cancel()
	if err := j.Engine.Load(ctx).Refusal(); err != nil {
		return err
	}
	j.Engine.Start()
	j.Engine.SendHeartbeats()
	return nil
}

// Close drains the sinks until ctx ends. Changes that were still gathering are left to the partitions' next owner.
func (j *Judge) Close(ctx context.Context) (err error) {
	if j.Engine != nil {
		err = j.Engine.Close(ctx)
	} else if j.mirror != nil {
		err = j.mirror.Store.Close()
	}
	j.topic.Close()
	if j.lock != nil {
		err = errors.Join(err, j.lock.Close())
	}
	return err
}

// Run judges until ctx ends, and outlasts every fault but a broken store and a baseline from a newer release.
func (j *Judge) Run(ctx context.Context) error {
	running, fail := context.WithCancelCause(ctx)
	var watchers sync.WaitGroup
	watchers.Go(func() { j.watchWriting(running) })
	watchers.Go(func() {
		for sleep(running, followEvery) == nil {
			if err := j.catchUp(running); err != nil {
				fail(err)
			}
		}
	})
	fail(j.consume(running))
	watchers.Wait()
	if err := context.Cause(running); !errors.Is(err, context.Cause(ctx)) {
		return err
	}
	return nil
}

func (j *Judge) consume(ctx context.Context) error {
	// Joining would have the brokers create the topic with their defaults, or give this judge nothing to read.
	events := topic.Partition{Cluster: j.topic.Cluster, Topic: j.events.Topic}
	if err := j.retry(ctx, "waiting for the taps' topic", func() error { return events.Find(ctx) }); err != nil {
		return err
	}
	group, err := j.join()
	if err != nil {
		return err
	}
	defer group.Close()
	for err == nil {
		var generation *kafkago.Generation
		err = j.retry(ctx, "cannot join the consumer group "+j.cfg.Group, func() (err error) {
			generation, err = group.Next(ctx)
			return err
		})
		if err != nil {
			break
		}
		served := make(chan error)
		generation.Start(func(assigned context.Context) {
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			defer context.AfterFunc(assigned, stop)()
			if err := j.serve(ctx, generation); errors.Is(err, context.Canceled) {
				served <- nil
			} else {
				served <- err
			}
		})
		err = errors.Join(<-served, ctx.Err())
	}
	return err
}

func (j *Judge) join() (*kafkago.ConsumerGroup, error) {
	tlsConfig, mechanism, err := j.events.Security()
	if err != nil {
		return nil, err
	}
	return kafkago.NewConsumerGroup(kafkago.ConsumerGroupConfig{
		ID: j.cfg.Group, Brokers: j.events.Brokers, Topics: []string{j.events.Topic}, StartOffset: kafkago.FirstOffset,
		Dialer:         &kafkago.Dialer{ClientID: "mcptap", Timeout: sinks.DialTimeout, TLS: tlsConfig, SASLMechanism: mechanism},
		SessionTimeout: j.cfg.SessionTimeout, HeartbeatInterval: j.cfg.SessionTimeout / 10, JoinGroupBackoff: firstPause,
		WatchPartitionChanges: true,
	})
}

func (j *Judge) catchUp(ctx context.Context) error {
	return j.retry(ctx, "cannot load the baseline topic", func() error { return j.mirror.CatchUp(ctx) })
}

// retry repeats an attempt until it works or ctx ends. Leaders move and groups rebalance, so only a fault that lasts is logged.
func (j *Judge) retry(ctx context.Context, what string, attempt func() error) error {
	logAt := time.Now().Add(longestPause)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := attempt()
		if err == nil || errors.Is(err, topic.ErrNewer) || errors.Is(err, store.ErrDamaged) {
			return err
		}
		if now := time.Now(); now.After(logAt) && ctx.Err() == nil {
			logAt = now.Add(remindEvery)
			j.log.Error().Err(err).Msg(what + ", and trying again")
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
