package store

import (
	"database/sql"
	"errors"

	"mcptap/baseline"
)

// Snapshots holds a snapshot for each server, by name.
type Snapshots map[string]*baseline.Snapshot

// Of returns a server's snapshot, and adds an empty one if there is none.
func (all Snapshots) Of(server string) *baseline.Snapshot {
	if all[server] == nil {
		all[server] = &baseline.Snapshot{Listed: map[baseline.Kind][]baseline.Entry{}}
	}
	return all[server]
}

// Snapshots returns what a review needs of one server or, without a name, of all.
func (s *Store) Snapshots(server string) (Snapshots, error) {
	byID := "true"
	byName := "true"
	var args []any
	if server != "" {
		byID = ofServer
		byName = "server = ?"
		args = []any{server}
	}
	all := Snapshots{}
	err := s.transact(true, func(tx *sql.Tx) error {
		if err := all.readRecords(tx, byID, args); err != nil {
			return err
		}
		decisions, err := readDecisions(tx, byName, args...)
		if err != nil {
			return err
		}
		for i := range decisions {
			all.Of(decisions[i].Server).Add(&decisions[i])
		}
		return all.readServed(tx, byName, args)
	})
	return all, s.explain(err)
}

func (all Snapshots) readRecords(q querier, condition string, args []any) error {
	var id int64
	var text string
	packed := map[int64][]string{}
	err := scan(q, "SELECT server, CAST(record AS TEXT) FROM records WHERE "+condition, args, []any{&id, &text}, func() error {
		packed[id] = append(packed[id], text)
		return nil
	})
	if err != nil {
		return err
	}
	return scan(q, "SELECT id, name FROM servers", nil, []any{&id, &text}, func() error { return all.unpack(text, packed[id]) })
}

// unpack reads sightings and findings straight into slices of the right size, since a review may have 100,000 of each.
func (all Snapshots) unpack(server string, records []string) error {
	sightings, sightingsErr := unpackTagged((*codec).sighting, tagSighting, records)
	findings, findingsErr := unpackTagged((*codec).finding, tagFinding, records)
	if len(sightings)+len(findings) > 0 {
		all.Of(server).Sightings = sightings
		all.Of(server).Findings = findings
	}
	for _, packed := range records {
		if tag, _ := cutTag(packed); tag == tagSighting || tag == tagFinding {
			continue
		}
		record, err := unpackRecord(packed)
		if err != nil {
			return err
		}
		switch r := record.(type) {
		case *baseline.Comparison:
			all.Of(server).Add(r)
		case *baseline.Listed:
			all.Of(server).Listed[r.Kind] = r.Entries
		}
	}
	return errors.Join(sightingsErr, findingsErr)
}

// unpackTagged returns those of the records that have a tag.
func unpackTagged[T any](layout func(*codec, *T), wanted int64, records []string) ([]T, error) {
	var bodies []string
	for _, packed := range records {
		if tag, body := cutTag(packed); tag == wanted {
			bodies = append(bodies, body)
		}
	}
	unpacked := make([]T, len(bodies))
	for i, body := range bodies {
		if err := unpack(layout, body, &unpacked[i]); err != nil {
			return nil, err
		}
	}
	return unpacked, nil
}

func cutTag(packed string) (tag int64, body string) {
	c := codec{reading: true, in: packed}
	tag = c.number(0)
	return tag, c.in
}
