package spltest

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// lookupTable is a stanza of transforms.conf, over a KV collection or a file of the app.
type lookupTable struct {
	name, collection string
	fields           []string
	maxMatches       int
	rows             func() []Row
}

func (s *Splunk) lookupTable(name string) *lookupTable {
	stanza := s.confs["transforms"][name]
	l := &lookupTable{name: name, collection: stanza["collection"], maxMatches: must(strconv.Atoi(cmp.Or(stanza["max_matches"], "100")))}
	for key := range stanza {
		if !slices.Contains([]string{"external_type", "collection", "fields_list", "filename", "max_matches"}, key) {
			refuse("lookup %s: unknown setting %s", name, key)
		}
	}
	file := s.files["lookups/"+stanza["filename"]]
	switch {
	case stanza["external_type"] == "kvstore" && s.collections[l.collection] != nil:
		l.fields = split(stanza["fields_list"], ",")
		l.rows = func() []Row { return s.Collection(l.collection) }
	case file != nil:
		records := must(csv.NewReader(bytes.NewReader(file)).ReadAll())
		l.fields = records[0]
		l.rows = func() []Row { return csvRows(records) }
	default:
		refuse("no lookup %s", name)
	}
	return l
}

func csvRows(records [][]string) []Row {
	var rows []Row
	for _, record := range records[1:] {
		row := Row{}
		for i, cell := range record {
			if cell != "" {
				row[records[0][i]] = []string{cell}
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func (l *lookupTable) require(field string) {
	if !slices.Contains(l.fields, field) {
		refuse("lookup %s has no field %s", l.name, field)
	}
}

// aliases reads a lookup's fields and the rows' names for them, up to OUTPUT or the end.
func (l *lookupTable) aliases(args *words) (theirs, ours []string) {
	for args.more() && !args.accept("OUTPUT") {
		from, to := args.alias()
		l.require(from)
		theirs, ours = append(theirs, from), append(ours, to)
	}
	if theirs == nil {
		refuse("lookup %s needs fields to match and to OUTPUT", l.name)
	}
	return theirs, ours
}

// lookup matches exact strings, gives several matches as a multivalue, and clears its outputs when there is none.
func (j *job) lookup(args *words) stage {
	args.options("local")
	l := j.lookupTable(args.next())
	keys, ourKeys := l.aliases(args)
	outputs, ourOutputs := l.aliases(args)
	return func(t Table) Table {
		index := map[string][]Row{}
		for _, r := range l.rows() {
			if key, ok := lookupKey(r, keys); ok && len(index[key]) < l.maxMatches {
				index[key] = append(index[key], r)
			}
		}
		return eachRow(func(r Row) {
			key, _ := lookupKey(r, ourKeys)
			for i, output := range outputs {
				var values []string
				for _, match := range index[key] {
					values = append(values, match[output]...)
				}
				r.set(ourOutputs[i], values)
			}
		})(t)
	}
}

func lookupKey(r Row, fields []string) (string, bool) {
	var key strings.Builder
	for _, name := range fields {
		if r[name] == nil {
			return "", false
		}
		key.WriteString(value{items: r[name]}.text() + "\x00")
	}
	return key.String(), true
}

func (j *job) inputlookup(args *words, first bool) stage {
	options := args.options("append", "strict")
	l := j.lookupTable(args.next())
	args.end()
	if !first && options["append"] != "true" {
		refuse("inputlookup must come first, or have append=true")
	}
	return func(t Table) Table {
		rows := l.rows()
		if l.collection != "" {
			rows = rows[:min(len(rows), kvQueryLimit)]
		}
		for _, r := range rows {
			maps.DeleteFunc(r, func(name string, _ []string) bool { return !slices.Contains(l.fields, name) })
			t.Rows = append(t.Rows, r)
		}
		return Table{Rows: t.Rows}
	}
}

// outputlookup replaces whole records by _key, and without append=true the whole collection.
func (j *job) outputlookup(args *words) stage {
	options := args.options("append", "key_field")
	l := j.lookupTable(args.next())
	args.end()
	if l.collection == "" {
		refuse("outputlookup to the file %s", l.name)
	}
	return func(t Table) Table {
		if options["append"] != "true" {
			clear(j.collections[l.collection])
		}
		for _, r := range t.Rows {
			record := Row{}
			for name, values := range r {
				if name[0] != '_' {
					l.require(name)
					record.set(name, slices.DeleteFunc(slices.Clone(values), func(v string) bool { return v == "" }))
				}
			}
			record.set("_key", r[cmp.Or(options["key_field"], "_key")])
			j.save(l.collection, record)
		}
		return t
	}
}

// save insists on a declared type for each field, since Splunk would infer a number from a version or a digest.
func (s *Splunk) save(collection string, record Row) {
	for name, values := range record {
		declared := s.confs["collections"][collection]["field."+name]
		if name != "_key" && declared != "string" && (declared != "number" || !numberLike.MatchString(record.Get(name))) {
			refuse("collection %s: %s=%q is not of its declared type %q", collection, name, values, declared)
		}
	}
	if record["_key"] == nil {
		record["_key"] = []string{fmt.Sprintf("%024x", len(s.collections[collection]))}
	}
	s.collections[collection][record.Get("_key")] = record
}
