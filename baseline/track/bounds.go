package track

import (
	"cmp"
	"slices"
	"time"

	"mcptap/baseline"
)

const (
	// ServerShare is the part of max-definitions that one server may hold.
	ServerShare = 5
	// Known servers that are small share a further tenth, so that no flood keeps their upgrades out.
	reserveShare = 10
	smallShare   = 50

	// A server keeps one spare variant for each variantShare of max-definitions, and half as many that have a new cue.
	variantShare = 500
	minVariants  = 8
	maxVariants  = 2000
	// fewVariants is what it keeps once the journal is full.
	fewVariants = 2
)

// hasRoom reports whether the journal may grow by a sighting of this server.
func (ls *listingStep) hasRoom() bool {
	limit := ls.Settings.MaxDefinitions
	own := ls.Size().Sightings
	stored := ls.Stored + own - ls.sightingsBefore
	switch {
	case own >= limit/ServerShare:
		return false
	case stored < limit:
		return true
	}
	return ls.HasReference() && own < limit/smallShare && stored < limit+limit/reserveShare
}

// fits reports whether a sighting's definition can be recorded. A variant always can, since it evicts an older one.
//
// A version that finds no room is taken out of the sighting, so that it cannot turn this or a later page into a review.
func (ls *listingStep) fits(seen *baseline.Sighting) bool {
	if ls.hasRoom() {
		return true
	}
	tool := ls.history.Tool(seen.ToolKey)
	if tool.Current() == nil {
		ls.overflowed = true
		return false
	}
	if seen.Version != "" && !tool.HasVersion(seen.Version) {
		ls.overflowed = true
		seen.Version = ""
	}
	return true
}

// spareVariants holds the definitions that may be evicted, the oldest first.
//
// Those that are never spare are a tool's first and its current one, its first variant that paged, and any with a decision.
type spareVariants struct {
	plain, withCues []*baseline.Summary
	// firstPaged gives a pin for each tool.
	firstPaged map[string]string
}

func compareAge(a, b *baseline.Summary) int {
	return cmp.Or(cmp.Compare(a.First.Micros, b.First.Micros), cmp.Compare(a.ToolKey, b.ToolKey), cmp.Compare(a.Pin, b.Pin))
}

// spareVariants finds them once, and supersede then keeps them up to date.
func (r *recorded) spareVariants() *spareVariants {
	if r.spare != nil {
		return r.spare
	}
	r.spare = &spareVariants{firstPaged: map[string]string{}}
	all := slices.SortedFunc(r.history.Summaries(), compareAge)
	for _, d := range all {
		if r.history.Tool(d.ToolKey).Current() != d {
			r.noteIfFirstPaged(d)
		}
	}
	for _, d := range all {
		r.addIfSpare(d)
	}
	return r.spare
}

// noteIfFirstPaged returns the variant that d has taken that place from, or nil.
func (r *recorded) noteIfFirstPaged(d *baseline.Summary) (displaced *baseline.Summary) {
	tool := r.history.Tool(d.ToolKey)
	at, paged := r.pagedSince(d)
	if !paged || !tool.Undecided(d.Pin) {
		return nil
	}
	if earlier := tool.Definition(r.spare.firstPaged[d.ToolKey]); earlier != nil {
		if since, _ := r.pagedSince(earlier); since <= at {
			return nil
		}
		displaced = earlier
	}
	r.spare.firstPaged[d.ToolKey] = d.Pin
	return displaced
}

// pagedSince is never before a definition's first sighting, whose date no clock that is set back can move.
func (r *recorded) pagedSince(d *baseline.Summary) (micros int64, paged bool) {
	if len(r.reports(d.ToolKey, d.Pin)) == 0 {
		// It was imported, so no finding says what became of it.
		j, _ := r.history.Standing(d.ToolKey, d.Pin, baseline.Policy{})
		return d.First.Micros, j.Route == baseline.Page
	}
	micros, paged = r.pagedAt(d.ToolKey, d.Pin)
	return max(micros, d.First.Micros), paged
}

func (r *recorded) addIfSpare(d *baseline.Summary) {
	tool := r.history.Tool(d.ToolKey)
	if !tool.Undecided(d.Pin) || tool.Current() == d || r.spare.firstPaged[d.ToolKey] == d.Pin {
		return
	}
	queue := &r.spare.plain
	if j, _ := r.history.Standing(d.ToolKey, d.Pin, baseline.Policy{}); len(j.NewCues) > 0 {
		queue = &r.spare.withCues
	}
	at, _ := slices.BinarySearchFunc(*queue, d, compareAge)
	*queue = slices.Insert(*queue, at, d)
}

// supersede notes that a tool's current definition has given way to another.
func (r *recorded) supersede(previous *baseline.Summary, pin string) {
	if r.spare == nil {
		return
	}
	current := r.history.Tool(previous.ToolKey).Definition(pin)
	for _, queue := range []*[]*baseline.Summary{&r.spare.plain, &r.spare.withCues} {
		if at, spare := slices.BinarySearchFunc(*queue, current, compareAge); spare {
			*queue = slices.Delete(*queue, at, at+1)
		}
	}
	if displaced := r.noteIfFirstPaged(previous); displaced != nil {
		r.addIfSpare(displaced)
	}
	r.addIfSpare(previous)
}

// makeRoom follows each new variant. It evicts only a few, so that a lower bound takes effect by degrees.
func (ls *listingStep) makeRoom() {
	const most = 2
	if ls.hasRoom() {
		ls.evictBeyond(min(max(ls.Settings.MaxDefinitions/variantShare, minVariants), maxVariants), most)
	} else {
		ls.evictBeyond(fewVariants, most)
	}
}

// evictBeyond evicts up to most of the oldest spare variants of each sort that are past its bound.
func (st step) evictBeyond(bound, most int) {
	if st.Size().Variants <= bound/2 {
		return
	}
	spare := st.spareVariants()
	spare.plain = st.evictOldest(spare.plain, min(len(spare.plain)-bound, most))
	spare.withCues = st.evictOldest(spare.withCues, min(len(spare.withCues)-bound/2, most))
}

func (st step) evictOldest(queue []*baseline.Summary, n int) (rest []*baseline.Summary) {
	n = max(n, 0)
	for _, d := range queue[:n] {
		st.evict(d)
	}
	clear(queue[:n])
	return queue[n:]
}

// evict drops a definition and keeps its versions, since another definition under one of them must still page.
func (st step) evict(d *baseline.Summary) {
	st.discard("variant_evicted")
	st.record(&baseline.Eviction{ToolKey: d.ToolKey, Pin: d.Pin})
	for _, version := range d.Versions {
		heir := baseline.Sighting{
			Server: st.name, Kind: d.Kind, Name: d.Name, ToolKey: d.ToolKey, Pin: baseline.EvictedPin,
			Version: version, First: time.UnixMicro(d.First.Micros).UTC(), ListingID: d.First.ListingID, Ambiguous: true,
		}
		if !st.history.Knows(&heir) {
			st.record(new(heir))
		}
	}
}

// Prune returns the records that evict a server's spare variants that were last served before a time.
// It counts those variants, and the ones among them that had paged.
func Prune(stored baseline.Batch, before time.Time) (records []baseline.Record, variants, paged int) {
	st := step{&Server{name: stored.Server, recorded: fold(Knowledge{Stored: stored.Records})}, new(Result)}
	spare := st.spareVariants()
	for _, d := range slices.Concat(spare.plain, spare.withCues) {
		// A definition that is served on without a break is recorded only once a day.
		const day = 24 * time.Hour
		tool := st.history.Tool(d.ToolKey)
		lastPossible := tool.Served(d.Pin).Truncate(day).Add(day)
		if lastPossible.After(before) && !tool.Served(tool.Current().Pin).Before(before) {
			continue
		}
		if _, hadPaged := st.pagedSince(d); hadPaged {
			paged++
		}
		st.evict(d)
		variants++
	}
	return st.out.Records, variants, paged
}
