// Package diff compares the canonical texts of two definitions, and shows the result safely.
package diff

import (
	"iter"
	"maps"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
)

// A comparison that finds more differences than this reports whole top-level fields instead.
const maxChanges = 5000

// Change is one place where two definitions differ.
type Change struct {
	Path string
	// Before and After are a string's own text between quotes, compact JSON for any other value, and empty
	// where there was none. They are text from the wire: show them through Words or Visible.
	Before, After string
}

// Paths returns where two canonical texts differ, in order. A part that was added or removed is one path.
func Paths(before, after string) []string {
	var paths []string
	for _, d := range compare(before, after, false) {
		paths = append(paths, d.at.String())
	}
	return paths
}

// Changes returns every value that differs between two canonical texts, either of which may be empty.
func Changes(before, after string) []Change {
	var changes []Change
	for _, d := range compare(before, after, true) {
		changes = append(changes, Change{Path: d.at.String(), Before: display(d.before), After: display(d.after)})
	}
	return changes
}

// Strings yields the path and the text of every key and every string in a canonical text.
func Strings(text string) iter.Seq2[string, string] {
	return func(yield func(path, text string) bool) {
		eachString(nil, decode(text), yield)
	}
}

func eachString(at *path, value any, yield func(path, text string) bool) bool {
	if text, ok := value.(string); ok {
		return yield(at.String(), text)
	}
	for _, s := range steps(value, nil) {
		next := at
		if !at.long() {
			next = at.then(s)
		}
		if s.index < 0 && !yield(next.String(), s.key) || !eachString(next, child(value, s), yield) {
			return false
		}
	}
	return true
}

// absent stands for a value that one side lacks.
type absent struct{}

type difference struct {
	at            *path
	before, after any
}

type comparison struct {
	// expand lists the values within an added or removed part, and shallow stops at the top-level fields.
	expand, shallow bool
	found           []difference
}

func compare(before, after string, expand bool) []difference {
	a, b := decode(before), decode(after)
	c := comparison{expand: expand}
	if c.walk(nil, a, b); c.full() {
		c = comparison{shallow: true}
		c.walk(nil, a, b)
	}
	return c.found
}

func (c *comparison) full() bool {
	return !c.shallow && len(c.found) > maxChanges
}

func (c *comparison) walk(at *path, a, b any) {
	var below []step
	oneSided := a == absent{} || b == absent{}
	alike := reflect.TypeOf(a) == reflect.TypeOf(b) || oneSided && (c.expand || at == nil)
	if alike && (structured(a) || structured(b)) && (at == nil || !c.shallow && !at.long()) {
		below = steps(a, b)
	}
	if len(below) == 0 && !reflect.DeepEqual(a, b) {
		c.found = append(c.found, difference{at, a, b})
	}
	for _, s := range below {
		if c.full() {
			return
		}
		c.walk(at.then(s), child(a, s), child(b, s))
	}
}

// structured reports whether a value is compared part by part. A list of scalars reads better whole,
// since one insertion moves every later element.
func structured(value any) bool {
	if list, ok := value.([]any); ok {
		return slices.ContainsFunc(list, isObject)
	}
	return isObject(value)
}

func isObject(value any) bool {
	_, ok := value.(map[string]any)
	return ok
}

// steps returns the keys or indexes that either value has, in order.
func steps(a, b any) []step {
	var keys []string
	length := 0
	for _, value := range []any{a, b} {
		switch value := value.(type) {
		case map[string]any:
			keys = slices.AppendSeq(keys, maps.Keys(value))
		case []any:
			length = max(length, len(value))
		}
	}
	slices.Sort(keys)
	var all []step
	for _, key := range slices.Compact(keys) {
		all = append(all, step{key: key, index: -1})
	}
	for i := range length {
		all = append(all, step{index: i})
	}
	return all
}

func child(value any, s step) any {
	switch value := value.(type) {
	case map[string]any:
		if member, ok := value[s.key]; ok {
			return member
		}
	case []any:
		if s.index < len(value) {
			return value[s.index]
		}
	}
	return absent{}
}

// decode reads a canonical text. Anything else is taken as one string, so that it still differs visibly.
func decode(text string) any {
	if text == "" {
		return absent{}
	}
	var value any
	if json.Unmarshal([]byte(text), &value) != nil {
		return text
	}
	return value
}

func display(value any) string {
	switch value := value.(type) {
	case absent:
		return ""
	case string:
		return `"` + value + `"`
	}
	text, _ := json.Marshal(value, json.Deterministic(true)) // What was decoded can be encoded.
	return string(text)
}
