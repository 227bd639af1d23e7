package engine_test

import (
	"maps"
	"slices"
	"strings"

	"mcptap/baseline"
	"mcptap/baseline/journal"
	"mcptap/baseline/track"
)

// faults holds the errors that a journal's reads and writes give, while they are set.
type faults struct {
	read, write error
	// offered sees every batch that is offered to the journal, if it is set.
	offered func(baseline.Batch)
}

type faultyJournal struct {
	journal.Journal
	*faults
}

func unless[T any](fault error, operation func() (T, error)) (result T, err error) {
	if fault != nil {
		return result, fault
	}
	return operation()
}

func (j *faultyJournal) Load(server string) (baseline.Batch, error) {
	return unless(j.read, func() (baseline.Batch, error) { return j.Journal.Load(server) })
}

func (j *faultyJournal) Text(pin string) (string, error) {
	return unless(j.read, func() (string, error) { return j.Journal.Text(pin) })
}

func (j *faultyJournal) Offers(server, sessionID string) ([]baseline.Offer, error) {
	return unless(j.read, func() ([]baseline.Offer, error) { return j.Journal.Offers(server, sessionID) })
}

func (j *faultyJournal) Servers() ([]string, error) { return unless(j.read, j.Journal.Servers) }

func (j *faultyJournal) Unreported() (map[string][]baseline.Finding, error) {
	return unless(j.read, j.Journal.Unreported)
}

func (j *faultyJournal) Poll() (journal.News, error) { return unless(j.read, j.Journal.Poll) }

func (j *faultyJournal) Append(batches []baseline.Batch) ([]int64, error) {
	for _, batch := range batches {
		if j.offered != nil {
			j.offered(batch)
		}
	}
	return unless(j.write, func() ([]int64, error) { return j.Journal.Append(batches) })
}

// memoryStore does what the SQLite store does, quickly enough for thousands of histories.
type memoryStore struct {
	seq     int64
	servers map[string]*memoryServer
	texts   map[string]string
}

type memoryServer struct {
	revision int64
	rows     []memoryRow
	offers   []baseline.Offer
}

type memoryRow struct {
	key, owner string
	record     baseline.Record
}

func (row memoryRow) unreported() bool {
	f, ok := row.record.(*baseline.Finding)
	return ok && !f.Reported
}

func newMemoryStore() *memoryStore {
	return &memoryStore{servers: map[string]*memoryServer{}, texts: map[string]string{}}
}

func (m *memoryStore) server(name string) *memoryServer {
	if m.servers[name] == nil {
		m.servers[name] = new(memoryServer)
	}
	return m.servers[name]
}

func (m *memoryStore) merge(batch baseline.Batch) {
	s := m.server(batch.Server)
	for _, record := range batch.Records {
		switch r := record.(type) {
		case *baseline.Use:
			continue
		case *baseline.Offer:
			s.offers = append(s.offers, *r)
			continue
		case *baseline.Text:
			m.texts[r.Pin] = r.Text
		case *baseline.Eviction:
			about := baseline.DefinitionKey(r.ToolKey, r.Pin)
			s.rows = slices.DeleteFunc(s.rows, func(row memoryRow) bool { return strings.HasPrefix(row.key, about) && !row.unreported() })
		default:
			s.put(memoryRow{record.Key(), batch.Owner, record})
		}
		m.seq++
		s.revision = m.seq
	}
}

func (s *memoryServer) put(row memoryRow) {
	if i := slices.IndexFunc(s.rows, func(held memoryRow) bool { return held.key == row.key }); i >= 0 {
		if twin, ok := s.rows[i].record.(*baseline.Sighting); ok && twin.Earlier(row.record.(*baseline.Sighting)) {
			row = s.rows[i]
		}
		s.rows = slices.Delete(s.rows, i, i+1)
	}
	s.rows = append(s.rows, row)
}

// memoryJournal is one process's use of a memoryStore.
type memoryJournal struct {
	*memoryStore
	cursor int64
}

func (j *memoryJournal) Load(server string) (baseline.Batch, error) {
	s := j.server(server)
	var decisions, others []baseline.Record
	for _, row := range s.rows {
		if _, ok := row.record.(*baseline.Decision); ok {
			decisions = append(decisions, row.record)
		} else {
			others = append(others, row.record)
		}
	}
	// Now and then the earlier half comes from a checkpoint.
	if half := len(others) / 2; s.revision%3 == 0 {
		others = slices.Concat(track.Checkpoint(slices.Concat(decisions, others[:half])), others[half:])
	}
	return baseline.Batch{Server: server, Revision: s.revision, Records: slices.Concat(decisions, others)}, nil
}

func (j *memoryJournal) Text(pin string) (string, error) { return j.texts[pin], nil }

func (j *memoryJournal) Offers(server, sessionID string) ([]baseline.Offer, error) {
	return slices.DeleteFunc(slices.Clone(j.server(server).offers), func(o baseline.Offer) bool { return o.SessionID != sessionID }), nil
}

func (j *memoryJournal) Servers() ([]string, error) { return slices.Sorted(maps.Keys(j.servers)), nil }

func (j *memoryJournal) Unreported() (map[string][]baseline.Finding, error) {
	byOwner := map[string][]baseline.Finding{}
	for _, s := range j.servers {
		for _, row := range s.rows {
			if row.unreported() {
				byOwner[row.owner] = append(byOwner[row.owner], *row.record.(*baseline.Finding))
			}
		}
	}
	return byOwner, nil
}

func (j *memoryJournal) Append(batches []baseline.Batch) (revisions []int64, err error) {
	for _, batch := range batches {
		s := j.server(batch.Server)
		if s.revision != batch.Revision {
			revisions = append(revisions, journal.Behind)
			continue
		}
		j.merge(batch)
		revisions = append(revisions, s.revision)
	}
	return revisions, nil
}

func (j *memoryJournal) Poll() (journal.News, error) {
	news := journal.News{Revisions: map[string]int64{}}
	for name, s := range j.servers {
		if s.revision > j.cursor {
			news.Revisions[name] = s.revision
		}
		for _, row := range s.rows {
			if _, ok := row.record.(*baseline.Sighting); ok {
				news.Sightings++
			}
		}
	}
	j.cursor = j.seq
	return news, nil
}

func (*memoryJournal) Keeps() bool  { return true }
func (*memoryJournal) Close() error { return nil }
