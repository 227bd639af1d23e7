package spltest_test

import (
	"strings"
	"testing"
	"time"

	"mcptap/internal/spltest"
)

func load(t testing.TB) *spltest.Splunk {
	s, err := spltest.Load(map[string][]byte{
		"default/props.conf":       []byte("[mcp:e]\nKV_MODE = json\n"),
		"default/macros.conf":      []byte("[twice(1)]\nargs = x\ndefinition = \"$x$\" \\\n  .\"$x$\"\n"),
		"default/collections.conf": []byte("[kv]\nfield.k = string\nfield.v = string\nfield.n = number\n"),
		"default/transforms.conf":  []byte("[kv]\nexternal_type = kvstore\ncollection = kv\nfields_list = _key, k, v, n\nmax_matches = 2\n"),
	})
	if err != nil {
		t.Fatal(err)
	}
	err = s.Index(s.Now.Add(-time.Minute), []byte(
		`{"event_type":"e","timestamp":"2020-01-01T00:00:00Z","k":"A","on":true,"list":["x","y"],"none":[],"empty":""}`+"\n"+
			`{"event_type":"e","timestamp":"2021-01-01T00:00:00Z","long":"`+strings.Repeat("x", 5000)+`","k":"B"}`+"\n"))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Each search leaves its answer in the field x.
func TestDocumentedRules(t *testing.T) {
	const one = "| makeresults | eval "
	for spl, want := range map[string]string{
		one + `a="1.1", b="1.10", x=if(a=b, "same", "other")`:                                     "same",
		one + `a="1.1", b="1.10", x=if("v".a="v".b, "same", "other")`:                             "other",
		one + `a="1e999", b="2e999", x=if(a=b, "same", "other")`:                                  "same",
		one + `x=if(absent!="a", "true", "not true")`:                                             "not true",
		one + `x=coalesce("a".absent, mvcount(absent), "null")`:                                   "null",
		one + `x=coalesce(mvindex(split("a b", " "), 0, 5), "null")`:                              "null",
		one + `x=max(9, 10, "a").min(9, 10, "a").substr("éabc", -3, 2)`:                           "a9ab",
		one + `x=split("10 9 a B 9", " ") | stats values(x) AS x`:                                 "10\n9\nB\na",
		one + `x=split("a b", " "), x=mvmap(x, if(x="a", null(), x."!"))`:                         "b!",
		one + "x=`twice(a)`.\"`twice(b)`\"":                                                       "aa`twice(b)`",
		one + `x="a" | rename absent AS x`:                                                        "",
		one + `k=split("a b", " ") | stats count AS x BY k`:                                       "1 1",
		"| makeresults count=10001 | sort _time | stats count AS x":                               "10000",
		`| makeresults count=3 | streamstats count AS n | streamstats current=false last(n) AS x`: " 1 2",

		`index=mcp k=a | eval x=mvappend(on, 'list{}', 'none{}')`:       "true\nx\ny",
		`index=mcp | stats count AS x BY k`:                             "1",
		`index=mcp | spath output=x path=k`:                             "B A",
		`index=mcp k!=z | stats count AS x`:                             "1",
		`index=mcp NOT k=z | stats count AS x`:                          "2",
		`index=mcp k=z on=true OR k=A | stats count AS x`:               "0",
		`index=mcp _index_earliest=-5m | stats count AS x`:              "2",
		`index=mcp _index_earliest=-5m earliest=-1d | stats count AS x`: "0",
		one + `k="a", v=split("1 2 3", " ") | mvexpand v | outputlookup append=true kv | head 1 | lookup kv k OUTPUT v AS x`:                    "1\n2",
		one + `k="a", v="1" | outputlookup kv | eval k="A", x="old" | lookup kv k OUTPUT v AS x`:                                                "",
		one + `_key="1", v="1" | outputlookup kv | fields - v | outputlookup append=true kv | inputlookup append=true kv | stats count(v) AS x`: "0",
	} {
		rows, err := load(t).Search(spl)
		got := make([]string, len(rows))
		for i, row := range rows {
			got[i] = row.Get("x")
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s\ngot %q, %v; want %q", spl, got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for spl, want := range map[string]string{
		"statz count":                         "unknown command",
		"eval x=isnotnul(a)":                  "no function",
		"eval x=case(a=1)":                    "no function",
		"eval x=1=1":                          "Boolean",
		"eval x=1 2":                          "unexpected",
		"where a = = b":                       "unexpected",
		"stats count by":                      "missing",
		"stats median(a)":                     "unknown aggregate",
		"table a*":                            "plain field name",
		"outputlookup apend=true kv":          "unknown option",
		"lookup kv k OUTPUT other":            "no field",
		"eval n=\"x\" | outputlookup kv":      "declared type",
		"`absent`":                            "no macro",
		"where NOT absent=1":                  "null",
		`where split("a b", " ")!="a"`:        "one string",
		`eval k="" | stats count BY k`:        "empty string",
		`eval a="x" | where a>1`:              "number with a string",
		"appendpipe [ where true() | head 1 ": "unbalanced",
	} {
		if _, err := load(t).Search("| makeresults | " + spl); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spl, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("index=mcp NOT (k=a OR k=b) earliest=-5m@m | eval x=if(a.'b'>-1, `twice(c)`, 2) | appendpipe [ stats max(x) AS y BY k | sort 0 -str(y) ]")
	f.Add("| inputlookup strict=true kv | lookup kv k AS a OUTPUT v | append [ | makeresults ] | rename a AS b")
	s := load(f)
	f.Fuzz(func(_ *testing.T, spl string) { _ = s.Parse(spl) })
}
