package engine

import (
	"cmp"
	"maps"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"slices"
)

const (
	// maxWeight is about the number of definitions past which servers are left to the journal until they are next seen.
	maxWeight = 250_000
	// serverWeight is what a server takes without any.
	serverWeight    = 4
	maxSessionBytes = 32 << 20
)

// residence is a server's claim on memory.
type residence struct {
	// used orders the servers by their last use.
	used                 uint64
	weight, sessionBytes int
}

// memory adds up the servers' claims.
type memory struct {
	uses                 uint64
	weight, sessionBytes int
	// pinned is the weight that was left after the last eviction.
	pinned   int
	discards map[string]uint64
}

func (m *memory) touch(srv *server) {
	m.uses++
	srv.used = m.uses
}

func (m *memory) reweigh(srv *server) {
	size := srv.Size()
	m.release(srv)
	srv.weight = serverWeight + max(size.Tools+size.Variants, size.Sightings)
	srv.sessionBytes = srv.Sessions.Bytes()
	m.weight += srv.weight
	m.sessionBytes += srv.sessionBytes
}

func (m *memory) release(srv *server) {
	m.weight -= srv.weight
	m.sessionBytes -= srv.sessionBytes
}

// trimSessions frees a quarter of the bound. It takes from the servers that have the most, so that none can push out another's.
func (m *memory) trimSessions(byName map[string]*server) {
	fewestFirst := slices.SortedFunc(maps.Values(byName), func(a, b *server) int {
		return cmp.Or(a.sessionBytes-b.sessionBytes, cmp.Compare(a.used, b.used))
	})
	room := maxSessionBytes / 4 * 3
	for i, srv := range fewestFirst {
		sessions, chains := srv.Sessions.Trim(room / (len(fewestFirst) - i))
		m.discards["session_forgotten"] += uint64(sessions)
		m.discards["page_chain_forgotten"] += uint64(chains)
		m.reweigh(srv)
		room -= srv.sessionBytes
	}
}

// evictIfHeavy drops the servers that were used longest ago, once there is too much in memory.
func (s *shard) evictIfHeavy() {
	// Where little can be dropped, looking again must wait until there is a good deal more.
	if m := &s.servers.memory; m.weight > max(maxWeight, m.pinned+m.pinned/4) {
		s.evict(maxWeight / 4 * 3)
		m.pinned = m.weight
	}
}

// evict drops servers until the rest have at most a weight. It keeps those of which the journal lacks something.
func (s *shard) evict(weight int) {
	all := s.servers
	oldestFirst := func(a, b *server) int { return cmp.Compare(a.used, b.used) }
	for _, srv := range slices.SortedFunc(maps.Values(all.byName), oldestFirst) {
		if all.memory.weight <= weight {
			break
		}
		_, unwritten := all.unwritten.servers[srv]
		if unwritten || srv.held > 0 || srv.spooling > 0 || srv.Gathering() || srv.Known() && !all.journal.Keeps() {
			continue
		}
		// This sends the counts of repeated blind spots early.
		srv.Finish(&s.result)
		s.commit(srv, nil)
		all.memory.release(srv)
		delete(all.byName, srv.Name())
	}
	// The clock must not keep them in memory either.
	all.clock.each(func(*server) {})
}

const (
	// tableRoom is for the tables and caches beside the buffers.
	tableRoom = 64 << 20
	// definitionRoom is for a definition in memory, with its finding and its share of garbage.
	definitionRoom = 8 << 10
)

// garbageLimit keeps full buffers from doubling with garbage, and leaves room for the baseline so that the collector never thrashes.
type garbageLimit struct {
	buffers, bytes int64
}

func (g *garbageLimit) raise(weight int) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	needed := max(g.buffers+tableRoom+int64(weight)*definitionRoom, int64(live[0].Value.Uint64())*5/4)
	if needed > g.bytes {
		g.bytes = needed
		debug.SetMemoryLimit(needed)
	}
}
