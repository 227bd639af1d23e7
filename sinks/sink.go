// Package sinks is the contract between the spool and the places that events go to, and what those have in common.
package sinks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcptap/emitter"
)

// Sink sends events to one place. One goroutine calls it, and owns the retries.
type Sink interface {
	// Send makes one attempt, and returns nil only once every event is acknowledged. It keeps none of them.
	// An error applies to all the events unless it is an Outcomes, and is transient unless it wraps ErrConfig or ErrRefused.
	Send(ctx context.Context, events []Event) error
	// Close releases connections and files.
	Close() error
}

var (
	// ErrConfig is a fault that lasts until someone mends it. The events are kept, and the error says what to fix.
	ErrConfig = errors.New("misconfigured")
	// ErrRefused blames the events themselves, which the caller believes only if the sink takes others.
	ErrRefused = errors.New("refused")
	// ErrUnreachable is the transient fault of a place that took no connection.
	ErrUnreachable = errors.New("unreachable")
)

// Outcomes is the result of a Send that fared differently for different events: one error for each, nil if acknowledged.
type Outcomes []error

func (o Outcomes) Error() string { return "not every event was acknowledged" }

// Set gives the events at these positions one result.
func (o Outcomes) Set(positions []int, err error) {
	for _, i := range positions {
		o[i] = err
	}
}

// Err returns nil if every event was acknowledged, and else the outcomes.
func (o Outcomes) Err() error {
	for _, err := range o {
		if err != nil {
			return o
		}
	}
	return nil
}

// BusyError is a transient fault whose sender may have said how long to stay away.
type BusyError struct {
	Reply      string
	RetryAfter time.Duration
	// Unexplained is set for a server error that is not in the service's own words, and so may be a firewall's.
	Unexplained bool
}

func (e *BusyError) Error() string { return "busy: " + e.Reply }

// DeclinedError is an ErrConfig that was an answer to the events, which a firewall may have given for what one of them says.
type DeclinedError struct {
	// Fix says what to check if the settings are to blame.
	Reply, Fix string
}

func (e *DeclinedError) Error() string { return fmt.Sprintf("%s: %s; %s", ErrConfig, e.Reply, e.Fix) }
func (*DeclinedError) Unwrap() error   { return ErrConfig }

// Event is a flat event as emitter wrote it, without a line end.
type Event []byte

// Type returns event_type.
func (e Event) Type() emitter.Type { return emitter.Type(e.field(`{"event_type":"`)) }

// ID returns event_id.
func (e Event) ID() []byte { return e.field(`,"event_id":"`) }

// Instance returns the pod or host that made the event.
func (e Event) Instance() []byte { return e.field(`,"instance":"`) }

// Sensor returns the workload that made the event.
func (e Event) Sensor() []byte { return e.field(`,"sensor":"`) }

// Server returns mcp_server, which may be empty.
func (e Event) Server() []byte { return e.field(`,"mcp_server":"`) }

// Environment returns the environment that a rule gave the server, which may be empty.
func (e Event) Environment() []byte { return e.field(`,"environment":"`) }

// Route returns the route, which may be empty.
func (e Event) Route() string { return string(e.field(`,"route":"`)) }

// IsPage reports whether the event wakes someone.
func (e Event) IsPage() bool { return e.Type().IsPage(e.Route()) }

// Time returns the timestamp.
func (e Event) Time() (time.Time, error) {
	return time.Parse(time.RFC3339Nano, string(e.field(`,"timestamp":"`)))
}

// field needs no parser: quotes inside a value are escaped, so no value can pose as a key.
func (e Event) field(opening string) []byte {
	at := bytes.Index(e, []byte(opening))
	if at < 0 {
		return nil
	}
	quoted := e[at+len(opening)-1:]
	if value, _, _ := bytes.Cut(quoted[1:], []byte{'"'}); bytes.IndexByte(value, '\\') < 0 {
		return value
	}
	// The only error is the rest of the event, which follows the closing quote.
	value, _ := jsontext.AppendUnquote(nil, quoted)
	return value
}

// Format appends an event in the shape that a receiver wants. Its errors wrap ErrRefused.
type Format func(dst []byte, e Event) ([]byte, error)

// Flat is the Format that changes nothing.
func Flat(dst []byte, e Event) ([]byte, error) { return append(dst, e...), nil }

// ECS is the Format of the Elastic Common Schema, for data streams in the given namespace.
func ECS(namespace string) Format {
	var parsed emitter.Event
	return func(dst []byte, e Event) ([]byte, error) {
		if err := emitter.ParseFlat(e, &parsed); err != nil {
			return dst, fmt.Errorf("%w: %w", ErrRefused, err)
		}
		return parsed.AppendECS(dst, namespace), nil
	}
}
