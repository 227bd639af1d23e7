package mcp

import (
	"container/list"
	"errors"
	"hash/maphash"
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"mcptap/internal/capture"
	"mcptap/internal/servername"
	"mcptap/internal/wire"
)

// Config holds the decoder's limits.
type Config struct {
	MaxListing  int `key:"max-listing" unit:"bytes" help:"Largest listing, after decompression"`
	MaxDepth    int `key:"max-depth" help:"Deepest JSON nesting in a listing"`
	MaxSessions int `key:"max-sessions" help:"Idle sessions whose server version is remembered"`
}

// DefaultConfig returns limits far above what real servers need.
func DefaultConfig() Config {
	return Config{MaxListing: 32 << 20, MaxDepth: 256, MaxSessions: 20_000}
}

// Validate reports a limit under which nothing could be read.
func (c Config) Validate() error {
	if c.MaxListing < 1 || c.MaxDepth < 1 || c.MaxSessions < 1 {
		return errors.New("max-listing, max-depth and max-sessions must be above zero")
	}
	return nil
}

// Stats counts what a decoder has seen.
type Stats struct {
	// Connections counts those that had bytes or a fault, and Encrypted those of them that could not be decrypted.
	Connections, Encrypted uint64
	// Exchanges counts HTTP exchanges, MCP or not, and Messages the JSON-RPC messages of MCP.
	Exchanges, Messages uint64
	// Sessions is the number of entries in the session table.
	Sessions int
	Discards map[string]uint64
}

// maxLinks bounds the tables of redirects and of addresses that have served MCP.
const maxLinks = 4096

// Decoder turns byte streams into observations. It and everything it opens belong to one goroutine, or to one lock.
type Decoder struct {
	scanSetup
	observer *hider
	stats    Stats
	// now is the time of the bytes being read, and lastLoss that of the latest gap anywhere.
	now, lastLoss time.Time
	// ticked is the time of the latest Tick.
	ticked time.Time
	// gaps counts the losses that may have held MCP.
	gaps uint64
	// serial numbers the exchanges, from one.
	serial uint64
	unseen unseenRequests

	// protocol is the latest revision in a header, copied so that observations do not hold on to the head.
	protocol string

	sessions *sessions
	// unclaimed holds the hidden names of restored sessions, until a request shows the key.
	unclaimed map[string]bool
	repeats   *repeats
	endpoints map[digest]*exchange
	redirects *simplelru.LRU[digest, []redirect]
	// names holds those of the latest servers, so that their sessions share one copy.
	names *simplelru.LRU[place, naming]
	// servers holds the names that each address has served MCP under.
	servers *simplelru.LRU[netip.AddrPort, []string]
	// waiting holds the list requests without an answer, oldest first.
	waiting    list.List
	maxWaiting int

	exchanges, readers sync.Pool
}

// NewDecoder returns a decoder that holds its buffers against budget.
func NewDecoder(cfg Config, budget *capture.Budget, observer Observer) *Decoder {
	return &Decoder{
		scanSetup:  scanSetup{memory: wire.NewMemory(budget), keys: newKeys(), maxListing: cfg.MaxListing, maxDepth: cfg.MaxDepth, seed: maphash.MakeSeed()},
		observer:   &hider{next: observer, cache: servername.NewCache()},
		unclaimed:  map[string]bool{},
		stats:      Stats{Discards: map[string]uint64{}},
		sessions:   newSessions(cfg.MaxSessions),
		repeats:    newRepeats(),
		endpoints:  map[digest]*exchange{},
		redirects:  newTable[digest, []redirect](maxLinks, nil),
		names:      newTable[place, naming](maxLinks/4, nil),
		servers:    newTable[netip.AddrPort, []string](maxLinks, nil),
		maxWaiting: max(cfg.MaxSessions, maxLinks),
	}
}

// Tick reports the list requests that have waited too long for an answer. Traffic does the same, so only an idle source needs it.
func (d *Decoder) Tick(now time.Time) {
	if now.Before(d.ticked) && d.ticked.Sub(now) > capture.SetBack {
		d.shift(now.Sub(d.ticked))
	}
	d.now = now
	d.ticked = now
	d.memory.Tick(now)
	for d.waiting.Len() > 0 && now.Sub(d.oldestWaiting().origin.Time) > answerTimeout {
		d.giveUp(d.oldestWaiting())
	}
}

// shift moves what is being timed along with a clock that was set back, so that each wait keeps its length.
func (d *Decoder) shift(step time.Duration) {
	d.lastLoss = d.lastLoss.Add(step)
	for e := d.waiting.Front(); e != nil; e = e.Next() {
		origin := e.Value.(*request).origin
		origin.Time = origin.Time.Add(step)
	}
	for _, pending := range d.redirects.Values() {
		for i := range pending {
			pending[i].until = pending[i].until.Add(step)
		}
	}
}

// Close reports the list requests that were never answered, and follows the Close of every stream.
func (d *Decoder) Close() {
	for d.waiting.Len() > 0 {
		d.giveUp(d.oldestWaiting())
	}
}

// Stats returns the totals so far.
func (d *Decoder) Stats() Stats {
	stats := d.stats
	stats.Sessions = d.sessions.trial.Len() + d.sessions.settled.Len() + len(d.sessions.live)
	stats.Discards = maps.Clone(stats.Discards)
	stats.Discards["session_evicted"] = d.sessions.evictions
	stats.Discards["buffer_evicted"] = d.memory.Evictions
	return stats
}
