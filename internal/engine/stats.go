package engine

import (
	"maps"
	"time"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/capture"
	"mcptap/internal/capture/source"
	"mcptap/internal/mcp"
	"mcptap/sinks/outputs"
)

// Stats holds every stage's counters.
type Stats struct {
	Source   source.Stats
	Capture  capture.Stats
	Decode   mcp.Stats
	Verdicts VerdictStats
	Delivery outputs.Stats
	// StoreDiscards counts what the journal's bounds have cost over its life, in every process.
	StoreDiscards map[string]uint64
	// BaselineFault says which part of the baseline cannot be read, in words that hold nothing from outside.
	BaselineFault error
	// Buffered is the part of max-buffered that is in use.
	Buffered int
}

// VerdictStats counts what has been judged.
type VerdictStats struct {
	Events map[emitter.Type]uint64
	// Changes counts drift events by route, and BlindSpots the unread traffic by reason.
	Changes    map[baseline.Route]uint64
	BlindSpots map[string]uint64
	Discards   map[string]uint64
	Listings   uint64
	// Sightings is the size of the baseline, with the sources that are followed.
	Sightings int
	// Gravest is the loudest route of any event.
	Gravest baseline.Route
}

func newVerdictStats() VerdictStats {
	return VerdictStats{
		Events: map[emitter.Type]uint64{}, Changes: map[baseline.Route]uint64{}, BlindSpots: map[string]uint64{},
		Discards: map[string]uint64{"session_forgotten": 0, "page_chain_forgotten": 0, "text_unstored": 0}, Gravest: baseline.None,
	}
}

// Stats returns the counters as they are now, also after Close.
func (e *Engine) Stats() Stats {
	stats := Stats{Delivery: e.out.Stats()}
	e.mu.Lock()
	traffic := e.traffic
	stats.StoreDiscards = e.storeDiscards
	stats.Verdicts = e.shard.outlet.stats
	v := &stats.Verdicts
	v.Events = maps.Clone(v.Events)
	v.Changes = maps.Clone(v.Changes)
	v.BlindSpots = maps.Clone(v.BlindSpots)
	v.Discards = maps.Clone(v.Discards)
	all := e.shard.servers
	stats.BaselineFault = all.unreadable()
	v.Sightings = all.unwritten.size.Plus(all.unwritten.growth).Sightings
	for i := range all.views {
		v.Sightings += all.views[i].Sightings()
	}
	e.mu.Unlock()
	if traffic != nil {
		traffic.Report(&stats)
	}
	return stats
}

const heartbeatEvery = time.Minute

// SendHeartbeats has the engine report its health now, each minute and when it closes.
func (e *Engine) SendHeartbeats() {
	e.beating = true
	e.heartbeat(false)
	e.Every(heartbeatEvery, func() { e.heartbeat(false) })
}

func (e *Engine) heartbeat(stopping bool) {
	stats := e.Stats()
	health := emitter.Health{
		Packets: stats.Capture.Packets, Messages: stats.Decode.Messages, Drops: stats.Source.Drops,
		SpoolDepth: stats.Delivery.SpoolDepth, HasBaseline: stats.Verdicts.Sightings > 0, Stopping: stopping,
	}
	now := time.Now()
	e.locked(func(s *shard) {
		id := s.names.limits.EventID(emitter.Heartbeat, s.names.sensor, s.names.instance, now.Format(time.RFC3339Nano))
		s.outlet.emit(&emitter.Event{Type: emitter.Heartbeat, ID: id, Timestamp: now, Health: &health})
	})
}
