package rfc3339_test

import (
	"testing"
	"time"

	"mcptap/baseline/rfc3339"
)

func TestEachFormIsOneInstant(t *testing.T) {
	want := time.Date(2027, 3, 31, 18, 0, 0, 0, time.UTC)
	for _, text := range []string{"2027-03-31T18:00:00Z", "2027-03-31 18:00:00Z", "2027-03-31t18:00:00z", "2027-03-31 20:00:00.000+02:00", "2027-03-31T20:00:00+0200"} {
		got, err := rfc3339.Parse(text)
		if err != nil || !got.Equal(want) {
			t.Errorf("%s: got %v and error %v", text, got, err)
		}
	}
}

func TestNoZoneIsGuessed(t *testing.T) {
	for _, text := range []string{"2027-03-31 18:00:00", "2027-03-31", "03/04/2027 18:00:00Z", ""} {
		got, err := rfc3339.Parse(text)
		if err == nil {
			t.Errorf("%q is read as %v", text, got)
		}
	}
}
