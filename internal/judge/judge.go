// Package judge gives one verdict over a fleet of taps, as a consumer group on their Kafka topic.
//
// Kafka holds all of a judge's state. Its store is a copy of the baseline topic that is made anew at each start.
package judge

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"
	kafkago "github.com/segmentio/kafka-go"

	"mcptap/baseline/store"
	"mcptap/internal/judge/topic"
	"mcptap/internal/sensor"
	"mcptap/sinks"
	"mcptap/sinks/kafka"
)

const (
	followEvery = 500 * time.Millisecond
	// A fault is tried again after a pause that doubles between these two.
	firstPause, longestPause = 100 * time.Millisecond, 2 * time.Second
	// remindEvery is how often a lasting fault is logged.
	remindEvery = time.Minute
)

// Judge is one member of the group.
type Judge struct {
	// Sensor holds the pipeline and the sinks.
	Sensor *sensor.Sensor

	cfg            Config
	events         kafka.Config
	name, instance string
	maxSpooled     uint64
	log            zerolog.Logger

	lock     *flock.Flock
	topic    *topic.Topic
	mirror   *mirror
	counters *counters
}

// Open creates the baseline topic if need be, and returns once it is loaded. The judge keeps its files apart from a tap's.
func Open(ctx context.Context, cfg Config, stages sensor.Config, opts sensor.Options) (_ *Judge, err error) {
	j := &Judge{cfg: cfg, events: stages.Outputs.Kafka, maxSpooled: uint64(stages.Outputs.SpoolLimit / 2), log: opts.Log, counters: newCounters()}
	j.name, j.instance = stages.Pipeline.Names()
	if stages, err = cfg.sensorConfig(stages); err != nil {
		return nil, err
	}
	if j.topic, err = topic.Open(stages.Topic, j.events, j.log); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, j.release())
		}
	}()
	opts.Mode, opts.StateDir = sensor.Fleet, filepath.Join(opts.StateDir, "judge")
	if err := j.openStore(opts.StateDir); err != nil {
		return nil, err
	}
	if err := j.topic.Create(ctx); err != nil {
		return nil, err
	}
	if err := j.catchUp(ctx); err != nil {
		return nil, err
	}
	if j.Sensor, err = sensor.Open(stages, opts); err != nil {
		return nil, err
	}
	return j, nil
}

// openStore starts empty, since an old copy may be of a topic that has since been replaced.
func (j *Judge) openStore(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("state directory: %w", err)
	}
	j.lock = flock.New(filepath.Join(dir, "lock"))
	if locked, err := j.lock.TryLock(); err != nil {
		return fmt.Errorf("state directory: %w", err)
	} else if !locked {
		return fmt.Errorf("another judge is using %s; give each its own --state", dir)
	}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if err := os.Remove(filepath.Join(dir, store.FileName+suffix)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	st, err := store.Open(dir)
	if err != nil {
		return err
	}
	j.mirror = &mirror{
		events: j.events.Topic, reader: j.topic.Reader(), store: st,
		windows: map[[2]string]topic.Window{}, progress: map[source]topic.Progress{},
	}
	j.mirror.reader.PassedOver = j.counters.badRecord
	return nil
}

// Close drains the sinks until ctx ends. Changes that were still gathering are left to the partitions' next owner.
func (j *Judge) Close(ctx context.Context) error {
	return errors.Join(j.Sensor.Close(ctx), j.release())
}

func (j *Judge) release() (err error) {
	j.topic.Close()
	if j.mirror != nil {
		err = j.mirror.store.Close()
	}
	if j.lock != nil {
		err = errors.Join(err, j.lock.Close())
	}
	return err
}

// Run judges until ctx ends, and outlasts every fault but a broken store and a baseline from a newer release.
func (j *Judge) Run(ctx context.Context) error {
	running, fail := context.WithCancelCause(ctx)
	var follower sync.WaitGroup
	follower.Go(func() {
		for sleep(running, followEvery) == nil {
			if err := j.catchUp(running); err != nil {
				fail(err)
			}
		}
	})
	fail(j.consume(running))
	follower.Wait()
	if err := context.Cause(running); !errors.Is(err, context.Cause(ctx)) {
		return err
	}
	return nil
}

func (j *Judge) consume(ctx context.Context) error {
	// Joining would have the brokers create the topic with their defaults, or give this judge nothing to read.
	events := topic.Partition{Client: j.topic.Client, Topic: j.events.Topic}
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
	return j.retry(ctx, "cannot load the baseline topic", func() error { return j.mirror.catchUp(ctx) })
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
