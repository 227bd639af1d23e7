// Package track is one server's state machine.
//
// A Server takes an observation, a tick or records from elsewhere, and answers with records and events. It does no I/O,
// reads no clock and takes no lock. All that it needs after a restart is a record, so its memory is only a cache.
package track

import (
	"time"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/mcp"
)

// Server is not safe for concurrent use.
type Server struct {
	name string
	recorded
	// Sessions is a cache of the journal's offers, which the caller fills and trims.
	Sessions Sessions

	change  gathering
	windows windows
	pages   pageCache
	// searches counts the pages that wanted a look-alike, and lastMatch serves those that are past the bound.
	searches  int
	lastMatch string
	// refused is set once a definition has gone unrecorded for lack of room.
	refused bool

	// These are from the latest observation, for the events that a tick or a reload causes.
	settings      *Settings
	serverVersion string
	now           time.Time
}

// NewServer returns a server with no records.
func NewServer(name string) *Server {
	return &Server{name: name, recorded: newRecorded()}
}

// Name returns the server's mcp_server.
func (s *Server) Name() string { return s.name }

// Size returns how much the server's history holds.
func (s *Server) Size() baseline.Size { return s.history.Size() }

// HasReference reports whether there is something to compare the server's definitions with.
func (s *Server) HasReference() bool { return s.history.HasReference() }

// Known reports whether the server has any record.
func (s *Server) Known() bool { return s.address != nil || s.history.Size().Tools > 0 }

// Address returns how the server was last reached, or nil.
func (s *Server) Address() *baseline.Address { return s.address }

// Observation is what every observation of a server comes with.
type Observation struct {
	*mcp.Origin
	Settings *Settings
}

// Result collects what a server answers. The caller may use it again after Reset.
type Result struct {
	// Records are for the journal, and Events for the sinks, each in order.
	Records []baseline.Record
	Events  []emitter.Event
	// Announced is to be given to Reported once the events would survive a crash.
	Announced []Announcement
	// BlindSpots and Discards hold a reason for each, also where no event says so.
	BlindSpots, Discards []string
	// Switched says that a tool's current definition has changed, even if to one that was recorded before.
	Switched bool
}

// Announcement is what an event reports, which must not count as reported while that event can be lost.
type Announcement struct {
	findings []baseline.Finding
	window   *baseline.Window
}

// Reset empties the result, and keeps its memory unless a huge listing has grown it.
func (r *Result) Reset() {
	const usual = 1024
	if max(cap(r.Events), cap(r.Records)) > usual {
		*r = Result{}
		return
	}
	clear(r.Records)
	clear(r.Announced)
	*r = Result{r.Records[:0], r.Events[:0], r.Announced[:0], r.BlindSpots[:0], r.Discards[:0], false}
}

// step is a server at work on one input.
type step struct {
	*Server
	out *Result
}

func (s *Server) observe(o Observation, out *Result) step {
	s.settings = o.Settings
	s.now = o.Time
	return step{s, out}
}

// record makes a record, which the server then knows as it would after a restart.
func (st step) record(r baseline.Record) {
	st.apply(r)
	st.out.Records = append(st.out.Records, r)
}

func (st step) emit(e *emitter.Event) { st.out.Events = append(st.out.Events, *e) }

func (st step) discard(reason string) { st.out.Discards = append(st.out.Discards, reason) }

// Tick reports the change and the blind spots that have come to rest by now.
func (s *Server) Tick(now time.Time, out *Result) {
	st := step{s, out}
	if s.change.endsBy(now) || s.change.opened.Sub(now) > ClockStep {
		st.closeChange()
	}
	st.closeWindows(func(w *window) bool { return !w.covers(now) })
}

// Finish reports all that is still open, at the end of input.
func (s *Server) Finish(out *Result) {
	st := step{s, out}
	st.closeChange()
	st.closeWindows(func(*window) bool { return true })
}

// Due returns the time from which a Tick has something to do, and false if nothing waits for one.
func (s *Server) Due() (time.Time, bool) {
	due, waiting := s.change.deadline(), s.Gathering()
	for _, w := range s.windows {
		if !waiting || w.until.Before(due) {
			due = w.until
			waiting = true
		}
	}
	return due, waiting
}
