// Package review turns stored records into a queue of changes, and a person's choice into decisions.
package review

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/policy"
	"mcptap/baseline/store"
)

// Options says what to review.
type Options struct {
	// Store may be nil, to review Extra alone.
	Store *store.Store
	// Extra is seen together with the store's records, and is not written to it.
	Extra baseline.Records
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
	snapshots, err := opts.snapshots()
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(snapshots))
	b := &Baseline{Servers: make([]*Server, len(names)), Now: opts.Now, store: opts.Store, texts: opts.Extra.Texts}
	var workers sync.WaitGroup
	stride := runtime.GOMAXPROCS(0)
	for first := range stride {
		workers.Go(func() {
			for i := first; i < len(names); i += stride {
				b.Servers[i] = newServer(names[i], snapshots[names[i]], rules.Named(opts.Now, names[i]), opts.Now)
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

func (o *Options) snapshots() (all store.Snapshots, err error) {
	all = store.Snapshots{}
	switch {
	case o.Store != nil && o.Server != "":
		*all.Of(o.Server), err = o.Store.Load(o.Server)
	case o.Store != nil:
		all, err = o.Store.All()
	}
	if err != nil {
		return nil, err
	}
	if all.Add(o.Extra); o.Server == "" {
		return all, nil
	}
	one := all.Of(o.Server)
	if len(one.Sightings) == 0 {
		return nil, fmt.Errorf("the baseline has no server named %q; mcptap baseline list --all shows the names", o.Server)
	}
	return store.Snapshots{o.Server: one}, nil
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
		all.Sightings, all.Decisions = append(all.Sightings, s.records.Sightings...), append(all.Decisions, s.records.Decisions...)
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
