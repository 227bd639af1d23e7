package emitter_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcptap/emitter"
)

// filled returns an event with every field set, so that one left out of AppendFlat shows.
func filled(text string) emitter.Event {
	e := emitter.Event{
		Timestamp: time.Date(2027, 1, 2, 3, 4, 5, 6000, time.UTC),
		Health:    &emitter.Health{Packets: 1, Messages: 2, Drops: 3, SpoolDepth: 4, HasBaseline: true, Stopping: true},
	}
	for field, value := range reflect.ValueOf(&e).Elem().Fields() {
		switch value.Kind() {
		case reflect.String:
			value.SetString(field.Name + text)
		case reflect.Slice:
			value.Set(reflect.ValueOf([]string{field.Name, text}))
		case reflect.Int:
			value.SetInt(int64(len(field.Name)))
		case reflect.Bool:
			value.SetBool(true)
		}
	}
	return e
}

func FuzzFlatRoundTrip(f *testing.F) {
	for _, seed := range []string{"", "plain", `a long "quoted" name`, "back\\slash in the first eight", "line\nfeed and more text", "\x00\x1f\x7f", "語\u2028", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e := filled(text)
		line := e.AppendFlat(nil)
		var got emitter.Event
		if err := emitter.ParseFlat(line, &got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(filled(string([]rune(text))), got); diff != "" {
			t.Error(diff)
		}
		if strings.ContainsAny(string(line), "\r\n") {
			t.Error("the event spans lines")
		}
	})
}

func TestAListingCarriesEveryInputOfTheVerdict(t *testing.T) {
	e := emitter.Event{Type: emitter.ToolsList, ID: "i", Timestamp: time.Unix(0, 0), Sensor: "s", Instance: "p"}
	want := `{"event_type":"toolslist","event_id":"i","timestamp":"1970-01-01T00:00:00.000000Z","sensor":"s","instance":"p",` +
		`"cues":[],"mid_session":false,"ambiguous":false,"deploy_version":"","tool_name":""}`
	if got := string(e.AppendFlat(nil)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestParseFlatRefusesWhatIsNoEvent(t *testing.T) {
	for _, line := range []string{``, `[]`, `{}`, `{"event_type":"drift"}`, `{"@timestamp":"2027-01-01T00:00:00Z"}`} {
		if err := emitter.ParseFlat([]byte(line), new(emitter.Event)); err == nil {
			t.Errorf("%q passed for an event", line)
		}
	}
}
