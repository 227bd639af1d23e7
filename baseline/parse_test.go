package baseline

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestParseReadings(t *testing.T) {
	for _, c := range []struct{ in, text, ambiguity string }{
		{` { "name" : "t", "description" : null } `, `{"description":null,"name":"t"}`, ""},
		{`{"name":"t","x":[1.0,1E2,-0,1e21,1e-7,9223372036854775807]}`, `{"name":"t","x":[1,100,0,1e+21,1e-7,9223372036854776000]}`, ""},
		{`{"n\u0061me":"\u00e9\/\u2028\u001F"}`, "{\"name\":\"é/\u2028\\u001f\"}", ""},
		{`{"name":"t","x":{"required":["b","a","b"],"enum":["b",1,"a"],"type":[],"y":["b","a"]}}`, `{"name":"t","x":{"enum":["b",1,"a"],"required":["a","b","b"],"type":[],"y":["b","a"]}}`, ""},
		{`{"name":"t","enum":["～","😀"],"type":[["b","a"]]}`, `{"enum":["😀","～"],"name":"t","type":[["b","a"]]}`, ""},
		{`{"name":"t","inputSchema":{"required":{},"Description":1,"annotations":{}}}`, `{"inputSchema":{"Description":1,"annotations":{},"required":{}},"name":"t"}`, ""},
		{`{"name":"t","annotations":{"readOnlyHint":false,"openWorldHint":true},"execution":{"taskSupport":"forbidden"}}`, `{"name":"t"}`, ""},
		{`{"name":"t","annotations":{"readOnlyHint":"false","destructiveHint":false,"openWorldHint":true}}`, `{"annotations":{"destructiveHint":false,"readOnlyHint":"false"},"name":"t"}`, ""},
		{`{"name":"t","":{"annotations":{}},"readOnlyHint":false}`, `{"":{"annotations":{}},"name":"t","readOnlyHint":false}`, ""},
		{`{"name":"t","description":"A","d\u0065scription":"B"}`, `{"description":"B","name":"t"}`, duplicateKey},
		{`{"name":"t","x":[{"a":1,"a":1}]}`, `{"name":"t","x":[{"a":1}]}`, duplicateKey},
		{`{"name":"t","Deſcription":"B"}`, `{"Deſcription":"B","name":"t"}`, keyCase},
		{`{"name":"t","annotations":{"readonlyhint":true}}`, `{"annotations":{"readonlyhint":true},"name":"t"}`, keyCase},
		{"{\"name\":\"A\xff\"}", "{\"name\":\"A\ufffd\"}", invalidText},
		{`{"name":"A\ud800B"}`, "{\"name\":\"A\ufffdB\"}", invalidText},
		{`{"name":"t","x":[NaN,-Infinity,1e999]}`, `{"name":"t","x":[null,null,null]}`, notFinite},
		{`null`, `null`, notObject},
		{`{"name":7}`, `{"name":7}`, badName},
		{`{}`, `{}`, badName},
		{`{"name":"t","description":["A"]}`, `{"description":["A"],"name":"t"}`, badDescription},
		{`{"name":"t",}`, `"{\"name\":\"t\",}"`, opaque},
		{`{"name":01}`, `"{\"name\":01}"`, opaque},
		{`{} {}`, `"{} {}"`, opaque},
	} {
		if def := Parse(Tool, []byte(c.in)); def.Text != c.text || def.Ambiguity != c.ambiguity {
			t.Errorf("%s\n got %s (%s)\nwant %s (%s)", c.in, def.Text, def.Ambiguity, c.text, c.ambiguity)
		}
	}
}

func TestParseDigests(t *testing.T) {
	for _, c := range []struct {
		kind                          Kind
		in, name, description, schema string
	}{
		{Tool, `{"name":"a\"b","inputSchema":{"b":1,"a":2},"description":"x\ny,"}`, `a"b`, "x\ny,", `{"a":2,"b":1}`},
		{Tool, `{"name":"t","description":null}`, "t", "", "null"},
		{Prompt, `{"name":"p","description":"d"}`, "p", "d", "null"},
		{Instructions, `"Be\tbrief"`, "", "Be\tbrief", "null"},
		{Instructions, ``, "", "", "null"},
		{Instructions, `null`, "", "", "null"},
	} {
		got := Parse(c.kind, []byte(c.in))
		want := Definition{Kind: c.kind, Name: c.name, Text: got.Text, Pin: hash([]byte(got.Text)), DescHash: hash([]byte(c.description)), Schema: hash([]byte(c.schema))}
		if got != want {
			t.Errorf("%s\n got %+v\nwant %+v", c.in, got, want)
		}
	}
}

func TestParseBounds(t *testing.T) {
	nested := func(depth int) string {
		return `{"name":"t","x":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	wide := `{"name":"t","enum":[` + strings.Repeat(`"",`, maxSpans) + `""]}`
	for in, want := range map[string]string{nested(maxDepth): "", nested(maxDepth + 1): opaque, nested(1e6): opaque, wide: opaque} {
		if got := Parse(Tool, []byte(in)).Ambiguity; got != want {
			t.Errorf("%d bytes: ambiguity %q, want %q", len(in), got, want)
		}
	}
}

// randomJSON returns a value with awkward keys, strings and numbers, in a random order and spelling.
func randomJSON(r *rand.Rand, depth int) string {
	text := func() string {
		pieces := []string{"a", "b", "a long plain run ", "é", "😀", `\ud83d\ude00`, "～", "\ue000", `\n`, `\"`, `\\`, `\/`, `\u0000`, `\u007f`, "\u2028", "<", ","}
		s := ""
		for range r.IntN(4) {
			s += pieces[r.IntN(len(pieces))]
		}
		return s
	}
	var parts []string
	switch choice := r.IntN(7); {
	case choice == 0:
		return []string{"true", "false", "null", "-0.0", "0", "999999999999999", "9007199254740993", "1E+2"}[r.IntN(8)]
	case choice == 1:
		return fmt.Sprint(r.NormFloat64() * math.Pow10(r.IntN(60)-30))
	case choice == 2 || depth == 0:
		return `"` + text() + `"`
	case choice == 3:
		for range r.IntN(4) {
			parts = append(parts, randomJSON(r, depth-1))
		}
		return "[ " + strings.Join(parts, ",\n") + "]"
	}
	for _, i := range r.Perm(r.IntN(6)) {
		parts = append(parts, fmt.Sprintf(`"%s%d" : %s`, text(), i, randomJSON(r, depth-1)))
	}
	return "{" + strings.Join(parts, "\t,") + "\r}"
}

func TestParseMatchesRFC8785(t *testing.T) {
	r := rand.New(rand.NewPCG(8785, 1))
	for range 3000 {
		in := `{"x":` + randomJSON(r, 4) + `,"name":"t"}`
		want := jsontext.Value(in)
		if err := want.Canonicalize(); err != nil {
			t.Fatal(err)
		}
		if got := Parse(Tool, []byte(in)); got.Text != string(want) || got.Ambiguity != "" {
			t.Fatalf("%s\n got %s (%s)\nwant %s", in, got.Text, got.Ambiguity, want)
		}
	}
}

func TestSplit(t *testing.T) {
	for _, c := range []struct {
		in   string
		want []string
		err  error
	}{
		{` [ ] `, nil, nil},
		{`[ {"a":"]\\","b":[1,2]} , "\",",null]`, []string{`{"a":"]\\","b":[1,2]}`, `"\","`, "null"}, nil},
		{`[1,2,3,4]`, []string{"1", "2", "3"}, ErrTooMany},
		{`{}`, nil, ErrNotArray},
		{`[`, nil, ErrNotArray},
		{`[1,]`, []string{"1"}, ErrNotArray},
		{`[1,"2]`, []string{"1"}, ErrNotArray},
		{`[1] [2]`, nil, ErrNotArray},
	} {
		elements, err := Split([]byte(c.in), 3)
		same := slices.EqualFunc(elements, c.want, func(e []byte, w string) bool { return string(e) == w })
		if !same || !errors.Is(err, c.err) {
			t.Errorf("%s: got %q, %v; want %q, %v", c.in, elements, err, c.want, c.err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"name":"t","annotations":{"readOnlyHint":false},"inputSchema":{"enum":["b","\ud800"],"x":[1e3,NaN]}}`))
	f.Add([]byte(`[{"name":"a\\"},null]`))
	f.Fuzz(func(t *testing.T, in []byte) {
		def := Parse(Tool, in)
		canonical := jsontext.Value(def.Text)
		if err := canonical.Canonicalize(); err != nil || string(canonical) != def.Text {
			t.Fatalf("%q is not canonical: %v", def.Text, err)
		}
		if again := Parse(Tool, []byte(def.Text)); again.Pin != def.Pin {
			t.Fatalf("%q parses to %q", def.Text, again.Text)
		}
		if def.Ambiguity == "" && !jsontext.Value(in).IsValid() {
			t.Fatal("invalid input was not flagged")
		}
		var want []json.RawMessage
		if got, err := Split(in, len(in)); json.Unmarshal(in, &want) == nil && want != nil && (err != nil || len(got) != len(want)) {
			t.Fatalf("split into %d elements (%v), want %d", len(got), err, len(want))
		}
	})
}
