package track

import (
	"strings"
	"time"

	"mcptap/baseline"
)

// isFirstListing reports whether a page belongs to the server's first listing of its kind.
func (s *Server) isFirstListing(l *Listing) bool {
	kind := l.Page.Kind
	firstID, sighted := s.history.Opening(kind)
	if tap := l.FromTap; tap != nil {
		return (!sighted || tap.ListingID == firstID) && !strings.HasPrefix(tap.ListingID, baseline.LaterListing)
	}
	opening := s.openings[kind]
	switch {
	case s.listed[kind] != nil:
		return false
	case opening == nil:
		return !sighted
	case s.history.Decided():
		return false
	}
	return l.Chain == opening.Chain || l.Time.Before(opening.Until) && opening.Since.Sub(l.Time) <= ClockStep
}

// AwaitsPages reports whether the server's first listing of tools has begun, and has yet to end.
func (s *Server) AwaitsPages() bool {
	opening := s.openings[baseline.Tool]
	return opening != nil && opening.Chain != "" && s.listed[baseline.Tool] == nil
}

// holdOpen lets other clients' listings count as part of a first listing that is not complete, for as long as a change gathers.
func (ls *listingStep) holdOpen() {
	kind := ls.Page.Kind
	if ls.FromTap != nil || kind == baseline.Instructions || ls.listed[kind] != nil || !ls.Known() {
		return
	}
	opening := baseline.Opening{Kind: kind, Chain: ls.Chain, Since: ls.Time}
	if known := ls.openings[kind]; known != nil {
		opening = *known
	}
	if ls.Complete {
		// The listing is over, although its pages were too faulty, or too long ago, to be recorded whole.
		ls.record(&baseline.Opening{Kind: kind})
		return
	}
	until := earliest(ls.Time.Add(quietTime), opening.Since.Add(longestTime))
	if ls.windows.lostPackets(ls.Time) {
		until = opening.Since.Add(lossWindow)
	}
	if until.After(opening.Until) {
		opening.Until = until
		ls.record(&opening)
	}
}

// prolongOpenings keeps a first listing open after the network may have cost it a page, whose tools must not pass for new ones.
func (st step) prolongOpenings() {
	for _, kind := range []baseline.Kind{baseline.Tool, baseline.Prompt} {
		opening := st.openings[kind]
		if opening != nil && st.listed[kind] == nil && st.now.Sub(opening.Since).Abs() < lossWindow {
			prolonged := *opening
			prolonged.Until = st.now.Add(lossWindow)
			st.record(&prolonged)
		}
	}
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
