package track

import (
	"cmp"
	"slices"
	"time"

	"mcptap/baseline"
)

// recorded is the part of a server that is a function of its records.
type recorded struct {
	history     *baseline.History
	definitions map[definitionKey]*definition
	listed      map[baseline.Kind]*baseline.Listed
	openings    map[baseline.Kind]*baseline.Opening
	comparisons map[definitionKey]*baseline.Comparison
	address     *baseline.Address
	// paged holds the latest window of each blind spot that has paged, by reason.
	paged map[string]*baseline.Window
	// lookAlike is the name of the server that the first listing resembled.
	lookAlike string
	// followed counts the sightings of followed sources.
	followed int
	// spare is nil until the server nears its bound.
	spare *spareVariants
	// revision rises with each record that can change a verdict.
	revision uint64
}

type definitionKey struct{ toolKey, pin string }

// definition is what has been said of one, apart from its verdict.
type definition struct {
	reports []report
	// day is the UTC day of its last definition event, and variant the volatile variant that this was about, if any.
	day     int64
	variant string
}

// report is the trace of a finding.
type report struct {
	verdict                baseline.Verdict
	route                  baseline.Route
	decisions              int
	referencePin, changeID string
	micros                 int64
}

func (r *report) removed() bool { return r.verdict == baseline.Removed }

func reportOf(f *baseline.Finding) report {
	return report{f.Verdict, f.Route, f.Decisions, f.ReferencePin, f.ChangeID, f.At.UnixMicro()}
}

func newRecorded() recorded {
	return recorded{
		history:     baseline.NewHistory(),
		definitions: map[definitionKey]*definition{},
		listed:      map[baseline.Kind]*baseline.Listed{},
	}
}

func dayOf(t time.Time) int64 { return t.Unix() / (24 * 60 * 60) }

// put sets a value in a map that most servers never need, and so is nil at first.
func put[K comparable, V any, M ~map[K]V](table *M, key K, value V) {
	if *table == nil {
		*table = M{}
	}
	(*table)[key] = value
}

func (r *recorded) apply(record baseline.Record) {
	r.history.Apply(record)
	switch record := record.(type) {
	case *baseline.Sighting:
		r.served(record.ToolKey, record.Pin, record.First)
	case *baseline.Summary:
		r.served(record.ToolKey, record.Pin, time.UnixMicro(record.Latest))
	case *baseline.Serving:
		r.served(record.ToolKey, record.Pin, record.At).variant = record.Variant
	case *baseline.Comparison:
		put(&r.comparisons, definitionKey{record.ToolKey, record.Pin}, record)
		r.lookAlike = record.LookAlike
		r.revision++
	case *baseline.Finding:
		r.definition(record.ToolKey, record.Pin).note(reportOf(record))
	case *baseline.Eviction:
		if r.history.Tool(record.ToolKey).Definition(record.Pin) == nil {
			delete(r.definitions, definitionKey{record.ToolKey, record.Pin})
		}
	case *baseline.Listed:
		r.listed[record.Kind] = record
	case *baseline.Opening:
		put(&r.openings, record.Kind, record)
	case *baseline.Address:
		r.address = record
	case *baseline.Window:
		put(&r.paged, record.Reason, record)
	}
}

func (r *recorded) served(toolKey, pin string, at time.Time) *definition {
	d := r.definition(toolKey, pin)
	d.day = max(d.day, dayOf(at))
	r.revision++
	return d
}

func (r *recorded) definition(toolKey, pin string) *definition {
	key := definitionKey{toolKey, pin}
	d := r.definitions[key]
	if d == nil {
		d = &definition{}
		r.definitions[key] = d
	}
	return d
}

// reports returns what has been reported of a definition.
func (r *recorded) reports(toolKey, pin string) []report {
	if d := r.definitions[definitionKey{toolKey, pin}]; d != nil {
		return d.reports
	}
	return nil
}

func (d *definition) note(later report) {
	for i, earlier := range d.reports {
		if earlier.route == later.route && earlier.decisions == later.decisions && earlier.removed() == later.removed() {
			d.reports[i] = later
			return
		}
	}
	d.reports = append(d.reports, later)
}

// isNews reports whether a finding is about a further definition, a graver route, or one that was decided on since.
func (r *recorded) isNews(f *baseline.Finding) bool {
	found := reportOf(f)
	return !slices.ContainsFunc(r.reports(f.ToolKey, f.Pin), func(earlier report) bool {
		return earlier.decisions == found.decisions && earlier.removed() == found.removed() && earlier.route.Gravity() >= found.route.Gravity()
	})
}

// pagedAt returns when a definition paged, and false if it never has.
func (r *recorded) pagedAt(toolKey, pin string) (micros int64, paged bool) {
	for _, earlier := range r.reports(toolKey, pin) {
		if earlier.route == baseline.Page {
			return earlier.micros, true
		}
	}
	return 0, false
}

// changeID returns the latest change that a definition is part of, and nothing while that is still gathering.
func (r *recorded) changeID(toolKey, pin string) string {
	latest := report{decisions: -1}
	for _, candidate := range r.reports(toolKey, pin) {
		if !candidate.removed() && cmp.Or(candidate.decisions-latest.decisions, candidate.route.Gravity()-latest.route.Gravity()) > 0 {
			latest = candidate
		}
	}
	return latest.changeID
}
