package spltest

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// listLimit is the most values that list() returns.
const listLimit = 100

type aggregate struct {
	field, as string
	// reduce takes the rows of a group that have the field, and their values.
	reduce func(rows []Row, values []string) []string
}

type grouping struct {
	aggregates []aggregate
	by         []string
}

func statistics(command string, args *words) stage {
	current := true
	if command == "streamstats" {
		current = args.options("current")["current"] != "false"
	}
	var g grouping
	for args.more() && !strings.EqualFold(args.peek(), "BY") {
		g.aggregates = append(g.aggregates, parseAggregate(args))
	}
	if args.accept("BY") {
		g.by = args.fields()
	}
	for i, a := range g.aggregates {
		if slices.Contains(g.by, a.as) || slices.ContainsFunc(g.aggregates[:i], func(b aggregate) bool { return a.as == b.as }) {
			refuse("%s names two columns %s", command, a.as)
		}
	}
	switch command {
	case "eventstats":
		return g.eventstats
	case "streamstats":
		return func(t Table) Table { return g.streamstats(t, current) }
	}
	return g.stats
}

func parseAggregate(args *words) aggregate {
	word := args.next()
	name, _, hasField := strings.Cut(word, "(")
	a := aggregate{as: word, reduce: reducers()[name]}
	if a.reduce == nil || !hasField && name != "count" {
		refuse("unknown aggregate %q", word)
	}
	if hasField {
		a.field = field(inside(word[len(name):], '(', ')'))
	}
	if args.accept("AS") {
		a.as = args.field()
	}
	return a
}

func reducers() map[string]func([]Row, []string) []string {
	distinct := func(v []string) []string { return slices.Compact(slices.Sorted(slices.Values(v))) }
	return map[string]func([]Row, []string) []string{
		"count":  func(_ []Row, v []string) []string { return numberValue(float64(len(v))).items },
		"dc":     func(_ []Row, v []string) []string { return numberValue(float64(len(distinct(v)))).items },
		"values": func(_ []Row, v []string) []string { return distinct(v) },
		"list":   func(_ []Row, v []string) []string { return v[:min(len(v), listLimit)] },
		"first":  func(_ []Row, v []string) []string { return v[:min(len(v), 1)] },
		"last":   func(_ []Row, v []string) []string { return v[max(len(v)-1, 0):] },
		"min":    func(_ []Row, v []string) []string { return extreme(v, -1) },
		"max":    func(_ []Row, v []string) []string { return extreme(v, 1) },
		"sum":    sum,
		"latest": latest,
	}
}

func sum(_ []Row, values []string) []string {
	if len(values) == 0 {
		return nil
	}
	total := numberValue(0)
	for _, v := range values {
		total = calculate("+", total, value{items: []string{v}})
	}
	return total.items
}

func latest(rows []Row, values []string) []string {
	if len(rows) == 0 {
		return nil
	}
	best := 0
	for i, r := range rows {
		if r["_time"] == nil {
			refuse("latest() of a row without _time")
		}
		if order(r.Get("_time"), rows[best].Get("_time")) > 0 {
			best = i
		}
	}
	return values[best : best+1]
}

// summarise passes over empty strings, which do not survive between Splunk's commands.
func (g grouping) summarise(rows []Row) Row {
	summary := Row{}
	for _, a := range g.aggregates {
		var holders []Row
		var values []string
		for _, r := range rows {
			if a.field == "" {
				values = append(values, "row")
			}
			for _, v := range r[a.field] {
				if v != "" {
					holders, values = append(holders, r), append(values, v)
				}
			}
		}
		summary.set(a.as, slices.Clip(a.reduce(holders, values)))
	}
	return summary
}

// groups leaves out a row with a null key, and puts a row with a multivalue key in a group for each value.
func (g grouping) groups(rows []Row) map[string][]Row {
	groups := map[string][]Row{}
	for _, r := range rows {
		keys := []string{""}
		for _, name := range g.by {
			var longer []string
			for _, v := range r[name] {
				if v == "" {
					refuse("grouping by %s, which is the empty string", name)
				}
				for _, key := range keys {
					longer = append(longer, key+v+"\x00\x00")
				}
			}
			keys = longer
		}
		for _, key := range keys {
			groups[key] = append(groups[key], r)
		}
	}
	return groups
}

func (g grouping) stats(t Table) Table {
	out, groups := Table{Columns: slices.Clone(g.by)}, g.groups(t.Rows)
	for _, a := range g.aggregates {
		out.Columns = append(out.Columns, a.as)
	}
	if len(groups) == 0 && len(g.by) == 0 && len(g.summarise(nil)) > 0 {
		groups[""] = nil
	}
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		row := g.summarise(groups[key])
		for i, v := range strings.Split(key, "\x00\x00")[:len(g.by)] {
			row[g.by[i]] = []string{v}
		}
		out.Rows = append(out.Rows, row)
	}
	return out
}

func (g grouping) eventstats(t Table) Table {
	for _, rows := range g.groups(t.Rows) {
		summary := g.summarise(rows)
		for _, r := range rows {
			maps.Copy(r, summary)
		}
	}
	return Table{Rows: t.Rows}
}

func (g grouping) streamstats(t Table, current bool) Table {
	for _, rows := range g.groups(t.Rows) {
		// Going backwards, each summary reads only rows that are yet to be changed.
		for i, r := range slices.Backward(rows) {
			if current {
				i++
			}
			maps.Copy(r, g.summarise(rows[:i]))
		}
	}
	return Table{Rows: t.Rows}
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
