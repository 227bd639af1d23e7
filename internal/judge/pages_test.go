package judge

import (
	"bytes"
	"testing"
	"time"

	"mcptap/baseline"
	"mcptap/emitter"
)

// tell sends an event that a tap made at the fleet's time.
func (f *fleet) tell(kind emitter.Type, server, reason string, route baseline.Route) {
	e := emitter.Event{Type: kind, ID: server + reason, Timestamp: f.now, Sensor: "tap", Server: server, Reason: reason, Route: string(route)}
	f.send(e.AppendFlat(nil))
}

func TestATapsPageMayOvertakeItsListing(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	listing := f.listing(files, "1", "read=Reads.")
	f.now = f.now.Add(time.Minute)
	for range 2 {
		f.tell(emitter.BlindSpot, files, "ambiguous", baseline.Page)
		f.tell(emitter.BlindSpot, files, baseline.ReasonUnreadable, baseline.Page)
	}
	f.tell(emitter.BlindSpot, "", baseline.ReasonUnreadable, baseline.Page)
	f.tell(emitter.BlindSpot, "unknown", "undecodable", baseline.Review)
	f.send(listing...)
	first := f.start()
	f.settle()
	first.stop()
	first.expect("blind_spot ambiguous page", "blind_spot baseline_unreadable page", "blind_spot baseline_unreadable page",
		"blind_spot undecodable review", "drift new_server review read")

	f.tell(emitter.BlindSpot, files, "ambiguous", baseline.Page)
	second := f.start()
	f.settle()
	second.expect()
	if n := total(t, second.counters.discards); n != 0 {
		t.Errorf("%d records were passed over", n)
	}
}

func TestProbesAndLossesArePassedOverQuietly(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.tell("probe", "", "", "")
	f.tell(emitter.Loss, files, "spool_full", baseline.Page)
	j := f.start()
	f.settle()
	j.expect()
	logs := j.logs.bytes()
	if total(t, j.counters.discards) != 0 || bytes.Contains(logs, []byte(`"error"`)) || bytes.Contains(logs, []byte(`"warn"`)) {
		t.Errorf("the judge complained: %s", logs)
	}
}
