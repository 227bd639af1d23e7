// Package enginetest wires an engine to a function, for tests that drive it by hand.
package enginetest

import (
	"context"
	"sync/atomic"

	"mcptap/baseline/journal"
	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/must"
	"mcptap/sinks/outputs"
)

// Output hands each event to a function, and counts it as durable at once unless it is stalled.
type Output struct {
	Take func(*emitter.Event)
	// TakeFor is for the events of other processes' sinks.
	TakeFor func(queues []string, e *emitter.Event)
	Stalled bool

	appended, durable atomic.Uint64
}

// Append implements engine.Output.
func (o *Output) Append(e *emitter.Event) {
	o.Take(e)
	o.count()
}

// AppendFor implements engine.Output.
func (o *Output) AppendFor(queues []string, e *emitter.Event) {
	o.TakeFor(queues, e)
	o.count()
}

func (o *Output) count() {
	if appended := o.appended.Add(1); !o.Stalled {
		o.durable.Store(appended)
	}
}

// Appended implements engine.Output.
func (o *Output) Appended() uint64 { return o.appended.Load() }

// Durable implements engine.Output.
func (o *Output) Durable() uint64 { return o.durable.Load() }

// Stats implements engine.Output.
func (*Output) Stats() outputs.Stats { return outputs.Stats{} }

// Close implements engine.Output.
func (*Output) Close(context.Context) error { return nil }

// New returns an engine that keeps nothing and runs no goroutine.
func New(cfg engine.Config, take func(*emitter.Event)) *engine.Engine {
	return must.Get(engine.New(cfg, engine.Parts{Journal: journal.None{}, Output: &Output{Take: take}}))
}
