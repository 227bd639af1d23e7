package journal_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"mcptap/baseline"
	"mcptap/baseline/file"
	"mcptap/baseline/journal"
	"mcptap/internal/must"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		t.Errorf("%s (-want +got):\n%s", what, d)
	}
}

func sighting(server, name string, second int64) *baseline.Sighting {
	return &baseline.Sighting{
		Server: server, Kind: baseline.Tool, Name: name, ToolKey: baseline.Key(server, baseline.Tool, name),
		Pin: baseline.Digest(name), First: time.Unix(second, 0).UTC(),
	}
}

func rejection(seen *baseline.Sighting) *baseline.Decision {
	return &baseline.Decision{Server: seen.Server, ToolKey: seen.ToolKey, Pin: seen.Pin, Outcome: baseline.Reject, At: seen.First}
}

func recordsOf(records ...baseline.Record) *baseline.Records {
	all := new(baseline.Records)
	for _, record := range records {
		all.Add(record)
	}
	return all
}

func exported(records ...baseline.Record) []byte {
	var out bytes.Buffer
	must.Get(0, file.Write(&out, *recordsOf(records...)))
	return out.Bytes()
}

// refreshed leaves out the error, which is only for the log.
func refreshed(t *testing.T, f *journal.Follower) *journal.View {
	t.Helper()
	view, _ := f.Refresh(t.Context())
	must.Succeed(t, f.Save())
	return &view
}

// remote is a source that is out of reach while it has no records to return.
type remote struct{ records *baseline.Records }

func (*remote) Identity() string { return "remote" }

func (r *remote) Read(context.Context) (*baseline.Records, error) {
	if r.records == nil {
		return nil, errors.New("out of reach")
	}
	return r.records, nil
}

func TestAViewDiffersWhereTheSourceDid(t *testing.T) {
	a := sighting("files", "a", 1)
	b := sighting("files", "b", 2)
	other := sighting("other", "a", 1)
	comparison := func(cues ...string) *baseline.Comparison {
		return &baseline.Comparison{Server: a.Server, ToolKey: a.ToolKey, Pin: a.Pin, LookAlike: "other", NewCues: cues}
	}
	for name, c := range map[string]struct {
		records []baseline.Record
		want    []string
	}{
		"reordered":          {[]baseline.Record{other, b, a, rejection(a), comparison("x")}, nil},
		"decision withdrawn": {[]baseline.Record{a, b, other, comparison("x")}, []string{"files"}},
		"server withdrawn":   {[]baseline.Record{a, b, rejection(a), comparison("x")}, []string{"other"}},
		"cues edited":        {[]baseline.Record{a, b, other, rejection(a), comparison("y")}, []string{"files"}},
		"times swapped":      {[]baseline.Record{sighting("files", "a", 2), sighting("files", "b", 1), other, rejection(a), comparison("x")}, []string{"files"}},
	} {
		source := &remote{recordsOf(a, b, other, rejection(a), comparison("x"))}
		f := journal.FollowRemote(source, "")
		before := refreshed(t, f)
		source.records = recordsOf(c.records...)
		after := refreshed(t, f)
		equal(t, name, after.Differing(before), c.want)
		equal(t, name, after.Of("files"), source.records.ByServer()["files"])
	}
}

func TestAFileThatGoesWrongKeepsItsRecordsAndHasAFault(t *testing.T) {
	whole := exported(sighting("files", "a", 1))
	for name, c := range map[string]struct {
		spoil  func(path string) error
		atOnce bool
	}{
		"missing":      {os.Remove, false},
		"half written": {func(path string) error { return os.WriteFile(path, whole[:len(whole)/2], 0o600) }, false},
		"emptied":      {func(path string) error { return os.WriteFile(path, exported(), 0o600) }, true},
		"a directory":  {func(path string) error { return errors.Join(os.Remove(path), os.Mkdir(path, 0o700)) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			state := t.TempDir()
			path := filepath.Join(t.TempDir(), "baseline.json")
			must.Succeed(t, os.WriteFile(path, whole, 0o600))
			f := journal.FollowFile(path, state)
			refreshed(t, f)
			must.Succeed(t, c.spoil(path))
			equal(t, "fault at once", refreshed(t, f).Fault != nil, c.atOnce)
			view := refreshed(t, f)
			equal(t, "lasting fault", view.Fault != nil, true)
			equal(t, "sightings", view.Sightings(), 1)
			equal(t, "fault after a restart", refreshed(t, journal.FollowFile(path, state)).Fault != nil, true)
			must.Succeed(t, errors.Join(os.RemoveAll(path), os.WriteFile(path, whole, 0o600)))
			must.Succeed(t, refreshed(t, f).Fault)
		})
	}
}

func TestAnEmptiedFileStaysAFaultAfterItWasAway(t *testing.T) {
	path := filepath.Join(t.TempDir(), "baseline.json")
	f := journal.FollowFile(path, "")
	for i, text := range [][]byte{exported(), exported(sighting("files", "a", 1)), exported()} {
		must.Succeed(t, os.WriteFile(path, text, 0o600))
		equal(t, "fault", refreshed(t, f).Fault != nil, i == 2)
	}
	must.Succeed(t, os.Rename(path, path+".away"))
	refreshed(t, f)
	refreshed(t, f)
	must.Succeed(t, os.Rename(path+".away", path))
	equal(t, "emptied", errors.Is(refreshed(t, f).Fault, journal.ErrEmptied), true)
}

func TestTheLastGoodCopyOutlivesARestart(t *testing.T) {
	state := t.TempDir()
	seen := sighting("files", "a", 1)
	good := recordsOf(seen, rejection(seen))
	equal(t, "fault without a copy", refreshed(t, journal.FollowRemote(&remote{}, state)).Fault != nil, true)
	refreshed(t, journal.FollowRemote(&remote{good}, state))
	// The emptied source comes first, to show that it does not replace the copy.
	for _, source := range []*remote{{recordsOf()}, {}} {
		f := journal.FollowRemote(source, state)
		equal(t, "loaded", f.Recall().Loaded, true)
		refreshed(t, f)
		view := refreshed(t, f)
		equal(t, "records", view.Of("files"), *good)
		equal(t, "fault", view.Fault != nil, source.records != nil)
	}
}

func TestASetChangesOnlyWithNews(t *testing.T) {
	var set journal.Set
	a := sighting("files", "a", 5)
	b := sighting("files", "b", 5)
	earlier := sighting("files", "a", 4)
	text := &baseline.Text{Pin: b.Pin, Text: "b"}
	evict := func(seen *baseline.Sighting) baseline.Record {
		return &baseline.Eviction{ToolKey: seen.ToolKey, Pin: seen.Pin}
	}
	for _, step := range []struct {
		name string
		add  []baseline.Record
		want *baseline.Records
	}{
		{"first", nil, recordsOf()},
		{"new", []baseline.Record{a, b, text, rejection(a)}, recordsOf(a, b, text, rejection(a))},
		{"no news", []baseline.Record{b, sighting("files", "a", 6), rejection(a), new(baseline.Address)}, nil},
		{"earlier", []baseline.Record{earlier}, recordsOf(earlier, b, text, rejection(a))},
		{"evicted", []baseline.Record{evict(a), evict(b)}, recordsOf(earlier, rejection(a))},
		{"removed", []baseline.Record{new(baseline.Removal), b}, recordsOf(b)},
	} {
		set.Add(baseline.Batch{Server: "files", Records: step.add})
		got := set.Changed()
		if got != nil {
			slices.SortFunc(got.Sightings, func(a, b baseline.Sighting) int { return strings.Compare(a.Name, b.Name) })
		}
		equal(t, step.name, got, step.want)
	}
}
