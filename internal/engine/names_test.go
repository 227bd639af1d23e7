package engine_test

import (
	"testing"

	"mcptap/baseline"
	"mcptap/baseline/policy"
	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/servername"
)

func TestANameWithAKeyBecomesWhatItsRecordsDo(t *testing.T) {
	const local = "localhost:8080/839201748392/mcp"
	for _, c := range []struct {
		config func(*engine.Tracking)
		want   []string
	}{
		{withRules(policy.Rule{Match: "notes/*/8392*", Owner: "storage"}), []string{baseline.CurrentName("notes/" + local), "storage"}},
		{withRules(policy.Rule{Match: "*/8392*", Name: "team.example/12345678"}), []string{"team.example/12345678", ""}},
	} {
		p := newTap(t, nil, c.config)
		p.origin.Server = servername.Hide(local)
		p.origin.FormerServer = local
		p.list("a=A")
		e := p.last(emitter.ToolsList)
		p.equal(c.want, []string{e.Server, e.Owner})
	}
}
