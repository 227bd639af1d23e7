package engine

import (
	"errors"
	"maps"
	"slices"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/track"
	"mcptap/internal/inbox"
)

const (
	adoptEvery = 5 * time.Second
	// sourcePatience is how long a letter waits for a process that follows the same sources as its writer did.
	sourcePatience = time.Hour
)

// adopter finishes the work of processes that have ended, and clears every letter once its work is safe.
type adopter struct {
	engine *Engine
	// adoptedAt belongs to Sync, and the shard's lock guards the rest.
	adoptedAt time.Time
	claims    map[string]*inbox.Claim
	receipts  []*receipt
}

func (a *adopter) adoptIfDue(now time.Time) {
	in := a.engine.parts.Inbox
	if in == nil || now.Sub(a.adoptedAt).Abs() < adoptEvery {
		return
	}
	// Without its lock this process passes for dead, and a change may be reported twice under one event_id.
	_ = in.Enter()
	unreported, err := a.engine.parts.Journal.Unreported()
	failed := err != nil && !isBusy(err)
	a.engine.locked(func(s *shard) { s.servers.unadopted = failed })
	if failed {
		// Nothing could be judged, and every start would report all that waits again.
		return
	}
	if err == nil {
		a.adoptedAt = now
	}
	var claimed []*receipt
	owners := in.Others(now)
	for name := range unreported {
		owners = append(owners, parseOwner(name).process)
	}
	a.engine.locked(func(*shard) { claimed = a.claim(owners) })
	if len(claimed) == 0 {
		return
	}
	// Another process may have finished with an owner just before it was claimed. What cannot be read now waits for next time.
	unreported, _ = a.engine.parts.Journal.Unreported()
	a.engine.locked(func(s *shard) {
		for _, r := range claimed {
			a.adoptUnreported(s, unreported, r)
			r.unjudged = 0
		}
		s.held.ahead(now, func() { a.adoptLetters(s, claimed, now) })
	})
}

// claim returns a receipt for the findings of each owner that has ended.
func (a *adopter) claim(owners []string) (claimed []*receipt) {
	slices.Sort(owners)
	for _, owner := range slices.Compact(owners) {
		if owner == a.engine.owner().process || a.claims[owner] != nil {
			continue
		}
		if claim := a.engine.parts.Inbox.Claim(owner); claim != nil {
			a.claims[owner] = claim
			claimed = append(claimed, &receipt{claim: claim, unjudged: 1})
		}
	}
	a.receipts = append(a.receipts, claimed...)
	return claimed
}

// adoptUnreported takes the findings of a receipt's process, which may be for several sets of sinks.
func (a *adopter) adoptUnreported(s *shard, unreported map[string][]baseline.Finding, r *receipt) {
	for _, name := range slices.Sorted(maps.Keys(unreported)) {
		ended := parseOwner(name)
		if ended.process == r.claim.Owner {
			r.foreign = a.engine.owner().foreign(ended.queues)
			s.adoptFindings(unreported[name], r)
		}
	}
}

// adoptFindings leaves those of a server that cannot be loaded for another time.
func (s *shard) adoptFindings(findings []baseline.Finding, r *receipt) {
	byServer := map[string][]baseline.Finding{}
	for _, f := range findings {
		byServer[f.Server] = append(byServer[f.Server], f)
	}
	for _, name := range slices.Sorted(maps.Keys(byServer)) {
		srv := s.servers.get(name)
		if s.servers.read(srv, &s.result) != nil {
			continue
		}
		left := byServer[name]
		s.speakFor(srv, r)
		srv.Adopt(left, s.names.ofRecorded(name, srv.Address(), left[0].At), &s.result)
		s.commit(srv, nil)
		r.await(srv, s.outlet.out.Appended())
	}
}

// adoptLetters judges them in the order written, since of two processes that saw one server the earlier had first sight.
func (a *adopter) adoptLetters(s *shard, claimed []*receipt, now time.Time) {
	var receipts []*receipt
	for _, owner := range claimed {
		for _, name := range owner.claim.Letters {
			receipts = append(receipts, &receipt{letter: name, claim: owner.claim})
		}
	}
	slices.SortStableFunc(receipts, func(a, b *receipt) int { return inbox.Compare(a.letter, b.letter) })
	left := map[*inbox.Claim]bool{}
	for _, r := range receipts {
		// Once one of an owner's letters is left for another process, so are its later ones.
		left[r.claim] = left[r.claim] || !a.adoptLetter(s, r, now)
		if !left[r.claim] {
			a.receipts = append(a.receipts, r)
		}
	}
	for _, r := range receipts {
		s.closeForeignChanges(r)
	}
}

// closeForeignChanges stores their events before a letter goes, since the sender for those sinks stays only until then.
func (s *shard) closeForeignChanges(r *receipt) {
	if r.foreign == nil {
		return
	}
	for srv := range r.records {
		srv.CloseChange(&s.result)
		s.commit(srv, nil)
		r.await(srv, s.outlet.out.Appended())
	}
}

// adoptLetter reports whether this process takes the letter on.
func (a *adopter) adoptLetter(s *shard, r *receipt, now time.Time) bool {
	data, err := a.engine.parts.Inbox.Read(r.letter)
	if err != nil {
		return false
	}
	l, err := parseLetter(data)
	if errors.Is(err, errNewerLetter) {
		return false
	}
	if err != nil {
		a.engine.parts.Log.Error().Err(err).Str("letter", r.letter).Msg("passing over what a process that was killed left half written")
		s.outlet.stats.Discards["letter_damaged"]++
		return true
	}
	followed := sourceIDs(a.engine.parts.Sources)
	followsMore := slices.ContainsFunc(l.Sources, func(id string) bool { return !slices.Contains(followed, id) })
	if followsMore && now.Sub(l.Observations[0].origin().Time).Abs() < sourcePatience {
		return false
	}
	r.unjudged = len(l.Observations)
	r.foreign = a.engine.owner().foreign(l.Queues)
	for _, o := range l.Observations {
		o.receipt = r
		o.recorded = inbox.IsRecorded(r.letter)
		o.settings = track.NewSettings(*o.Rule, s.names.limits)
		if followsMore && !o.recorded {
			s.reportLeft(o, "a process that has ended left this to be judged, and followed a baseline that this one does not")
		}
		if inbox.IsDoubted(r.letter) {
			s.reportLeft(o, "a process that has ended judged this while its baseline was failing")
		}
		s.observe(o)
	}
	return true
}

func (s *shard) reportLeft(o *observation, detail string) {
	srv := s.servers.get(o.settings.Rule.Name)
	s.speakFor(srv, o.receipt)
	srv.Unreadable(o.common(), detail, &s.result)
	s.commit(srv, nil)
}

// settle removes the letters whose work is safe, and marks those that only wait for their events. It needs the shard's lock.
func (a *adopter) settle() {
	if len(a.receipts) == 0 {
		return
	}
	in := a.engine.parts.Inbox
	durable := a.engine.out.Durable()
	needed := map[*inbox.Claim]bool{}
	a.receipts = slices.DeleteFunc(a.receipts, func(r *receipt) bool {
		recorded := r.recorded()
		safe := recorded && r.events <= durable
		switch {
		case r.letter == "":
		case safe:
			in.Remove(r.letter)
		case recorded:
			// Judged again after what came later, an upgrade could page.
			r.letter = in.MarkRecorded(r.letter, r.doubted)
		}
		needed[r.claim] = needed[r.claim] || !safe
		return safe
	})
	for owner, claim := range a.claims {
		if !needed[claim] {
			claim.Release()
			delete(a.claims, owner)
		}
	}
}

// release leaves the letters whose work is not safe to the next process.
func (a *adopter) release() {
	for _, claim := range a.claims {
		claim.Release()
	}
	clear(a.claims)
	a.receipts = nil
	if in := a.engine.parts.Inbox; in != nil {
		in.Close()
	}
}
