package track

import (
	"maps"
	"slices"
	"time"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/capture"
)

// A blind spot is reported at once, and its repeats as one count when the window ends.
const (
	lossWindow    = 5 * time.Minute
	lastingWindow = time.Hour
	// clockSkew is how far the clocks of two taps may differ before the earlier one counts as set back.
	clockSkew = 5 * time.Minute
)

// BlindSpot is traffic that could not be read or judged.
type BlindSpot struct {
	Observation
	Reason capture.Reason
	// Detail is a fixed phrase, never text from the wire.
	Detail string
	// ByClient says that the client's bytes were the cause.
	ByClient bool
	// FromTap is set where a judge has the blind spot from a tap, which counts the repeats itself.
	FromTap bool
	// TapPaged says that the tap routed it to page, on references that may not have reached the judge yet.
	TapPaged bool
}

// windows has at most one for each reason and route, which are few.
type windows []*window

type window struct {
	reason string
	route  baseline.Route
	// latest is the furthest that the clock has been since the window opened.
	latest, until time.Time
	// repeats is the latest repeat, carrying their count.
	repeats *emitter.Event
}

// covers also notes the time, since a clock that is set back ends the window.
func (w *window) covers(now time.Time) bool {
	if now.After(w.latest) {
		w.latest = now
	}
	return now.Before(w.until) && w.latest.Sub(now) <= clockSkew
}

func isLoss(reason capture.Reason) bool { return reason == capture.Gap || reason == capture.MidStream }

func (all windows) lostPackets(now time.Time) bool {
	return slices.ContainsFunc(all, func(w *window) bool { return isLoss(capture.Reason(w.reason)) && w.covers(now) })
}

// BlindSpot routes traffic that could not be read by who is to blame for it.
func (s *Server) BlindSpot(b *BlindSpot, out *Result) {
	st := s.observe(b.Observation, out)
	route := baseline.Coverage
	if b.Reason.ServersFault() && !b.ByClient {
		route = baseline.Review
		if s.HasReference() {
			route = baseline.Page
		}
	}
	if b.TapPaged {
		route = baseline.Page
	}
	if isLoss(b.Reason) {
		st.prolongOpenings()
	}
	st.spot(b, route)
}

// Unreadable pages because the server's baseline could not be read, or could not take a record.
func (s *Server) Unreadable(o Observation, detail string, out *Result) {
	s.observe(o, out).spot(&BlindSpot{Observation: o, Reason: baseline.ReasonUnreadable, Detail: detail}, baseline.Page)
}

func (st step) spot(b *BlindSpot, route baseline.Route) {
	reason := string(b.Reason)
	route = b.Settings.Route(route)
	st.out.BlindSpots = append(st.out.BlindSpots, reason)
	e := b.Event(emitter.BlindSpot)
	e.Reason = reason
	e.Route = string(route)
	e.Message = b.Detail
	e.Count = 1

	if w := st.windowFor(reason, route, b.Time); w != nil {
		if b.FromTap {
			return
		}
		if w.repeats != nil {
			e.Count += w.repeats.Count
		}
		e.ID = b.Settings.EventID(e.Type, b.Position, st.name, reason, e.Route, "repeats")
		w.repeats = &e
		return
	}
	length := lastingWindow
	if isLoss(b.Reason) || b.Reason == capture.OneSided {
		length = lossWindow
	}
	w := &window{reason: reason, route: route, latest: b.Time, until: b.Time.Add(length)}
	st.windows = append(st.windows, w)
	switch paged := (&baseline.Window{Server: st.name, Reason: reason, Until: w.until}); {
	case route != baseline.Page || reason == baseline.ReasonUnreadable:
		// A page about the baseline itself is not recorded, so that each process that meets the fault says so.
	case b.FromTap:
		// A judge's journal takes nothing before the sinks have the events.
		st.record(paged)
	default:
		st.out.Announced = append(st.out.Announced, Announcement{window: paged})
	}
	e.ID = b.Settings.EventID(e.Type, b.Position, st.name, reason, e.Route)
	st.emit(&e)
}

// windowFor returns the open window that a blind spot would repeat, or nil.
func (st step) windowFor(reason string, route baseline.Route, now time.Time) *window {
	st.closeWindows(func(w *window) bool { return !w.covers(now) })
	return st.windows.find(reason, route)
}

func (all windows) find(reason string, route baseline.Route) *window {
	for _, w := range all {
		if w.reason == reason && w.route == route {
			return w
		}
	}
	return nil
}

// restoreWindows opens those that the records have from an earlier process, or from another.
func (s *Server) restoreWindows() {
	for _, reason := range slices.Sorted(maps.Keys(s.paged)) {
		if until := s.paged[reason].Until; s.windows.find(reason, baseline.Page) == nil {
			s.windows = append(s.windows, &window{reason: reason, route: baseline.Page, latest: until.Add(-lastingWindow), until: until})
		}
	}
}

// closeWindows counts the repeats without a second page, since the first of the window has sent it.
func (st step) closeWindows(due func(*window) bool) {
	st.windows = slices.DeleteFunc(st.windows, func(w *window) bool {
		if !due(w) {
			return false
		}
		if w.route == baseline.Page {
			delete(st.paged, w.reason)
		}
		if w.repeats != nil {
			if w.route == baseline.Page {
				w.repeats.Route = string(baseline.Review)
			}
			st.emit(w.repeats)
		}
		return true
	})
}
