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

func BenchmarkAppendFlat(b *testing.B) {
	digest := strings.Repeat("0123456789abcdef", 4)
	e := emitter.Event{
		Type: emitter.ToolsList, ID: "4cf2147c-3121-59cf-a9c7-dacb448a1742", Timestamp: time.Unix(1.8e9, 1000), Sensor: "files", Instance: "files-7d9c",
		Server: "files.example/mcp", ToolKey: digest, Pin: digest, DescHash: digest, Schema: digest, Recipe: 1, Kind: "tool", ListingID: digest[:32],
		Verdict: "unchanged", Route: "none", Reference: "first_seen", ServerVersion: "1.4.0", SessionID: digest[:32], SessionSource: "header",
		ToolName: "read_file", ClientName: "client", ClientVersion: "1.0.0", ClientAddr: "192.0.2.1:40000", ServerAddr: "192.0.2.2:8080", Protocol: "2025-11-25",
	}
	var line []byte
	for b.Loop() {
		line = e.AppendFlat(line[:0])
	}
	b.SetBytes(int64(len(line)))
}
