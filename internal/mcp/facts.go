package mcp

import (
	"encoding/hex"
	"maps"
	"net/netip"
	"slices"
	"time"

	"mcptap/internal/servername"
)

// Fact is what a session's handshake told, or an address last claimed. It holds no secret, and Server and ID identify it.
type Fact struct {
	Server        string         `json:"server"`
	ID            string         `json:"id"`
	Source        SessionSource  `json:"source"`
	ServerVersion string         `json:"server_version,omitempty"`
	ServerAddr    netip.AddrPort `json:"server_addr"`
	Claimed       time.Time      `json:"claimed"`
	ClientName    string         `json:"client_name,omitempty"`
	ClientVersion string         `json:"client_version,omitempty"`
	Protocol      string         `json:"protocol,omitempty"`
}

// Revision grows whenever a fact changes.
func (d *Decoder) Revision() uint64 { return d.sessions.revision }

// Facts returns all facts, the least recently used first.
func (d *Decoder) Facts() []Fact {
	var facts []Fact
	for _, s := range slices.AppendSeq(d.sessions.settled.Values(), maps.Values(d.sessions.live)) {
		if !s.claim.at.IsZero() && s.source != FromProcess {
			facts = append(facts, Fact{
				Server: d.observer.name(s.server), ID: s.hexID, Source: s.source,
				ServerVersion: s.claim.version, ServerAddr: s.claim.by, Claimed: s.claim.at,
				ClientName: s.client.name, ClientVersion: s.client.version, Protocol: s.client.protocol,
			})
		}
	}
	return facts
}

// Restore takes the facts of an earlier run, of which later ones replace earlier.
func (d *Decoder) Restore(facts []Fact) {
	for _, f := range facts {
		id, err := hex.DecodeString(f.ID)
		if err != nil || len(id) != len(digest{}) {
			d.stats.Discards["bad_fact"]++
			continue
		}
		if servername.HasMark(f.Server) {
			d.unclaimed[f.Server] = true
		}
		s := d.sessions.get(sessionKey{f.Server, digest(id)}, f.Source)
		s.client = client{f.ClientName, f.ClientVersion, f.Protocol}
		d.sessions.note(s, claim{f.ServerVersion, f.ServerAddr, f.Claimed})
	}
}
