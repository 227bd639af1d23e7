package engine

import (
	"net/netip"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/cues"
	"mcptap/baseline/digest"
	"mcptap/baseline/track"
	"mcptap/emitter"
	"mcptap/internal/capture"
	"mcptap/internal/mcp"
)

// maxCues is above the number that a scan gives.
const maxCues = 32

// Fleet judges the facts in other taps' events, whose digests have been checked. Its caller keeps each server's time.
//
// Unlike a tap it holds nothing back: it returns an error for what cannot be judged now, since Kafka keeps that.
type Fleet struct{ engine *Engine }

// Fleet returns the engine's way in for other taps' events.
func (e *Engine) Fleet() Fleet { return Fleet{e} }

// isFinding reports whether a judge emits an event. The rest would only repeat the taps'.
func isFinding(e *emitter.Event) bool {
	switch route := baseline.Route(e.Route); e.Type {
	case emitter.ToolCall:
		return route == baseline.Page || route != baseline.None && baseline.Verdict(e.Verdict).Drifted()
	case emitter.BlindSpot:
		return route != baseline.None
	}
	return e.Type == emitter.Drift || e.Type == emitter.Heartbeat
}

// Judge takes one event, or the events of one page that follow each other.
func (f Fleet) Judge(events []emitter.Event) (err error) {
	e := &events[0]
	f.engine.locked(func(s *shard) {
		o := track.Observation{Origin: originOf(e), Settings: s.names.settings(appearanceOf(e), e.Timestamp)}
		srv := s.servers.get(o.Settings.Rule.Name)
		defer s.commit(srv, nil)
		err = s.servers.load(srv, &s.result)
		if err == nil {
			err = s.rejudge(srv, o, events)
		}
		if err == nil {
			s.pageIfInDoubt(srv, o)
		} else if !isBusy(err) {
			srv.Unreadable(o, err.Error(), &s.result)
		}
	})
	return err
}

func (s *shard) rejudge(srv *server, o track.Observation, events []emitter.Event) error {
	switch e := &events[0]; e.Type {
	case emitter.Definition:
		return s.learnText(srv, e)
	case emitter.ToolCall:
		srv.Call(&track.Call{Observation: o, Tool: e.ToolName, FromTap: &track.TapCall{ToolKey: e.ToolKey, Pin: e.Pin, Inferred: e.Inferred}}, &s.result)
	case emitter.BlindSpot:
		detail := baseline.Cap(e.Message, baseline.MaxMessage)
		paged := e.Route == string(baseline.Page)
		srv.BlindSpot(&track.BlindSpot{Observation: o, Reason: capture.Reason(e.Reason), Detail: detail, FromTap: true, TapPaged: paged}, &s.result)
	default:
		l := &track.Listing{
			Observation: o, Page: pageOf(events), Ambiguous: e.Ambiguous,
			FromTap: &track.TapFacts{ListingID: baseline.Cap(e.ListingID, baseline.MaxLabel), MidSession: e.MidSession},
		}
		if err := s.prepare(srv, l); err != nil {
			return err
		}
		srv.Listing(l, &s.result)
	}
	return nil
}

// learnText holds a text for the listing that follows it, and records it for a sighting that came without one.
func (s *shard) learnText(srv *server, e *emitter.Event) error {
	s.digester.RememberText(e.Pin, e.Text)
	if !srv.Holds(e.ToolKey, e.Pin) {
		return nil
	}
	held, err := s.servers.text(srv, e.Pin)
	if err == nil && held == "" {
		s.result.Records = append(s.result.Records, &baseline.Text{Pin: e.Pin, Text: e.Text})
	}
	return err
}

func appearanceOf(e *emitter.Event) appearance {
	return appearance{
		wireName: baseline.Cap(e.Server, baseline.MaxName), fromTap: true,
		deployVersion: baseline.Cap(baseline.DeployVersion(e.DeployVersion), baseline.MaxVersion),
		owner:         baseline.Cap(e.Owner, baseline.MaxLabel), environment: baseline.Cap(e.Environment, baseline.MaxLabel),
	}
}

func originOf(e *emitter.Event) *mcp.Origin {
	o := &mcp.Origin{
		Time: e.Timestamp, Position: e.ID, Server: baseline.Cap(e.Server, baseline.MaxName), ServerVersion: e.ServerVersion,
		SessionID: baseline.Cap(e.SessionID, baseline.MaxLabel), SessionSource: mcp.SessionSource(baseline.Cap(e.SessionSource, baseline.MaxLabel)),
		ClientName: e.ClientName, ClientVersion: e.ClientVersion, Protocol: e.Protocol,
	}
	o.ClientAddr = parseAddress(e.ClientAddr)
	o.ServerAddr = parseAddress(e.ServerAddr)
	return o
}

// parseAddress leaves out one that is missing or malformed.
func parseAddress(text string) (address netip.AddrPort) {
	if text != "" && len(text) <= baseline.MaxLabel {
		address, _ = netip.ParseAddrPort(text)
	}
	return address
}

func pageOf(events []emitter.Event) *digest.Page {
	items := make([]*digest.Item, len(events))
	for i := range events {
		e := &events[i]
		items[i] = &digest.Item{
			Name: baseline.Cap(e.ToolName, baseline.MaxName), ToolKey: e.ToolKey, Pin: e.Pin, DescHash: e.DescHash, Schema: e.Schema,
			Cues: cues.Result{Strong: capCues(e.Cues), Weak: capCues(e.WeakCues)},
		}
	}
	return digest.NewPage(baseline.Kind(events[0].Kind), items)
}

// capCues folds an excess into one cue, so that padding cannot hide a new one.
func capCues(given []string) (capped []string) {
	for _, cue := range given[:min(len(given), maxCues)] {
		capped = append(capped, baseline.Cap(cue, baseline.MaxItem))
	}
	if len(given) > maxCues {
		capped[maxCues-1] = "more:" + baseline.Digest(given[maxCues-1:]...)[:16]
	}
	return capped
}

// Tick moves one server's event time on.
func (f Fleet) Tick(name string, now time.Time) {
	f.engine.locked(func(s *shard) {
		if srv := s.servers.byName[name]; srv != nil {
			s.tick(srv, now)
		}
	})
}

// Forget drops all that is in memory, open changes included, so that the events behind it can be judged again.
func (f Fleet) Forget() {
	e := f.engine
	e.writer.writing.Lock()
	defer e.writer.writing.Unlock()
	e.locked(func(s *shard) {
		size := s.servers.unwritten.size
		s.servers = e.newServers(s.servers.views)
		s.servers.unwritten.size = size
		s.outlet.spooling = nil
	})
}
