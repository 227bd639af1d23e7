package track

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"mcptap/baseline"
	"mcptap/baseline/digest"
	"mcptap/internal/capture"
)

// chain is a listing whose pages are still coming.
type chain struct {
	listingID string
	entries   []baseline.Entry
	// incomplete is set when the pages cannot show that a tool is gone.
	incomplete bool
}

type chainKey struct {
	kind  baseline.Kind
	first string
}

// joinChain gives the page its listing's id, and returns the pages that came before it.
func (ls *listingStep) joinChain(session *session, first bool) *chain {
	if ls.FromTap != nil {
		ls.listingID = ls.FromTap.ListingID
		return nil
	}
	kind := ls.Page.Kind
	continues := ls.Chain != ls.Position
	c := ls.Sessions.chains[chainKey{kind, ls.Chain}]
	if c == nil || !continues {
		offered := session.of(kind)
		offered.listings++
		c = &chain{listingID: ls.newListingID(ls.Listing, offered.listings), incomplete: continues}
	}
	firstID, sighted := ls.history.Opening(kind)
	switch {
	case first && sighted:
		c.listingID = firstID
	case !first && (!sighted || c.listingID == firstID):
		// An empty listing leaves no sighting, and a session that outlives its tap can repeat the first listing's id.
		c.listingID = baseline.LaterListing + strings.TrimPrefix(c.listingID, baseline.LaterListing)
	}
	ls.listingID = c.listingID
	return c
}

// newListingID takes nothing from the packets' times, so that every mirror of one exchange agrees on it.
func (s *Server) newListingID(l *Listing, ordinal int) string {
	return baseline.Digest(s.name, l.SessionID, l.ClientAddr.String(), strconv.Itoa(ordinal), l.Page.Digest)[:32]
}

func (ls *listingStep) extendChain(c *chain) {
	if c == nil || ls.Page.Kind == baseline.Instructions {
		return
	}
	key := chainKey{ls.Page.Kind, ls.Chain}
	ls.Sessions.dropChain(key)
	c.incomplete = c.incomplete || ls.Ambiguous || ls.Page.Fault != ""
	switch {
	case len(c.entries)+len(ls.entries) > ls.Settings.MaxTools:
		ls.BlindSpot(&BlindSpot{Observation: ls.Observation, Reason: capture.OverLimit, Detail: digest.TooManyTools}, ls.out)
		c.incomplete = true
	case c.entries == nil:
		c.entries = slices.Clip(ls.entries)
	default:
		c.entries = append(c.entries, ls.entries...)
	}
	if !ls.Complete {
		ls.Sessions.keepChain(key, c)
	} else if !c.incomplete && ls.Known() {
		ls.complete(c.entries)
	}
}

// complete records a whole listing, and reports the tools of the previous one that it lacks.
func (ls *listingStep) complete(entries []baseline.Entry) {
	kind := ls.Page.Kind
	if previous := ls.listed[kind]; previous != nil {
		if slices.Equal(previous.Entries, entries) {
			return
		}
		listed := make(map[string]baseline.Entry, len(entries))
		for _, entry := range entries {
			listed[entry.ToolKey] = entry
		}
		reordered := len(previous.Entries) == len(entries)
		for _, entry := range previous.Entries {
			now, stays := listed[entry.ToolKey]
			reordered = reordered && now == entry
			if !stays {
				ls.reportRemoved(entry)
			}
		}
		if reordered {
			// No record is needed, but the next listing is then known at a glance.
			ls.listed[kind] = &baseline.Listed{Kind: kind, Entries: entries}
			return
		}
	}
	ls.record(&baseline.Listed{Kind: kind, Entries: entries})
}

func (ls *listingStep) reportRemoved(entry baseline.Entry) {
	d := ls.history.Tool(entry.ToolKey).Definition(cmp.Or(entry.Like, entry.Pin))
	if d == nil {
		return
	}
	f := ls.findingOf(d, baseline.Judgement{Verdict: baseline.Removed, Route: baseline.None})
	f.Version = ls.version()
	ls.find(f)
}
