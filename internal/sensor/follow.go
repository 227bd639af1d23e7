package sensor

import (
	"context"
	"fmt"
	"os"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/file"
	"mcptap/splunk"
)

const (
	fileEvery   = 500 * time.Millisecond
	splunkEvery = 30 * time.Second
	// A running sensor waits only briefly for Splunk at start-up, and a large baseline then arrives beside the traffic.
	splunkStartWait = 5 * time.Second
	splunkWait      = 10 * time.Minute
)

// Merge adds records from another carrier to the baseline.
func (s *Sensor) Merge(records baseline.Records) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pipeline.Merge(records)
}

// followFile refuses to start without the file, since an empty baseline would take a rug pull for first sight.
func (s *Sensor) followFile(ctx context.Context) error {
	path := s.cfg.Baseline
	if path == "" {
		return nil
	}
	var loaded os.FileInfo
	load := func() error {
		info, err := os.Stat(path)
		if err != nil {
			return fmt.Errorf("read the baseline: %w", err)
		}
		if loaded != nil && os.SameFile(info, loaded) && info.ModTime().Equal(loaded.ModTime()) && info.Size() == loaded.Size() {
			return nil
		}
		loaded = info
		records, err := file.Load(path)
		if err == nil {
			s.Merge(records)
		}
		return err
	}
	if err := load(); err != nil {
		return err
	}
	if loaded.Mode().IsRegular() {
		s.follow(ctx, fileEvery, load)
	}
	return nil
}

// followSplunk lets a running sensor start without Splunk, which must never take a pod down with it.
func (s *Sensor) followSplunk(ctx context.Context) error {
	if s.cfg.Splunk.URL == "" {
		return nil
	}
	client, err := splunk.NewClient(s.cfg.Splunk)
	if err != nil {
		return err
	}
	pull := func(ctx context.Context, wait time.Duration) error {
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		records, err := client.Pull(ctx)
		if err == nil {
			s.Merge(records)
		}
		return err
	}
	if s.opts.Mode == Recording {
		return pull(ctx, splunkWait)
	}
	if err := pull(s.hurry(ctx), splunkStartWait); err != nil {
		s.opts.Log.Error().Err(err).Msg("starting without Splunk's baseline, and trying again")
	}
	s.follow(ctx, splunkEvery, func() error { return pull(ctx, splunkWait) })
	return nil
}

// follow logs each fault once, and the records that are loaded stay in force.
func (s *Sensor) follow(ctx context.Context, period time.Duration, load func() error) {
	var last string
	s.every(ctx, period, func() {
		err := load()
		if err == nil || ctx.Err() != nil {
			last = ""
		} else if err.Error() != last {
			last = err.Error()
			s.opts.Log.Error().Err(err).Msg("the baseline could not be refreshed, so the records loaded so far stay in force")
		}
	})
}
