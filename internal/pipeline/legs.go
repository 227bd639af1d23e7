package pipeline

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
type legs [4096]*leg

// legSlot takes no seed, so that a replayed capture gives the same events.
func (p *Pipeline) legSlot(key *legKey) **leg {
	p.scratch = append(append(append(append(p.scratch[:0], key.server...), key.what...), key.content...), key.session...)
	return &p.legs[crc32.ChecksumIEEE(p.scratch)%uint32(len(p.legs))]
}

// relayed reports whether a server's message was just seen going into a proxy that this client had already asked.
func (p *Pipeline) relayed(o *mcp.Origin, key legKey) bool {
	if o.Asked.IsZero() {
		return false
	}
	if key.session = o.SessionID; o.SessionSource == mcp.FromClient {
		key.session = o.ClientName
	}
	slot := p.legSlot(&key)
	if *slot == nil {
		*slot = new(leg)
	}
	inner, outer := **slot, leg{key, o.ClientAddr, o.ServerAddr, o.Asked, o.Time}
	if **slot = outer; inner.key != key || outer.at.Sub(inner.at) > relayTime || outer.asked.After(inner.asked) || !inner.behind(outer) {
		return false
	}
	p.stats.Discards["second_leg"]++
	return true
}

// behind reports whether the leg starts where the outer one ends: at a proxy's address, or at a mesh's loopback.
func (l leg) behind(outer leg) bool {
	from := l.client.Addr()
	return from == outer.server.Addr() && l.server != outer.server || from.IsLoopback() && !outer.client.Addr().IsLoopback()
}
