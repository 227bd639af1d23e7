package engine

import (
	"slices"
	"time"

	"mcptap/baseline/track"
)

// A crowd of servers that wait for a tick is not looked through after every batch of packets.
const (
	fewTicking = 16
	sweepEvery = 100 * time.Millisecond
)

// clock keeps event time, and knows the servers that wait for it.
type clock struct {
	ticking []*server
	// due is the earliest time at which one of them has something to do.
	due          time.Time
	now, sweptAt time.Time
}

func (c *clock) watch(srv *server) {
	due, waiting := srv.Due()
	if !waiting {
		return
	}
	if len(c.ticking) == 0 || due.Before(c.due) {
		c.due = due
	}
	if !srv.ticking {
		srv.ticking = true
		c.ticking = append(c.ticking, srv)
	}
}

// saw notes an observation's time, so that a clock that goes back before the next tick is noticed then.
func (c *clock) saw(at time.Time) {
	if at.After(c.now) {
		c.now = at
	}
}

func (c *clock) advance(now time.Time, tick func(*server, time.Time)) {
	before := c.now
	c.now = now
	switch {
	case before.Sub(now) > track.ClockStep:
		// The first tick shows a server how far the clock had come before it was set back.
		c.each(func(srv *server) {
			tick(srv, before)
			tick(srv, now)
		})
	case now.Before(c.due):
	case len(c.ticking) <= fewTicking || now.Sub(c.sweptAt).Abs() >= sweepEvery:
		c.sweptAt = now
		c.each(func(srv *server) { tick(srv, now) })
	}
}

// each visits the servers that wait, and then finds those that still do.
func (c *clock) each(visit func(*server)) {
	for _, srv := range slices.Clip(c.ticking) {
		visit(srv)
	}
	visited := c.ticking
	c.ticking = nil
	for _, srv := range visited {
		srv.ticking = false
		c.watch(srv)
	}
}
