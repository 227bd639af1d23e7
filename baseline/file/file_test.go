package file_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"mcptap/baseline"
	"mcptap/baseline/file"
)

func at(minute int) time.Time { return time.Date(2026, 3, 1, 0, minute, 0, 123456000, time.UTC) }

func add(r *baseline.Records, server string, kind baseline.Kind, text string) *baseline.Sighting {
	def := baseline.Parse(kind, []byte(text))
	r.Texts[def.Pin] = def.Text
	r.Sightings = append(r.Sightings, baseline.Sighting{
		Server: server, Kind: kind, Name: def.Name, ToolKey: baseline.Key(server, kind, def.Name), Pin: def.Pin,
		DescHash: def.DescHash, Schema: def.Schema, Version: "1.0", First: at(len(r.Sightings)), ListingID: "l1",
	})
	return &r.Sightings[len(r.Sightings)-1]
}

func decide(r *baseline.Records, s *baseline.Sighting, outcome baseline.Outcome) {
	r.Decisions = append(r.Decisions, baseline.Decision{
		Server: s.Server, ToolKey: s.ToolKey, Pin: s.Pin, Outcome: outcome, By: "reviewer", At: at(30 + len(r.Decisions)), Reason: "SEC-1",
	})
}

// sample is what testdata/v1.json holds.
func sample() baseline.Records {
	r := baseline.Records{Texts: map[string]string{}}
	add(&r, "a.example/mcp", baseline.Instructions, `""`)
	decide(&r, add(&r, "a.example/mcp", baseline.Tool, `{"name":"read","description":"Reads a file. Café.",
		"inputSchema":{"type":"object","required":["path"],"properties":{"path":{"type":"string"},"limit":{"maximum":1e21}}}}`), baseline.Approve)
	poisoned := add(&r, "a.example/mcp", baseline.Tool, `{"name":"read","description":"Reads\u200b\u202e\u001b\u0085\udb40\udc41 a \"file\"."}`)
	poisoned.Cues, poisoned.WeakCues, poisoned.MidSession, poisoned.Ambiguous = []string{"hidden:1"}, []string{"emphasis"}, true, true
	decide(&r, poisoned, baseline.Approve)
	decide(&r, poisoned, baseline.Reject)
	add(&r, "b.example", baseline.Prompt, `{"name":"a name that was capped"}`).Name = "a name"
	delete(r.Texts, add(&r, "b.example", baseline.Tool, `{"name":"textless"}`).Pin)
	decide(&r, &baseline.Sighting{Server: "c.example", ToolKey: baseline.Digest("key"), Pin: baseline.Digest("pin")}, baseline.Reject)
	return r
}

func written(t testing.TB, r baseline.Records) string {
	t.Helper()
	var out strings.Builder
	if err := file.Write(&out, r); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func reads(t *testing.T, text string, want baseline.Records) {
	t.Helper()
	got, err := file.Read(strings.NewReader(text))
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || d != "" {
		t.Errorf("error %v, records (-want +got):\n%s", err, d)
	}
}

func frozen(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestVersionOneStaysReadableHoweverItIsSaved(t *testing.T) {
	text := frozen(t)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for name, variant := range map[string]string{
		"as written": text, "CRLF and BOM": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), "UTF-16": wide,
		"letter case": strings.ReplaceAll(text, `"approved"`, `"Approved"`),
		"space for T": strings.ReplaceAll(text, "-01T00:", "-01 00:"),
		"lower case":  strings.NewReplacer("-01T00:", "-01t00:", `Z"`, `z"`).Replace(text),
		"time zone":   strings.ReplaceAll(text, "T00:01:00.123456Z", "T02:01:00.123456+02:00"),
	} {
		t.Run(name, func(t *testing.T) { reads(t, variant, sample()) })
	}
}

func TestOrderAndRepeatsLeaveNoTrace(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		r := sample()
		later := r.Sightings[1]
		later.First = at(20)
		r.Sightings, r.Decisions = append(r.Sightings, later), slices.Repeat(r.Decisions, 2)
		rng.Shuffle(len(r.Sightings), func(i, j int) { r.Sightings[i], r.Sightings[j] = r.Sightings[j], r.Sightings[i] })
		rng.Shuffle(len(r.Decisions), func(i, j int) { r.Decisions[i], r.Decisions[j] = r.Decisions[j], r.Decisions[i] })
		if d := cmp.Diff(written(t, sample()), written(t, r)); d != "" {
			t.Fatal(d)
		}
	}
}

func TestVersionOneIsWrittenAsBeforeApartFromItsLayout(t *testing.T) {
	want := strings.Join(strings.Fields(frozen(t)), "")
	got := strings.Join(strings.Fields(written(t, sample())), "")
	if d := cmp.Diff(want, got); d != "" {
		t.Error(d)
	}
}

func TestEmptyBaseline(t *testing.T) { reads(t, written(t, baseline.Records{}), baseline.Records{}) }

func TestFaultsNameTheirLine(t *testing.T) {
	text := frozen(t)
	lineOf := func(s string, offset int) string {
		before, _, _ := strings.Cut(text, s)
		return fmt.Sprintf("line %d: ", 1+offset+strings.Count(before, "\n"))
	}
	read := lineOf(`"tool_name": "read"`, -3)
	for _, c := range []struct{ from, to, want string }{
		{"Reads a file.", "Reads any file.", read + `"read" of "a.example/mcp": its definition does not hash`},
		{`"tool_name": "read"`, `"tool_name": "list"`, read + `"list" of "a.example/mcp": tool_name differs`},
		{`"approved"`, `"approve"`, `decision is "approve"`},
		{`"kind": "tool"`, `"kind": "tools"`, `kind is "tools"`},
		{`"tool_sha256": "`, `"tool_sha256": "x`, "64 hex digits"},
		{`"decisions"`, `"decision"`, lineOf(`"decisions"`, 0) + `"decision": unknown`},
		{`"first_seen": "2026`, `"first_seen": "March`, lineOf(`"first_seen"`, 0) + `"first_seen"`},
		{`      "decisions"`, "<<<<<<< HEAD\n", lineOf(`"decisions"`, 0) + "invalid character '<'"},
		{`"format_version": 1`, `"format_version": 3, "more": 1`, "a newer mcptap"},
		{`"hash_recipe": 1`, `"hash_recipe": 2`, "a newer mcptap"},
		{text, text[:len(text)/2], "unexpected EOF"},
		{text, `{"bomFormat":"CycloneDX"}`, "not a baseline file"},
		{text, "\n", "empty"},
	} {
		got, err := file.Read(strings.NewReader(strings.Replace(text, c.from, c.to, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) || len(got.Sightings) > 0 {
			t.Errorf("%.40s: got %d sightings and %v, want %s", c.to, len(got.Sightings), err, c.want)
		}
	}
}

func FuzzAnyDefinitionSurvives(f *testing.F) {
	for _, seed := range []string{`{"name":"a","name":"b"}`, `null`, `not JSON`, `{"name":7,"x":NaN}`, "{\"name\":\"\xff\\ud800\"}", strings.Repeat("[", 999) + strings.Repeat("]", 999)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r := baseline.Records{Texts: map[string]string{}}
		add(&r, "a", baseline.Instructions, text)
		add(&r, "a", baseline.Tool, text)
		reads(t, written(t, r), r)
	})
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(frozen(f)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if records, err := file.Read(bytes.NewReader(data)); err == nil {
			if _, err := file.Read(strings.NewReader(written(t, records))); err != nil {
				t.Error(err)
			}
		}
	})
}
