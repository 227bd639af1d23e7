package outputs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"mcptap/sinks"
)

// work is what is left of a parcel, as a stack of groups that are each sent on their own.
type work [][]sinks.Event

// send works through the groups until one meets a fault. A refused group is halved until the events to blame stand alone.
func (c *courier) send(ctx context.Context, w *work) error {
	if err := c.connect(); err != nil {
		return fmt.Errorf("%w: %w", sinks.ErrConfig, err)
	}
	for len(*w) > 0 {
		group := (*w)[len(*w)-1]
		var result sorted
		if len(group) > 0 {
			result = sortOut(group, c.sink.Send(ctx, group))
		}
		if delivered := len(group) - len(result.again) - len(result.refused); delivered > 0 {
			c.mended()
			c.d.update(func() { c.delivered += uint64(delivered) })
		}
		if len(group) == 1 && result.refusal != nil {
			if err := c.deadLetter(group[0], result.refusal); err != nil {
				return err
			}
			c.mended()
			result.refused = nil
		}
		half := len(result.refused) / 2
		*w = append((*w)[:len(*w)-1], result.refused[half:], result.refused[:half], result.again)
		*w = slices.DeleteFunc(*w, func(group []sinks.Event) bool { return len(group) == 0 })
		if result.fault != nil {
			return result.fault
		}
	}
	return nil
}

// sorted is the events that a Send left unacknowledged, and an error for each lot.
type sorted struct {
	again, refused []sinks.Event
	fault, refusal error
}

func sortOut(events []sinks.Event, err error) (s sorted) {
	if err == nil {
		return s
	}
	outcomes, _ := errors.AsType[sinks.Outcomes](err)
	for i, e := range events {
		if outcomes != nil {
			err = outcomes[i]
		}
		if errors.Is(err, sinks.ErrRefused) {
			s.refused, s.refusal = append(s.refused, e), err
		} else if err != nil {
			s.again, s.fault = append(s.again, e), cmp.Or(s.fault, err)
		}
	}
	return s
}
