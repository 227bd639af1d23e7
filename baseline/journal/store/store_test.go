package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"mcptap/baseline"
	"mcptap/baseline/journal"
	"mcptap/internal/must"
)

const server = "files.example.com/mcp"

func at(seconds int) time.Time { return time.Date(2026, 3, 1, 0, 0, seconds, 123456000, time.UTC) }

func opened(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func write(t testing.TB, s *Store, records ...baseline.Record) {
	t.Helper()
	writeTo(t, s, server, records...)
}

func writeTo(t testing.TB, s *Store, name string, records ...baseline.Record) {
	t.Helper()
	must.Succeed(t, s.Merge(t.Context(), []baseline.Batch{{Server: name, Owner: "tap", Records: records}}))
}

func news(s *Store) journal.News { return must.Get(s.Since(new(Cursor))) }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		t.Errorf("%s (-want +got):\n%s", what, d)
	}
}

func sighting(name string, seconds int) *baseline.Sighting {
	return &baseline.Sighting{
		Server: server, Kind: baseline.Tool, Name: name, ToolKey: baseline.Key(server, baseline.Tool, name), Pin: baseline.Digest(name),
		DescHash: baseline.Digest("description"), Schema: baseline.Digest("schema"), Version: "1.0", First: at(seconds), ListingID: "listing",
	}
}

func entry(s *baseline.Sighting) baseline.Entry {
	return baseline.Entry{Name: s.Name, ToolKey: s.ToolKey, Pin: s.Pin}
}

func approval(s *baseline.Sighting) *baseline.Decision {
	return &baseline.Decision{Server: server, ToolKey: s.ToolKey, Pin: s.Pin, Outcome: baseline.Approve, By: "reviewer", At: at(50), Reason: "SEC-1"}
}

func finding(s *baseline.Sighting) *baseline.Finding {
	return &baseline.Finding{
		Server: server, Kind: s.Kind, Name: s.Name, ToolKey: s.ToolKey, Pin: s.Pin, Version: "1.0", At: at(2),
		Judgement: baseline.Judgement{
			Verdict: baseline.VersionDrift, Route: baseline.Page, Reasons: []string{"cue"}, Reference: baseline.Approved,
			ReferencePin: baseline.Digest("before"), PreviousVersion: "0.9", NewCues: []string{"hidden:1"}, Decisions: 2,
		},
		Paths: []string{"description"}, WeakCues: s.WeakCues, ChangeID: baseline.Digest("change"), Reported: true,
	}
}

func fullSighting() *baseline.Sighting {
	s := sighting("read\x00\xff'", 1)
	s.Cues = []string{"hidden:1", "override:2"}
	s.WeakCues = []string{"emphasis:3"}
	s.MidSession = true
	s.Ambiguous = true
	return s
}

func fullUse() *baseline.Use {
	return &baseline.Use{
		Entries: []baseline.Entry{entry(fullSighting())}, ClientName: "agent", ClientHost: "10.0.0.1", SessionID: "abc",
		First: at(1), Last: at(3), Served: 2, Called: 1,
	}
}

// everything is what testdata/v1.sql holds, with the use last.
func everything() []baseline.Record {
	s := fullSighting()
	return []baseline.Record{
		s, approval(s), &baseline.Text{Pin: s.Pin, Text: `{"name":"read"}`}, finding(s),
		&baseline.Listed{Kind: baseline.Tool, Entries: []baseline.Entry{entry(s)}}, fullUse(),
	}
}

func holdsEverything(t *testing.T, s *Store) {
	t.Helper()
	seen := fullSighting()
	want := &baseline.Snapshot{
		Records:  baseline.Records{Sightings: []baseline.Sighting{*seen}, Decisions: []baseline.Decision{*approval(seen)}},
		Findings: []baseline.Finding{*finding(seen)},
		Listed:   map[baseline.Kind][]baseline.Entry{baseline.Tool: {entry(seen)}},
		Served:   map[string]time.Time{seen.Pin: at(3)},
	}
	equal(t, "snapshot", must.Get(s.Snapshots(server))[server], want)
	equal(t, "all", must.Get(s.Snapshots(""))[server], want)
	equal(t, "text", must.Get(s.Text(seen.Pin)), `{"name":"read"}`)
	equal(t, "uses", must.Get(s.Uses(server)), []baseline.Use{*fullUse()})
	equal(t, "count", news(s).Sightings, 1)
}

func TestRoundTrip(t *testing.T) {
	dir := t.TempDir() + "/a b?c#d%41"
	write(t, opened(t, dir), everything()...)
	s := opened(t, dir)
	holdsEverything(t, s)
	equal(t, "another server", must.Get(s.Load("other")), baseline.Batch{Server: "other"})
	equal(t, "missing text", must.Get(s.Text("none")), "")
}

func TestRecordsMergeByUnion(t *testing.T) {
	s := opened(t, t.TempDir())
	a := sighting("a", 5)
	b := sighting("b", 5)
	write(t, s, b, a, approval(a))
	write(t, s, b, a, approval(a))
	write(t, s, sighting("a", 6))
	equal(t, "repeated and later", must.Get(s.Load(server)).Records, []baseline.Record{approval(a), b, a})
	write(t, s, sighting("a", 4), approval(a), approval(b), approval(b))
	equal(t, "earlier", must.Get(s.Load(server)).Records, []baseline.Record{approval(a), approval(b), b, sighting("a", 4)})
	equal(t, "count", news(s).Sightings, 2)
}

func TestAStaleBatchIsPassedOver(t *testing.T) {
	s := opened(t, t.TempDir())
	first := must.Get(s.Append([]baseline.Batch{{Server: server, Records: everything()}}))
	late := sighting("late", 9)
	got := must.Get(s.Append([]baseline.Batch{
		{Server: server, Records: []baseline.Record{late, approval(late), &baseline.Text{Pin: late.Pin, Text: "late"}, fullUse()}},
		{Server: "other", Records: []baseline.Record{&baseline.Address{}}},
	}))
	equal(t, "revisions", got, []int64{journal.Behind, must.Get(s.Load("other")).Revision})
	equal(t, "revision", must.Get(s.Load(server)).Revision, first[0])
	equal(t, "text", must.Get(s.Text(late.Pin)), "")
	holdsEverything(t, s)

	got = must.Get(s.Append([]baseline.Batch{{Server: server, Revision: 1, Records: []baseline.Record{fullUse()}}}))
	equal(t, "a use needs no revision, and hides no news", got, []int64{1})
	got = must.Get(s.Append([]baseline.Batch{{Server: server, Revision: first[0], Records: []baseline.Record{late}}}))
	equal(t, "up to date", got[0] > first[0], true)
}

func TestSinceNamesTheServersThatChanged(t *testing.T) {
	s := opened(t, t.TempDir())
	var cursor Cursor
	equal(t, "first poll", must.Get(s.Since(&cursor)).Replaced, true)
	write(t, s, sighting("a", 0))
	equal(t, "written", must.Get(s.Since(&cursor)).Revisions, map[string]int64{server: must.Get(s.Load(server)).Revision})
	write(t, s, fullUse(), &baseline.Offer{Notice: true})
	equal(t, "only used", must.Get(s.Since(&cursor)).Revisions, nil)
	write(t, s, new(baseline.Removal))
	equal(t, "removed", len(must.Get(s.Since(&cursor)).Revisions), 1)
	equal(t, "another file", must.Get(opened(t, t.TempDir()).Since(&cursor)).Replaced, true)
}

func TestFindingsAreReplaced(t *testing.T) {
	s := opened(t, t.TempDir())
	reported := finding(fullSighting())
	gathering := *reported
	gathering.ChangeID = ""
	gathering.Reported = false
	write(t, s, &gathering)
	equal(t, "unreported", must.Get(s.Unreported()), map[string][]baseline.Finding{"tap": {gathering}})
	write(t, s, reported)
	equal(t, "unreported", must.Get(s.Unreported()), nil)
	equal(t, "findings", must.Get(s.Load(server)).Records, []baseline.Record{reported})
}

// totalsAreRight compares the totals with a count of the tables.
func totalsAreRight(t *testing.T, s *Store) {
	t.Helper()
	want := make([]int64, 5)
	must.Succeed(t, s.db.QueryRow(`SELECT (SELECT count(*) FROM records WHERE `+hasTag+`), (SELECT count(*) FROM records WHERE `+hasTag+`),
		(SELECT count(*) FROM offers), (SELECT coalesce(sum(length(zstd)), 0) FROM texts), (SELECT coalesce(sum(text_bytes), 0) FROM servers)`,
		tagByte(tagSighting), tagByte(tagAddress)).Scan(&want[0], &want[1], &want[2], &want[3], &want[4]))
	got := must.Get(readTotals(s.db))
	equal(t, "totals", []int64{got.sightings, got.servers, got.offers, got.textBytes, got.textBytes}, want)
}

func TestEvictionSparesADecidedDefinition(t *testing.T) {
	s := opened(t, t.TempDir())
	write(t, s, everything()...)
	decided := fullSighting()
	spare := sighting("spare", 2)
	upgraded := *spare
	upgraded.Version = "2.0"
	write(t, s, spare, &upgraded, finding(spare), &baseline.Text{Pin: spare.Pin, Text: "spare"})
	eviction := &baseline.Eviction{ToolKey: spare.ToolKey, Pin: spare.Pin}
	write(t, s, eviction, &baseline.Eviction{ToolKey: decided.ToolKey, Pin: decided.Pin})
	holdsEverything(t, s)
	equal(t, "left", must.Get(s.About(server, spare.ToolKey, spare.Pin)), []baseline.Record{eviction})
	equal(t, "text", must.Get(s.Text(spare.Pin)), "")
	totalsAreRight(t, s)
}

func TestRemovalAndRetractionKeepTheTotals(t *testing.T) {
	s := opened(t, t.TempDir())
	s.limits.tail = 1
	write(t, s, everything()...)
	alone := must.Get(readTotals(s.db)).useBytes
	copied := sighting("copied", 2)
	write(t, s, copied, approval(copied))
	writeTo(t, s, "gone", append(everything(), new(baseline.Address), &baseline.Offer{Entries: fullUse().Entries}, &baseline.Offer{Notice: true})...)
	totalsAreRight(t, s)
	for range 2 {
		write(t, s, &baseline.Retraction{Record: copied}, &baseline.Retraction{Record: approval(copied)})
		writeTo(t, s, "gone", new(baseline.Removal))
		holdsEverything(t, s)
		totalsAreRight(t, s)
	}
	equal(t, "tools", loaded(must.Get(s.Load(server))).Size().Tools, 1)
	equal(t, "removed", must.Get(s.Load("gone")).Records, nil)
	equal(t, "servers", must.Get(s.Servers()), []string{server})
	equal(t, "bytes of uses", must.Get(readTotals(s.db)).useBytes, alone)
}

func TestOffersComeBackInOrderAndABusyServerLosesItsOwn(t *testing.T) {
	s := opened(t, t.TempDir())
	s.limits.offers = 20
	offer := func(session, tool string) baseline.Offer {
		return baseline.Offer{SessionID: session, Kind: baseline.Tool, Entries: []baseline.Entry{entry(sighting(tool, 0))}, DeployVersion: "1"}
	}
	notice := baseline.Offer{SessionID: "abc", Kind: baseline.Tool, Notice: true}
	write(t, s, new(offer("abc", "a")), new(offer("abc", "b")), &notice, new(offer("abc", "a")), new(offer("def", "c")))
	for i := range 50 {
		writeTo(t, s, "busy", new(offer(fmt.Sprint(i), "a")))
	}
	equal(t, "quiet server", must.Get(s.Offers(server, "abc")), []baseline.Offer{offer("abc", "b"), notice, offer("abc", "a")})
	equal(t, "oldest", must.Get(s.Offers("busy", "0")), nil)
	equal(t, "newest", must.Get(s.Offers("busy", "49")), []baseline.Offer{offer("49", "a")})
	kept := must.Get(readTotals(s.db)).offers
	equal(t, "within the bound", kept <= s.limits.offers, true)
	equal(t, "discards", news(s).Discards["offer_evicted"], uint64(54-kept))
	totalsAreRight(t, s)
}

func TestBlobs(t *testing.T) {
	s := opened(t, t.TempDir())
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
	s := opened(t, t.TempDir())
	reference := &baseline.Text{Pin: "reference", Text: "text of reference"}
	write(t, s, reference)
	s.limits.textBytes = must.Get(readTotals(s.db)).textBytes
	write(t, s, reference, &baseline.Text{Pin: "invented", Text: "text of invented"})
	equal(t, "reference", must.Get(s.Text("reference")), "text of reference")
	equal(t, "invented", must.Get(s.Text("invented")), "")
	equal(t, "discards", news(s).Discards["text_not_kept"], 1)
}

func TestAFloodOfTextsCostsOtherServersNoDiff(t *testing.T) {
	s := opened(t, t.TempDir())
	count := 0
	kept := func(server string) bool {
		count++
		seen := sighting(fmt.Sprint(count), 0)
		seen.Server = server
		writeTo(t, s, server, seen, &baseline.Text{Pin: seen.Pin, Text: "text"})
		return must.Get(s.Text(seen.Pin)) != ""
	}
	kept(server)
	write(t, s, approval(sighting("1", 0)))
	s.limits.textBytes = 10 * must.Get(readTotals(s.db)).textBytes
	equal(t, "one flooding server", []bool{kept("flood"), kept("flood"), kept("flood"), kept("other")}, []bool{true, true, false, true})
	for i := range 10 {
		kept(fmt.Sprint("invented ", i))
	}
	equal(t, "invented host names", []bool{kept("one more"), kept(server)}, []bool{false, true})
}

func TestUsesAddUpAndFoldPastTheBound(t *testing.T) {
	s := opened(t, t.TempDir())
	s.limits.clients = 1
	a := entry(sighting("a", 0))
	b := entry(sighting("b", 0))
	use := func(client, session string, seconds int, entries ...baseline.Entry) *baseline.Use {
		return &baseline.Use{Entries: entries, ClientName: client, SessionID: session, First: at(seconds), Last: at(seconds), Served: 1}
	}
	write(t, s, use("x", "new", 9, a, b), use("y", "", 2, a, b), use("x", "old", 1, b, a), use("z", "", 3, a, b))
	got := must.Get(s.Uses(server))
	for i := range got {
		equal(t, "entries", len(got[i].Entries), 2)
		got[i].Entries = nil
	}
	equal(t, "uses", got, []baseline.Use{
		{ClientHost: OtherClients, First: at(2), Last: at(3), Served: 2},
		{ClientName: "x", SessionID: "new", First: at(1), Last: at(9), Served: 2},
	})
	equal(t, "discards", news(s).Discards["client_not_named"], 2)
}

func TestANoisyServerEvictsItsOwnUses(t *testing.T) {
	s := opened(t, t.TempDir())
	s.limits.useBytes = 10_000
	write(t, s, everything()...)
	var noise []baseline.Record
	for i := range 200 {
		noise = append(noise, &baseline.Use{Entries: []baseline.Entry{entry(sighting(fmt.Sprint(i), 0))}, Last: at(100 + i)})
	}
	writeTo(t, s, "noisy", noise...)
	holdsEverything(t, s)
	kept := must.Get(s.Uses("noisy"))
	if len(kept) == 0 || len(kept) > 40 || !kept[len(kept)-1].Last.Equal(at(299)) {
		t.Errorf("kept %d uses, want the newest that fit", len(kept))
	}
	equal(t, "discards", news(s).Discards["uses_evicted"], uint64(200-len(kept)))
}

// everyLayout sets each field of each kind of record that is packed.
func everyLayout() []baseline.Record {
	s := fullSighting()
	resembling := finding(s)
	resembling.LookAlike = "other"
	return []baseline.Record{
		s, finding(s), resembling,
		&baseline.Comparison{Server: server, ToolKey: s.ToolKey, Pin: s.Pin, LookAlike: "other", ReferencePin: "before", NewCues: s.Cues},
		&baseline.Serving{ToolKey: s.ToolKey, Pin: s.Pin, Variant: "variant", At: at(1)},
		&baseline.Listed{Kind: baseline.Tool, Entries: []baseline.Entry{entry(s), {Name: "n", ToolKey: "k", Pin: "p", Like: "l"}}},
		&baseline.Opening{Kind: baseline.Prompt, Chain: "chain", Since: at(1), Until: at(2)},
		&baseline.Address{WireName: "wire", Named: true, Places: []string{"10.0.0.1:80/mcp"}, Updated: at(1)},
		&baseline.Window{Server: server, Reason: "gap", Until: at(1)},
		&baseline.Eviction{ToolKey: s.ToolKey, Pin: s.Pin},
		&baseline.Summary{
			Kind: s.Kind, Name: s.Name, ToolKey: s.ToolKey, Pin: s.Pin, First: baseline.Moment{Micros: 1, ListingID: "l", Pin: s.Pin, Version: "1"},
			Latest: 2, Version: "2", VersionAt: 3, VersionedAt: 4, Versions: []string{"1", "2"}, Cues: s.Cues, Unambiguous: true, MidSession: true,
		},
	}
}

func repacked[T any](t *testing.T, layout func(*codec, *T), record *T) {
	t.Helper()
	var again T
	must.Succeed(t, unpack(layout, string(pack(layout, record)), &again))
	equal(t, "record", again, *record)
}

func TestEveryLayoutKeepsEveryField(t *testing.T) { repacked(t, (*codec).records, new(everyLayout())) }

func FuzzCodec(f *testing.F) {
	for _, record := range everyLayout() {
		f.Add(packRecord(record))
	}
	f.Add(pack((*codec).records, new(everyLayout())))
	f.Fuzz(func(t *testing.T, packed []byte) {
		record, err := unpackRecord(string(packed))
		if err == nil {
			repacked(t, (*codec).record, &record)
		}
		var checkpoint []baseline.Record
		if unpack((*codec).records, string(packed), &checkpoint) == nil {
			repacked(t, (*codec).records, &checkpoint)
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
	s := opened(b, b.TempDir())
	var cursor Cursor
	for b.Loop() {
		must.Get(s.Since(&cursor))
	}
}

func BenchmarkWrite10000(b *testing.B) {
	s := opened(b, b.TempDir())
	for round := 0; b.Loop(); round++ {
		var records []baseline.Record
		for i := range 10_000 {
			seen := sighting(fmt.Sprint(round, "-", i), 0)
			records = append(records, &baseline.Text{Pin: seen.Pin, Text: fmt.Sprint(seen)}, seen, finding(seen))
		}
		write(b, s, records...)
	}
}
