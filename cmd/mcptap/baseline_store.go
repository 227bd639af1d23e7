package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"mcptap/baseline"
	"mcptap/baseline/journal/store"
	"mcptap/baseline/journal/topic"
	"mcptap/internal/config"
)

// chosenBaseline is the baseline that a command works on: the fleet's when there are brokers, and else the state directory's.
type chosenBaseline struct {
	// store is for reading. It is nil for a state directory that holds no baseline.
	store *store.Store
	add   func([]baseline.Batch) error
}

// access says what a command does to the baseline.
type access int

const (
	// existing never creates one.
	existing access = iota
	// creating makes one where there has never been any.
	creating
	// restoring also makes one where it was lost.
	restoring
)

// accessToAdd lets only records with a definition in them take the place of a baseline that was lost.
func accessToAdd(sets ...baseline.Records) access {
	if slices.ContainsFunc(sets, func(r baseline.Records) bool { return len(r.Sightings) > 0 }) {
		return restoring
	}
	return creating
}

// withBaseline gives work the baseline, which may hold only the named server.
func (a *app) withBaseline(ctx context.Context, server string, how access, work func(chosenBaseline) error) error {
	if len(a.cfg.Outputs.Kafka.Brokers) > 0 {
		return a.withTopic(ctx, server, how, work)
	}
	dir, err := a.cfg.StateDir()
	if err != nil {
		return err
	}
	if how == existing && !store.Exists(dir) {
		if a.cfg.Baseline == "" {
			if _, err := os.Stat(dir); err != nil {
				return fmt.Errorf("there is no state directory %s; give --state as you gave it to the tap, or --baseline FILE", dir)
			}
			fmt.Fprintf(a.stderr, "mcptap: %s holds no baseline yet\n", dir)
		}
		return work(chosenBaseline{})
	}
	open := store.Open
	if how == restoring {
		open = store.Restore
	}
	st, err := open(dir)
	if err != nil {
		return err
	}
	add := func(batches []baseline.Batch) error { return st.Merge(ctx, batches) }
	return errors.Join(work(chosenBaseline{st, add}), st.Close())
}

// withTopic is withBaseline for the fleet's baseline, which it reads from a temporary copy.
func (a *app) withTopic(ctx context.Context, server string, how access, work func(chosenBaseline) error) error {
	t, err := a.cfg.OpenTopic(a.log)
	if err != nil {
		return err
	}
	defer t.Close()
	prepare := t.Create
	if how == existing {
		prepare = t.Check
	}
	if err := prepare(ctx); errors.Is(err, topic.ErrMissing) {
		return fmt.Errorf("%w; for the state directory's baseline, give --kafka-brokers ''", err)
	} else if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mcptap-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	mirror, err := topic.NewMirror(t.Reader(server), dir)
	if err != nil {
		return err
	}
	defer mirror.Store.Close()
	if err := mirror.CatchUp(ctx); err != nil {
		return err
	}
	return work(chosenBaseline{mirror.Store, func(batches []baseline.Batch) error {
		if err := mirror.Publish(ctx, batches); err != nil {
			return fmt.Errorf("this did not reach the fleet, so run the command again: %w", err)
		}
		return nil
	}})
}

// topicFlags adds what it takes to reach the baseline topic.
func (a *app) topicFlags(flags *pflag.FlagSet) {
	a.loader.Flags(flags, func(c *config.Config) []any { return []any{&c.Topic, &c.Outputs.Kafka} })
	hide(flags, "kafka-follow", "kafka-format")
}
