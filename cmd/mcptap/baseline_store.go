package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"mcptap/baseline/store"
	"mcptap/internal/config"
	"mcptap/internal/judge/topic"
)

// withStore gives work the fleet's baseline when there are brokers, and else the state directory's; it may hold only the named server.
// Unless create is set, work gets nil for a state directory that holds no baseline.
func (a *app) withStore(ctx context.Context, server string, create bool, work func(*store.Store) error) error {
	if len(a.cfg.Outputs.Kafka.Brokers) > 0 {
		return a.withTopic(ctx, server, create, work)
	}
	dir, err := a.cfg.StateDir()
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, store.FileName)); !create && errors.Is(err, os.ErrNotExist) {
		if a.cfg.Baseline == "" {
			if _, err := os.Stat(dir); err != nil {
				return fmt.Errorf("there is no state directory %s; give --state as you gave it to the tap, or --baseline FILE", dir)
			}
			fmt.Fprintf(a.stderr, "mcptap: %s holds no baseline yet\n", dir)
		}
		return work(nil)
	}
	st, err := store.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(work(st), st.Close())
}

// withTopic is withStore for the fleet's baseline.
func (a *app) withTopic(ctx context.Context, server string, create bool, work func(*store.Store) error) error {
	t, err := topic.Open(a.cfg.Topic, a.cfg.Outputs.Kafka, a.log)
	if err != nil {
		return err
	}
	defer t.Close()
	prepare := t.Check
	if create {
		prepare = t.Create
	}
	if err := prepare(ctx); errors.Is(err, topic.ErrMissing) {
		return fmt.Errorf("%w; for the state directory's baseline, give --kafka-brokers ''", err)
	} else if err != nil {
		return err
	}
	return t.Edit(ctx, server, work)
}

// topicFlags adds what it takes to reach the baseline topic.
func (a *app) topicFlags(flags *pflag.FlagSet) {
	a.loader.Flags(flags, func(c *config.Config) []any { return []any{&c.Topic, &c.Outputs.Kafka} })
	hide(flags, "kafka-follow", "kafka-format", "kafka-compression")
}
