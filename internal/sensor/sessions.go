package sensor

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/internal/mcp"
)

const (
	// sessionsBlob has the format's version in its name.
	sessionsBlob  = "sessions/1"
	sessionsEvery = time.Second
	// sessionsShare keeps saving to a hundredth of the time, however many sessions there are.
	sessionsShare = 100
)

// saved is how far the store's copy of the sessions goes.
type saved struct {
	on       bool
	revision uint64
	next     time.Time
}

// keepSessions carries each session's server version over a restart, without which an upgrade would page as unversioned.
func (s *Sensor) keepSessions(ctx context.Context) {
	if s.Store == nil || s.opts.Mode != Mirror && !s.opts.KeepSessions {
		return
	}
	var facts []mcp.Fact
	blob, err := s.Store.LoadBlob(sessionsBlob)
	if err == nil && len(blob) > 0 {
		err = json.Unmarshal(blob, &facts)
	}
	if err != nil {
		s.opts.Log.Error().Err(err).Msg("the last run's sessions cannot be read, so their server versions are unknown")
	}
	s.withDecoder(func(d *mcp.Decoder) {
		d.Restore(facts)
		s.sessions = saved{on: true, revision: d.Revision()}
	})
	s.every(ctx, sessionsEvery, func() {
		if time.Now().After(s.sessions.next) {
			s.saveSessions()
		}
	})
}

func (s *Sensor) saveSessions() {
	began := time.Now()
	var facts []mcp.Fact
	revision := s.sessions.revision
	s.mu.Lock()
	s.withDecoder(func(d *mcp.Decoder) {
		if s.sessions.on && d.Revision() != revision {
			revision, facts = d.Revision(), d.Facts()
		}
	})
	s.mu.Unlock()
	if revision == s.sessions.revision {
		return
	}
	blob, err := json.Marshal(facts, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		err = s.Store.SaveBlob(sessionsBlob, blob)
	}
	if err != nil {
		s.opts.Log.Warn().Err(err).Msg("the sessions' server versions were not saved")
	} else {
		s.sessions.revision = revision
	}
	s.sessions.next = began.Add(sessionsShare * time.Since(began))
}
