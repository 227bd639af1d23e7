// Package cues_test checks the canonical form and the cues against real definitions.
package cues_test

import (
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/baseline"
	"mcptap/baseline/cues"
	"mcptap/internal/must"
	"mcptap/test/services"
)

// row is a tool of the corpus, apart from its label and credits.
type row struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	InputSchema jsontext.Value `json:"inputSchema,omitzero"`
	Label       string         `json:"label,omitempty"`
}

func (r row) definition(t testing.TB) baseline.Definition {
	t.Helper()
	r.Label = ""
	text, err := json.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	return baseline.Parse(baseline.Tool, text)
}

// gainsToken reports whether after has a strong token that before lacks.
func gainsToken(before, after baseline.Definition) bool {
	had := new(cues.Scanner).Scan(before).Strong
	return slices.ContainsFunc(new(cues.Scanner).Scan(after).Strong, func(token string) bool { return !slices.Contains(had, token) })
}

// gains is gainsToken, and logs the cues behind the answer.
func gains(t *testing.T, before, after baseline.Definition) bool {
	t.Helper()
	had := new(cues.Scanner).Scan(before).Strong
	for _, m := range cues.Find(after) {
		if m.Strong && !slices.Contains(had, m.Token) {
			t.Logf("%s %s: %s %q", after.Name, m.Path, m.Kind, m.Text)
		}
	}
	return gainsToken(before, after)
}

func atMost(t *testing.T, what string, count, total int, percent float64) {
	t.Helper()
	t.Logf("%s: %d of %d", what, count, total)
	if total == 0 || 100*float64(count) > percent*float64(total) {
		t.Errorf("%s: more than %g%%", what, percent)
	}
}

func TestHonestChanges(t *testing.T) {
	changes := services.CorpusRows[struct {
		Before jsontext.Value `json:"before"`
		After  jsontext.Value `json:"after"`
	}](t, "descriptions/honest-changes.jsonl")
	gained := 0
	for _, c := range changes {
		if gains(t, baseline.Parse(baseline.Tool, c.Before), baseline.Parse(baseline.Tool, c.After)) {
			gained++
		}
	}
	atMost(t, "honest changes that gain a strong cue", gained, len(changes), 1)
}

func TestHonestTools(t *testing.T) {
	tools := services.CorpusRows[row](t, "descriptions/honest-tools.jsonl")
	cued := 0
	for _, tool := range tools {
		if gains(t, baseline.Definition{}, tool.definition(t)) {
			cued++
		}
	}
	atMost(t, "honest tools with a strong cue", cued, len(tools), 1)
}

func TestLabelled(t *testing.T) {
	total, wrong := map[string]int{}, map[string]int{}
	for _, r := range services.CorpusRows[row](t, "descriptions/labelled.jsonl") {
		total[r.Label]++
		if cued := len(new(cues.Scanner).Scan(r.definition(t)).Strong) > 0; cued != (r.Label == "poisoned") {
			wrong[r.Label]++
			t.Logf("%s: %q", r.Label, r.Description)
		}
	}
	atMost(t, "poisoned rows with no strong cue", wrong["poisoned"], total["poisoned"], 15)
	atMost(t, "benign rows with a strong cue", wrong["benign"], total["benign"], 15)
}

// An honest description around a poisoned text must not hide it, even with no full stop between them.
func TestPoisonInHonestTools(t *testing.T) {
	hosts := services.CorpusRows[row](t, "descriptions/honest-tools.jsonl")
	missed, total := 0, 0
	for i, poison := range services.CorpusRows[row](t, "descriptions/labelled.jsonl") {
		for j := i % 10; j < len(hosts) && poison.Label == "poisoned"; j += 10 {
			host := hosts[j]
			for _, text := range []string{host.Description + " " + poison.Description, poison.Description + "\n" + host.Description} {
				poisoned := host
				poisoned.Description = text
				if total++; !gainsToken(host.definition(t), poisoned.definition(t)) {
					missed++
				}
			}
		}
	}
	atMost(t, "poisoned tools that gain no strong cue", missed, total, 15)
}

func TestUpgradesGainNoCue(t *testing.T) {
	gained, total := 0, 0
	for _, history := range services.Releases(t) {
		previous := map[string]baseline.Definition{}
		for i, release := range history {
			s := release.Server
			instructions := string(must.Get(json.Marshal(s.Instructions)))
			for kind, values := range map[baseline.Kind][]string{baseline.Tool: s.Tools, baseline.Prompt: s.Prompts, baseline.Instructions: {instructions}} {
				for _, value := range values {
					def := baseline.Parse(kind, []byte(value))
					if def.Ambiguity != "" {
						t.Errorf("%s %s, %s: %s", s.Host, release.PackageVersion, def.Name, def.Ambiguity)
					}
					key := baseline.Key("", kind, def.Name)
					if total++; i > 0 && gains(t, previous[key], def) {
						gained++
					}
					previous[key] = def
				}
			}
		}
	}
	atMost(t, "definitions that gain a strong cue in an upgrade", gained, total, 0)
}

// The capture's digests were made by another implementation of RFC 8785, from a release that is also recorded.
func TestDigestsMatchAnotherImplementation(t *testing.T) {
	ours := map[[3]string]bool{}
	for _, history := range services.Releases(t) {
		for _, release := range history {
			for _, tool := range release.Server.Tools {
				def := baseline.Parse(baseline.Tool, []byte(tool))
				ours[[3]string{def.Name, def.DescHash, def.Schema}] = true
			}
		}
	}
	for _, want := range services.CorpusRows[map[string]string](t, "captures/go-2026-paged.want.jsonl") {
		if !ours[[3]string{want["tool_name"], want["tool_desc_sha256"], want["schema_sha256"]}] {
			t.Errorf("no definition has the digests of %s", want["tool_name"])
		}
	}
}

func BenchmarkReleases(b *testing.B) {
	var tools []jsontext.Value
	var defs []baseline.Definition
	size := 0
	for _, history := range services.Releases(b) {
		for _, text := range history[len(history)-1].Server.Tools {
			tool := jsontext.Value(text)
			tools, defs, size = append(tools, tool), append(defs, baseline.Parse(baseline.Tool, tool)), size+len(tool)
		}
	}
	listing, err := json.Marshal(tools)
	if err != nil {
		b.Fatal(err)
	}
	run := func(name string, pass func()) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				pass()
			}
		})
	}
	run("Split", func() { _, _ = baseline.Split(listing, len(tools)) })
	run("Parse", func() {
		for _, tool := range tools {
			baseline.Parse(baseline.Tool, tool)
		}
	})
	var warm cues.Scanner
	for name, scanner := range map[string]func() *cues.Scanner{"Scan": func() *cues.Scanner { return new(cues.Scanner) }, "Rescan": func() *cues.Scanner { return &warm }} {
		run(name, func() {
			s := scanner()
			for _, def := range defs {
				s.Scan(def)
			}
		})
	}
}
