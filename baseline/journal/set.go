package journal

import "mcptap/baseline"

// Set adds up the records of a source that is read a part at a time. Its zero value is empty.
type Set struct {
	servers map[string]map[subject]*held
	// returned is set while Changed has nothing new to return.
	returned bool
}

// subject is the definition that a record is about. A text has no toolKey.
type subject struct{ toolKey, pin string }

// held is the records about one subject, by key.
type held struct {
	records map[string]baseline.Record
	decided bool
}

// Add takes a server's further records, in order.
func (s *Set) Add(batch baseline.Batch) {
	if s.servers == nil {
		s.servers = map[string]map[subject]*held{}
	}
	if s.servers[batch.Server] == nil {
		s.servers[batch.Server] = map[subject]*held{}
	}
	server := s.servers[batch.Server]
	for _, record := range batch.Records {
		switch r := record.(type) {
		case *baseline.Removal:
			clear(server)
			s.returned = false
		case *baseline.Eviction:
			s.evict(server, subject{r.ToolKey, r.Pin})
		case *baseline.Sighting:
			s.put(server, subject{r.ToolKey, r.Pin}, r)
		case *baseline.Comparison:
			s.put(server, subject{r.ToolKey, r.Pin}, r)
		case *baseline.Decision:
			s.put(server, subject{r.ToolKey, r.Pin}, r).decided = true
		case *baseline.Text:
			s.put(server, subject{pin: r.Pin}, r)
		}
	}
}

func (s *Set) put(server map[subject]*held, about subject, record baseline.Record) *held {
	h := server[about]
	if h == nil {
		h = &held{records: map[string]baseline.Record{}}
		server[about] = h
	}
	key := record.Key()
	if adds(record, h.records[key]) {
		h.records[key] = record
		s.returned = false
	}
	return h
}

// evict leaves a definition that someone has decided on meanwhile, as a store does.
func (s *Set) evict(server map[subject]*held, about subject) {
	h := server[about]
	if h == nil || h.decided {
		return
	}
	delete(server, about)
	delete(server, subject{pin: about.pin})
	s.returned = false
}

// adds reports whether a record says more than the one that is held under its key, which may be nil.
func adds(record, earlier baseline.Record) bool {
	twin, isSighting := earlier.(*baseline.Sighting)
	return earlier == nil || isSighting && record.(*baseline.Sighting).Earlier(twin)
}

// Changed returns every record if any has changed since it was last called, and otherwise nil. Its first call never returns nil.
func (s *Set) Changed() *baseline.Records {
	if s.returned {
		return nil
	}
	s.returned = true
	all := new(baseline.Records)
	for _, server := range s.servers {
		for _, h := range server {
			for _, record := range h.records {
				all.Add(record)
			}
		}
	}
	return all
}
