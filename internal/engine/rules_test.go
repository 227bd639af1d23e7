package engine_test

import (
	"fmt"
	"testing"
	"time"

	"mcptap/baseline/policy"
	"mcptap/emitter"
	"mcptap/internal/engine"
)

func withRules(rules ...policy.Rule) func(*engine.Tracking) {
	return func(c *engine.Tracking) { c.Servers = rules }
}

func TestServerNames(t *testing.T) {
	for _, c := range []struct {
		wire   string
		config func(*engine.Tracking)
		want   []string
	}{
		{"localhost:8080/mcp", nil, []string{"notes/localhost:8080/mcp", "", ""}},
		{"[::1]/mcp", nil, []string{"notes/[::1]/mcp", "", ""}},
		{"127.0.0.1.example/mcp", nil, []string{"127.0.0.1.example/mcp", "", ""}},
		{"127.0.0.1:80/mcp", func(c *engine.Tracking) { c.ServerName, c.DeployVersion = "files", "v7" }, []string{"files", "v7", ""}},
		{host, func(c *engine.Tracking) { c.DeployVersion = "files:latest" }, []string{host, "", ""}},
		{host, func(c *engine.Tracking) { c.ServerName, c.DeployVersion, c.ServerPort = "files", "v7", 81 }, []string{host, "", ""}},
		{host, withRules(policy.Rule{Match: "fil?.*", Owner: "other"}, policy.Rule{Match: "file?.*", Owner: "storage"}), []string{host, "", "storage"}},
		{host, withRules(policy.Rule{Match: "files", Owner: "storage"}, policy.Rule{Match: "FILES.*", Name: "files", DeployVersion: "v8", Owner: "other"}),
			[]string{"files", "v8", "storage"}},
	} {
		p := newTap(t, nil, c.config)
		p.origin.Server = c.wire
		p.list("a=A")
		e := p.last(emitter.ToolsList)
		p.equal(c.want, []string{e.Server, e.DeployVersion, e.Owner})
	}
}

func TestARuleExpiresButItsNameStays(t *testing.T) {
	p := newTap(t, nil, withRules(policy.Rule{Match: "*", Name: "files", Environment: "dev", Expires: policy.Date{Time: time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)}}))
	p.list("a=A")
	p.later("1")
	p.list("a=B")
	p.notify()
	p.wait(12 * time.Hour)
	p.later("1")
	p.list("a=B")
	p.expect(emitter.Drift, "new_server none a", "silent_drift none a", "silent_drift page a")
	p.expect(emitter.ListChanged, "none")
	p.equal("files", p.last(emitter.Drift).Server)
}

func TestVolatilePathsSilenceOnlyThemselves(t *testing.T) {
	p := newTap(t, nil, withRules(policy.Rule{Match: "*", Volatile: []string{"description"}}))
	for _, step := range [][2]string{
		{"1", `"description":"Monday"`},
		{"1", `"description":"Tuesday"`},
		{"2", `"description":"Wednesday","title":"A"`},
		{"2", `"description":"Thursday","title":"A"`},
		{"3", `"description":"Friday"`},
		{"3", `"description":"Friday","title":"B"`},
		{"4", `"description":"` + poison + `"`},
	} {
		p.later(step[0])
		p.raw(`[{"name":"a",` + step[1] + `}]`)
	}
	p.expect(emitter.ToolsList, "new_server review", "silent_drift none", "version_drift review", "silent_drift review",
		"version_drift none", "silent_drift page", "version_drift page cue")
	p.expect(emitter.Drift, "new_server review a", "version_drift review a", "silent_drift page a", "version_drift page cue a")
}

func TestACallToAVolatileVariantHasTheListingsVerdict(t *testing.T) {
	p := newTap(t, nil, withRules(policy.Rule{Match: "*", Volatile: []string{"description"}}))
	p.list("a=Monday")
	p.later("1")
	p.list("a=Tuesday")
	p.call("a")
	p.expect(emitter.ToolsList, "new_server review", "silent_drift none")
	p.expect(emitter.ToolCall, "silent_drift none")
}

func TestAVolatileVariantStaysQuietOverARestart(t *testing.T) {
	d := newDisk(t)
	rules := withRules(policy.Rule{Match: "files.*", Name: "files", Volatile: []string{"description"}})
	first := newTap(t, d, rules)
	first.list("a=Monday")
	first.later("1")
	first.list("a=Tuesday")
	before, err := first.Enforcer().Decide("files", "a", first.origin.Time)
	first.equal([]any{nil, false, first.last(emitter.ToolsList).Pin}, []any{err, before.Denied, before.Pin})
	first.equal(nil, first.stop())

	p := newTap(t, d, rules)
	p.later("1")
	p.call("a")
	p.expect(emitter.ToolCall, "silent_drift none")
	after, err := p.Enforcer().Decide("files", "a", p.origin.Time)
	p.equal([]any{nil, true}, []any{err, before == after})
}

func TestANameIsTheSameInEitherNormalForm(t *testing.T) {
	d := newDisk(t)
	for _, name := range []string{"caf\u00e9", "cafe\u0301"} {
		p := newTap(t, d, func(c *engine.Tracking) { c.ServerName = name })
		p.origin.SessionID = name
		p.list(fmt.Sprint("a=", len(name)))
		p.equal(nil, p.stop())
		p.equal("caf\u00e9", p.last(emitter.Drift).Server)
	}
	if decision, err := newTap(t, d, nil).Enforcer().Decide("cafe\u0301", "a", time.Now()); err != nil || !decision.Drift {
		t.Errorf("%+v, %v", decision, err)
	}
}
