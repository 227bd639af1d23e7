package store

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"mcptap/baseline"
	"mcptap/internal/must"
)

const server = "files.example.com/mcp"

func at(seconds int) time.Time { return time.Date(2026, 3, 1, 0, 0, seconds, 123456000, time.UTC) }

func open(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func write(t testing.TB, s *Store, batch *baseline.Batch) {
	t.Helper()
	if err := s.Write(batch); err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		t.Errorf("%s (-want +got):\n%s", what, d)
	}
}

func sighting(name string, seconds int) baseline.Sighting {
	return baseline.Sighting{
		Server: server, Kind: baseline.Tool, Name: name, ToolKey: baseline.Key(server, baseline.Tool, name), Pin: baseline.Digest(name),
		DescHash: baseline.Digest("description"), Schema: baseline.Digest("schema"), Version: "1.0", First: at(seconds), ListingID: "listing",
	}
}

func entry(s baseline.Sighting) baseline.Entry {
	return baseline.Entry{Name: s.Name, ToolKey: s.ToolKey, Pin: s.Pin}
}

func approval(s baseline.Sighting) baseline.Decision {
	return baseline.Decision{Server: server, ToolKey: s.ToolKey, Pin: s.Pin, Outcome: baseline.Approve, By: "reviewer", At: at(50), Reason: "SEC-1"}
}

// everything sets each field of each kind of record, and is what testdata/v1.sql holds.
func everything() *baseline.Batch {
	s := sighting("read\x00\xff'", 1)
	s.Cues, s.WeakCues, s.MidSession, s.Ambiguous = []string{"hidden:1", "override:2"}, []string{"emphasis:3"}, true, true
	return &baseline.Batch{
		Records: baseline.Records{Sightings: []baseline.Sighting{s}, Decisions: []baseline.Decision{approval(s)}, Texts: map[string]string{s.Pin: `{"name":"read"}`}},
		Findings: []baseline.Finding{{
			Server: server, Kind: s.Kind, Name: s.Name, ToolKey: s.ToolKey, Pin: s.Pin, Version: "1.0", At: at(2),
			Judgement: baseline.Judgement{
				Verdict: baseline.VersionDrift, Route: baseline.Page, Reasons: []string{"cue"}, Reference: baseline.Approved,
				ReferencePin: baseline.Digest("before"), PreviousVersion: "0.9", NewCues: []string{"hidden:1"}, Decisions: 2,
			},
			Paths: []string{"description"}, WeakCues: s.WeakCues, ChangeID: baseline.Digest("change"), Reported: true,
		}},
		Listed: []baseline.Listed{{Server: server, Kind: baseline.Tool, Entries: []baseline.Entry{entry(s)}}},
		Uses: []baseline.Use{{
			Server: server, Entries: []baseline.Entry{entry(s)}, ClientName: "agent", ClientHost: "10.0.0.1", SessionID: "abc",
			First: at(1), Last: at(3), Served: 2, Called: 1,
		}},
	}
}

func holdsEverything(t *testing.T, s *Store) {
	t.Helper()
	want := everything()
	got := must.Get(s.Load(server))
	pin := want.Sightings[0].Pin
	got.Texts = map[string]string{pin: must.Get(s.Text(pin))}
	equal(t, "snapshot", got, baseline.Snapshot{
		Records: want.Records, Findings: want.Findings, Listed: map[baseline.Kind][]baseline.Entry{baseline.Tool: want.Listed[0].Entries},
		Served: map[string]time.Time{pin: at(3)},
	})
	equal(t, "uses", must.Get(s.Uses(server)), want.Uses)
	equal(t, "all", *must.Get(s.All())[server], must.Get(s.Load(server)))
	equal(t, "count", must.Get(s.Count()), 1)
}

func TestRoundTrip(t *testing.T) {
	dir := t.TempDir() + "/a b?c#d%41"
	write(t, open(t, dir), everything())
	s := open(t, dir)
	holdsEverything(t, s)
	equal(t, "another server", must.Get(s.Load("other")), baseline.Snapshot{})
	equal(t, "missing text", must.Get(s.Text("none")), "")
}

func TestUnionAndCursor(t *testing.T) {
	s := open(t, t.TempDir())
	var cursor int64
	step := func(what string, add, want baseline.Records) {
		t.Helper()
		write(t, s, &baseline.Batch{Records: add})
		got, next, err := s.Since(cursor)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, what, got, want)
		cursor = next
	}
	a, b := sighting("a", 5), sighting("b", 5)
	first := baseline.Records{Sightings: []baseline.Sighting{a, b}, Decisions: []baseline.Decision{approval(a)}}
	step("new", first, first)
	step("repeated", first, baseline.Records{})
	step("later", baseline.Records{Sightings: []baseline.Sighting{sighting("a", 6)}}, baseline.Records{})
	earlier := baseline.Records{Sightings: []baseline.Sighting{sighting("a", 4)}}
	step("earlier", earlier, earlier)
	step("the rest of an act", baseline.Records{Decisions: []baseline.Decision{approval(a), approval(b), approval(b)}},
		baseline.Records{Decisions: []baseline.Decision{approval(b)}})
	equal(t, "count", must.Get(s.Count()), 2)
	equal(t, "cursor", must.Get(s.Cursor()), cursor)
}

func TestFindingsAreReplaced(t *testing.T) {
	s := open(t, t.TempDir())
	reported := everything().Findings
	gathering := slices.Clone(reported)
	gathering[0].ChangeID, gathering[0].Reported = "", false
	write(t, s, &baseline.Batch{Findings: gathering})
	equal(t, "unreported", must.Get(s.Unreported()), gathering)
	write(t, s, &baseline.Batch{Findings: reported})
	equal(t, "unreported", must.Get(s.Unreported()), nil)
	equal(t, "findings", must.Get(s.Load(server)).Findings, reported)
}

func TestBlobs(t *testing.T) {
	s := open(t, t.TempDir())
	s.limits.blobBytes = 3
	equal(t, "missing", must.Get(s.LoadBlob("cursor")), nil)
	for _, value := range []string{"one", "", "two"} {
		equal(t, "error", s.SaveBlob("cursor", []byte(value)), nil)
		equal(t, "blob", string(must.Get(s.LoadBlob("cursor"))), value)
	}
	if s.SaveBlob("cursor", []byte("four")) == nil {
		t.Error("a blob past the limit was accepted")
	}
}

func TestTextsPastTheBoundAreCountedAndEvictNothing(t *testing.T) {
	s := open(t, t.TempDir())
	texts := func(pins ...string) *baseline.Batch {
		batch := &baseline.Batch{Records: baseline.Records{Texts: map[string]string{}}}
		for _, pin := range pins {
			batch.Texts[pin] = "text of " + pin
		}
		return batch
	}
	write(t, s, texts("reference"))
	s.limits.textBytes = must.Get(readTotals(s.db)).textBytes
	write(t, s, texts("reference", "invented"))
	equal(t, "reference", must.Get(s.Text("reference")), "text of reference")
	equal(t, "invented", must.Get(s.Text("invented")), "")
	equal(t, "discards", must.Get(s.Stats()).Discards["text_not_kept"], 1)
}

func TestAFloodOfTextsCostsOtherServersNoDiff(t *testing.T) {
	s := open(t, t.TempDir())
	count := 0
	kept := func(server string) bool {
		count++
		seen := sighting(fmt.Sprint(count), 0)
		seen.Server = server
		write(t, s, &baseline.Batch{Records: baseline.Records{Sightings: []baseline.Sighting{seen}, Texts: map[string]string{seen.Pin: "text"}}})
		return must.Get(s.Text(seen.Pin)) != ""
	}
	kept(server)
	write(t, s, &baseline.Batch{Records: baseline.Records{Decisions: []baseline.Decision{approval(sighting("1", 0))}}})
	s.limits.textBytes = 10 * must.Get(readTotals(s.db)).textBytes
	equal(t, "one flooding server", []bool{kept("flood"), kept("flood"), kept("flood"), kept("other")}, []bool{true, true, false, true})
	for i := range 10 {
		kept(fmt.Sprint("invented ", i))
	}
	equal(t, "invented host names", []bool{kept("one more"), kept(server)}, []bool{false, true})
}

func TestUsesAddUpAndFoldPastTheBound(t *testing.T) {
	s := open(t, t.TempDir())
	s.limits.clients = 1
	a, b := entry(sighting("a", 0)), entry(sighting("b", 0))
	use := func(client, session string, seconds int, entries ...baseline.Entry) baseline.Use {
		return baseline.Use{Server: server, Entries: entries, ClientName: client, SessionID: session, First: at(seconds), Last: at(seconds), Served: 1}
	}
	write(t, s, &baseline.Batch{Uses: []baseline.Use{use("x", "new", 9, a, b), use("y", "", 2, a, b), use("x", "old", 1, b, a), use("z", "", 3, a, b)}})
	got := must.Get(s.Uses(server))
	for i := range got {
		equal(t, "entries", len(got[i].Entries), 2)
		got[i].Entries = nil
	}
	equal(t, "uses", got, []baseline.Use{
		{Server: server, ClientHost: OtherClients, First: at(2), Last: at(3), Served: 2},
		{Server: server, ClientName: "x", SessionID: "new", First: at(1), Last: at(9), Served: 2},
	})
	equal(t, "discards", must.Get(s.Stats()).Discards["client_not_named"], 2)
}

func TestANoisyServerEvictsItsOwnUses(t *testing.T) {
	s := open(t, t.TempDir())
	s.limits.useBytes = 10_000
	write(t, s, everything())
	var noise baseline.Batch
	for i := range 200 {
		noise.Uses = append(noise.Uses, baseline.Use{Server: "noisy", Entries: []baseline.Entry{entry(sighting(fmt.Sprint(i), 0))}, Last: at(100 + i)})
	}
	write(t, s, &noise)
	holdsEverything(t, s)
	kept := must.Get(s.Uses("noisy"))
	if len(kept) == 0 || len(kept) > 40 || !kept[len(kept)-1].Last.Equal(at(299)) {
		t.Errorf("kept %d uses, want the newest that fit", len(kept))
	}
	equal(t, "discards", must.Get(s.Stats()).Discards["uses_evicted"], uint64(200-len(kept)))
}

func FuzzCodec(f *testing.F) {
	f.Add(pack((*codec).finding, &everything().Findings[0]))
	f.Fuzz(func(t *testing.T, packed []byte) {
		var first, second baseline.Finding
		if unpack((*codec).finding, string(packed), &first) == nil {
			equal(t, "error", unpack((*codec).finding, string(pack((*codec).finding, &first)), &second), nil)
			equal(t, "finding", second, first)
		}
	})
}

func BenchmarkOpen(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		_ = must.Get(Open(dir)).Close()
	}
}

func BenchmarkIdlePoll(b *testing.B) {
	s := open(b, b.TempDir())
	for b.Loop() {
		_, _, _ = s.Since(0)
	}
}

func BenchmarkWrite10000(b *testing.B) {
	s := open(b, b.TempDir())
	for round := 0; b.Loop(); round++ {
		batch := baseline.Batch{Records: baseline.Records{Texts: map[string]string{}}}
		for i := range 10_000 {
			seen := sighting(fmt.Sprint(round, "-", i), 0)
			batch.Sightings = append(batch.Sightings, seen)
			batch.Findings = append(batch.Findings, baseline.Finding{Server: server, ToolKey: seen.ToolKey, Pin: seen.Pin})
			batch.Texts[seen.Pin] = fmt.Sprint(seen)
		}
		write(b, s, &batch)
	}
}
