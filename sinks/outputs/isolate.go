package outputs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/google/uuid"

	"mcptap/emitter"
	"mcptap/sinks"
)

// work is what is left of a parcel, in order.
type work struct {
	events []sinks.Event
	// window is how many of them the next attempt takes. It halves on a refusal, and doubles on a success.
	window int
	// brokenOff counts the attempts that ended as a firewall might end one.
	brokenOff int
}

func newWork(events []sinks.Event) work { return work{events: events, window: len(events)} }

const (
	// patientAttempts is how many may be broken off before the events are suspected.
	patientAttempts = 3
	// A broken request is also what a poor network gives, so it takes more rounds than an answer to blame an event for it.
	answeredRounds, brokenRounds = 2, 5
)

func isAnswer(err error) bool {
	_, declined := errors.AsType[*sinks.DeclinedError](err)
	return declined || errors.Is(err, sinks.ErrRefused)
}

func isBrokenOff(err error) bool {
	if busy, ok := errors.AsType[*sinks.BusyError](err); ok {
		return busy.Unexplained
	}
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// mayBlameEvents reports whether a fault could be the events' own.
func (c *courier) mayBlameEvents(err error, w *work) bool {
	if c.firewalled && isBrokenOff(err) {
		w.brokenOff++
		return w.brokenOff > patientAttempts
	}
	return isAnswer(err)
}

// send works through the events until it meets a fault of the sink's. It sets aside each one that is itself to blame.
func (c *courier) send(ctx context.Context, w *work) error {
	if err := c.connect(); err != nil {
		return fmt.Errorf("%w: %w", sinks.ErrConfig, err)
	}
	probed := false
	for len(w.events) > 0 {
		left, err := c.attempt(ctx, w)
		switch {
		case err == nil:
			w.window = min(2*w.window, len(w.events))
			continue
		case !c.mayBlameEvents(err, w):
			return err
		}
		if !probed || w.window == 1 {
			if err := c.probe(ctx); err != nil {
				// While the sink refuses everything, one event is enough to try it with.
				w.window = 1
				return err
			}
			probed = true
		}
		if w.window > 1 {
			w.window = max(left/2, 1)
		} else if err := c.tryAlone(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

// attempt sends one window, and takes what is acknowledged out of the work. It counts the rest, and returns the first one's error.
func (c *courier) attempt(ctx context.Context, w *work) (left int, first error) {
	group := w.events[:min(w.window, len(w.events))]
	err := c.sink.Send(ctx, group)
	outcomes, _ := errors.AsType[sinks.Outcomes](err)
	for i, e := range slices.Backward(group) {
		if outcomes != nil {
			err = outcomes[i]
		}
		if err != nil {
			left++
			group[len(group)-left] = e
			first = err
		}
	}
	delivered := len(group) - left
	w.events = w.events[delivered:]
	if delivered > 0 {
		c.mended()
		c.d.update(func() { c.delivered += uint64(delivered) })
	}
	return left, first
}

// tryAlone follows a probe that was taken. It blames the first event only if that keeps failing between such probes.
func (c *courier) tryAlone(ctx context.Context, w *work) error {
	// The second try reaches the other one of two gateways that take turns.
	const tries = 2
	var refusal error
	for round := range brokenRounds {
		if round == answeredRounds && isAnswer(refusal) {
			break
		}
		for range tries {
			_, refusal = c.attempt(ctx, w)
			if !c.mayBlameEvents(refusal, w) {
				return refusal
			}
		}
		if err := c.probe(ctx); err != nil {
			return err
		}
	}
	if declined, ok := errors.AsType[*sinks.DeclinedError](refusal); ok {
		// The probes have shown that the settings are right.
		refusal = fmt.Errorf("%w: %s", sinks.ErrRefused, declined.Reply)
	}
	report, err := c.deadLetter(w.events[0], refusal)
	if err != nil {
		return err
	}
	c.mended()
	if report == nil {
		w.events = w.events[1:]
	} else {
		// The page leaves the spool only once the report of its loss has arrived.
		w.events[0] = report
	}
	return nil
}

// probe sends an event that holds nothing from the wire, and so that no sink has a reason of its own to refuse.
func (c *courier) probe(ctx context.Context) error {
	e := emitter.Event{
		Type: emitter.Probe, ID: uuid.NewString(), Timestamp: time.Now(), Sensor: c.d.opts.Sensor, Instance: c.d.opts.Instance,
		Environment: c.environment,
	}
	err := c.sink.Send(ctx, []sinks.Event{e.AppendFlat(nil)})
	if outcomes, ok := errors.AsType[sinks.Outcomes](err); ok {
		err = outcomes[0]
	}
	if errors.Is(err, sinks.ErrRefused) {
		return fmt.Errorf("%w: it takes no event at all, so check the sink and any gateway before it: %s", sinks.ErrConfig, err.Error())
	}
	return err
}
