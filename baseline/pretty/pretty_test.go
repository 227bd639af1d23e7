package pretty_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcptap/baseline/diff"
	"mcptap/baseline/pretty"
)

func FuzzLayoutKeepsTheValueAndHidesNothing(f *testing.F) {
	f.Add(`{"a\\":["[\"",{},[]],"b":"` + strings.Repeat("\u202e\U000e0041é\x7f", 30) + `"}`)
	f.Add(strings.Repeat("[1,", 900) + "1" + strings.Repeat("]", 900))
	f.Fuzz(func(t *testing.T, text string) {
		want := jsontext.Value("[" + text + "]")
		if !jsontext.Value(text).IsValid() || want.Canonicalize() != nil {
			return
		}
		var out bytes.Buffer
		if err := pretty.WriteArray(&out, 1, func(int) any { return jsontext.Value(text) }, 0); err != nil {
			t.Fatal(err)
		}
		if bytes.ContainsFunc(out.Bytes(), func(r rune) bool { return r != '\n' && r != '\t' && diff.Hidden(r) }) || out.Len() > 50*len(text) {
			t.Errorf("a hidden character, or too much margin: %q", &out)
		}
		if got := jsontext.Value(out.Bytes()); got.Canonicalize() != nil || !bytes.Equal(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestEachMemberHasALineUnlessItsValueNestsTooDeep(t *testing.T) {
	deep := strings.Repeat("[", 5000) + `"\u200b"` + strings.Repeat("]", 5000)
	values := []jsontext.Value{[]byte("{\"a\":[1],\"b\":\"é\u200b\"}"), []byte(deep)}
	var out strings.Builder
	err := pretty.WriteArray(&out, len(values), func(i int) any { return values[i] }, 0)
	want := "[\n\t{\n\t\t\"a\": [\n\t\t\t1\n\t\t],\n\t\t\"b\": \"é\\u200b\"\n\t},\n\t" + deep + "\n]"
	if err != nil || out.String() != want {
		t.Errorf("got %.200q and error %v", &out, err)
	}
}
