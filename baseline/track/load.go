package track

import (
	"maps"
	"slices"
	"time"

	"mcptap/baseline"
)

// Knowledge is all that is recorded of a server.
type Knowledge struct {
	// Stored is what the journal holds, and Unwritten what this server has made that the journal has yet to take.
	Stored, Unwritten []baseline.Record
	// Followed holds the records of each followed source.
	Followed []baseline.Records
}

// Load replaces what the server knows from records, and keeps its sessions and its open change.
//
// If the server has judged without knowing some sightings, it reports the definitions that these show to be graver.
func (s *Server) Load(k Knowledge, out *Result) {
	before := s.recorded
	s.recorded = fold(k)
	s.pages = pageCache{}
	s.restoreWindows()

	sighted := map[string]bool{}
	for _, record := range k.Unwritten {
		if seen, ok := record.(*baseline.Sighting); ok {
			sighted[seen.ToolKey] = true
		}
	}
	if s.settings == nil || len(sighted) == 0 && s.followed == before.followed {
		return
	}
	st := step{s, out}
	for _, toolKey := range slices.Sorted(s.history.ToolKeys()) {
		tool := s.history.Tool(toolKey)
		current := tool.Current()
		if current == nil {
			continue
		}
		st.recheck(current, before.history)
		// One page for the tool is enough, and it belongs to the definition that came last.
		if _, paged := s.pagedAt(toolKey, current.Pin); paged || !sighted[toolKey] {
			continue
		}
		for _, pin := range tool.LastServedFirst() {
			st.recheck(tool.Definition(pin), before.history)
		}
	}
}

func fold(k Knowledge) recorded {
	r := newRecorded()
	// The sources come first, since no eviction takes a definition that one of them has decided on.
	for _, source := range k.Followed {
		r.history.Follow(source)
		r.followed += len(source.Sightings)
	}
	for _, record := range k.Stored {
		r.apply(record)
	}
	for _, record := range k.Unwritten {
		r.apply(record)
	}
	return r
}

// recheck reports a definition that a tap has found before, if it now pages.
func (st step) recheck(d *baseline.Summary, before *baseline.History) {
	now, _ := st.history.Standing(d.ToolKey, d.Pin, st.settings.policy)
	earlier, _ := before.Standing(d.ToolKey, d.Pin, st.settings.policy)
	// What a decision has made of a definition pages only when that is served again.
	undecided := now.Verdict == baseline.NewTool || st.history.Tool(d.ToolKey).Undecided(d.Pin)
	if undecided && now.Route == baseline.Page && earlier.Route != baseline.Page && len(st.reports(d.ToolKey, d.Pin)) > 0 {
		st.find(st.findingOf(d, now))
	}
}

func (st step) findingOf(d *baseline.Summary, j baseline.Judgement) *baseline.Finding {
	return &baseline.Finding{
		Server: st.name, Kind: d.Kind, Name: d.Name, ToolKey: d.ToolKey, Pin: d.Pin, Version: d.Version, At: st.now, Judgement: j,
	}
}

// Checkpoint returns the fewest records from which a server judges as it does from the given ones, apart from their decisions.
// Variants past the bound are left out, as if they had been evicted.
func Checkpoint(records []baseline.Record) []baseline.Record {
	st := step{&Server{recorded: fold(Knowledge{Stored: records})}, new(Result)}
	st.evictBeyond(maxVariants, len(records))
	return st.Records()
}

// Records returns what the server knows from its own journal, apart from the decisions, in as few records as will do.
func (s *Server) Records() (records []baseline.Record) {
	for d := range s.history.Summaries() {
		if s.Holds(d.ToolKey, d.Pin) {
			records = append(records, d)
			records = s.appendTraces(records, d)
		}
	}
	if s.address != nil {
		records = append(records, s.address)
	}
	records = appendValues(records, s.comparisons)
	records = appendValues(records, s.listed)
	records = appendValues(records, s.openings)
	return appendValues(records, s.paged)
}

// appendTraces appends the records that say when a definition was served and what was reported of it.
func (r *recorded) appendTraces(records []baseline.Record, d *baseline.Summary) []baseline.Record {
	state := r.definition(d.ToolKey, d.Pin)
	served := r.history.Tool(d.ToolKey).Served(d.Pin)
	if served.UnixMicro() > d.Latest || state.variant != "" {
		records = append(records, &baseline.Serving{ToolKey: d.ToolKey, Pin: d.Pin, Variant: state.variant, At: served})
	}
	for _, trace := range state.reports {
		f := &baseline.Finding{ToolKey: d.ToolKey, Pin: d.Pin, At: time.UnixMicro(trace.micros), ChangeID: trace.changeID}
		f.Judgement = baseline.Judgement{Verdict: trace.verdict, Route: trace.route, ReferencePin: trace.referencePin, Decisions: trace.decisions}
		records = append(records, f)
	}
	return records
}

func appendValues[K comparable, R baseline.Record](records []baseline.Record, table map[K]R) []baseline.Record {
	for record := range maps.Values(table) {
		records = append(records, record)
	}
	return records
}
