package engine

import (
	"errors"
	"runtime"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/digest"
	"mcptap/baseline/journal"
	"mcptap/baseline/track"
	"mcptap/emitter"
	"mcptap/internal/mcp"
)

// shard takes its servers' observations through the stages, in order. It is not safe for concurrent use.
type shard struct {
	names      *names
	digester   *digest.Digester
	servers    *servers
	legs       legs
	held       heldBack
	outlet     outlet
	precedence precedence
	// result is used again for every step.
	result track.Result
}

// observe judges an observation or, if its server's records cannot be had just now, holds it back.
func (s *shard) observe(o *observation) {
	srv := s.servers.get(o.settings.Rule.Name)
	if !o.needsBaseline() {
		s.speakFor(srv, o.receipt)
		// It need not wait for the records, and needs them only to keep a first listing open.
		_ = s.servers.load(srv, &s.result)
		s.blindSpot(srv, o)
		s.commit(srv, o)
		return
	}
	switch {
	case srv.held > 0:
		s.hold(srv, o)
	case s.held.busy && (!srv.HasReference() || srv.AwaitsPages()):
		// Its look-alike may be among those that wait.
		srv.readFault = journal.ErrBusy
		s.hold(srv, o)
	case s.judge(srv, o) != nil:
		s.hold(srv, o)
	}
}

// judge returns an error, having judged nothing, if something that the verdict depends on cannot be read.
func (s *shard) judge(srv *server, o *observation) error {
	s.speakFor(srv, o.receipt)
	err := s.servers.load(srv, &s.result)
	if err == nil && s.servers.unwritten.overflows(srv) {
		err = errUnwritable
	}
	if err == nil {
		err = s.precedence.check(srv, o, s.held.now)
	}
	if err == nil {
		err = s.servers.restoreSession(srv, o)
	}
	if err == nil {
		err = s.step(srv, o)
	}
	srv.readFault = err
	if err != nil {
		s.commit(srv, nil)
		return err
	}
	s.pageIfInDoubt(srv, o.common())
	if o.receipt != nil && s.servers.doubt(srv) != nil {
		o.receipt.doubted = true
	}
	s.commit(srv, o)
	return nil
}

func (s *shard) step(srv *server, o *observation) error {
	switch {
	case o.Call != nil:
		entry := srv.Call(&track.Call{Observation: o.common(), Tool: o.Call.Tool}, &s.result)
		if entry.Pin != "" {
			s.servers.unwritten.countUse(srv, o.origin(), entry.Pin, []baseline.Entry{entry}, called)
		}
	case o.ListChanged != nil:
		n := &track.Notice{Observation: o.common(), List: o.ListChanged.List}
		n.Relayed = s.relayed(o.origin(), legKey{server: srv.Name(), what: string(emitter.ListChanged), content: string(n.List)})
		n.Recorded = o.recorded
		srv.ListChanged(n, &s.result)
	case o.BlindSpot != nil:
		s.blindSpot(srv, o)
	default:
		return s.listing(srv, o)
	}
	return nil
}

func (s *shard) blindSpot(srv *server, o *observation) {
	b := o.BlindSpot
	srv.BlindSpot(&track.BlindSpot{Observation: o.common(), Reason: b.Reason, Detail: b.Detail, ByClient: b.ByClient}, &s.result)
}

func (s *shard) listing(srv *server, o *observation) error {
	l := s.digest(o)
	if o.recorded {
		srv.Repeat(l, &s.result)
		return nil
	}
	if err := s.prepare(srv, l); err != nil {
		return err
	}
	l.Relayed = s.relayed(l.Origin, legKey{server: srv.Name(), what: string(l.Page.Kind), content: l.Page.Digest})
	entries := srv.Listing(l, &s.result)
	s.servers.unwritten.countUse(srv, l.Origin, l.Page.Digest, entries, served)
	if o.Listing == nil {
		return nil
	}
	s.outlet.stats.Listings++
	// Copies this large outrun the collector, and would take the process well past its memory limit.
	if len(o.Listing.Items) > 16<<20 {
		runtime.GC()
	}
	return nil
}

// digest turns a listing's or instructions' bytes into a page.
func (s *shard) digest(o *observation) *track.Listing {
	l := &track.Listing{Observation: o.common(), Named: o.Named}
	if in := o.Instructions; in != nil {
		l.Page = s.digester.Page(baseline.Instructions, in.Value)
		l.Chain = in.Position
		l.Ambiguous = in.Ambiguous
		return l
	}
	if kind := track.KindOf(o.Listing.List); o.Listing.Lasting {
		l.Page = s.digester.Lasting(kind, o.Listing.Items)
	} else {
		l.Page = s.digester.Page(kind, o.Listing.Items)
	}
	l.Chain = o.Listing.Chain
	l.Complete = o.Listing.Complete
	l.Ambiguous = o.Listing.Ambiguous
	return l
}

// prepare looks up what the server needs for a page, since it does no I/O itself.
func (s *shard) prepare(srv *server, l *track.Listing) (err error) {
	l.Stored = s.servers.unwritten.stored()
	l.LookAlike, err = s.lookAlike(srv, l)
	if err != nil {
		return err
	}
	for _, pin := range srv.WantedTexts(l) {
		text, err := s.text(srv, pin)
		// Without a volatile rule a text only adds the changed paths, which are not worth holding back a page.
		if err != nil && len(l.Settings.Rule.Volatile) > 0 {
			return err
		}
		if l.Texts == nil {
			l.Texts = map[string]string{}
		}
		l.Texts[pin] = text
	}
	return nil
}

func (s *shard) text(srv *server, pin string) (string, error) {
	if text := s.digester.Text(pin); text != "" {
		return text, nil
	}
	text, err := s.servers.text(srv, pin)
	if text != "" {
		s.digester.RememberText(pin, text)
	}
	return text, err
}

func (s *shard) relayed(o *mcp.Origin, key legKey) bool {
	relayed := s.legs.relayed(o, key)
	if relayed {
		s.outlet.stats.Discards["second_leg"]++
	}
	return relayed
}

// pageIfInDoubt follows a verdict that was given from what is in memory, while a part of the baseline is failing.
func (s *shard) pageIfInDoubt(srv *server, o track.Observation) {
	if doubt := s.servers.doubt(srv); doubt != nil {
		srv.Unreadable(o, doubt.Error(), &s.result)
	}
}

// commit hands on what a step has made. Its observation is nil for a tick or a reload.
func (s *shard) commit(srv *server, o *observation) {
	s.outlet.emitResult(srv, &s.result)
	s.servers.take(srv, &s.result, o)
	if o != nil && o.receipt != nil {
		o.receipt.judged(srv, s.outlet.out.Appended())
	}
	s.result.Reset()
}

// advance moves event time on, and reports the changes and blind spots that have come to rest by then.
func (s *shard) advance(now time.Time) {
	s.servers.clock.advance(now, s.tick)
}

func (s *shard) tick(srv *server, now time.Time) {
	srv.Tick(now, &s.result)
	s.commit(srv, nil)
}

// finish reports all that is still open, at the end of input.
func (s *shard) finish() {
	s.servers.clock.each(func(srv *server) {
		srv.Finish(&s.result)
		s.commit(srv, nil)
	})
}

// markReported notes the events that would now survive a crash.
func (s *shard) markReported() {
	for _, c := range s.outlet.takeDurable() {
		c.server.Reported(c.announcement, &s.result)
		s.commit(c.server, nil)
	}
}

// reload gives a server the records that have come from elsewhere, now that it may have judged without them.
func (s *shard) reload(srv *server) {
	srv.stale = true
	// A failure leaves it stale, and so is met again at its next observation or write.
	_ = s.servers.load(srv, &s.result)
	s.commit(srv, nil)
}

func isBusy(err error) bool { return errors.Is(err, journal.ErrBusy) }
