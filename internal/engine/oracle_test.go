package engine_test

import (
	"mcptap/baseline"
	"mcptap/baseline/digest"
	"mcptap/baseline/lookalike"
	"mcptap/baseline/policy"
	"mcptap/baseline/track"
	"mcptap/internal/mcp"
)

// definitionID names a definition in a simulation's verdicts.
type definitionID struct{ server, tool, pin string }

// oracle is one track for each server, which nothing interrupts and which forgets nothing.
type oracle struct {
	limits   track.Limits
	rules    *policy.Rules
	digester *digest.Digester
	servers  map[string]*trackedServer
	texts    map[string]string
	paged    map[definitionID]bool
}

type trackedServer struct {
	*track.Server
	settings *track.Settings
	records  []baseline.Record
}

func (o *oracle) server(origin *mcp.Origin) (*trackedServer, track.Observation) {
	s := o.servers[origin.Server]
	if s == nil {
		rule := o.rules.For(origin.Time, origin.Server)
		rule.Name = origin.Server
		s = &trackedServer{Server: track.NewServer(origin.Server), settings: track.NewSettings(rule, o.limits)}
		o.servers[origin.Server] = s
	}
	return s, track.Observation{Origin: origin, Settings: s.settings}
}

func (o *oracle) keep(s *trackedServer, result *track.Result) {
	s.records = append(s.records, result.Records...)
	for _, record := range result.Records {
		switch r := record.(type) {
		case *baseline.Text:
			o.texts[r.Pin] = r.Text
		case *baseline.Finding:
			if r.Route == baseline.Page {
				o.paged[definitionID{r.Server, r.Name, r.Pin}] = true
			}
		}
	}
}

func (o *oracle) Listing(l *mcp.Listing) {
	o.judge(&l.Origin, &track.Listing{Page: o.digester.Page(track.KindOf(l.List), l.Items), Chain: l.Chain, Complete: l.Complete})
}

func (o *oracle) Instructions(in *mcp.Instructions) {
	o.judge(&in.Origin, &track.Listing{Page: o.digester.Page(baseline.Instructions, in.Value), Chain: in.Position})
}

func (o *oracle) judge(origin *mcp.Origin, l *track.Listing) {
	s, observation := o.server(origin)
	l.Observation = observation
	l.Texts = o.texts
	name, traits := s.WantedLookAlike(l)
	if traits != nil {
		index := lookalike.NewIndex()
		for _, other := range o.servers {
			if other.Size().Tools > 0 {
				index.Put(other.Traits())
			}
		}
		name, _ = index.Find(traits)
	}
	if other := o.servers[name]; other != nil {
		l.LookAlike = other.Server
	}
	var result track.Result
	s.Listing(l, &result)
	o.keep(s, &result)
}

func (o *oracle) ListChanged(n *mcp.ListChanged) {
	s, observation := o.server(&n.Origin)
	s.ListChanged(&track.Notice{Observation: observation, List: n.List}, new(track.Result))
}

// Neither a call nor a blind spot makes a definition page.
func (*oracle) Call(*mcp.Call)           {}
func (*oracle) BlindSpot(*mcp.BlindSpot) {}

func (o *oracle) decide(d *baseline.Decision) {
	s := o.servers[d.Server]
	s.records = append(s.records, d)
	s.Load(track.Knowledge{Stored: s.records}, new(track.Result))
}

func (o *oracle) hasOpenFirstListing(server string) (open bool) {
	if o.servers[server] == nil {
		return false
	}
	for _, record := range o.servers[server].records {
		switch r := record.(type) {
		case *baseline.Opening:
			open = true
		case *baseline.Listed:
			if r.Kind == baseline.Tool {
				return false
			}
		}
	}
	return open
}
