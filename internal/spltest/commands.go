package spltest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Splunk cuts results short at these sizes without an error.
const (
	sortLimit      = 10000
	subsearchLimit = 50000
	kvQueryLimit   = 50000
)

// job compiles one search, whose time range may be empty.
type job struct {
	*Splunk
	earliest, latest string
}

// stage is a compiled command, which may change the rows that it is given.
type stage func(Table) Table

// search compiles a pipeline that starts with a pipe and a generating command, or else with search terms.
func (j *job) search(spl string) stage {
	if !strings.HasPrefix(strings.TrimSpace(spl), "|") {
		spl = "search " + strings.TrimPrefix(strings.TrimSpace(spl), "search ")
	}
	return j.pipeline(spl, j.generator)
}

func (j *job) pipeline(spl string, head func(name, args string) stage) stage {
	var stages []stage
	for _, command := range split(spl, "|") {
		name := strings.Fields(command)[0]
		stages, head = append(stages, head(name, command[len(name):])), j.command
	}
	return func(t Table) Table {
		for _, run := range stages {
			t = run(t)
		}
		return t
	}
}

func (j *job) generator(name, args string) stage {
	switch name {
	case "search":
		return j.retrieve(args)
	case "inputlookup":
		return j.inputlookup(wordsOf(args), true)
	case "makeresults":
		return j.makeresults(wordsOf(args))
	case "rest":
		return j.rest(wordsOf(args))
	}
	refuse("%q is no known generating command", name)
	return nil
}

func (j *job) command(name, args string) stage {
	switch name {
	case "search":
		return keep(filter(split(args, blanks)))
	case "where":
		condition := j.expression(args)
		return keep(func(r Row) bool { return condition(r).isTrue() })
	case "eval":
		return j.eval(args)
	case "stats", "eventstats", "streamstats":
		return statistics(name, wordsOf(args))
	case "timechart":
		return j.timechart(wordsOf(args))
	case "lookup":
		return j.lookup(wordsOf(args))
	case "inputlookup":
		return j.inputlookup(wordsOf(args), false)
	case "outputlookup":
		return j.outputlookup(wordsOf(args))
	case "append":
		return j.append(args)
	case "appendpipe":
		return j.appendpipe(wordsOf(args))
	case "spath":
		return spath(wordsOf(args))
	case "table", "fields":
		return project(name, wordsOf(args))
	case "rename":
		return rename(wordsOf(args))
	case "sort":
		return sortRows(wordsOf(args))
	case "head":
		n := must(strconv.Atoi(strings.TrimSpace(args)))
		return func(t Table) Table { return Table{t.Columns, t.Rows[:min(n, len(t.Rows))]} }
	case "mvexpand":
		return mvexpand(wordsOf(args))
	}
	refuse("unknown command %q", name)
	return nil
}

func eachRow(change func(Row)) stage {
	return func(t Table) Table {
		for _, r := range t.Rows {
			change(r)
		}
		return Table{Rows: t.Rows}
	}
}

func keep(wanted func(Row) bool) stage {
	return func(t Table) Table {
		return Table{t.Columns, slices.DeleteFunc(t.Rows, func(r Row) bool { return !wanted(r) })}
	}
}

func (j *job) eval(args string) stage {
	var names []string
	var exprs []expr
	for _, assignment := range split(args, ",") {
		name, text, _ := strings.Cut(assignment, "=")
		names, exprs = append(names, field(strings.TrimSpace(name))), append(exprs, j.expression(text))
	}
	return eachRow(func(r Row) {
		for i, e := range exprs {
			v := e(r)
			if v.kind == boolKind {
				refuse("eval cannot assign a Boolean to %s", names[i])
			}
			r.set(names[i], v.items)
		}
	})
}

func (j *job) append(args string) stage {
	subsearch := j.pipeline(inside(strings.TrimSpace(args), '[', ']'), j.generator)
	return func(t Table) Table {
		rows := subsearch(Table{}).Rows
		return Table{Rows: append(t.Rows, rows[:min(len(rows), subsearchLimit)]...)}
	}
}

func (j *job) appendpipe(args *words) stage {
	args.options("run_in_preview")
	subpipeline := j.pipeline(inside(args.next(), '[', ']'), j.command)
	args.end()
	return func(t Table) Table {
		copies := make([]Row, len(t.Rows))
		for i, r := range t.Rows {
			copies[i] = maps.Clone(r)
		}
		return Table{Rows: append(t.Rows, subpipeline(Table{Rows: copies}).Rows...)}
	}
}

func (j *job) makeresults(args *words) stage {
	count := must(strconv.Atoi(cmp.Or(args.options("count")["count"], "1")))
	args.end()
	return func(t Table) Table {
		for range count {
			t.Rows = append(t.Rows, Row{"_time": {strconv.FormatInt(j.Now.Unix(), 10)}})
		}
		return t
	}
}

func (j *job) rest(args *words) stage {
	endpoint := args.next()
	args.options("splunk_server")
	args.end()
	if endpoint == "/servicesNS/-/mcptap/saved/searches" {
		return j.savedSearches
	}
	if endpoint != "/services/authentication/current-context" {
		refuse("unknown endpoint %q", endpoint)
	}
	return func(Table) Table { return Table{Rows: []Row{{"username": {j.User}}}} }
}

// project is table, or fields, which also keeps the internal fields.
func project(command string, args *words) stage {
	remove := command == "fields" && args.accept("-")
	names := args.fields()
	return func(t Table) Table {
		for _, r := range t.Rows {
			maps.DeleteFunc(r, func(name string, _ []string) bool {
				if slices.Contains(names, name) {
					return remove
				}
				return !remove && (command == "table" || name[0] != '_')
			})
		}
		if remove {
			return Table{slices.DeleteFunc(t.Columns, func(name string) bool { return slices.Contains(names, name) }), t.Rows}
		}
		return Table{slices.Clone(names), t.Rows}
	}
}

// rename clears the new name where the old one is null.
func rename(args *words) stage {
	var pairs [][2]string
	for args.more() {
		from, to := args.alias()
		if from == to {
			refuse("rename %s lacks AS", from)
		}
		pairs = append(pairs, [2]string{from, to})
	}
	return func(t Table) Table {
		for _, pair := range pairs {
			for _, r := range t.Rows {
				r.set(pair[1], r[pair[0]])
				delete(r, pair[0])
			}
			if i := slices.Index(t.Columns, pair[0]); i >= 0 {
				t.Columns[i] = pair[1]
			}
		}
		return t
	}
}

func sortRows(args *words) stage {
	limit := sortLimit
	if n, err := strconv.Atoi(args.peek()); err == nil {
		limit = cmp.Or(n, many)
		args.next()
	}
	var keys []func(a, b Row) int
	for args.more() {
		keys = append(keys, sortKey(args.next()))
	}
	return func(t Table) Table {
		slices.SortStableFunc(t.Rows, func(a, b Row) int {
			for _, key := range keys {
				if c := key(a, b); c != 0 {
					return c
				}
			}
			return 0
		})
		return Table{t.Columns, t.Rows[:min(limit, len(t.Rows))]}
	}
}

// sortKey puts nulls last in either direction.
func sortKey(word string) func(a, b Row) int {
	word, descending := strings.CutPrefix(strings.TrimPrefix(word, "+"), "-")
	by := order
	if strings.HasPrefix(word, "str(") {
		word, by = inside(word[len("str"):], '(', ')'), strings.Compare
	}
	name := field(word)
	return func(a, b Row) int {
		switch {
		case a[name] == nil || b[name] == nil:
			return len(b[name]) - len(a[name])
		case descending:
			return by(b.Get(name), a.Get(name))
		}
		return by(a.Get(name), b.Get(name))
	}
}

func mvexpand(args *words) stage {
	name := args.field()
	args.end()
	return func(t Table) Table {
		var rows []Row
		for _, r := range t.Rows {
			if r[name] == nil {
				rows = append(rows, r)
			}
			for _, item := range r[name] {
				rows = append(rows, maps.Clone(r))
				rows[len(rows)-1][name] = []string{item}
			}
		}
		return Table{t.Columns, rows}
	}
}
