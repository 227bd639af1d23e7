package spltest

import (
	"crypto/sha256"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const many = math.MaxInt

// function is an eval function with the least and the most arguments that it takes.
type function struct {
	least, most int
	call        func(args []value) value
}

func (s *Splunk) function(name string, args []expr) expr {
	if name == "if" && len(args) == 3 {
		return choice([]expr{args[0], args[1], constant(boolValue(true)), args[2]})
	}
	if name == "case" && len(args) > 0 && len(args)%2 == 0 {
		return choice(args)
	}
	f, known := s.nullAwareFunctions()[name]
	if !known {
		f, known = plainFunctions()[name]
		call := f.call
		f.call = func(args []value) value {
			if slices.ContainsFunc(args, value.null) {
				return value{}
			}
			return call(args)
		}
	}
	if !known || len(args) < f.least || len(args) > f.most {
		refuse("no function %s of %d arguments", name, len(args))
	}
	return func(r Row) value {
		values := make([]value, len(args))
		for i, arg := range args {
			values[i] = arg(r)
		}
		return f.call(values)
	}
}

func choice(pairs []expr) expr {
	return func(r Row) value {
		for i := 0; i < len(pairs); i += 2 {
			if pairs[i](r).isTrue() {
				return pairs[i+1](r)
			}
		}
		return value{}
	}
}

func (s *Splunk) nullAwareFunctions() map[string]function {
	return map[string]function{
		"true":      {0, 0, func([]value) value { return boolValue(true) }},
		"false":     {0, 0, func([]value) value { return boolValue(false) }},
		"null":      {0, 0, func([]value) value { return value{} }},
		"now":       {0, 0, func([]value) value { return numberValue(float64(s.Now.Unix())) }},
		"time":      {0, 0, func([]value) value { return numberValue(float64(s.Now.UnixMicro()) / 1e6) }},
		"isnull":    {1, 1, func(a []value) value { return boolValue(a[0].null()) }},
		"isnotnull": {1, 1, func(a []value) value { return boolValue(!a[0].null()) }},
		"mvappend":  {1, many, func(a []value) value { return value{items: items(a)} }},
		"min":       {1, many, func(a []value) value { return value{items: extreme(items(a), -1)} }},
		"max":       {1, many, func(a []value) value { return value{items: extreme(items(a), 1)} }},
		"coalesce": {1, many, func(a []value) value {
			return a[max(0, slices.IndexFunc(a, func(v value) bool { return !v.null() }))]
		}},
	}
}

// plainFunctions are null when an argument is.
func plainFunctions() map[string]function {
	patterns := map[string]*regexp.Regexp{}
	compile := func(pattern string) *regexp.Regexp {
		if patterns[pattern] == nil {
			patterns[pattern] = must(regexp.Compile(pattern))
		}
		return patterns[pattern]
	}
	return map[string]function{
		"len":       {1, 1, func(a []value) value { return numberValue(float64(utf8.RuneCountInString(a[0].text()))) }},
		"lower":     onText(strings.ToLower),
		"upper":     onText(strings.ToUpper),
		"trim":      onText(func(s string) string { return strings.Trim(s, " \t") }),
		"tostring":  onText(func(s string) string { return s }),
		"sha256":    onText(func(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) }),
		"urldecode": onText(func(s string) string { return must(url.PathUnescape(s)) }),
		"substr":    {2, 3, substr},
		"split":     {2, 2, func(a []value) value { return value{items: strings.Split(a[0].text(), a[1].text())} }},
		"match":     {2, 2, func(a []value) value { return boolValue(compile(a[1].text()).MatchString(a[0].text())) }},
		"like": {2, 2, func(a []value) value {
			pattern := strings.NewReplacer("%", ".*", "_", ".").Replace(regexp.QuoteMeta(a[1].text()))
			return boolValue(compile("^" + pattern + "$").MatchString(a[0].text()))
		}},
		"replace": {3, 3, func(a []value) value {
			with := compile(`\\(\d)`).ReplaceAllString(strings.ReplaceAll(a[2].text(), "$", "$$"), "$${$1}")
			return textValue(compile(a[1].text()).ReplaceAllString(a[0].text(), with))
		}},
		"in": {2, many, func(a []value) value {
			return boolValue(slices.ContainsFunc(a[1:], func(v value) bool { return compare("=", a[0], v).isTrue() }))
		}},
		"tonumber": onNumber(func(n float64) float64 { return n }),
		"floor":    onNumber(math.Floor),
		"round":    onNumber(math.Round),
		"mvcount":  {1, 1, func(a []value) value { return numberValue(float64(len(a[0].items))) }},
		"mvjoin":   {2, 2, func(a []value) value { return textValue(strings.Join(a[0].items, a[1].text())) }},
		"mvsort":   {1, 1, func(a []value) value { return value{items: slices.Sorted(slices.Values(a[0].items))} }},
		"mvrange":  {2, 2, mvrange},
		"printf":   {2, 2, printf},
		"mvdedup":  {1, 1, mvdedup},
		"mvindex":  {2, 3, mvindex},
		"mvfind": {2, 2, func(a []value) value {
			if i := slices.IndexFunc(a[0].items, compile(a[1].text()).MatchString); i >= 0 {
				return numberValue(float64(i))
			}
			return value{}
		}},
		"strftime": {2, 2, func(a []value) value {
			at := time.UnixMicro(int64(math.Round(must(seconds(a[0].text())) * 1e6))).UTC()
			if a[1].text() == "%6N" {
				return textValue(fmt.Sprintf("%06d", at.Nanosecond()/1000))
			}
			return textValue(at.Format(layout(a[1].text())))
		}},
		"strptime": {2, 2, func(a []value) value {
			if at, err := time.Parse(layout(a[1].text()), a[0].text()); err == nil {
				return numberValue(float64(at.Unix()))
			}
			return value{}
		}},
	}
}

func onText(f func(string) string) function {
	return function{1, 1, func(a []value) value { return textValue(f(a[0].text())) }}
}

func onNumber(f func(float64) float64) function {
	return function{1, 1, func(a []value) value {
		if n, ok := parseNumber(a[0].text()); ok {
			return numberValue(f(n))
		}
		return value{}
	}}
}

func items(values []value) []string {
	var all []string
	for _, v := range values {
		all = append(all, v.items...)
	}
	return all
}

// extreme returns the greatest item for a sign of 1 and the least for -1.
func extreme(items []string, sign int) []string {
	if len(items) == 0 {
		return nil
	}
	return []string{slices.MaxFunc(items, func(a, b string) int { return sign * order(a, b) })}
}

// substr counts characters from 1, or from the end when negative.
func substr(a []value) value {
	runes, start := []rune(a[0].text()), a[1].integer()
	if start == 0 || -start > len(runes) {
		refuse("substr of %q from %d", string(runes), start)
	}
	if start < 0 {
		start += len(runes) + 1
	}
	runes = runes[min(start-1, len(runes)):]
	if len(a) == 3 {
		runes = runes[:min(max(a[2].integer(), 0), len(runes))]
	}
	return textValue(string(runes))
}

// mvindex is null when either end is out of range.
func mvindex(a []value) value {
	n := len(a[0].items)
	start, end := a[1].integer(), a[len(a)-1].integer()
	if start < 0 {
		start += n
	}
	if end < 0 {
		end += n
	}
	if start < 0 || start > end || end >= n {
		return value{}
	}
	return value{items: a[0].items[start : end+1 : end+1]}
}

func mvdedup(a []value) value {
	var out value
	for _, item := range a[0].items {
		if !slices.Contains(out.items, item) {
			out.items = append(out.items, item)
		}
	}
	return out
}

func layout(format string) string {
	l := strings.NewReplacer("%Y", "2006", "%m", "01", "%d", "02", "%H", "15", "%M", "04", "%S", "05",
		"%F", "2006-01-02", "%T", "15:04:05", "%Z", "MST", "%z", "-0700").Replace(format)
	if strings.Contains(l, "%") {
		refuse("unknown time format %q", format)
	}
	return l
}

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
