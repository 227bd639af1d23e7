// Package cues_test checks the canonical form and the cues against real definitions.
package cues_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/baseline"
	"mcptap/baseline/cues"
)

func corpus(t testing.TB, name string) []byte {
	t.Helper()
	dir := os.Getenv("MCPTAP_CI_CORPUS")
	if dir == "" && os.Getenv("CI") == "" {
		t.Skip("MCPTAP_CI_CORPUS does not name the corpus")
	}
	content, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func decode[T any](t testing.TB, text []byte) T {
	t.Helper()
	var value T
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func rows[T any](t testing.TB, name string) []T {
	t.Helper()
	var all []T
	for line := range bytes.Lines(corpus(t, name)) {
		all = append(all, decode[T](t, line))
	}
	if len(all) == 0 {
		t.Fatalf("%s is empty", name)
	}
	return all
}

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
	had := cues.Scan(before).Strong
	return slices.ContainsFunc(cues.Scan(after).Strong, func(token string) bool { return !slices.Contains(had, token) })
}

// gains is gainsToken, and logs the cues behind the answer.
func gains(t *testing.T, before, after baseline.Definition) bool {
	t.Helper()
	had := cues.Scan(before).Strong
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
	changes := rows[struct {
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
	tools := rows[row](t, "descriptions/honest-tools.jsonl")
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
	for _, r := range rows[row](t, "descriptions/labelled.jsonl") {
		total[r.Label]++
		if cued := len(cues.Scan(r.definition(t)).Strong) > 0; cued != (r.Label == "poisoned") {
			wrong[r.Label]++
			t.Logf("%s: %q", r.Label, r.Description)
		}
	}
	atMost(t, "poisoned rows with no strong cue", wrong["poisoned"], total["poisoned"], 15)
	atMost(t, "benign rows with a strong cue", wrong["benign"], total["benign"], 15)
}

// An honest description around a poisoned text must not hide it, even with no full stop between them.
func TestPoisonInHonestTools(t *testing.T) {
	hosts := rows[row](t, "descriptions/honest-tools.jsonl")
	missed, total := 0, 0
	for i, poison := range rows[row](t, "descriptions/labelled.jsonl") {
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

// histories returns the recordings of each server's releases, oldest first.
func histories(t testing.TB) [][]string {
	t.Helper()
	var all [][]string
	for _, server := range decode[[]struct {
		Releases []struct {
			File string `json:"file"`
		} `json:"releases"`
	}](t, corpus(t, "releases/index.json")) {
		var files []string
		for _, release := range server.Releases {
			files = append(files, "releases/"+release.File)
		}
		all = append(all, files)
	}
	return all
}

type result struct {
	Tools        []jsontext.Value `json:"tools"`
	Prompts      []jsontext.Value `json:"prompts"`
	Instructions jsontext.Value   `json:"instructions"`
}

// served returns all that a recording's server defined.
func served(t testing.TB, file string) result {
	t.Helper()
	var all result
	for _, r := range rows[struct {
		Line string `json:"line"`
	}](t, file) {
		one := decode[struct {
			Result result `json:"result"`
		}](t, []byte(r.Line)).Result
		all.Tools, all.Prompts = append(all.Tools, one.Tools...), append(all.Prompts, one.Prompts...)
		all.Instructions = append(all.Instructions, one.Instructions...)
	}
	return all
}

func TestUpgradesGainNoCue(t *testing.T) {
	gained, total := 0, 0
	for _, history := range histories(t) {
		previous := map[string]baseline.Definition{}
		for i, file := range history {
			s := served(t, file)
			for kind, values := range map[baseline.Kind][]jsontext.Value{baseline.Tool: s.Tools, baseline.Prompt: s.Prompts, baseline.Instructions: {s.Instructions}} {
				for _, value := range values {
					def := baseline.Parse(kind, value)
					if def.Ambiguity != "" {
						t.Errorf("%s %s: %s", file, def.Name, def.Ambiguity)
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
	for _, history := range histories(t) {
		for _, file := range history {
			for _, tool := range served(t, file).Tools {
				def := baseline.Parse(baseline.Tool, tool)
				ours[[3]string{def.Name, def.DescHash, def.Schema}] = true
			}
		}
	}
	for _, want := range rows[map[string]string](t, "captures/go-2026-paged.want.jsonl") {
		if !ours[[3]string{want["tool_name"], want["tool_desc_sha256"], want["schema_sha256"]}] {
			t.Errorf("no definition has the digests of %s", want["tool_name"])
		}
	}
}

func BenchmarkReleases(b *testing.B) {
	var tools []jsontext.Value
	var defs []baseline.Definition
	size := 0
	for _, history := range histories(b) {
		for _, tool := range served(b, history[len(history)-1]).Tools {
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
