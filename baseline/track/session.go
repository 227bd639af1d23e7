package track

import (
	"cmp"
	"maps"
	"slices"

	"mcptap/baseline"
)

// These are about what a session takes with its first few calls, and what each further entry or call adds.
const (
	baseBytes  = 700
	entryBytes = 250
	freeCalls  = 8
)

// Sessions holds what a server's clients were served, and the listings that they have yet to finish.
type Sessions struct {
	byID map[string]*session
	// latest is the session that was found last, since each observation asks for its own several times.
	latest *session
	chains map[chainKey]*chain
	// uses counts the look-ups, by which the sessions are ordered.
	uses                     uint64
	sessionBytes, chainBytes int
}

type session struct {
	id                  string
	tools, instructions offered
	// prompts is nil for the many clients that list none.
	prompts *offered
	called  map[string]struct{}
	// unrestored is set for a session that was opened while the journal could not be read.
	unrestored bool
	used       uint64
	bytes      int
}

// offered is what a session was given of one kind.
type offered struct {
	// last is the latest page. Most sessions get only that one, and byName is nil until another comes.
	last       []baseline.Entry
	lastDigest string
	lastMark   mark
	byName     map[string]given
	// notices counts the list_changed notifications to the client.
	notices  int
	listings int
	// entries counts those whose memory this session is charged for.
	entries int
}

// mark is how things stood when a definition was served.
type mark struct {
	deployVersion string
	notices       int
}

type given struct {
	baseline.Entry
	mark
}

// Has reports whether a session is in memory. For one that is not, the caller restores what the journal has.
func (all *Sessions) Has(id string) bool {
	s := all.find(id)
	return s != nil && !s.unrestored
}

func (all *Sessions) find(id string) *session {
	if all.latest == nil || all.latest.id != id {
		all.latest = all.byID[id]
	}
	return all.latest
}

// Restore takes a session's offers, the oldest first.
func (all *Sessions) Restore(id string, offers []baseline.Offer) {
	s := all.open(id)
	s.unrestored = false
	for _, offer := range offers {
		o := s.of(offer.Kind)
		if offer.Notice {
			o.notices++
		} else {
			o.add(offer.Entries, "", offer.DeployVersion)
			o.entries += len(offer.Entries)
		}
	}
	all.reweigh(s)
}

// Bytes returns about how much memory the sessions take.
func (all *Sessions) Bytes() int { return all.sessionBytes + all.chainBytes }

// Trim forgets the sessions that were used longest ago until the rest fit in a size.
// The unfinished listings go first if they take half of it, since most of those were abandoned.
func (all *Sessions) Trim(bytes int) (sessions, chains int) {
	if all.Bytes() <= bytes {
		return 0, 0
	}
	if all.chainBytes > bytes/2 {
		chains = len(all.chains)
		all.chains = nil
		all.chainBytes = 0
	}
	all.latest = nil
	oldestFirst := func(a, b string) int { return cmp.Compare(all.byID[a].used, all.byID[b].used) }
	for _, id := range slices.SortedFunc(maps.Keys(all.byID), oldestFirst) {
		if all.Bytes() <= bytes {
			break
		}
		all.sessionBytes -= all.byID[id].bytes
		delete(all.byID, id)
		sessions++
	}
	return sessions, chains
}

func (all *Sessions) open(id string) *session {
	s := all.find(id)
	if s == nil {
		s = &session{id: id}
		put(&all.byID, id, s)
		all.reweigh(s)
	}
	all.uses++
	s.used = all.uses
	return s
}

func (all *Sessions) reweigh(s *session) {
	entries := max(len(s.called)-freeCalls, 0) + s.tools.weight() + s.instructions.weight()
	if s.prompts != nil {
		entries += 1 + s.prompts.weight()
	}
	all.sessionBytes -= s.bytes
	s.bytes = baseBytes + entries*entryBytes
	all.sessionBytes += s.bytes
}

func (o *offered) weight() int {
	if o.byName != nil {
		return len(o.byName)
	}
	return o.entries
}

func (c *chain) bytes() int { return (1 + len(c.entries)) * entryBytes }

func (all *Sessions) keepChain(key chainKey, c *chain) {
	put(&all.chains, key, c)
	all.chainBytes += c.bytes()
}

func (all *Sessions) dropChain(key chainKey) {
	if c := all.chains[key]; c != nil {
		delete(all.chains, key)
		all.chainBytes -= c.bytes()
	}
}

func (s *session) of(kind baseline.Kind) *offered {
	switch {
	case kind == baseline.Tool:
		return &s.tools
	case kind == baseline.Instructions:
		return &s.instructions
	case s.prompts == nil:
		s.prompts = new(offered)
	}
	return s.prompts
}

// last returns the definition that a session was last given under a name.
func (all *Sessions) last(id string, kind baseline.Kind, name string) (baseline.Entry, bool) {
	s := all.find(id)
	if s == nil {
		return baseline.Entry{}, false
	}
	o := s.of(kind)
	// A search through one long page, for each of its names in turn, would take quadratic time.
	const short = 64
	if len(o.last) > short {
		o.index()
	}
	if o.byName != nil {
		latest, ok := o.byName[name]
		return latest.Entry, ok
	}
	return lastNamed(o.last, name)
}

func lastNamed(entries []baseline.Entry, name string) (baseline.Entry, bool) {
	for _, entry := range slices.Backward(entries) {
		if entry.Name == name {
			return entry, true
		}
	}
	return baseline.Entry{}, false
}

func (o *offered) index() {
	if o.byName == nil {
		o.byName = map[string]given{}
		o.give()
	}
}

func (o *offered) give() {
	for _, entry := range o.last {
		o.byName[entry.Name] = given{entry, o.lastMark}
	}
}

func (o *offered) add(entries []baseline.Entry, pageDigest, deployVersion string) {
	if len(o.last) > 0 && (pageDigest == "" || pageDigest != o.lastDigest) {
		o.index()
	}
	o.last = entries
	o.lastDigest = pageDigest
	o.lastMark = mark{deployVersion, o.notices}
	if o.byName != nil {
		o.give()
	}
}
