package engine_test

import (
	"net/netip"
	"testing"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/mcp"
)

// moveTo starts a session with another name, at another address unless that is empty.
func (p *tap) moveTo(name, address string) {
	p.later("1")
	p.events = nil
	p.origin.Server = name
	if address != "" {
		p.origin.ServerAddr = netip.MustParseAddrPort(address)
	}
}

func TestALookAlikePagesForANewCue(t *testing.T) {
	const keyed, elsewhere = "files.example/~0123456789ab/mcp", "198.51.100.1:80"
	for name, c := range map[string]struct {
		server, address string
		tools           []string
		pages           bool
	}{
		"another key":                  {"files.example/~ba9876543210/mcp", elsewhere, []string{"z=" + poison}, true},
		"half of the pins":             {"other.example/mcp", elsewhere, []string{"a=" + poison, "b=B", "c=C"}, true},
		"half, behind padding":         {"other.example/mcp", elsewhere, []string{"b=B", "c=C", "w=W", "x=X", "y=Y", "z=" + poison}, true},
		"the address, path and a tool": {"alias/~0123456789ab/mcp", "", []string{"a=" + poison}, true},
		"another path":                 {"alias/other", "", []string{"a=" + poison}, false},
		"no tool in common":            {"alias/~0123456789ab/mcp", "", []string{"z=" + poison}, false},
		"one pin in common":            {"other.example/mcp", elsewhere, []string{"b=B", "y=Y", "z=" + poison}, false},
		"a change without a cue":       {"alias/~0123456789ab/mcp", "", []string{"a=Another tenant's"}, false},
		"a cue that the reference has": {"alias/~0123456789ab/mcp", "", []string{"d=More. " + poison}, false},
	} {
		for _, restart := range []bool{false, true} {
			d := newDisk(t)
			p := newTap(t, d, nil)
			p.origin.Server = keyed
			p.list("a=A", "b=B", "c=C", "d="+poison)
			if restart {
				p.equal(nil, p.stop())
				p = newTap(t, d, nil)
			}
			p.moveTo(c.server, c.address)
			p.list(c.tools...)
			p.Finish()
			if e := p.last(emitter.Drift); e.Verdict != "new_server" || (e.Route == "page") != c.pages || c.pages && e.LookAlike != keyed {
				t.Errorf("%s, where a restart is %v: %s", name, restart, e.AppendFlat(nil))
			}
		}
	}
}

func TestALookAlikesPageLastsUntilItIsApproved(t *testing.T) {
	d := newDisk(t)
	p := newTap(t, d, nil)
	p.list("a=A", "b=B")
	p.moveTo("alias/mcp", "")
	p.list("b=B", "a="+poison)
	p.equal(nil, p.stop())
	p.equal([]string{"description"}, p.last(emitter.Drift).ChangedPaths)

	p = newTap(t, d, nil)
	p.moveTo("alias/mcp", "")
	p.list("b=B", "a="+poison)
	poisoned := p.last(emitter.ToolsList)
	p.expect(emitter.ToolsList, "unchanged none", "new_server page cue")
	p.equal([]string{"call", ""}, []string{p.denial("a"), p.denial("b")})

	p.moveTo("third/mcp", "")
	p.list("b=B", "a="+poison)
	p.expect(emitter.Drift, "new_server page cue a b")

	d.merge(p.decision(poisoned, baseline.Approve))
	p.moveTo("alias/mcp", "")
	p.list("a=" + poison)
	p.expect(emitter.ToolsList, "unchanged none")
}

func TestWhatCameBeforeALookAlikeWasRecognisedPagesToo(t *testing.T) {
	p := newTap(t, nil, nil)
	p.Instructions(&mcp.Instructions{Origin: p.next()})
	p.list("a=A", "b=B")
	p.moveTo("other.example/mcp", "198.51.100.1:80")
	p.Instructions(&mcp.Instructions{Origin: p.next(), Value: []byte(`"` + poison + `"`)})
	p.page(p.page("", false, "z="+poison), true, "a=A", "b=B")
	p.expect(emitter.Drift, "new_server page cue z (instructions) a b")
}

func TestAFollowedServerCanBeTheLookAlike(t *testing.T) {
	p, refresh := following(t, nil, &central{records: recordsOf(t, "a=A", "b=B")})
	refresh()
	p.moveTo("alias/mcp", "")
	p.list("a="+poison, "b=B")
	p.expect(emitter.Drift, "new_server page cue a b")
}
