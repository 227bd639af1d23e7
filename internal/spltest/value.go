package spltest

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
)

// kind is what eval knows of a value's type. A field has none: it is a number whenever it looks like one.
type kind int

const (
	untyped kind = iota
	stringKind
	numberKind
	boolKind
)

// value is the result of an expression, and is null when it has no items.
type value struct {
	kind  kind
	items []string
}

var numberLike = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

func textValue(s string) value { return value{stringKind, []string{s}} }

func boolValue(b bool) value { return value{boolKind, []string{strconv.FormatBool(b)}} }

func numberValue(n float64) value {
	if math.IsNaN(n) || math.IsInf(n, 0) {
		return value{}
	}
	return value{numberKind, []string{strconv.FormatFloat(n, 'f', -1, 64)}}
}

func (v value) null() bool { return len(v.items) == 0 }

func (v value) isTrue() bool {
	if !v.null() && v.kind != boolKind {
		refuse("%q is not a Boolean", v.items)
	}
	return !v.null() && v.items[0] == "true"
}

// text returns the one item of a value that is not null.
func (v value) text() string {
	if len(v.items) != 1 || v.kind == boolKind {
		refuse("%q stands where one string or number must", v.items)
	}
	return v.items[0]
}

func (v value) number() (float64, bool) {
	if v.null() || v.kind == stringKind {
		return 0, false
	}
	return parseNumber(v.text())
}

func (v value) integer() int {
	n, ok := v.number()
	if !ok || n != math.Trunc(n) {
		refuse("%q is not an integer", v.items)
	}
	return int(n)
}

func parseNumber(s string) (float64, bool) {
	if s == "" || s[0] > '9' || !numberLike.MatchString(s) {
		return 0, false
	}
	// Out of range is an infinity, which is how two long digests come to be equal.
	n, _ := strconv.ParseFloat(s, 64)
	return n, true
}

// order compares as min, max and sort do: numbers by size, and before strings.
func order(a, b string) int {
	x, aIsNumber := parseNumber(a)
	y, bIsNumber := parseNumber(b)
	switch {
	case aIsNumber && bIsNumber:
		return cmp.Compare(x, y)
	case aIsNumber:
		return -1
	case bIsNumber:
		return 1
	}
	return cmp.Compare(a, b)
}

// compare is null when either side is.
func compare(operator string, a, b value) value {
	if a.null() || b.null() {
		return value{}
	}
	c := cmp.Compare(a.text(), b.text())
	x, aIsNumber := a.number()
	y, bIsNumber := b.number()
	if aIsNumber && bIsNumber {
		c = cmp.Compare(x, y)
	} else if a.kind == numberKind || b.kind == numberKind {
		refuse("comparing a number with a string: %q %s %q", a.items, operator, b.items)
	}
	switch operator {
	case "!=":
		return boolValue(c != 0)
	case "<":
		return boolValue(c < 0)
	case "<=":
		return boolValue(c <= 0)
	case ">":
		return boolValue(c > 0)
	case ">=":
		return boolValue(c >= 0)
	}
	return boolValue(c == 0)
}

func calculate(operator string, a, b value) value {
	if a.null() || b.null() {
		return value{}
	}
	if operator == "." {
		return textValue(a.text() + b.text())
	}
	x, aIsNumber := a.number()
	y, bIsNumber := b.number()
	if !aIsNumber || !bIsNumber {
		refuse("arithmetic on a string: %q %s %q", a.items, operator, b.items)
	}
	switch operator {
	case "+":
		return numberValue(x + y)
	case "-":
		return numberValue(x - y)
	case "*":
		return numberValue(x * y)
	}
	return numberValue(x / y)
}
