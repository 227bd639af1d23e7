package pipeline

import (
	"cmp"
	"net/netip"
	"strings"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/diff"
	"mcptap/emitter"
	"mcptap/internal/mcp"
)

// address is how a server appeared on the wire.
type address struct {
	name string
	// own says that --server-name and --deploy-version are about this server.
	own bool
}

// identity is what the operator's flags and rules make of a server.
type identity struct {
	name, deployVersion, owner, environment string
	policy                                  baseline.Policy
	volatile                                *diff.Matcher
	denied                                  []baseline.Verdict
	expires                                 time.Time
}

func (p *Pipeline) identify(o *mcp.Origin) *identity {
	return p.identity(address{o.Server, p.owns(o)}, o.Time)
}

// owns tells the server on --server-port from one that this host calls on the same port elsewhere.
func (p *Pipeline) owns(o *mcp.Origin) bool {
	if p.cfg.ServerPort == 0 {
		return true
	}
	local := p.opts.Local
	outbound := local != nil && local(o.ClientAddr.Addr()) && !local(o.ServerAddr.Addr())
	return p.cfg.ServerPort == int(o.ServerAddr.Port()) && !outbound
}

func (p *Pipeline) identity(addr address, now time.Time) *identity {
	if id, ok := p.identities.get(addr); ok && (id.expires.IsZero() || now.Before(id.expires)) {
		return id
	}
	var name, deployed string
	if addr.own {
		name, deployed = p.cfg.ServerName, p.cfg.DeployVersion
	}
	if name = cmp.Or(name, p.rules.For(now, addr.name).Name); name == "" {
		if name = addr.name; p.opts.Local != nil && loopback(name) {
			name = p.sensor + "/" + name
		}
	}
	rule := p.rules.For(now, addr.name, name)
	var volatile *diff.Matcher
	if len(rule.Volatile) > 0 {
		// Validate has compiled these patterns once already.
		volatile, _ = diff.NewMatcher(rule.Volatile)
	}
	id := &identity{
		name:          capText(name, maxServer),
		deployVersion: capText(baseline.DeployVersion(cmp.Or(deployed, rule.DeployVersion, p.installed)), maxVersion),
		owner:         capText(rule.Owner, maxLabel),
		environment:   capText(rule.Environment, maxLabel),
		policy:        rule.Policy(),
		volatile:      volatile,
		denied:        rule.Denied(),
		expires:       rule.Expires.Time,
	}
	p.identities.put(address{strings.Clone(addr.name), addr.own}, id, len(addr.name)+len(id.name))
	return id
}

// loopback reports whether a server's name means another thing on every host.
func loopback(server string) bool {
	host, _, _ := strings.Cut(server, "/")
	if end := strings.LastIndexByte(host, ':'); end > strings.LastIndexByte(host, ']') {
		host = host[:end]
	}
	addr, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return host == "localhost" || err == nil && (addr.IsLoopback() || addr.IsUnspecified())
}

// route applies the rule that nothing from a development server reaches a person.
func (id *identity) route(route baseline.Route) string {
	if id.policy.Dev {
		route = baseline.None
	}
	return string(route)
}

// event starts an event about the server.
func (id *identity) event(kind emitter.Type, at time.Time) emitter.Event {
	return emitter.Event{Type: kind, Timestamp: at, Server: id.name, Owner: id.owner, Environment: id.environment}
}

// observed starts an event about something that passed between the server and a client.
func (id *identity) observed(kind emitter.Type, o *mcp.Origin) emitter.Event {
	e := id.event(kind, o.Time)
	e.DeployVersion, e.ServerVersion = id.deployVersion, cmp.Or(capText(o.ServerVersion, maxVersion), baseline.UnknownVersion)
	e.SessionID, e.SessionSource, e.Protocol = o.SessionID, string(o.SessionSource), capText(o.Protocol, maxLabel)
	e.ClientName, e.ClientVersion = capText(o.ClientName, maxLabel), capText(o.ClientVersion, maxLabel)
	if o.ClientAddr.IsValid() {
		e.ClientAddr = o.ClientAddr.String()
	}
	if o.ServerAddr.IsValid() {
		e.ServerAddr = o.ServerAddr.String()
	}
	return e
}

// Deployed gives the version that was found installed, for a server that the operator gave none.
func (p *Pipeline) Deployed(version string) {
	if version != p.installed {
		p.installed, p.identities = version, newCache[address, *identity](p.identities.limit)
	}
}
