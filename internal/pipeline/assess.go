package pipeline

import (
	"cmp"
	"slices"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/diff"
	"mcptap/emitter"
	"mcptap/internal/capture"
)

// assessment is a judgement and what became of its sighting.
type assessment struct {
	baseline.Judgement
	// kept is false when the baseline had no room.
	kept bool
}

// One server may hold a fifth of the baseline, and a further tenth is set aside for what pages.
const (
	serverShare = 5
	pageReserve = 10
)

// maxPaths bounds the changed paths that a finding keeps.
const maxPaths = 32

func sightingOf(e *emitter.Event) baseline.Sighting {
	return baseline.Sighting{
		Server: e.Server, Kind: baseline.Kind(e.Kind), Name: e.ToolName, ToolKey: e.ToolKey, Pin: e.Pin,
		DescHash: e.DescHash, Schema: e.Schema, Version: baseline.Version(e.DeployVersion, e.ServerVersion),
		First: e.Timestamp, ListingID: e.ListingID, Cues: e.Cues, WeakCues: e.WeakCues,
		MidSession: e.MidSession, Ambiguous: e.Ambiguous,
	}
}

// assess judges a listing event from its own fields, writes the verdict into it, and records what is new.
func (p *Pipeline) assess(srv *server, id *identity, e *emitter.Event, text func() string) assessment {
	seen := sightingOf(e)
	shown, like := p.judge(srv, id, &seen, text)
	setJudgement(e, &shown)
	j := shown
	if like != nil {
		// Volatile variants have no end, so the definition that they vary is recorded in their place.
		seen, j, text = *like, srv.history.Judge(like, id.policy), func() string { return p.text(like.Pin) }
	}
	if !srv.history.Knows(&seen) && !p.record(srv, id, &seen, &j, text) {
		return assessment{shown, false}
	}
	if j.Verdict != baseline.Unchanged {
		p.find(srv, e, &baseline.Finding{
			Server: seen.Server, Kind: seen.Kind, Name: seen.Name, ToolKey: seen.ToolKey, Pin: seen.Pin,
			Version: seen.Version, At: e.Timestamp, Judgement: j, WeakCues: seen.WeakCues,
		}, text)
	}
	return assessment{shown, true}
}

func setJudgement(e *emitter.Event, j *baseline.Judgement) {
	e.Verdict, e.Route, e.Reasons = string(j.Verdict), string(j.Route), j.Reasons
	e.Reference, e.ReferencePin = string(j.Reference), j.ReferencePin
}

// judge gives a definition that differs from a recorded one only at volatile paths the route of that one, and returns it too.
func (p *Pipeline) judge(srv *server, id *identity, seen *baseline.Sighting, text func() string) (baseline.Judgement, *baseline.Sighting) {
	j := srv.history.Judge(seen, id.policy)
	if id.volatile == nil || !j.Verdict.Drifted() || j.Verdict == baseline.Rejected {
		return j, nil
	}
	for _, pin := range srv.history.Relatives(seen.ToolKey) {
		before := p.text(pin)
		if before == "" || !id.volatile.Covers(before, text()) {
			continue
		}
		like, it := *seen, p.catalog.item(seen.Kind, []byte(before))
		like.Pin, like.DescHash, like.Schema, like.MidSession = pin, it.descHash, it.schema, false
		like.Cues, like.WeakCues = it.cues.Strong, it.cues.Weak
		if slices.ContainsFunc(j.NewCues, func(cue string) bool { return !slices.Contains(like.Cues, cue) }) {
			continue
		}
		alike := srv.history.Judge(&like, id.policy)
		j.Route, j.Reasons = alike.Route, alike.Reasons
		return j, &like
	}
	return j, nil
}

func (p *Pipeline) record(srv *server, id *identity, seen *baseline.Sighting, j *baseline.Judgement, text func() string) bool {
	limit := p.cfg.MaxDefinitions
	if j.Route == baseline.Page {
		limit += limit / pageReserve
	}
	switch {
	case srv.history.Len() >= p.cfg.MaxDefinitions/serverShare:
		p.overflow(id, seen.First, "the server has its whole share of max-definitions, so new definitions are judged but not kept")
		return false
	case p.stats.Sightings >= limit:
		// Invented host names must not buy a page each.
		p.overflow(&identity{}, seen.First, "the baseline has reached max-definitions, so new definitions are judged but not kept")
		return false
	}
	srv.history.Follow(seen)
	p.merge(srv, baseline.Records{Sightings: []baseline.Sighting{*seen}})
	p.stats.Sightings++
	p.ledger.sight(seen, text)
	return true
}

func (p *Pipeline) overflow(id *identity, at time.Time, detail string) {
	p.stats.Discards["baseline_full"]++
	e := id.event(emitter.BlindSpot, at)
	e.Reason, e.Route, e.Message = string(capture.OverLimit), id.route(baseline.Page), detail
	p.spot(&e, at.Format(time.RFC3339Nano))
}

// text returns the canonical text of a pin, or nothing when it is not held.
func (p *Pipeline) text(pin string) string {
	text, ok := p.catalog.texts.get(pin)
	if ok || p.opts.Store == nil {
		return text
	}
	if text = cmp.Or(p.ledger.batch.Texts[pin], p.ledger.writing[pin]); text != "" {
		return text
	}
	text, err := p.opts.Store.Text(pin)
	if err != nil {
		p.storeFailed("store_read", err)
	} else if text != "" {
		p.catalog.texts.put(pin, text, len(text))
	}
	return text
}

// paths returns where a definition differs from its reference, when both texts are held.
func (p *Pipeline) paths(referencePin string, text func() string) []string {
	if referencePin == "" {
		return nil
	}
	before, after := p.text(referencePin), text()
	if before == "" || after == "" {
		return nil
	}
	paths := diff.Paths(before, after)
	capped := make([]string, min(len(paths), maxPaths))
	for i := range capped {
		capped[i] = capText(paths[i], maxName)
	}
	if len(paths) > maxPaths {
		// The root stands for the rest, so that no reader takes the list for complete.
		capped[maxPaths-1] = "$"
	}
	return capped
}
