// Package review turns stored records into a queue of changes, and a person's choice into decisions.
package review

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/journal/store"
	"mcptap/baseline/policy"
	"mcptap/internal/servername"
)

// Options says what to review.
type Options struct {
	// Store may be nil, to review Followed alone.
	Store *store.Store
	// Followed is a source's records, which are seen together with the store's and stay the source's.
	Followed baseline.Records
	// Server, if given, leaves out every other.
	Server string
	Rules  []policy.Rule
	Now    time.Time
}

// Baseline is the state of review at one moment. It reads texts and uses from the store as they are needed.
type Baseline struct {
	// Servers are in order of name.
	Servers []*Server
	// Changes are in order of urgency: pending, then rejected but served again, then the rest from the newest.
	Changes []*Change
	Now     time.Time

	store *store.Store
	texts map[string]string
}

// Load reads the records and builds the queue.
func Load(opts Options) (*Baseline, error) {
	rules, err := policy.Compile(opts.Rules)
	if err != nil {
		return nil, err
	}
	snapshots, followed, err := opts.snapshots()
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(snapshots))
	b := &Baseline{Servers: make([]*Server, len(names)), Now: opts.Now, store: opts.Store, texts: opts.Followed.Texts}
	var workers sync.WaitGroup
	stride := runtime.GOMAXPROCS(0)
	for first := range stride {
		workers.Go(func() {
			for i := first; i < len(names); i += stride {
				b.Servers[i] = newServer(names[i], snapshots[names[i]], followed[names[i]], rules.Named(opts.Now, names[i]), opts.Now)
			}
		})
	}
	workers.Wait()
	for _, s := range b.Servers {
		b.Changes = append(b.Changes, s.Changes...)
	}
	slices.SortFunc(b.Changes, compareUrgency)
	return b, nil
}

// snapshots returns each server's own records, and those that are followed.
func (o *Options) snapshots() (own store.Snapshots, followed map[string]baseline.Records, err error) {
	server, err := storedName(o.Store, o.Server)
	if err != nil {
		return nil, nil, err
	}
	own = store.Snapshots{}
	if o.Store != nil {
		own, err = o.Store.Snapshots(server)
	}
	if err != nil {
		return nil, nil, err
	}
	followed = o.Followed.ByServer()
	for name := range followed {
		if server == "" || name == server {
			own.Of(name)
		}
	}
	if server != "" && len(own.Of(server).Sightings)+len(followed[server].Sightings) == 0 {
		return nil, nil, noSuchServer(o.Server)
	}
	return own, followed, nil
}

// storedName returns the name under which to look for the server that a person chose, perhaps by its name with a key. The store may be nil.
func storedName(st *store.Store, chosen string) (string, error) {
	chosen = baseline.ServerName(chosen)
	if st == nil || !servername.HoldsKey(chosen) {
		return baseline.CurrentName(chosen), nil
	}
	names, err := st.Servers()
	for _, name := range []string{chosen, baseline.HiddenName(chosen)} {
		if slices.Contains(names, name) {
			return name, nil
		}
	}
	return baseline.CurrentName(chosen), err
}

// Pending returns the changes that wait for a decision, the most urgent first.
func (b *Baseline) Pending() []*Change {
	if n := slices.IndexFunc(b.Changes, func(c *Change) bool { return c.Status != Pending }); n >= 0 {
		return b.Changes[:n]
	}
	return b.Changes
}

// Text returns the canonical definition with a pin, or the empty string if it is not held.
func (b *Baseline) Text(pin string) (string, error) {
	if text, ok := b.texts[pin]; ok || b.store == nil {
		return text, nil
	}
	return b.store.Text(pin)
}

// Records returns every record, with the texts that are held.
func (b *Baseline) Records() (baseline.Records, error) {
	all := baseline.Records{Texts: map[string]string{}}
	for _, s := range b.Servers {
		for _, records := range s.sources() {
			all.Sightings = append(all.Sightings, records.Sightings...)
			all.Decisions = append(all.Decisions, records.Decisions...)
			all.Comparisons = append(all.Comparisons, records.Comparisons...)
		}
	}
	for i := range all.Sightings {
		pin := all.Sightings[i].Pin
		if all.Texts[pin] != "" {
			continue
		}
		text, err := b.Text(pin)
		if err != nil {
			return baseline.Records{}, err
		}
		if text != "" {
			all.Texts[pin] = text
		}
	}
	return all, nil
}

// Ruling is a decision and the definition that it is about.
type Ruling struct {
	*baseline.Decision
	Definition *Definition
}

// History returns who decided what, the newest first: of the given changes, or with none, of everything.
func (b *Baseline) History(changes []*Change) []Ruling {
	if changes == nil {
		changes = b.Changes
	}
	var rulings []Ruling
	for d := range definitionsOf(changes) {
		for _, decision := range slices.Backward(d.Decisions) {
			rulings = append(rulings, Ruling{decision, d})
		}
	}
	slices.SortStableFunc(rulings, func(a, b Ruling) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.Server, b.Server)) })
	return rulings
}
