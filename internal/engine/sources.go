package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"mcptap/baseline/journal"
	"mcptap/baseline/journal/store"
	"mcptap/splunk"
)

const (
	fileEvery   = 500 * time.Millisecond
	topicEvery  = 2 * time.Second
	splunkEvery = 30 * time.Second
	// readTime bounds one read of a source, and saveEvery how often its last good copy is written.
	readTime  = 10 * time.Minute
	saveEvery = time.Minute
)

// Source is a baseline that the engine follows.
type Source struct {
	*journal.Follower
	Every time.Duration
}

// Unloadable returns a source that stands for a part of the baseline which could not be set up, so that its lack pages.
func Unloadable(err error) Source { return Source{journal.FollowBroken(err), time.Hour} }

// Sources returns those that the settings name, without reading them. The state directory may be empty.
func (c *Config) Sources(stateDir string, log zerolog.Logger) (sources []Source, err error) {
	if c.Baseline != "" {
		sources = append(sources, Source{journal.FollowFile(c.Baseline, stateDir), fileEvery})
	}
	if c.Topic.Follow {
		t, err := c.OpenTopic(log)
		if err != nil {
			return sources, err
		}
		// A sidecar that gives all its traffic one name has no use for the rest of the fleet.
		var server string
		if c.Tracking.ServerPort == 0 {
			server = c.Tracking.ServerName
		}
		sources = append(sources, Source{journal.FollowRemote(t.Source(server), stateDir), topicEvery})
	}
	if c.Splunk.URL != "" {
		client, err := splunk.NewClient(c.Splunk)
		if err != nil {
			return sources, err
		}
		sources = append(sources, Source{journal.FollowRemote(client.Source(), stateDir), splunkEvery})
	}
	return sources, nil
}

func sourceIDs(sources []Source) []string {
	ids := make([]string, len(sources))
	for i, source := range sources {
		ids[i] = source.ID()
	}
	return ids
}

// Faults are those that an engine met at its start. It can go on without any of these parts, and then pages for what it sees.
type Faults struct{ Journal, File, Remote error }

// Refusal returns the faults that a command should not start with, since only a person can mend them.
func (f Faults) Refusal() error {
	var refusal error
	if errors.Is(f.Journal, store.ErrNewer) {
		refusal = f.Journal
	}
	if !errors.Is(f.File, journal.ErrEmptied) {
		refusal = errors.Join(refusal, f.File)
	}
	return refusal
}

// Load opens the journal and starts to follow the sources. It waits for their first answers until ctx ends.
func (e *Engine) Load(ctx context.Context) (faults Faults) {
	type answer struct {
		remote bool
		err    error
	}
	answers := make(chan answer, len(e.parts.Sources))
	for i, source := range e.parts.Sources {
		e.chores.Go(func() { e.follow(i, func(err error) { answers <- answer{source.Remote(), err} }) })
	}
	e.writer.poll()
	e.locked(func(s *shard) { faults.Journal = s.servers.pollFault })
	for range e.parts.Sources {
		select {
		case <-ctx.Done():
			return faults
		case a := <-answers:
			if a.remote {
				faults.Remote = errors.Join(faults.Remote, a.err)
			} else {
				faults.File = errors.Join(faults.File, a.err)
			}
		}
	}
	return faults
}

// follow reads a source until the engine closes, and logs each fault once.
func (e *Engine) follow(i int, answered func(error)) {
	source := e.parts.Sources[i]
	defer source.Close()
	e.SetView(i, source.Recall())
	var logged string
	var saved time.Time
	refresh := func() error {
		ctx, cancel := context.WithTimeout(e.running, readTime)
		defer cancel()
		view, err := source.Refresh(ctx)
		if e.running.Err() != nil {
			return err
		}
		e.SetView(i, view)
		if err == nil {
			logged = ""
		} else if err.Error() != logged {
			logged = err.Error()
			e.parts.Log.Error().Err(err).Bool("pages", view.Fault != nil).Msg("a followed baseline cannot be read; it is tried again")
		}
		return err
	}
	save := func() {
		if !source.Unsaved() || time.Since(saved) < saveEvery {
			return
		}
		saved = time.Now()
		if err := source.Save(); err != nil {
			e.parts.Log.Warn().Err(err).Msg("the last good copy of a followed baseline was not saved")
		}
	}
	answered(refresh())
	save()
	ticker := time.NewTicker(source.Every)
	defer ticker.Stop()
	repeat(e.running, ticker.C, func() {
		_ = refresh() // It has been logged.
		save()
	})
}

// SetView gives the engine what is now known of the source at an index of its Parts. Load has that done for it.
func (e *Engine) SetView(i int, view journal.View) {
	e.locked(func(s *shard) {
		changed := s.servers.withTwins(view.Differing(&s.servers.views[i]))
		s.servers.views[i] = view
		slices.Sort(changed)
		for _, name := range changed {
			s.servers.index.outdate(name)
			if srv := s.servers.byName[name]; srv != nil && srv.loaded {
				s.reload(srv)
			}
		}
	})
}
