package mcp

import (
	"maps"
	"slices"

	"mcptap/internal/servername"
)

// hider takes the keys out of each server's name as it leaves the decoder.
//
// That is slow on purpose, so the decoder's own tables go by the name with its keys, and other HTTP traffic never pays for it.
type hider struct {
	next  Observer
	cache servername.Cache
	// latest and latestHidden spare most observations the search for a key.
	latest, latestHidden string
}

func (h *hider) name(server string) string {
	if server != h.latest {
		h.latest = server
		h.latestHidden = h.cache.Hide(server)
	}
	return h.latestHidden
}

func (h *hider) hide(o *Origin) {
	// A process has the name that its wrapper gave it.
	if o.SessionSource == FromProcess {
		return
	}
	hidden := h.name(o.Server)
	if hidden != o.Server {
		o.FormerServer = o.Server
		o.Server = hidden
	}
}

func (h *hider) Listing(l *Listing) {
	h.hide(&l.Origin)
	h.next.Listing(l)
}

func (h *hider) Instructions(in *Instructions) {
	h.hide(&in.Origin)
	h.next.Instructions(in)
}

func (h *hider) ListChanged(n *ListChanged) {
	h.hide(&n.Origin)
	h.next.ListChanged(n)
}

func (h *hider) Call(c *Call) {
	h.hide(&c.Origin)
	h.next.Call(c)
}

func (h *hider) BlindSpot(b *BlindSpot) {
	h.hide(&b.Origin)
	h.next.BlindSpot(b)
}

// claimRestored gives a server the sessions that an earlier run stored under its hidden name.
func (d *Decoder) claimRestored(server string) {
	if len(d.unclaimed) == 0 {
		return
	}
	hidden := d.observer.name(server)
	if hidden == server || !d.unclaimed[hidden] {
		return
	}
	delete(d.unclaimed, hidden)
	for _, s := range slices.AppendSeq(d.sessions.settled.Values(), maps.Values(d.sessions.live)) {
		if s.server == hidden {
			d.sessions.forget(s)
			s.server = server
			d.sessions.file(s)
		}
	}
}
