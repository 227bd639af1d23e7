package mcp

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

type digest [16]byte

// digestOf hashes parts that hold no NUL. One part gives the start of its plain SHA-256.
func digestOf(parts ...string) digest {
	text := make([]byte, 0, 512)
	for i, part := range parts {
		if i > 0 {
			text = append(text, 0)
		}
		text = append(text, part...)
	}
	sum := sha256.Sum256(text)
	return digest(sum[:])
}

type sessionKey struct {
	server string
	id     digest
}

// fromReplica marks the entry that remembers what one address of a server last claimed.
const fromReplica SessionSource = "replica"

// client is what a client says of itself.
type client struct {
	name, version, protocol string
}

// claim is a version that a server stated, perhaps an empty one.
type claim struct {
	version string
	by      netip.AddrPort
	at      time.Time
}

type session struct {
	sessionKey
	source SessionSource
	hexID  string
	client client
	claim  claim
	// claimant is the server's own name in a replica's claim, and shared is set once there have been two.
	claimant string
	shared   bool
	// open counts the exchanges that use the session.
	open int

	requests []*request
	chains   []chain
	calls    calls
	// early holds the ids of the pages that came ahead of their requests, as two mirrored connections can.
	early []uint64
	// delivered holds the latest events that a resumed stream may repeat.
	delivered []uint64
}

// sessions is a bounded table in three tiers, so that a flood of one kind cannot push out a worthier.
type sessions struct {
	// trial holds sessions that no server has answered with a version, and settled the others.
	trial, settled *simplelru.LRU[sessionKey, *session]
	// live holds those that were pushed out with an exchange still open, which the memory budget bounds.
	live      map[sessionKey]*session
	revision  uint64
	evictions uint64
}

func newSessions(limit int) *sessions {
	t := &sessions{live: map[sessionKey]*session{}}
	keepLive := func(key sessionKey, s *session) {
		if s.open > 0 {
			t.live[key] = s
		}
	}
	t.trial, t.settled = newTable(limit/4, keepLive), newTable(limit, keepLive)
	return t
}

func newTable[K comparable, V any](size int, evicted func(K, V)) *simplelru.LRU[K, V] {
	// The only error is a size below one.
	table, _ := simplelru.NewLRU(max(size, 1), evicted)
	return table
}

func (t *sessions) find(key sessionKey) *session {
	if s, ok := t.settled.Get(key); ok {
		return s
	}
	if s, ok := t.trial.Get(key); ok {
		return s
	}
	return t.live[key]
}

func (t *sessions) get(key sessionKey, source SessionSource) *session {
	s := t.find(key)
	if s == nil {
		s = &session{sessionKey: key, source: source, hexID: hex.EncodeToString(key.id[:])}
		t.file(s)
	}
	return s
}

// file puts a session in the tier that it has earned.
func (t *sessions) file(s *session) {
	tier := t.trial
	if !s.claim.at.IsZero() {
		t.trial.Remove(s.sessionKey)
		tier = t.settled
	}
	delete(t.live, s.sessionKey)
	if tier.Add(s.sessionKey, s) {
		t.evictions++
	}
}

func (t *sessions) release(s *session) {
	if s.open--; s.open == 0 && len(t.live) > 0 && t.live[s.sessionKey] == s {
		t.file(s)
	}
}

func (t *sessions) forget(s *session) {
	t.settled.Remove(s.sessionKey)
	t.trial.Remove(s.sessionKey)
	delete(t.live, s.sessionKey)
}

func replicaKey(server string, address netip.AddrPort) sessionKey {
	ip, port := address.Addr().As16(), address.Port()
	return sessionKey{server, digestOf(string(fromReplica), string(ip[:]), string([]byte{byte(port >> 8), byte(port)}))}
}

// note records a claim for one session.
func (t *sessions) note(s *session, c claim) {
	first := s.claim.at.IsZero()
	if first || s.claim.version != c.version || s.claim.by != c.by {
		t.revision++
	}
	if s.claim = c; first {
		t.file(s)
	}
}

// learn records a claim for a session and for the replica that made it.
func (t *sessions) learn(s *session, m *message, by netip.AddrPort, now time.Time) {
	replica := t.get(replicaKey(s.server, by), fromReplica)
	name := m.label(peerName, replica.claimant)
	replica.shared = replica.shared || !replica.claim.at.IsZero() && name != replica.claimant
	replica.claimant = name
	c := claim{m.label(peerVersion, replica.claim.version), by, now}
	t.note(replica, c)
	t.note(s, c)
}

// freshClaim is how long a sessionless client's own handshake outweighs later ones of others, after which the server may have restarted.
const freshClaim = time.Minute

// version returns the version of the replica that is serving a session from an address, or "".
func (t *sessions) version(s *session, from netip.AddrPort, now time.Time) string {
	derived := s.source == FromClient
	switch claimed := !s.claim.at.IsZero(); {
	case claimed && s.claim.by == from && (!derived || now.Sub(s.claim.at).Abs() < freshClaim):
		return s.claim.version
	case !claimed && !derived:
		// Behind a balancer, a session can outlast the version that its address last claimed.
		return ""
	}
	if replica := t.find(replicaKey(s.server, from)); replica != nil {
		return replica.claim.version
	}
	if derived && s.claim.by != from {
		return ""
	}
	return s.claim.version
}

// soleVersion returns the version of an address that only one server has ever spoken from, or "".
func (t *sessions) soleVersion(server string, from netip.AddrPort) string {
	if replica := t.find(replicaKey(server, from)); replica != nil && !replica.shared {
		return replica.claim.version
	}
	return ""
}
