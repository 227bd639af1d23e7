package spltest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// printf knows two formats of one number: a code point as its character, and hexadecimal.
func printf(a []value) value {
	format := a[0].text()
	if strings.Count(format, "%") != 1 || !strings.Contains(format, "%c") && !strings.Contains(format, "%04X") {
		refuse("unknown printf format %q", format)
	}
	if a[1].kind != numberKind {
		refuse("printf of %q, which Splunk may take for a string", a[1].items)
	}
	return textValue(fmt.Sprintf(format, a[1].integer()))
}

// mvrange leaves out its end.
func mvrange(a []value) value {
	var out value
	for n := a[0].integer(); n < a[1].integer(); n++ {
		out.items = append(out.items, strconv.Itoa(n))
	}
	return out
}

// timechart has a row for every span of the search's time range, and is empty when nothing was found.
func (j *job) timechart(args *words) stage {
	step, columns := int64(span(args.options("span")["span"]).Seconds()), []string{"_time"}
	var g grouping
	for args.more() {
		a := parseAggregate(args)
		g.aggregates, columns = append(g.aggregates, a), append(columns, a.as)
	}
	return func(t Table) Table {
		out, spans := Table{Columns: slices.Clone(columns)}, map[int64][]Row{}
		for _, r := range t.Rows {
			n := int64(must(seconds(r.Get("_time")))) / step
			spans[n] = append(spans[n], r)
		}
		if len(spans) == 0 {
			return out
		}
		for n := int64(j.instant(j.earliest)) / step; n*step < int64(j.instant(j.latest)); n++ {
			row := g.summarise(spans[n])
			row["_time"] = []string{strconv.FormatInt(n*step, 10)}
			out.Rows = append(out.Rows, row)
		}
		return out
	}
}

// savedSearches is the REST collection, whose field actions names the alert actions that are switched on.
func (s *Splunk) savedSearches(Table) Table {
	var t Table
	for title, saved := range s.confs["savedsearches"] {
		var actions []string
		for _, key := range slices.Sorted(maps.Keys(saved)) {
			if name, ok := strings.CutPrefix(key, "action."); ok && !strings.Contains(name, ".") && saved[key] == "1" {
				actions = append(actions, name)
			}
		}
		t.Rows = append(t.Rows, Row{
			"title": {title}, "actions": {strings.Join(actions, ",")},
			"disabled": {cmp.Or(saved["disabled"], "0")}, "is_scheduled": {cmp.Or(saved["enableSched"], "0")},
		})
	}
	return t
}
