package review

import (
	"fmt"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/journal/store"
	"mcptap/baseline/track"
)

// Pruning says what to take out of a baseline. With only a Server, that is the whole server.
type Pruning struct {
	// Server, if given, leaves out every other.
	Server string
	// Before, if given, takes the undecided variants that were last served before then.
	Before time.Time
	// CopiesOf, if given, takes the store's copies of a followed source's records.
	CopiesOf *baseline.Records
}

// Pruned is what a pruning comes to for one server.
type Pruned struct {
	// Batch is for the caller to store.
	baseline.Batch
	// Variants counts the definitions that go by age, and Paged those of them that had paged.
	Variants, Paged int
	// Sightings and Decisions count the records that go otherwise.
	Sightings, Decisions int
}

// Prune works out the records that a pruning needs, and changes nothing. It leaves out the servers that lose nothing.
func Prune(st *store.Store, p Pruning) (all []Pruned, err error) {
	chosen, err := storedName(st, p.Server)
	servers := []string{chosen}
	if p.Server == "" {
		servers, err = st.Servers()
	}
	if err != nil {
		return nil, err
	}
	var followed map[string]baseline.Records
	if p.CopiesOf != nil {
		followed = p.CopiesOf.ByServer()
	}
	for _, server := range servers {
		whole, err := st.Whole(server)
		if err != nil {
			return nil, err
		}
		if p.Server != "" && len(whole.Records) == 0 {
			return nil, noSuchServer(server)
		}
		pruned := Pruned{Batch: baseline.Batch{Server: server}}
		switch {
		case p.CopiesOf != nil:
			pruned.retractCopies(whole.Records, followed[server])
		case !p.Before.IsZero():
			pruned.Records, pruned.Variants, pruned.Paged = track.Prune(whole, p.Before)
		default:
			pruned.Records = []baseline.Record{new(baseline.Removal)}
			for _, record := range whole.Records {
				pruned.count(record)
			}
		}
		if len(pruned.Records) > 0 {
			all = append(all, pruned)
		}
	}
	return all, nil
}

func noSuchServer(name string) error {
	return fmt.Errorf("the baseline has no server named %q; mcptap baseline list --all shows the names", name)
}

func (p *Pruned) count(record baseline.Record) {
	switch record.(type) {
	case *baseline.Sighting:
		p.Sightings++
	case *baseline.Decision:
		p.Decisions++
	}
}

// retractCopies spares the sightings that a tap of this store made a finding of, and those that another decision needs.
func (p *Pruned) retractCopies(held []baseline.Record, followed baseline.Records) {
	copies := map[string]bool{}
	for i := range followed.Sightings {
		copies[followed.Sightings[i].Key()] = true
	}
	for i := range followed.Decisions {
		copies[followed.Decisions[i].Key()] = true
	}
	needed := map[definitionKey]bool{}
	for _, record := range held {
		switch r := record.(type) {
		case *baseline.Finding:
			needed[definitionKey{r.ToolKey, r.Pin}] = true
		case *baseline.Decision:
			if !copies[r.Key()] {
				needed[definitionKey{r.ToolKey, r.Pin}] = true
			}
		}
	}
	for _, record := range held {
		seen, isSighting := record.(*baseline.Sighting)
		if copies[record.Key()] && (!isSighting || !needed[definitionKey{seen.ToolKey, seen.Pin}]) {
			p.Records = append(p.Records, &baseline.Retraction{Record: record})
			p.count(record)
		}
	}
}
