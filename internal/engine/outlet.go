package engine

import (
	"context"
	"slices"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/track"
	"mcptap/emitter"
	"mcptap/sinks/outputs"
)

// Output takes events, and counts how many of them would survive a crash.
type Output interface {
	// Append keeps nothing of the event.
	Append(*emitter.Event)
	// AppendFor is Append for the sinks of a process that had these Queues.
	AppendFor(queues []string, e *emitter.Event)
	Appended() uint64
	Durable() uint64
	Stats() outputs.Stats
	// Close sends what it can until ctx ends.
	Close(ctx context.Context) error
}

// outlet is the way from a shard to the sinks.
type outlet struct {
	out   Output
	watch func(*emitter.Event)
	names *names
	stats VerdictStats
	// keeps says that a journal is to learn when a change has been reported.
	keeps    bool
	spooling []spooled
	crowd    crowd
}

// spooled is an announcement whose event may not yet survive a crash.
type spooled struct {
	server       *server
	announcement track.Announcement
	// mark is the output's count of events once that one is among them.
	mark uint64
}

func (o *outlet) emitResult(srv *server, result *track.Result) {
	for i := range result.Events {
		e := &result.Events[i]
		if e.Type == emitter.BlindSpot && !srv.Known() && !o.crowd.admit(e, &o.names.limits) {
			o.stats.Discards["blind_spot_server"]++
			continue
		}
		o.emitFor(srv.foreign, e)
	}
	for _, announcement := range result.Announced {
		if o.keeps {
			srv.spooling++
			o.spooling = append(o.spooling, spooled{srv, announcement, o.out.Appended()})
		}
	}
	for _, reason := range result.BlindSpots {
		o.stats.BlindSpots[reason]++
	}
	for _, reason := range result.Discards {
		o.stats.Discards[reason]++
	}
}

func (o *outlet) emit(e *emitter.Event) { o.emitFor(nil, e) }

// emitFor takes the queues of another process, or nil for this one's sinks.
func (o *outlet) emitFor(foreign []string, e *emitter.Event) {
	e.Sensor = o.names.sensor
	e.Instance = o.names.instance
	e.JudgedBy = o.names.limits.JudgedBy
	route := baseline.Route(e.Route)
	if e.JudgedBy != "" && !isFinding(e) {
		return
	}
	o.stats.Events[e.Type]++
	if foreign != nil {
		o.out.AppendFor(foreign, e)
		return
	}
	if e.Type == emitter.Drift {
		o.stats.Changes[route]++
	}
	if route != baseline.None && route.Gravity() > o.stats.Gravest.Gravity() {
		o.stats.Gravest = route
	}
	if o.watch != nil {
		o.watch(e)
	}
	o.out.Append(e)
}

// takeDurable returns the announcements whose events have become safe.
func (o *outlet) takeDurable() []spooled {
	durable := o.out.Durable()
	n := slices.IndexFunc(o.spooling, func(c spooled) bool { return c.mark > durable })
	if n < 0 {
		n = len(o.spooling)
	}
	taken := o.spooling[:n]
	o.spooling = slices.Clone(o.spooling[n:])
	for _, c := range taken {
		c.server.spooling--
	}
	return taken
}

// In an hour, so many blind spots may name a server that has no records, since a client can invent any number of names.
const (
	crowdPages  = 100
	crowdOthers = 10_000
)

// crowd counts those blind spots.
type crowd struct {
	since         time.Time
	pages, others int
}

// admit reports whether an event is to be emitted. It takes the server out of the first one past the bound, which stands for the rest.
func (c *crowd) admit(e *emitter.Event, limits *track.Limits) bool {
	if e.Timestamp.Sub(c.since).Abs() >= time.Hour {
		*c = crowd{since: e.Timestamp}
	}
	count, bound := &c.others, crowdOthers
	if e.Route == string(baseline.Page) {
		count, bound = &c.pages, crowdPages
	}
	*count++
	if *count == bound+1 {
		*e = emitter.Event{
			Type: e.Type, ID: limits.EventID(e.Type, e.ID, "crowd"), Timestamp: e.Timestamp, Reason: e.Reason, Route: e.Route, Count: 1,
			Message: "too many servers have blind spots to name each",
		}
	}
	return *count <= bound+1
}
