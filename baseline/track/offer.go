package track

import (
	"slices"

	"mcptap/baseline"
	"mcptap/baseline/digest"
	"mcptap/emitter"
	"mcptap/internal/mcp"
)

// replacements marks the items of a page that replace another definition in mid-session, and is nil if none does.
func (all *Sessions) replacements(l *Listing) (replaced []bool) {
	if l.FromTap != nil {
		if l.FromTap.MidSession {
			return slices.Repeat([]bool{true}, len(l.Page.Items))
		}
		return nil
	}
	s := all.find(l.SessionID)
	if s == nil {
		return nil
	}
	o := s.of(l.Page.Kind)
	if o.byName == nil && len(o.last) == 0 || o.lastDigest == l.Page.Digest {
		return nil
	}
	o.index()
	repeated := pinsIfFaulty(l.Page)
	for i, it := range l.Page.Items {
		earlier, ok := o.byName[it.Name]
		differs := ok && earlier.Pin != it.Pin && !repeated[earlier.Pin]
		// A client with no session on the wire may have reached another replica, unless it was told of a change.
		sameSession := l.SessionSource != mcp.FromClient || earlier.notices != o.notices
		if differs && sameSession && earlier.deployVersion == l.Settings.Rule.DeployVersion {
			if replaced == nil {
				replaced = make([]bool, len(l.Page.Items))
			}
			replaced[i] = true
		}
	}
	return replaced
}

// pinsIfFaulty returns the pins of a page that may have a name twice, which is ambiguous and no change.
func pinsIfFaulty(page *digest.Page) map[string]bool {
	if page.Fault == "" {
		return nil
	}
	pins := map[string]bool{}
	for _, it := range page.Items {
		pins[it.Pin] = true
	}
	return pins
}

// offer notes the page in its session.
func (ls *listingStep) offer(s *session) {
	kind := ls.Page.Kind
	if kind == baseline.Instructions && ls.SessionSource == mcp.FromClient {
		return
	}
	o := s.of(kind)
	deployVersion := ls.Settings.Rule.DeployVersion
	if o.lastMark == (mark{deployVersion, o.notices}) && o.lastDigest == ls.Page.Digest && slices.Equal(o.last, ls.entries) {
		return
	}
	if len(o.byName) > 2*ls.Settings.MaxTools {
		ls.discard("session_overgrown")
		*o = offered{notices: o.notices, listings: o.listings}
	}
	o.add(ls.entries, ls.Page.Digest, deployVersion)
	if page := ls.pages.of(ls.Server, ls.Page); !page.charged {
		page.charged = true
		o.entries = len(ls.entries)
	}
	ls.Sessions.reweigh(s)
	// A session has one handshake, so its instructions need no record.
	if kind != baseline.Instructions && ls.FromTap == nil && ls.Known() {
		ls.record(&baseline.Offer{SessionID: ls.SessionID, Kind: kind, Entries: ls.entries, DeployVersion: deployVersion})
	}
}

// Notice is a server's list_changed.
type Notice struct {
	Observation
	List mcp.List
	// Relayed is as in a Listing.
	Relayed bool
	// Recorded is set for one that the journal has already, whose event may have been lost.
	Recorded bool
}

// KindOf returns the kind of definition in a list of tools or prompts.
func KindOf(list mcp.List) baseline.Kind {
	if list == mcp.Prompts {
		return baseline.Prompt
	}
	return baseline.Tool
}

// ListChanged emits a server's notice, which is worth a review only to a client that has already listed.
func (s *Server) ListChanged(n *Notice, out *Result) {
	st := s.observe(n.Observation, out)
	session := s.Sessions.open(n.SessionID)
	route := baseline.None
	for _, list := range []mcp.List{mcp.Tools, mcp.Prompts} {
		o := session.of(KindOf(list))
		if o.lastDigest == "" && o.entries == 0 {
			continue
		}
		if !n.Settings.policy.Dynamic {
			route = baseline.Review
		}
		if list == n.List && o.notices == o.lastMark.notices && !n.Recorded {
			o.notices++
			st.record(&baseline.Offer{SessionID: n.SessionID, Kind: KindOf(list), Notice: true})
		}
	}
	if n.Relayed {
		return
	}
	e := n.Event(emitter.ListChanged)
	e.ID = n.Settings.EventID(e.Type, n.Position, string(n.List))
	e.List = string(n.List)
	e.Route = string(n.Settings.Route(route))
	st.emit(&e)
}
