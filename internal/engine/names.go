package engine

import (
	"cmp"
	"net/netip"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"mcptap/baseline"
	"mcptap/baseline/policy"
	"mcptap/baseline/track"
	"mcptap/internal/mcp"
	"mcptap/internal/servername"
)

const rememberedNames = 8192

// names works out what the operator's flags and rules make of each server. It is not safe for concurrent use.
type names struct {
	cfg              Tracking
	rules            *policy.Rules
	limits           track.Limits
	sensor, instance string
	// local tells this host's addresses, and is nil where the traffic may be another host's.
	local func(netip.Addr) bool
	// installed is the version that a wrapper found its server to have.
	installed string
	known     *simplelru.LRU[appearance, *track.Settings]
}

// appearance is all that a server's settings depend on.
type appearance struct {
	wireName string
	// formerName is the name with its keys, if it has any, which rules may match.
	formerName string
	// named says that --server-name and --deploy-version are about this server.
	named bool
	// fromTap is set for a server in another tap's event, which holds what that tap's operator said of it.
	fromTap                           bool
	deployVersion, owner, environment string
}

func (a *appearance) wireNames() []string {
	if a.formerName == "" {
		return []string{a.wireName}
	}
	return []string{a.wireName, a.formerName}
}

func newNames(cfg Tracking, judgedBy string, local func(netip.Addr) bool) (*names, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	rules, err := policy.Compile(cfg.Servers)
	if err != nil {
		return nil, err
	}
	n := &names{cfg: cfg, rules: rules, local: local}
	n.limits = track.Limits{MaxTools: cfg.MaxTools, MaxDefinitions: cfg.MaxDefinitions, Definitions: cfg.Definitions, JudgedBy: judgedBy}
	n.sensor, n.instance = cfg.Names()
	n.known, err = simplelru.NewLRU[appearance, *track.Settings](rememberedNames, nil)
	return n, err
}

// setInstalled gives the version for a server that the operator gave none.
func (n *names) setInstalled(version string) {
	if version != n.installed {
		n.installed = version
		n.known.Purge()
	}
}

// isNamed tells the server on --server-port from one that this host calls on the same port elsewhere.
func (n *names) isNamed(o *mcp.Origin) bool {
	if n.cfg.ServerPort == 0 {
		return true
	}
	outbound := n.local != nil && n.local(o.ClientAddr.Addr()) && !n.local(o.ServerAddr.Addr())
	return n.cfg.ServerPort == int(o.ServerAddr.Port()) && !outbound
}

func (n *names) of(o *mcp.Origin) *track.Settings {
	return n.settings(appearance{wireName: o.Server, formerName: o.FormerServer, named: n.isNamed(o)}, o.Time)
}

// ofRecorded returns the settings of a server that is known by its mcp_server, and has perhaps been seen at an address.
func (n *names) ofRecorded(name string, address *baseline.Address, now time.Time) *track.Settings {
	if address != nil {
		if s := n.settings(appearance{wireName: address.WireName, named: address.Named}, now); s.Rule.Name == name {
			return s
		}
	}
	rule := n.rules.Named(now, name)
	rule.Name = name
	return track.NewSettings(rule, n.limits)
}

func (n *names) settings(a appearance, now time.Time) *track.Settings {
	if s, ok := n.known.Get(a); ok && (s.Rule.Expires.IsZero() || now.Before(s.Rule.Expires.Time)) {
		return s
	}
	a.wireName = strings.Clone(a.wireName)
	name := n.nameOf(a, now)
	matched := append(a.wireNames(), name)
	if a.formerName != "" && name != a.wireName {
		matched = append(matched, n.onThisHost(a.formerName))
	}
	rule := n.rules.For(now, matched...)
	rule.Name = name
	given := a.deployVersion
	if a.named {
		given = n.cfg.DeployVersion
	}
	rule.DeployVersion = cmp.Or(given, rule.DeployVersion, n.installed)
	rule.Owner = cmp.Or(a.owner, rule.Owner)
	rule.Environment = cmp.Or(a.environment, rule.Environment)
	s := track.NewSettings(rule, n.limits)
	n.known.Add(a, s)
	return s
}

func (n *names) nameOf(a appearance, now time.Time) string {
	switch {
	case a.fromTap:
		// No rule can rename it, since the tap's tool_key covers the name.
		return a.wireName
	case a.named && n.cfg.ServerName != "":
		return n.cfg.ServerName
	}
	if name := n.rules.For(now, a.wireNames()...).Name; name != "" {
		return name
	}
	if a.formerName != "" {
		// The name that was stored had the sensor and the cap too, and its mark covers both.
		return baseline.HiddenName(n.onThisHost(a.formerName))
	}
	return n.onThisHost(a.wireName)
}

// onThisHost puts the sensor before a name that means another thing on every host.
func (n *names) onThisHost(name string) string {
	if n.local != nil && servername.IsLoopback(name) {
		return n.sensor + "/" + name
	}
	return name
}

// withTwins adds the servers in memory that also go by the records of one of these, as baseline.CurrentName describes.
func (all *servers) withTwins(names []string) []string {
	marked := map[string]bool{}
	var twins []string
	for _, name := range names {
		if servername.HasMark(name) {
			marked[name] = true
		} else if servername.HoldsKey(name) {
			twins = append(twins, baseline.HiddenName(name))
		}
	}
	if len(marked) == 0 {
		return append(names, twins...)
	}
	for name := range all.byName {
		if servername.HoldsKey(name) && marked[baseline.HiddenName(name)] {
			twins = append(twins, name)
		}
	}
	return append(names, twins...)
}
