package judge

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/journal"
	"mcptap/baseline/journal/store"
	"mcptap/baseline/journal/topic"
)

// lessons is a judge's journal: the copy of the baseline topic, and what the judge has learnt but not yet published.
//
// All that a server teaches while its change gathers is held back with that change, since a sighting that was
// published first would replay as unchanged. The offset to commit stays at the change's first event.
type lessons struct {
	*store.Store
	cursor store.Cursor

	mu sync.Mutex
	// at is where the events that are being judged came from, and nil between them.
	at *position
	// taught is set once their server has made a record.
	taught bool
	// A server's records move from its open change to ready, and from there to publishing until the copy has them.
	open              map[string]*change
	ready, publishing map[string][]baseline.Record
	// These are the texts among them, by pin.
	readyTexts, publishingTexts map[string]string
	// These measure what is ready.
	textBytes, records int
}

// position is the place of some events of one server.
type position struct {
	topic.Progress
	first int64
}

// change is one that is still gathering.
type change struct {
	held []baseline.Record
	// first holds the offset of its first event in each partition.
	first map[int]int64
	// changed is the time of its last finding by the tap's clock, and arrived by this judge's.
	changed, arrived time.Time
}

func newLessons(copied *store.Store) *lessons {
	l := &lessons{Store: copied}
	l.forget()
	return l
}

// forget drops all that has not been published.
func (l *lessons) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.at = nil
	l.open = map[string]*change{}
	l.publishing = nil
	l.publishingTexts = nil
	l.emptyReady()
}

func (l *lessons) emptyReady() {
	l.ready = map[string][]baseline.Record{}
	l.readyTexts = map[string]string{}
	l.textBytes = 0
	l.records = 0
}

func (l *lessons) makeReady(server string, records ...baseline.Record) {
	l.ready[server] = append(l.ready[server], records...)
	l.records += len(records)
}

func (l *lessons) begin(at position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.at = &at
	l.taught = false
}

// end files the progress only now, since the engine also appends in the background, and that must not pass for the events.
func (l *lessons) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.taught {
		l.file(l.at.Server, []baseline.Record{&l.at.Progress})
	}
	l.at = nil
}

// Load implements journal.Journal.
func (l *lessons) Load(server string) (baseline.Batch, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	batch, err := l.Store.Load(server)
	batch.Records = slices.Concat(batch.Records, l.publishing[server], l.ready[server])
	c := l.open[server]
	if c != nil {
		batch.Records = append(batch.Records, c.held...)
	}
	return batch, err
}

// Text implements journal.Journal.
func (l *lessons) Text(pin string) (string, error) {
	l.mu.Lock()
	text := cmp.Or(l.readyTexts[pin], l.publishingTexts[pin])
	l.mu.Unlock()
	if text != "" {
		return text, nil
	}
	return l.Store.Text(pin)
}

// Poll implements journal.Journal.
func (l *lessons) Poll() (journal.News, error) { return l.Since(&l.cursor) }

// Keeps implements journal.Journal.
func (*lessons) Keeps() bool { return true }

// Append implements journal.Journal. A server has one judge at a time, so no batch is ever behind.
func (l *lessons) Append(batches []baseline.Batch) ([]int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	revisions := make([]int64, len(batches))
	for i, batch := range batches {
		l.add(batch.Server, batch.Records)
		revisions[i] = batch.Revision
	}
	return revisions, nil
}

func (l *lessons) add(server string, records []baseline.Record) {
	var learnt []baseline.Record
	// gathering holds the latest finding of a change that this batch leaves open.
	var gathering *baseline.Finding
	for _, record := range records {
		switch r := record.(type) {
		case *baseline.Text:
			// A text changes no verdict, and its event may lie before the offset that is committed.
			l.makeReady(server, r)
			l.readyTexts[r.Pin] = r.Text
			l.textBytes += len(r.Text)
		case *baseline.Finding:
			switch {
			case r.ChangeID == "":
				gathering = r
				learnt = append(learnt, r)
			case !r.Reported:
				l.close(server)
				if gathering != nil {
					// What follows the change's last finding may be the next change's sighting.
					end := slices.Index(learnt, baseline.Record(gathering)) + 1
					l.makeReady(server, learnt[:end]...)
					learnt = learnt[end:]
					gathering = nil
				}
				l.makeReady(server, r)
			}
		default:
			learnt = append(learnt, r)
		}
	}
	if gathering != nil {
		l.extend(server, gathering.At)
	}
	if len(learnt) > 0 {
		l.file(server, learnt)
	}
}

func (l *lessons) extend(server string, at time.Time) {
	if l.open[server] == nil {
		l.open[server] = &change{first: map[int]int64{}}
	}
	l.open[server].changed = at
	l.open[server].arrived = time.Now()
}

func (l *lessons) file(server string, learnt []baseline.Record) {
	// A followed source that changes can teach something too, and then no event is behind it.
	fromEvents := l.at != nil && l.at.Server == server
	l.taught = l.taught || fromEvents
	c := l.open[server]
	if c == nil {
		l.makeReady(server, learnt...)
		return
	}
	c.held = append(c.held, learnt...)
	if !fromEvents {
		return
	}
	_, known := c.first[l.at.Partition]
	if !known {
		c.first[l.at.Partition] = l.at.first
	}
}

func (l *lessons) close(server string) {
	c := l.open[server]
	if c != nil {
		l.makeReady(server, c.held...)
		delete(l.open, server)
	}
}

// clocks returns the time for each server with an open change: its last finding's, plus as long as its partitions have since been quiet.
func (l *lessons) clocks(partitions map[int]*partition) map[string]time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	clocks := map[string]time.Time{}
	for server, c := range l.open {
		quiet := time.Since(c.arrived)
		for id := range c.first {
			quiet = min(quiet, partitions[id].readUntil.Sub(c.arrived))
		}
		if quiet > 0 {
			clocks[server] = c.changed.Add(quiet)
		}
	}
	return clocks
}

// take returns what is ready to be published, and lowers each offset to the first event that is still needed.
func (l *lessons) take(offsets map[int]int64) (batches []baseline.Batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.open {
		for id, first := range c.first {
			offsets[id] = min(offsets[id], first)
		}
	}
	for _, server := range slices.Sorted(maps.Keys(l.ready)) {
		batches = append(batches, baseline.Batch{Server: server, Records: l.ready[server]})
	}
	l.publishing = l.ready
	l.publishingTexts = l.readyTexts
	l.emptyReady()
	return batches
}

// published says that the copy now has what take returned.
func (l *lessons) published() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.publishing = nil
	l.publishingTexts = nil
}

func (l *lessons) congested() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.textBytes > maxTextBytes || l.records > maxReady
}
