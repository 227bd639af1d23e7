package outputs

import (
	"errors"
	"time"

	"mcptap/sinks"
)

// Policy holds the caller's independent choices, and its zero value suits a live source, which must outlast every fault.
type Policy struct {
	// Patience gives up a sink that keeps failing, which without it is tried until Close.
	Patience *Patience
	// FailEarly makes Open fail on an output file or a spool that cannot be written, instead of trying them again later.
	FailEarly bool
	// FailOnRefusal makes Close fail for events that were kept as dead letters.
	FailOnRefusal bool
	// KeepSpooled leaves new events in memory while the spool is full, instead of discarding old ones.
	KeepSpooled bool
	// KeepOrder stops pages from overtaking older events on their way to a file.
	KeepOrder bool
	// YieldTo leaves a backlog to the holder of this lock, for a process that may end in the middle of a request.
	YieldTo *SenderLock
	// Poll is how often an idle courier looks for other processes' events, if not every 30 seconds.
	Poll time.Duration
	// KeepOneFile rotates the output file only if --output-max-size is given.
	KeepOneFile bool
}

// RecordingPolicy suits a command that appends through Blocking, and ends by saying whether every event arrived.
func RecordingPolicy() Policy {
	return Policy{
		Patience:      restartPatience(),
		FailEarly:     true,
		FailOnRefusal: true,
		KeepSpooled:   true,
		KeepOrder:     true,
		KeepOneFile:   true,
	}
}

// Patience is how long a sink may fail without progress, by the kind of fault.
type Patience struct {
	Misconfigured time.Duration
	// NeverReached is for an unreachable sink that has taken no event yet, and Unreachable for one that has.
	NeverReached time.Duration
	Unreachable  time.Duration
	// Transient is for every other fault, and also bounds a pause that the sink asks for.
	Transient time.Duration
}

// restartPatience outlasts the restart of a sink that was working.
func restartPatience() *Patience {
	return &Patience{
		Misconfigured: 2 * time.Second,
		NeverReached:  4 * time.Second,
		Unreachable:   30 * time.Second,
		Transient:     30 * time.Second,
	}
}

// exitPatience does not wait for a restart, since the next run sends what is left.
func exitPatience() *Patience {
	patience := restartPatience()
	patience.Unreachable = patience.NeverReached
	return patience
}

func (p *Patience) limit(err error, reached bool) time.Duration {
	switch {
	case errors.Is(err, sinks.ErrConfig):
		return p.Misconfigured
	case errors.Is(err, sinks.ErrUnreachable) && reached:
		return p.Unreachable
	case errors.Is(err, sinks.ErrUnreachable):
		return p.NeverReached
	}
	return p.Transient
}
