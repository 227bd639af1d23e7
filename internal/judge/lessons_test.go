package judge

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcptap/baseline"
	"mcptap/baseline/journal/store"
	"mcptap/baseline/journal/topic"
	"mcptap/internal/must"
)

func emptyLessons(t *testing.T) *lessons {
	l := newLessons(must.Get(store.Open(t.TempDir())))
	t.Cleanup(func() { must.Succeed(t, l.Close()) })
	return l
}

func TestAChangeThatOpensAndClosesInOneBatchIsPublished(t *testing.T) {
	l := emptyLessons(t)
	seen := &baseline.Sighting{Server: files, Pin: "pin"}
	gathering := &baseline.Finding{Server: files, Pin: "pin", At: time.Unix(1, 0)}
	closed := new(*gathering)
	closed.ChangeID = "id"
	must.Get(l.Append([]baseline.Batch{{Server: files, Records: []baseline.Record{seen, gathering, closed}}}))
	want := []baseline.Batch{{Server: files, Records: []baseline.Record{seen, gathering, closed}}}
	if diff := cmp.Diff(want, l.take(nil)); diff != "" || len(l.open) > 0 {
		t.Errorf("%d changes are open: %s", len(l.open), diff)
	}
}

func TestProgressIsHeldBackWithTheChangeThatItsEventsOpen(t *testing.T) {
	l := emptyLessons(t)
	background := &baseline.Window{Server: files}
	l.begin(position{topic.Progress{Server: files, Offset: 8}, 7})
	l.add(files, []baseline.Record{background})
	l.add(files, []baseline.Record{&baseline.Finding{Server: files}})
	l.end()
	offsets := map[int]int64{0: 9}
	want := []baseline.Batch{{Server: files, Records: []baseline.Record{background}}}
	if diff := cmp.Diff(want, l.take(offsets)); diff != "" || offsets[0] != 7 {
		t.Errorf("the offset is %d: %s", offsets[0], diff)
	}
}

func TestATextCanBeReadBeforeItIsPublished(t *testing.T) {
	l := emptyLessons(t)
	must.Get(l.Append([]baseline.Batch{{Server: files, Records: []baseline.Record{&baseline.Text{Pin: "pin", Text: "{}"}}}}))
	for _, stage := range []string{"ready", "being published"} {
		if text := must.Get(l.Text("pin")); text != "{}" {
			t.Errorf("a text that is %s reads %q", stage, text)
		}
		l.take(nil)
	}
}

func TestRecordsThatWaitForACheckpointPauseReading(t *testing.T) {
	l := emptyLessons(t)
	for range maxReady + 1 {
		l.add(files, []baseline.Record{&baseline.Serving{}})
	}
	if !l.congested() {
		t.Error("reading goes on")
	}
	l.take(nil)
	if l.congested() {
		t.Error("reading stays paused after a checkpoint")
	}
}
