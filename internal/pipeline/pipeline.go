// Package pipeline turns observations into verdicts and events, and is the one path for every command.
package pipeline

import (
	"maps"
	"net/netip"
	"time"

	"github.com/rs/zerolog"

	"mcptap/baseline"
	"mcptap/baseline/policy"
	"mcptap/baseline/store"
	"mcptap/emitter"
)

// Output takes events, and counts how many of them would survive a crash.
type Output interface {
	// Append keeps nothing of the event.
	Append(*emitter.Event)
	Appended() uint64
	Durable() uint64
}

// Options are what a pipeline is wired to.
type Options struct {
	Out Output
	// Store is nil when nothing is to be kept.
	Store *store.Store
	// Local tells this host's addresses. It is set for live capture, where a loopback server belongs to the sensor.
	Local func(netip.Addr) bool
	// Company says that other processes were using the store at the start, so that a recent change may be theirs to report.
	Company bool
	// Patient says that there is time for a long write to the store, as there is with a recording.
	Patient bool
	// Aside, if set, lets others use the pipeline while it runs a write of Sync's, which is then the only writer until Finish.
	Aside func(write func())
	// JudgedBy marks the events of a pipeline that is not a tap.
	JudgedBy string
	Log      zerolog.Logger
}

// Pipeline judges from memory and is not safe for concurrent use.
type Pipeline struct {
	cfg              Config
	opts             Options
	rules            *policy.Rules
	sensor, instance string
	// installed is the version that a wrapper found its server to have.
	installed string

	identities *cache[address, *identity]
	servers    map[string]*server
	catalog    catalog
	usage      *cache[usageKey, *usage]
	sessions   *cache[sessionKey, *session]
	chains     *cache[chainKey, *chain]
	legs       legs
	changes    changes
	blind      map[blindKey]*window
	nextWindow time.Time
	ledger     ledger

	// now is the latest event time.
	now       time.Time
	revisions uint64
	stats     Stats
	// current and defined are reused for the events that there are most of, and scratch for what is hashed.
	current, defined emitter.Event
	scratch          []byte
}

// Stats counts what a pipeline has done.
type Stats struct {
	Events map[emitter.Type]uint64
	// Changes counts drift events by route, and BlindSpots the unread traffic by reason.
	Changes    map[baseline.Route]uint64
	BlindSpots map[string]uint64
	Discards   map[string]uint64
	Listings   uint64
	// Sightings is the size of the baseline.
	Sightings int
	// Gravest is the loudest route of any event.
	Gravest baseline.Route
}

// New returns a pipeline, having closed the changes that an earlier run stored and did not report.
func New(cfg Config, opts Options) (*Pipeline, error) {
	p := &Pipeline{
		opts:     opts,
		servers:  map[string]*server{},
		usage:    newCache[usageKey, *usage](32 << 20),
		sessions: newCache[sessionKey, *session](32 << 20),
		chains:   newCache[chainKey, *chain](8 << 20),
		blind:    map[blindKey]*window{},
		stats: Stats{
			Events: map[emitter.Type]uint64{}, Changes: map[baseline.Route]uint64{},
			BlindSpots: map[string]uint64{}, Discards: map[string]uint64{}, Gravest: baseline.None,
		},
	}
	if err := p.Reconfigure(cfg); err != nil {
		return nil, err
	}
	return p, p.resume()
}

// Reconfigure applies new names, rules and limits, or keeps the old ones and says why.
func (p *Pipeline) Reconfigure(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	rules, err := policy.Compile(cfg.Servers)
	if err != nil {
		return err
	}
	p.cfg, p.rules = cfg, rules
	p.sensor, p.instance = cfg.Names()
	p.identities, p.catalog = newCache[address, *identity](4<<20), newCatalog()
	return nil
}

// clockStep is how far time must go back to be a clock that was reset, for which a page must not wait.
const clockStep = time.Minute

// Advance moves event time on, and reports the changes and blind spots that have come to rest by then.
func (p *Pipeline) Advance(now time.Time) {
	if now.After(p.now) {
		p.now = now
	}
	if len(p.changes.gathering) > fewChanges && now.Sub(p.changes.swept).Abs() < sweepEvery {
		return
	}
	p.changes.swept = now
	p.closeChanges(func(srv *server) bool { return srv.quiet(now) || srv.opened.Sub(now) > clockStep })
	p.closeWindows(func(ends time.Time) bool { return !now.Before(ends) })
}

// Finish reports all that is still open, at the end of input.
func (p *Pipeline) Finish() {
	p.opts.Aside = nil
	p.closeChanges(func(*server) bool { return true })
	p.closeWindows(func(time.Time) bool { return true })
}

// Heartbeat emits the sensor's health, adding what only the pipeline knows.
func (p *Pipeline) Heartbeat(now time.Time, health emitter.Health) {
	health.HasBaseline = p.stats.Sightings > 0
	id := p.eventID(emitter.Heartbeat, p.sensor, p.instance, now.Format(time.RFC3339Nano))
	p.emit(&emitter.Event{Type: emitter.Heartbeat, ID: id, Timestamp: now, Health: &health})
}

// Stats returns a copy of the counters.
func (p *Pipeline) Stats() Stats {
	s := p.stats
	s.Events, s.Changes, s.BlindSpots, s.Discards = maps.Clone(s.Events), maps.Clone(s.Changes), maps.Clone(s.BlindSpots), maps.Clone(s.Discards)
	s.Discards["session_forgotten"], s.Discards["page_chain_forgotten"] = p.sessions.evicted, p.chains.evicted
	s.Discards["text_unstored"] = p.ledger.textsLost
	return s
}

func (p *Pipeline) emit(e *emitter.Event) {
	e.Sensor, e.Instance, e.JudgedBy = p.sensor, p.instance, p.opts.JudgedBy
	p.stats.Events[e.Type]++
	if route := baseline.Route(e.Route); route != baseline.None && route.Gravity() > p.stats.Gravest.Gravity() {
		p.stats.Gravest = route
	}
	p.opts.Out.Append(e)
}
