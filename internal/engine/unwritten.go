package engine

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"mcptap/baseline"
	"mcptap/baseline/journal"
	"mcptap/baseline/track"
	"mcptap/internal/mcp"
)

// These bound what waits for a journal that is slow or failing.
const (
	// congestedRecords makes a source that can be paused wait.
	congestedRecords = 50_000
	// Past maxRecords, only servers with fewer than fewRecords are judged.
	maxRecords   = 500_000
	fewRecords   = 1000
	maxTextBytes = 128 << 20
	maxUses      = 100_000
)

// backlog is what a server has made and the journal has yet to take.
type backlog struct {
	records []baseline.Record
	// texts holds those of the records.
	texts map[string]string
	uses  map[useKey]*baseline.Use
	// made and written count the records since the start, and essential is what made was after the last one that verdicts depend on.
	made, written, essential uint64
	// origin and settings are from the observation behind that record, for the page that says that it cannot be stored.
	origin   mcp.Origin
	settings *track.Settings
	// unsaved is what made was after the last record that the next process needs, and that no letter in the inbox would make again.
	unsaved uint64
	// size is the server's as of the last step, and growth what the records add to the journal's.
	size, growth journal.Size
	// compactAt is the length at which records is next rid of those that later ones replace.
	compactAt int
}

func (b *backlog) awaitsEssential() bool { return b.essential > b.written }

func sizeOf(srv *server) journal.Size {
	size := journal.Size{Sightings: srv.Size().Sightings}
	if srv.Address() != nil {
		size.Servers = 1
	}
	return size
}

// unwritten gathers every server's backlog.
type unwritten struct {
	keeps   bool
	servers map[*server]struct{}
	// size is the journal's, and growth what the backlogs add to it.
	size, growth             journal.Size
	records, textBytes, uses int
	// urgent is set while an essential record waits.
	urgent   bool
	discards map[string]uint64
}

// stored returns what counts against max-definitions. A server that has only ever listed nothing counts too.
func (u *unwritten) stored() int {
	total := u.size.Plus(u.growth)
	return max(total.Sightings, total.Servers)
}

func (u *unwritten) add(srv *server, result *track.Result, o *observation) {
	size := sizeOf(srv)
	grown := size.Minus(srv.size)
	srv.size = size
	srv.growth = srv.growth.Plus(grown)
	u.growth = u.growth.Plus(grown)
	if !u.keeps {
		// Nothing else would hold the texts that a volatile rule compares with.
		if o != nil && len(o.settings.Rule.Volatile) > 0 {
			u.keepTexts(srv, result.Records)
		}
		return
	}
	u.servers[srv] = struct{}{}
	essential := srv.essential
	var offered bool
	for _, record := range result.Records {
		if text, ok := record.(*baseline.Text); ok && !u.keepText(srv, text) {
			continue
		}
		u.append(srv, record)
		if _, ok := record.(*baseline.Offer); ok {
			offered = true
		}
		if isEssential(record) {
			srv.essential = srv.made
			u.urgent = true
		}
	}
	// Enforcement goes by the current definition. A canary switches at every listing, so that is no reason to hurry.
	if result.Switched {
		srv.essential = srv.made
	}
	if o != nil && (srv.essential > essential || offered) {
		srv.origin = *o.origin()
		srv.settings = o.settings
		if o.receipt == nil {
			srv.unsaved = srv.made
		}
	}
}

func (u *unwritten) append(srv *server, record baseline.Record) {
	srv.records = append(srv.records, record)
	srv.made++
	u.records++
}

// isEssential reports whether a change could pass in silence if the record were lost.
func isEssential(record baseline.Record) bool {
	switch r := record.(type) {
	case *baseline.Sighting, *baseline.Comparison:
		return true
	case *baseline.Listed:
		// An empty listing leaves no sighting.
		return len(r.Entries) == 0
	case *baseline.Finding:
		return r.ChangeID == ""
	}
	return false
}

func (u *unwritten) keepTexts(srv *server, records []baseline.Record) {
	for _, record := range records {
		switch r := record.(type) {
		case *baseline.Text:
			u.keepText(srv, r)
		case *baseline.Eviction:
			u.dropText(srv, r.Pin)
		}
	}
}

func (u *unwritten) keepText(srv *server, t *baseline.Text) bool {
	if u.textBytes > maxTextBytes {
		u.discards["text_unstored"]++
		return false
	}
	if srv.texts == nil {
		srv.texts = map[string]string{}
	}
	u.dropText(srv, t.Pin)
	srv.texts[t.Pin] = t.Text
	u.textBytes += len(t.Text)
	return true
}

func (u *unwritten) dropText(srv *server, pin string) {
	u.textBytes -= len(srv.texts[pin])
	delete(srv.texts, pin)
}

// overflows reports whether a server must wait for the journal before more of it is judged.
func (u *unwritten) overflows(srv *server) bool {
	return u.records > maxRecords && (len(srv.records) > fewRecords || u.records > 2*maxRecords)
}

type useKind int

const (
	served useKind = iota
	called
)

type useKey struct {
	// what is a page's digest or a pin.
	what, clientName string
	clientHost       netip.Addr
	kind             useKind
}

// countUse notes that a client was served some entries, or called one.
func (u *unwritten) countUse(srv *server, o *mcp.Origin, what string, entries []baseline.Entry, kind useKind) {
	if !u.keeps || len(entries) == 0 || !srv.Known() {
		return
	}
	key := useKey{what, baseline.Cap(o.ClientName, baseline.MaxLabel), o.ClientAddr.Addr(), kind}
	use := srv.uses[key]
	if use == nil {
		if u.uses >= maxUses {
			u.discards["use_uncounted"]++
			return
		}
		use = &baseline.Use{Entries: entries, ClientName: key.clientName, First: o.Time}
		if key.clientHost.IsValid() {
			use.ClientHost = key.clientHost.String()
		}
		if srv.uses == nil {
			srv.uses = map[useKey]*baseline.Use{}
		}
		srv.uses[key] = use
		u.uses++
		u.servers[srv] = struct{}{}
	}
	use.SessionID = o.SessionID
	use.Last = o.Time
	if kind == called {
		use.Called++
	} else {
		use.Served++
	}
}

// write is one server's part of an append.
type write struct {
	server  *server
	made    uint64
	growth  journal.Size
	records int
}

// take returns what there is to append, which stays in the backlogs until settle. Uses go only if they are due, or with a finding.
func (u *unwritten) take(own owner, usesDue bool) (writes []write, batches []baseline.Batch) {
	u.urgent = false
	byName := func(a, b *server) int { return cmp.Compare(a.Name(), b.Name()) }
	for _, srv := range slices.SortedFunc(maps.Keys(u.servers), byName) {
		if usesDue || srv.awaitsEssential() {
			for _, use := range srv.uses {
				u.append(srv, use)
			}
			u.uses -= len(srv.uses)
			srv.uses = nil
		}
		if len(srv.records) > 0 {
			writes = append(writes, write{srv, srv.made, srv.growth, len(srv.records)})
			batches = append(batches, baseline.Batch{Server: srv.Name(), Revision: srv.revision, Owner: own.of(srv).String(), Records: slices.Clip(srv.records)})
		}
	}
	return writes, batches
}

// settle takes a write that the journal has taken out of its backlog.
func (u *unwritten) settle(w write) {
	srv := w.server
	for _, record := range srv.records[:w.records] {
		if text, ok := record.(*baseline.Text); ok {
			u.dropText(srv, text.Pin)
		}
	}
	srv.records = slices.Clone(srv.records[w.records:])
	srv.compactAt = 0
	srv.written = w.made
	srv.writeFault = nil
	srv.growth = srv.growth.Minus(w.growth)
	u.records -= w.records
	u.growth = u.growth.Minus(w.growth)
	u.size = u.size.Plus(w.growth)
	if len(srv.records) == 0 && len(srv.uses) == 0 {
		srv.records = nil
		srv.texts = nil
		delete(u.servers, srv)
	}
}

// compact keeps a backlog that could not be written from growing with mere repeats, and gives up its counts of them.
func (u *unwritten) compact(srv *server) {
	if len(srv.records) < max(srv.compactAt, fewRecords) {
		return
	}
	kept, _ := journal.Latest(srv.records)
	kept = slices.DeleteFunc(kept, func(record baseline.Record) bool {
		switch record.(type) {
		case *baseline.Use:
			u.discards["use_uncounted"]++
		case *baseline.Offer:
			u.discards["offer_unstored"]++
		default:
			return false
		}
		return true
	})
	u.records -= len(srv.records) - len(kept)
	srv.records = kept
	srv.compactAt = 2 * len(kept)
}
