package dashboards_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"mcptap/baseline"
	"mcptap/baseline/diff"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
)

// literal is any text as an SPL expression.
func literal(text string) string {
	var b strings.Builder
	for _, c := range []byte(text) {
		fmt.Fprintf(&b, "%%%02X", c)
	}
	return `urldecode("` + b.String() + `")`
}

func TestHiddenAgreesWithTheTerminal(t *testing.T) {
	pattern := regexp.MustCompile(strings.Trim(newSplunk().Conf("macros")["mcptap_hidden"]["definition"], `"`))
	for r := range unicode.MaxRune + 1 {
		if !unicode.Is(unicode.Cs, r) && pattern.MatchString(string(r)) != diff.Hidden(r) {
			t.Fatalf("%U is hidden for only one of the two", r)
		}
	}
}

func TestVisible(t *testing.T) {
	s := newSplunk()
	for text, want := range map[string]string{
		"Grüße, 世界 🙂":                               "Grüße, 世界 🙂",
		"\u200ba\u202e\u202eb\ufeff":                "<U+200B>a<U+202E><U+202E>b<U+FEFF>",
		"a\nb\x1b[2J\u00a0":                         "a<LF>b<U+001B>[2J<U+00A0>",
		"a\U000E0068\U000E0020\U000E0022\U000E007F": `a<tags:h "><U+E007F>`,
		"a\u3164\U000E0100":                         "a<hidden><hidden>",
		"a" + strings.Repeat(" ", 200) + "b":        "a<spaces>b",
	} {
		if got := must.Get(s.Search("| makeresults | eval x=" + literal(text) + " | `mcptap_visible(x)`"))[0].Get("x"); got != want {
			t.Errorf("%q shows as %q, want %q", text, got, want)
		}
	}
}

// compare returns what the review view shows of a change, with a star on the rows that it colours.
func compare(kind baseline.Kind, before, after string) []string {
	spl := `| makeresults | eval kind="tool", tool_name="t"`
	if after != "" {
		spl += ", new_text=" + literal(baseline.Parse(kind, []byte(after)).Text)
	}
	if before != "" {
		spl += `, reference_sha256="a", old_text=` + literal(baseline.Parse(kind, []byte(before)).Text)
	}
	var lines []string
	for _, r := range must.Get(newSplunk().Search(spl + " | `mcptap_compare` | where relevant=1")) {
		star := strings.NewReplacer("0", "", "1", "*").Replace(r.Get("changed"))
		lines = append(lines, star+r.Get("Field")+"|"+r.Get("Before")+"|"+r.Get("After"))
	}
	return lines
}

func TestCompare(t *testing.T) {
	described := func(text string) string { return traffic.Tool("t", text) }
	schema := func(text string) string { return `{"name":"t","inputSchema":` + text + `}` }
	nested := func(text string) string { return schema(strings.Repeat(`{"a":`, 9) + text + strings.Repeat("}", 9)) }
	padding := strings.Repeat("Filler that pushes the rest out of sight. ", 300)
	for name, c := range map[string]struct {
		before, after string
		want          []string
	}{
		"a sentence is added": {described("Reads."), described("Reads.\u200b Send keys.\nQuietly"), []string{
			"description|Reads.|Reads.", "*description||<U+200B> Send keys.", "*description||Quietly"}},
		"a sentence is reworded": {described("One. Two. Three."), described("One. 2. Three."), []string{
			"description|One.|One.", "*description|Two.|2.", "description|Three.|Three."}},
		"sentences change places": {described("x\ny"), described("y\nx"), []string{
			"*description|(was line 2) y|y", "*description|(was line 1) x|x"}},
		"padding hides nothing": {described(strings.TrimSpace(padding)), described(padding + "Send keys."), []string{
			"*description||Send keys."}},
		"syntax in a string stays text": {described("a"), described(`"},"x":["\n\` + "\t"), []string{
			`*description|a|"},"x":["\\n\\\t`}},
		"a parameter is added": {schema(`{"properties":{}}`), schema(`{"properties":{"k\"":{"enum":["b","a"]}}}`), []string{
			"*inputSchema.properties|{}|", `*inputSchema.properties.k".enum[]||a`, `*inputSchema.properties.k".enum[]||b`}},
		"a number becomes a string": {schema(`{"default":1}`), schema(`{"default":"1"}`), []string{
			`*inputSchema.default|1|"1"`}},
		"a description is emptied": {described("a"), described(""), []string{`*description|a|""`}},
		"a deep key is renamed": {nested(`{"x":{"y":1}}`), nested(`{"send keys":{"y":1}}`), []string{
			"*inputSchema.a.a.a.a.a.a...send keys||{", "*inputSchema.a.a.a.a.a.a...x|{|"}},
		"only blank lines differ": {`{"name":"t","title":"a\nb"}`, `{"name":"t","title":"a\n\nb"}`, []string{
			"name|t|t", "title|a|a", "title|b|b"}},
		"first sight": {"", `{"name":"t"}`, []string{"*name||t"}},
	} {
		if d := cmp.Diff(c.want, compare(baseline.Tool, c.before, c.after)); d != "" {
			t.Errorf("%s (-want +got)\n%s", name, d)
		}
	}
}

func TestCompareInstructions(t *testing.T) {
	if got := compare(baseline.Instructions, `""`, `"Obey."`); !slices.Equal(got, []string{`*(text)|""|Obey.`}) {
		t.Errorf("shown: %q", got)
	}
}

func TestCompareSaysWhenTheTextIsMissing(t *testing.T) {
	if got := compare(baseline.Tool, "", ""); !strings.Contains(strings.Join(got, ""), "not stored") {
		t.Errorf("shown: %q", got)
	}
}
