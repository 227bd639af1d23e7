package spltest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// extractionCutoff is how far automatic extraction reads into an event, by limits.conf.
const extractionCutoff = 5000

var (
	searchTerm   = regexp.MustCompile(`(?s)^([\w.{}]+)(!?=)(.+)$`)
	relativeTime = regexp.MustCompile(`^([-+]\d+)([smhdwy])(?:@([smhd]))?$`)
)

// retrieve is the search command at the start of a pipeline, which returns the newest event first.
func (j *job) retrieve(args string) stage {
	bounds := map[string]string{"earliest": j.earliest, "latest": j.latest, "_index_earliest": "", "_index_latest": ""}
	terms := slices.DeleteFunc(split(args, blanks), func(term string) bool {
		name, bound, _ := strings.Cut(term, "=")
		_, isBound := bounds[name]
		if isBound {
			bounds[name] = bound
		}
		return isBound
	})
	matches := filter(terms)
	inTime := j.within("_time", bounds["earliest"], bounds["latest"])
	inIndexTime := j.within("_indextime", bounds["_index_earliest"], bounds["_index_latest"])
	return func(Table) Table {
		var t Table
		for _, event := range slices.Backward(j.events) {
			indexed := must(seconds(event.Get("_indextime"))) <= float64(j.Now.Unix())
			if indexed && inIndexTime(event) && inTime(event) && matches(event) {
				t.Rows = append(t.Rows, maps.Clone(event))
			}
		}
		slices.SortStableFunc(t.Rows, func(a, b Row) int { return order(b.Get("_time"), a.Get("_time")) })
		return t
	}
}

// within includes the earliest time and excludes the latest.
func (s *Splunk) within(field, earliest, latest string) func(Row) bool {
	from, to := s.instant(cmp.Or(earliest, "0")), s.instant(cmp.Or(latest, "+200y"))
	return func(r Row) bool {
		at := must(seconds(r.Get(field)))
		return from <= at && at < to
	}
}

func (s *Splunk) instant(modifier string) float64 {
	found := relativeTime.FindStringSubmatch(modifier)
	switch {
	case modifier == "now":
		return float64(s.Now.Unix())
	case found == nil:
		return must(seconds(modifier))
	}
	return float64(s.Now.Add(span(found[1] + found[2])).Truncate(span("1" + cmp.Or(found[3], "s"))).Unix())
}

func span(text string) time.Duration {
	const day = 24 * time.Hour
	units := map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": day, "w": 7 * day, "y": 365 * day}
	count := strings.TrimRight(text, "smhdwy")
	unit, known := units[text[len(count):]]
	if !known {
		refuse("not a time span: %q", text)
	}
	return time.Duration(must(strconv.Atoi(count))) * unit
}

func seconds(text string) (float64, error) { return strconv.ParseFloat(text, 64) }

// filter compiles search terms, among which OR binds tighter than the implied AND.
func filter(terms words) func(Row) bool {
	var all [][]func(Row) bool
	for terms.more() {
		alternatives := []func(Row) bool{term(&terms)}
		for terms.peek() == "OR" {
			terms.next()
			alternatives = append(alternatives, term(&terms))
		}
		all = append(all, alternatives)
	}
	return func(r Row) bool {
		for _, alternatives := range all {
			if !slices.ContainsFunc(alternatives, func(matches func(Row) bool) bool { return matches(r) }) {
				return false
			}
		}
		return true
	}
}

// term ignores letter case in values and is false, even for !=, where the field is null.
func term(terms *words) func(Row) bool {
	word := terms.next()
	found := searchTerm.FindStringSubmatch(word)
	switch {
	case word == "NOT":
		matches := term(terms)
		return func(r Row) bool { return !matches(r) }
	case word[0] == '(':
		return filter(split(inside(word, '(', ')'), blanks))
	case found == nil:
		refuse("unknown search term %q", word)
	}
	pattern := must(regexp.Compile("(?is)^" + strings.ReplaceAll(regexp.QuoteMeta(unquote(found[3])), `\*`, ".*") + "$"))
	return func(r Row) bool {
		return slices.ContainsFunc(r[found[1]], func(v string) bool { return pattern.MatchString(v) == (found[2] == "=") })
	}
}

// extract names JSON values as Splunk does, a.b and a{}, and gives up at the cutoff.
func extract(text string, cutoff int) Row {
	row, decoder := Row{}, json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var walk func(path string)
	walk = func(path string) {
		switch t := must(decoder.Token()); t {
		case json.Delim('{'):
			for decoder.More() {
				walk(strings.TrimPrefix(fmt.Sprint(path, ".", must(decoder.Token())), "."))
			}
			must(decoder.Token())
		case json.Delim('['):
			for decoder.More() {
				walk(path + "{}")
			}
			must(decoder.Token())
		default:
			if t == nil {
				t = "null"
			}
			if decoder.InputOffset() <= int64(cutoff) {
				row[path] = append(row[path], fmt.Sprint(t))
			}
		}
	}
	walk("")
	return row
}

// spath reads the whole input only when it is given a path.
func spath(args *words) stage {
	options := args.options("input", "output", "path")
	args.end()
	return eachRow(func(r Row) {
		text := r.Get(cmp.Or(options["input"], "_raw"))
		if path := options["path"]; text != "" && path != "" {
			r.set(cmp.Or(options["output"], path), extract(text, len(text))[path])
		} else if text != "" {
			maps.Copy(r, extract(text, extractionCutoff))
		}
	})
}
