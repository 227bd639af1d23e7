package engine

import (
	"hash/crc32"
	"net/netip"
	"time"

	"mcptap/internal/mcp"
)

// relayTime is the longest that a proxy is taken to hold a message.
const relayTime = 2 * time.Second

// legKey is what a proxy leaves as it is.
type legKey struct {
	server, what, content string
	// session is the wire's id or, without one, the client's name.
	session string
}

// leg is the last connection that a message was seen on.
type leg struct {
	key            legKey
	client, server netip.AddrPort
	asked, at      time.Time
}

// legs holds the latest message of each slot. One that is displaced between its legs is merely reported twice.
type legs struct {
	slots   [4096]*leg
	scratch []byte
}

// slot takes no seed, so that a replayed capture gives the same events.
func (all *legs) slot(key *legKey) *leg {
	all.scratch = all.scratch[:0]
	for _, part := range [...]string{key.server, key.what, key.content, key.session} {
		all.scratch = append(all.scratch, part...)
	}
	at := crc32.ChecksumIEEE(all.scratch) % uint32(len(all.slots))
	if all.slots[at] == nil {
		all.slots[at] = new(leg)
	}
	return all.slots[at]
}

// relayed reports whether a server's message was just seen going into a proxy that this client had already asked.
func (all *legs) relayed(o *mcp.Origin, key legKey) bool {
	if o.Asked.IsZero() {
		return false
	}
	key.session = o.SessionID
	if o.SessionSource == mcp.FromClient {
		key.session = o.ClientName
	}
	slot := all.slot(&key)
	inner := *slot
	outer := leg{key, o.ClientAddr, o.ServerAddr, o.Asked, o.Time}
	*slot = outer
	return inner.key == key && outer.at.Sub(inner.at) <= relayTime && !outer.asked.After(inner.asked) && inner.behind(outer)
}

// behind reports whether the leg starts where the outer one ends: at a proxy's address, or at a mesh's loopback.
func (l leg) behind(outer leg) bool {
	from := l.client.Addr()
	return from == outer.server.Addr() && l.server != outer.server || from.IsLoopback() && !outer.client.Addr().IsLoopback()
}
