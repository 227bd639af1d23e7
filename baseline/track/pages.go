package track

import (
	"mcptap/baseline"
	"mcptap/baseline/digest"
)

// pageCache holds the verdicts on the pages that a server served lately, since most listings repeat one.
type pageCache struct {
	pages map[pageKey]*judgedPage
	items int
}

type pageKey struct {
	kind   baseline.Kind
	digest string
}

type judgedPage struct {
	entries []baseline.Entry
	// verdicts hold for as long as the same circumstances come round again.
	verdicts []verdict
	under    circumstances
	// charged is set once a session has been charged for the memory of the entries.
	charged bool
	// unjudgedDay is the UTC day on which the page last had definition events without a verdict.
	unjudgedDay int64
}

// circumstances are all that the verdicts on a page depend on, unless it comes in mid-session.
type circumstances struct {
	revision  uint64
	settings  *Settings
	version   string
	ambiguous bool
	day       int64
}

func (s *Server) circumstances(l *Listing) circumstances {
	return circumstances{s.revision, l.Settings, l.version(), l.ambiguous(), dayOf(l.Time)}
}

// of returns the entry for a page, and starts afresh once it holds a few times the server's tools.
func (c *pageCache) of(s *Server, page *digest.Page) *judgedPage {
	key := pageKey{page.Kind, page.Digest}
	if known := c.pages[key]; known != nil {
		return known
	}
	if c.items > 4*s.Size().Tools+64 {
		*c = pageCache{}
	}
	judged := &judgedPage{entries: make([]baseline.Entry, len(page.Items))}
	for i, it := range page.Items {
		judged.entries[i] = baseline.Entry{Name: it.Name, ToolKey: it.Key(s.name, page.Kind), Pin: it.Pin}
	}
	put(&c.pages, key, judged)
	c.items += len(page.Items) + 1
	return judged
}
