package diff

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Whatever lies beneath a path this long is reported at that path, so that long keys cannot multiply.
const maxPathBytes = 400

var (
	bareKey     = regexp.MustCompile(`^(\$?[\w-]+)$`)
	patternStep = regexp.MustCompile(`^(?:\.([\w$*-]+)|\.?\[(\d{1,9}|\*|"(?:[^"\\]|\\.)*")\])`)
)

// step is an array's index or, where that is negative, an object's key.
type step struct {
	key   string
	index int
}

// path is a place in a definition. The root is nil.
type path struct {
	parent *path
	step
	text string
}

func (p *path) then(s step) *path {
	next := &path{parent: p, step: s}
	if p != nil {
		next.text = p.text
	}
	switch {
	case s.index >= 0:
		next.text += "[" + strconv.Itoa(s.index) + "]"
	case !bareKey.MatchString(s.key):
		next.text += "[" + strconv.QuoteToASCII(s.key) + "]"
	case p == nil:
		next.text = s.key
	default:
		next.text += "." + s.key
	}
	return next
}

func (p *path) long() bool {
	return p != nil && len(p.text) > maxPathBytes
}

// String returns the path in printable ASCII, such as icons[0].src or _meta["a.b/c"], and $ for the root.
func (p *path) String() string {
	if p == nil {
		return "$"
	}
	return p.text
}

// Matcher knows the paths whose changes an operator expects. A nil Matcher knows none.
type Matcher struct {
	patterns [][]selector
}

// selector accepts one step of a path. Nil accepts any number of steps.
type selector func(step) bool

// NewMatcher compiles patterns, which are written as Paths writes paths, with or without a leading "$.".
// In them * is any part of one key, [*] is any index, and ** is any number of steps.
func NewMatcher(patterns []string) (*Matcher, error) {
	m := &Matcher{}
	for _, pattern := range patterns {
		selectors, err := parsePattern(pattern)
		if err != nil {
			return nil, fmt.Errorf(`path %q: %w (paths look like inputSchema.properties.*.default, icons[*].src or _meta["a.b/c"])`, pattern, err)
		}
		m.patterns = append(m.patterns, selectors)
	}
	return m, nil
}

func parsePattern(pattern string) ([]selector, error) {
	rest := "." + pattern
	if pattern == "$" || strings.HasPrefix(pattern, "$.") || strings.HasPrefix(pattern, "$[") {
		rest = pattern[1:]
	}
	var selectors []selector
	for rest != "" {
		found := patternStep.FindStringSubmatch(rest)
		if found == nil {
			return nil, fmt.Errorf("no key or index at %q", strings.TrimPrefix(rest, "."))
		}
		s, err := newSelector(found[1], found[2])
		if err != nil {
			return nil, err
		}
		selectors, rest = append(selectors, s), rest[len(found[0]):]
	}
	return selectors, nil
}

// newSelector takes a key that may hold wildcards, or else what stood between brackets.
func newSelector(glob, bracketed string) (selector, error) {
	switch {
	case glob == "**":
		return nil, nil
	case glob == "*":
		return func(step) bool { return true }, nil
	case glob != "":
		key := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(glob), `\*`, ".*") + `$`)
		return func(s step) bool { return s.index < 0 && key.MatchString(s.key) }, nil
	case bracketed == "*":
		return func(s step) bool { return s.index >= 0 }, nil
	}
	if index, err := strconv.Atoi(bracketed); err == nil {
		return func(s step) bool { return s.index == index }, nil
	}
	key, err := strconv.Unquote(bracketed)
	if err != nil {
		return nil, fmt.Errorf("bad escape in %s", bracketed)
	}
	return func(s step) bool { return s.index < 0 && s.key == key }, nil
}

// Covers reports whether two canonical texts differ, and only at or beneath the matcher's paths.
func (m *Matcher) Covers(before, after string) bool {
	if m == nil || len(m.patterns) == 0 {
		return false
	}
	differences := compare(before, after, false)
	for _, d := range differences {
		var route []step
		for p := d.at; p != nil; p = p.parent {
			route = append(route, p.step)
		}
		slices.Reverse(route)
		if !slices.ContainsFunc(m.patterns, func(pattern []selector) bool { return leadsTo(pattern, route) }) {
			return false
		}
	}
	return len(differences) > 0
}

// leadsTo reports whether the pattern matches the route or a start of it.
func leadsTo(pattern []selector, route []step) bool {
	switch {
	case len(pattern) == 0:
		return true
	case pattern[0] == nil:
		return leadsTo(pattern[1:], route) || len(route) > 0 && leadsTo(pattern, route[1:])
	}
	return len(route) > 0 && pattern[0](route[0]) && leadsTo(pattern[1:], route[1:])
}
