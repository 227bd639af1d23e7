package engine_test

import (
	"runtime"
	"strconv"
	"strings"
	"testing"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/mcp"
)

func TestMidSession(t *testing.T) {
	for name, c := range map[string]struct {
		source  mcp.SessionSource
		between func(*tap)
		want    string
	}{
		"a wire session":               {mcp.FromHeader, func(*tap) {}, "version_drift page mid_session"},
		"another session":              {mcp.FromHeader, func(p *tap) { p.later("2") }, "version_drift review"},
		"a sessionless client":         {mcp.FromClient, func(*tap) {}, "version_drift review"},
		"a sessionless client, warned": {mcp.FromClient, (*tap).notify, "version_drift page mid_session"},
		"a deploy": {mcp.FromHeader, func(p *tap) {
			cfg := engine.DefaultConfig().Tracking
			cfg.DeployVersion = "next"
			p.equal(nil, p.Reconfigure(cfg))
		}, "version_drift review"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTap(t, nil, nil)
			p.origin.SessionSource = c.source
			p.list("a=A")
			c.between(p)
			p.origin.ServerVersion = "2"
			p.list("a=B")
			p.expect(emitter.ToolsList, "new_server review", c.want)
		})
	}
}

func TestListChangedMattersOnlyAfterAListing(t *testing.T) {
	p := newTap(t, nil, nil)
	p.notify()
	p.list("a=A")
	for _, list := range []mcp.List{mcp.Tools, mcp.Prompts, mcp.Resources} {
		p.ListChanged(&mcp.ListChanged{Origin: p.next(), List: list})
	}
	p.later("1")
	p.notify()
	p.expect(emitter.ListChanged, "none", "review", "review", "review", "none")
}

func TestASessionsFirstCallToEachDefinition(t *testing.T) {
	p := newTap(t, nil, nil)
	p.list("a=A")
	p.call("a")
	p.call("a")
	p.list("a=" + poison)
	poisoned := p.last(emitter.ToolsList).Pin
	p.call("a")
	p.call("a")
	p.equal([]any{poisoned, false}, []any{p.last(emitter.ToolCall).Pin, p.last(emitter.ToolCall).Inferred})
	p.later("1")
	p.call("a")
	p.equal([]any{poisoned, true}, []any{p.last(emitter.ToolCall).Pin, p.last(emitter.ToolCall).Inferred})
	p.call("unlisted")
	p.expect(emitter.ToolCall, "unchanged none", "silent_drift page cue mid_session", "silent_drift page cue mid_session", "unknown none")
}

func TestSessionsKeepNoLongNameAlive(t *testing.T) {
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	const sessions, size = 16, 1 << 20
	p := newTap(t, nil, func(c *engine.Tracking) { c.Definitions = false })
	before, name := heap(), ""
	for i := range sessions {
		p.later("1")
		p.list("a=A")
		name = strings.Repeat("0", size) + strconv.Itoa(i)
		p.list(name + "=A")
	}
	p.equal(baseline.Key(host, baseline.Tool, name), p.last(emitter.ToolsList).ToolKey)
	// This empties the digester's caches, which have bounds of their own.
	p.equal(nil, p.Reconfigure(engine.DefaultConfig().Tracking))
	if grown := heap() - before; grown > sessions*size/2 {
		t.Errorf("the sessions hold %d bytes", grown)
	}
	runtime.KeepAlive(p)
}

func TestASessionThatHasCalledEveryToolRepeatsNoCall(t *testing.T) {
	p := newTap(t, nil, func(c *engine.Tracking) { c.MaxTools = 2 })
	p.list("a=A", "b=B")
	for _, tool := range []string{"a", "b", "a", "b"} {
		p.call(tool)
	}
	p.equal(2, len(p.of(emitter.ToolCall)))
}
