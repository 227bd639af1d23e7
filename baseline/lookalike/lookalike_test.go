package lookalike_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"mcptap/baseline/lookalike"
)

// server has a tool for each pin, named by the pin's first letter.
func server(name, pins string, places ...string) *lookalike.Traits {
	t := &lookalike.Traits{Name: name, Places: places}
	for pin := range strings.FieldsSeq(pins) {
		t.Tools++
		t.Pins = append(t.Pins, pin)
		t.ToolNames = append(t.ToolNames, pin[:1])
	}
	return t
}

func TestTheBestMatchIsFound(t *testing.T) {
	const place = "10.0.0.1:80/mcp"
	index := lookalike.NewIndex()
	index.Put(server("files", "a1 b1 c1 d1", place))
	index.Put(server("fork", "a1 b1 c2 d2"))
	index.Put(server("saas/~0123456789ab/mcp", "s1"))
	for name, c := range map[string]struct {
		traits *lookalike.Traits
		want   string
	}{
		"another key":              {server("saas/~ba9876543210/mcp", "x1"), "saas/~0123456789ab/mcp"},
		"another path":             {server("saas/~ba9876543210/v2", "x1"), ""},
		"half of the pins":         {server("new", "a9 b9 c1 d1"), "files"},
		"less than half":           {server("new", "a9 b9 c9 d1"), ""},
		"a padded listing":         {server("new", "c1 d1 e1 f1 g1 h1 i1"), "files"},
		"a place and a tool name":  {server("new", "a9", place), "files"},
		"only a place":             {server("new", "x1", place), ""},
		"only a tool name":         {server("new", "a9", "10.0.0.1:80/other"), ""},
		"more pins beat the place": {server("new", "a1 b1 c2", place), "fork"},
		"a tie goes by name":       {server("new", "a1 b1"), "files"},
		"never itself":             {server("files", "a1 b1 c1 d1", place), "fork"},
	} {
		got, found := index.Find(c.traits)
		if got != c.want || found != (c.want != "") {
			t.Errorf("%s: got %q and %v, want %q", name, got, found, c.want)
		}
	}
}

func TestTheIndexKeepsNoTraceOfItsHistory(t *testing.T) {
	const servers = 60
	r := rand.New(rand.NewPCG(1, 2))
	random := func(name string) *lookalike.Traits {
		return server(name, fmt.Sprintf("a%d b%d c%d", r.IntN(2), r.IntN(3), r.IntN(20)))
	}
	for round := range 50 {
		running := lookalike.NewIndex()
		latest := make([]*lookalike.Traits, servers)
		for range 5 * servers {
			i := r.IntN(servers)
			latest[i] = random(fmt.Sprint(i))
			running.Put(latest[i])
			if r.IntN(4) == 0 {
				running.Remove(latest[i].Name)
				latest[i] = nil
			}
		}
		restarted := lookalike.NewIndex()
		for _, i := range r.Perm(servers) {
			if latest[i] != nil {
				restarted.Put(latest[i])
			}
		}
		for range 20 {
			traits := random("new")
			got, _ := running.Find(traits)
			want, _ := restarted.Find(traits)
			if got != want {
				t.Fatalf("round %d, %v: got %q, and %q after a restart", round, traits.Pins, got, want)
			}
		}
	}
}
