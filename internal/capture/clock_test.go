package capture

import (
	"testing"
	"time"
)

func TestAConnectionFollowsAClockThatIsSetBack(t *testing.T) {
	for _, step := range []time.Duration{time.Hour, 365 * 24 * time.Hour} {
		tap := newTap(DefaultConfig())
		busy := tap.link(1).open()
		busy.send(up, 0, 0, "ask")
		tap.link(2).open().send(up, 0, 0, "idle")
		tap.wait(-step)
		busy.send(down, 0, 3, "answer")
		if !tap.streams[0].latest.Equal(tap.now) {
			t.Errorf("bytes came at %v, and the time is %v", tap.streams[0].latest, tap.now)
		}
		tap.finish(t)
		if tap.streams[1].latest.After(tap.now) {
			t.Errorf("a stream closed at %v, and the time is %v", tap.streams[1].latest, tap.now)
		}
	}
}

func TestAFragmentDoesNotOutliveAClockThatIsSetBack(t *testing.T) {
	f := newFragments()
	f.add(fragmentKey{}, 0, make([]byte, fragmentUnit), true, epoch())
	if f.add(fragmentKey{}, fragmentUnit, []byte("end"), false, epoch().Add(-time.Hour)) != nil {
		t.Error("fragments an hour apart were joined")
	}
}
