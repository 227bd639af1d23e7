package mcp

import (
	"bytes"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxRepeatBytes = 8 << 20
	maxRepeatSize  = 1 << 20
)

// page names one page of a server's tools.
type page struct {
	server string
	cursor uint64
}

// repeat is the array that a page last had. Comparing the next with it replaces scanning, copying and hashing.
type repeat struct {
	fingerprint uint64
	// items is nil until the array has been seen twice.
	items []byte
	// users counts the table and the scanners, since the bytes are held until the last lets go.
	users int
	table *repeats
}

// repeats is a bounded table of arrays.
type repeats struct {
	pages *simplelru.LRU[page, *repeat]
	bytes int
}

func newRepeats() *repeats {
	return &repeats{pages: newTable(maxLinks, func(_ page, r *repeat) { r.release() })}
}

func (r *repeat) release() {
	if r.users--; r.users == 0 {
		r.table.bytes -= len(r.items)
	}
}

// borrow returns the array that a page is likely to have, or nil.
func (t *repeats) borrow(p page) *repeat {
	r, ok := t.pages.Get(p)
	if !ok || r.items == nil {
		return nil
	}
	r.users++
	return r
}

// note records an array that was scanned to its end within the limits.
func (t *repeats) note(p page, items []byte, fingerprint uint64) {
	r, ok := t.pages.Get(p)
	if !ok || r.fingerprint != fingerprint {
		t.pages.Remove(p)
		t.pages.Add(p, &repeat{fingerprint: fingerprint, users: 1, table: t})
		return
	}
	if r.items != nil || len(items) > maxRepeatSize {
		return
	}
	for t.bytes+len(items) > maxRepeatBytes && t.pages.Len() > 1 {
		t.pages.RemoveOldest()
	}
	if t.bytes+len(items) <= maxRepeatBytes {
		r.items, t.bytes = bytes.Clone(items), t.bytes+len(items)
	}
}

// likely returns the array that the exchange's latest request for tools is likely to get, or nil.
func (x *exchange) likely() *repeat {
	if x.session == nil {
		return nil
	}
	for _, requests := range [][]*request{x.requests, x.session.requests} {
		for _, r := range slices.Backward(requests) {
			if r.wants == tools {
				return x.d.repeats.borrow(page{x.session.server, r.chain.cursor})
			}
		}
	}
	return nil
}

// readRepeat compares the next bytes with the likely array, and at the first difference scans what had matched.
func (s *scanner) readRepeat(p []byte) []byte {
	items := s.msg.repeat.items
	n := min(len(p), len(items)-s.matched)
	if !bytes.Equal(p[:n], items[s.matched:][:n]) {
		s.state = inContainer
		s.write(items[1:s.matched])
		return p
	}
	if s.matched += n; s.matched == len(items) {
		s.endValue()
	}
	return p[n:]
}
