package pipeline_test

import (
	"testing"
	"time"

	"mcptap/emitter"
)

func TestARunningTapAdoptsWhatAKilledOneLeft(t *testing.T) {
	s := openStore(t)
	running, killed := newTap(t, s, nil), newTap(t, s, nil)
	killed.list("a=A")
	killed.SaveFindings()

	running.Adopt(killed.origin.Time.Add(time.Second))
	running.expect(emitter.Drift)
	for range 2 {
		running.Adopt(killed.origin.Time.Add(time.Minute))
		running.wait(time.Minute)
	}
	running.expect(emitter.Drift, "new_server review a")
}
