package capture

import (
	"runtime"
	"runtime/debug"
)

// deliver gives the stream a half's next bytes.
func (a *Assembler) deliver(c *connection, from Side, p *piece) {
	h := &c.halves[from]
	h.history = a.history.add(h.history, p.pos, p.data)
	h.next, c.resetAt = p.end(), never
	if h.fin < h.next {
		h.fin = 0
	}
	c.reach(p.at)
	a.call(c, func(s Stream) { s.Data(from^c.client, p.data, c.latest) })
	if p.disputed {
		a.dispute(c, from)
	}
}

func (a *Assembler) gap(c *connection, from Side, n int) {
	a.stats.Gaps++
	a.call(c, func(s Stream) { s.Gap(from^c.client, n, c.streamTime(a.now)) })
}

func (a *Assembler) dispute(c *connection, from Side) {
	a.fault(c, Fault{Reason: Ambiguous, Side: from, Detail: "overlapping segments disagree"})
}

func (a *Assembler) fault(c *connection, f Fault) {
	f.Side ^= c.client
	a.call(c, func(s Stream) { s.Fault(f, c.streamTime(a.now)) })
}

func (a *Assembler) end(c *connection, from Side) {
	h := &c.halves[from]
	if !h.ended && c.stream != nil {
		a.call(c, func(s Stream) { s.End(from^c.client, c.streamTime(a.now)) })
	}
	h.ended = true
}

// mute closes the stream, and frees what was queued for it.
func (a *Assembler) mute(c *connection) {
	if c.stream != nil {
		stream := c.stream
		c.attach(nil)
		if !a.survives(func() { stream.Close(c.streamTime(a.now)) }) {
			a.reportPanic(c)
		}
	}
	c.muted, c.holding = true, false
	for i := range c.halves {
		h := &c.halves[i]
		h.next, h.ended = h.queuedTo(), h.ended || h.fin != 0
		for _, p := range h.queue {
			a.refund(p.cost)
		}
		h.queue = nil
	}
}

func (c *connection) attach(s Stream) {
	c.stream = s
	c.holder, _ = s.(Holder)
	c.wrapper, _ = s.(Wrapper)
}

// call runs f on the connection's stream, which it opens if need be, and asks what it is then worth. A panic costs that connection only.
func (a *Assembler) call(c *connection, f func(Stream)) {
	if c.muted {
		return
	}
	ok := a.survives(func() {
		if c.stream == nil {
			c.attach(a.open(c.identity()))
		}
		if f(c.stream); c.wrapper != nil {
			if inner := c.wrapper.Unwrap(); inner != nil {
				c.attach(inner)
			}
		}
		c.worth, c.holding = rankIgnored+rank(c.stream.Interest()), c.holder != nil && c.holder.Holding()
	})
	if !ok {
		c.muted, c.worth = true, rankIgnored
		a.reportPanic(c)
	}
}

// reportPanic uses a fresh stream, because the state of the one that panicked cannot be trusted.
func (a *Assembler) reportPanic(c *connection) {
	a.stats.Panics++
	a.survives(func() {
		s := a.open(c.identity())
		s.Fault(Fault{Reason: Undecodable, Side: 1, Shared: true, Detail: "the decoder failed"}, c.latest)
		s.Close(c.latest)
	})
}

// survives runs f and reports whether it returned.
func (a *Assembler) survives(f func()) (ok bool) {
	defer func() {
		if !ok {
			a.logPanic(recover())
		}
	}()
	f()
	return true
}

// logPanic logs the first few panics. Only the runtime's own messages are sure to hold nothing from the wire.
func (a *Assembler) logPanic(value any) {
	const maxLogged = 3
	if a.stats.Panics >= maxLogged {
		return
	}
	event := a.log.Error().Bytes("stack", debug.Stack())
	if err, ok := value.(runtime.Error); ok {
		event = event.Err(err)
	}
	event.Msg("a connection's decoder failed; please report this")
}
