package baseline

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// A value past either bound is pinned as opaque text, which keeps the stack and the tables small.
const (
	maxDepth = 1000
	maxSpans = 1 << 20
)

// canonicalizer turns one JSON value into its canonical form, accepting what any client accepts.
//
// It writes each token once, in the order sent, and sorts by relinking spans of that output,
// so that no byte moves again however deeply its object is nested.
type canonicalizer struct {
	kind Kind
	src  string
	pos  int

	out, chained []byte
	spans        []span
	// members holds those of every open object, innermost last, and finally those of the outermost.
	members   []member
	ambiguity string
}

// span is a run of output, the index of the span that follows it in canonical order, and its place in the latest chain.
type span struct{ from, to, next, at int }

// member is an object's member or a set's element: the chain of spans from head to tail, which ends in a comma.
type member struct {
	name       string
	head, tail int
}

// read canonicalises src, and reports whether it is one JSON value within the bounds.
func (c *canonicalizer) read(kind Kind, src string) bool {
	*c = canonicalizer{kind: kind, src: src, out: c.out[:0], chained: c.chained, spans: append(c.spans[:0], span{}), members: c.members[:0]}
	if !c.value("", 0) {
		return false
	}
	c.cut()
	c.peek()
	return c.pos == len(src)
}

// flag keeps the first reason why the value can be read two ways.
func (c *canonicalizer) flag(reason string) {
	c.ambiguity = cmp.Or(c.ambiguity, reason)
}

// value reads a value that stands under key, inside depth objects and arrays.
func (c *canonicalizer) value(key string, depth int) bool {
	switch c.peek() {
	case '"':
		_, ok := c.quoted()
		return ok
	case '{':
		return depth < maxDepth && c.object(key, depth)
	case '[':
		return depth < maxDepth && c.array(key, depth)
	}
	return c.literal()
}

func (c *canonicalizer) object(key string, depth int) bool {
	c.take('{')
	opening, base := len(c.spans)-1, len(c.members)
	for more := c.peek() != '}'; more; more = c.comma() {
		m := member{head: c.cut()}
		name, ok := c.quoted()
		if !ok || !c.take(':') || len(c.spans) > maxSpans {
			return false
		}
		m.name = unquote(name)
		if !c.value(m.name, depth+1) {
			return false
		}
		m.tail = len(c.spans) - 1
		c.members = append(c.members, m)
	}
	closing := c.cut()
	members := c.lastOfEachName(sortMembers(c.members[base:]))
	if depth <= 1 {
		members = c.pinned(members, key, depth)
	}
	c.link(opening, members, closing)
	if depth == 0 {
		base = len(members)
	}
	c.members = c.members[:base]
	return c.take('}')
}

func (c *canonicalizer) array(key string, depth int) bool {
	c.take('[')
	opening, base := len(c.spans)-1, len(c.members)
	set := key == "required" || key == "enum" || key == "type"
	elements := 0
	for more := c.peek() != ']'; more; more = c.comma() {
		elements++
		if set = set && c.peek() == '"'; !set {
			if !c.value("", depth+1) {
				return false
			}
			continue
		}
		at := c.cut()
		name, ok := c.quoted()
		if !ok || len(c.spans) > maxSpans {
			return false
		}
		c.members = append(c.members, member{name: unquote(name), head: at, tail: at})
	}
	if set {
		c.link(opening, sortMembers(c.members[base:]), c.cut())
	} else if elements > 0 {
		c.out = c.out[:len(c.out)-1]
	}
	c.members = c.members[:base]
	return c.take(']')
}

// peek returns the next byte that is not white space, or zero at the end.
func (c *canonicalizer) peek() byte {
	for ; c.pos < len(c.src); c.pos++ {
		if b := c.src[c.pos]; b > ' ' || strings.IndexByte(jsonSpace, b) < 0 {
			return b
		}
	}
	return 0
}

// take copies the next byte if it is b.
func (c *canonicalizer) take(b byte) bool {
	if c.peek() != b {
		return false
	}
	c.pos++
	c.out = append(c.out, b)
	return true
}

// comma ends a member with a comma whether or not one was sent, and reports whether one was.
func (c *canonicalizer) comma() bool {
	c.out = append(c.out, ',')
	if c.peek() != ',' {
		return false
	}
	c.pos++
	return true
}

// cut ends the current span and returns the index of a new one.
func (c *canonicalizer) cut() int {
	next := len(c.spans)
	c.spans[next-1].to, c.spans[next-1].next = len(c.out), next
	c.spans = append(c.spans, span{from: len(c.out)})
	return next
}

// link chains the members between two spans, and drops the last one's comma.
func (c *canonicalizer) link(opening int, members []member, closing int) {
	last := opening
	for _, m := range members {
		c.spans[last].next, last = m.head, m.tail
	}
	c.spans[last].next = closing
	if last != opening {
		c.spans[last].to--
	}
}

// lastOfEachName keeps, of sorted members that share a name, the one sent last, as every official client does.
func (c *canonicalizer) lastOfEachName(members []member) []member {
	kept := members[:0]
	for i, m := range members {
		if i+1 < len(members) && members[i+1].name == m.name {
			c.flag(duplicateKey)
			continue
		}
		kept = append(kept, m)
	}
	return kept
}

// chain returns the text of the spans from head to tail, valid until the next call.
func (c *canonicalizer) chain(head, tail int) []byte {
	text, from, to := c.chained[:0], 0, 0
	for i := head; ; i = c.spans[i].next {
		s := &c.spans[i]
		if s.from != to { // Spans that are still in the order sent are copied together.
			text, from = append(text, c.out[from:to]...), s.from
		}
		if s.at, to = len(text)+s.from-from, s.to; i == tail {
			text = append(text, c.out[from:to]...)
			c.chained = text
			return text
		}
	}
}

// text returns the canonical form of the whole value, as chain does.
func (c *canonicalizer) text() []byte {
	return c.chain(0, len(c.spans)-2)
}

// valueOf returns the value of a member that is in the latest chain, and whose name needs no escapes.
func (c *canonicalizer) valueOf(m member) []byte {
	head, tail := c.spans[m.head], c.spans[m.tail]
	return bytes.TrimSuffix(c.chained[head.at+len(m.name)+len(`"":`):tail.at+tail.to-tail.from], []byte(","))
}

// sortMembers orders members by name and then as they were sent.
func sortMembers(members []member) []member {
	if len(members) > 16 {
		slices.SortFunc(members, func(a, b member) int { return cmp.Or(compareUTF16(a.name, b.name), a.head-b.head) })
		return members
	}
	// Nearly every object is small, and the library's call for each comparison would double the cost.
	for i := 1; i < len(members); i++ {
		m, j := members[i], i
		for ; j > 0 && compareUTF16(members[j-1].name, m.name) > 0; j-- {
			members[j] = members[j-1]
		}
		members[j] = m
	}
	return members
}

// compareUTF16 orders UTF-8 strings by UTF-16 code units, which puts U+E000 to U+FFFF after the higher planes.
func compareUTF16(a, b string) int {
	for i := range min(len(a), len(b)) {
		x, y := a[i], b[i]
		if x == y {
			continue
		}
		if min(x, y) >= 0xEE && (x >= 0xF0) != (y >= 0xF0) {
			x, y = y, x
		}
		return int(x) - int(y)
	}
	return len(a) - len(b)
}
