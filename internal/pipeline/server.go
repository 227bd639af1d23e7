package pipeline

import (
	"time"

	"mcptap/baseline"
)

// server is the part of the baseline that judging one server needs, held in memory.
type server struct {
	name    string
	history *baseline.History
	// address is how the server last appeared, since rules may match that and not its name.
	address address
	// revision is unique to this state of history.
	revision uint64
	// used is the wall clock, as of the last poll, when the server was last looked up.
	used time.Time
	// unread is set while the store could not be read, so that history may lack its references.
	unread bool
	// held keeps in memory a server of which a judge knows more than its store.
	held bool
	told map[toldKey]report
	// listed holds the last complete listings, and served when an earlier run last saw each pin.
	listed map[baseline.Kind][]baseline.Entry
	served map[string]time.Time
	// instructions is the page of those that were last served.
	instructions *page

	// open holds the findings of the change that is gathering, between opened and changed.
	open            []baseline.Finding
	opened, changed time.Time
	about           about
}

// report is the gravest route on which a definition has been reported and, under the key with no decisions, its latest change.
type report struct {
	route    baseline.Route
	changeID string
}

type toldKey struct {
	toolKey, pin string
	decisions    int
	removed      bool
}

func toldKeyOf(f *baseline.Finding) toldKey {
	return toldKey{f.ToolKey, f.Pin, f.Decisions, f.Verdict == baseline.Removed}
}

const (
	// maxResident is the number of sightings past which servers are left to the store until they are next seen.
	maxResident = 250_000
	// A server with over slowLoad sightings stays until it has been idle, or busy ones would be read back several times a second.
	slowLoad = 10_000
	idleTime = time.Minute
)

// server returns a server's state, which is kept only once it has records, so that invented names cost nothing.
func (p *Pipeline) server(name string) *server {
	srv := p.servers[name]
	if srv == nil {
		srv = &server{name: name, history: baseline.NewHistory(), told: map[toldKey]report{}, listed: map[baseline.Kind][]baseline.Entry{}}
		p.load(srv)
	}
	srv.used = p.ledger.polled
	return srv
}

func (p *Pipeline) load(srv *server) {
	if p.opts.Store == nil {
		return
	}
	snapshot, err := p.opts.Store.Load(srv.name)
	if srv.unread = err != nil; srv.unread {
		p.storeFailed("store_read", err)
		p.ledger.unread = true
		return
	}
	p.merge(srv, snapshot.Records)
	for i := range snapshot.Findings {
		srv.tell(&snapshot.Findings[i])
	}
	for kind, entries := range snapshot.Listed {
		srv.listed[kind] = entries
	}
	srv.served = snapshot.Served
	srv.file(snapshot.Findings)
}

// merge adds records to a server in memory, and returns how many sightings were new to it.
func (p *Pipeline) merge(srv *server, records baseline.Records) int {
	before := srv.history.Len()
	srv.history.Merge(records)
	added := srv.history.Len() - before
	if added > 0 || len(records.Decisions) > 0 {
		p.servers[srv.name] = srv
	}
	p.ledger.resident += added
	p.revisions++
	srv.revision = p.revisions
	return added
}

// tell notes a finding, and reports whether it is news: a further definition or a graver route.
func (s *server) tell(f *baseline.Finding) bool {
	key := toldKeyOf(f)
	told := s.told[key]
	if told.route != "" && told.route.Gravity() >= f.Route.Gravity() {
		return false
	}
	s.told[key] = report{f.Route, told.changeID}
	return true
}

// forget drops the servers of which the store has everything, once there is too much in memory.
func (p *Pipeline) forget() {
	if p.ledger.resident <= maxResident {
		return
	}
	unwritten := p.ledger.unwritten()
	for name, srv := range p.servers {
		if p.ledger.resident <= maxResident/2 {
			return
		}
		busy := srv.history.Len() > slowLoad && p.ledger.polled.Sub(srv.used) < idleTime
		if len(srv.open) == 0 && !busy && !srv.held && !unwritten[name] {
			p.ledger.resident -= srv.history.Len()
			delete(p.servers, name)
		}
	}
}

// Resident returns the number of sightings that are held in memory.
func (p *Pipeline) Resident() int { return p.ledger.resident }
