package pipeline

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"mcptap/baseline"
)

func TestALargeServerIsForgottenOnlyWhenIdle(t *testing.T) {
	p, err := New(DefaultConfig(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	p.ledger.polled, p.ledger.resident = time.Now(), 2*maxResident
	for name, size := range map[string]int{"large": slowLoad + 1, "small": 1} {
		sightings := make([]baseline.Sighting, size)
		for i := range sightings {
			sightings[i] = baseline.Sighting{Server: name, Pin: strconv.Itoa(i)}
		}
		p.Merge(baseline.Records{Sightings: sightings})
	}
	for _, want := range [][]string{{"large"}, nil} {
		p.forget()
		if got := slices.Collect(maps.Keys(p.servers)); !slices.Equal(got, want) {
			t.Errorf("%v are resident, want %v", got, want)
		}
		p.ledger.polled = p.ledger.polled.Add(idleTime)
	}
}
