package mcp

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
)

// These constants treat a 64-bit word as eight byte lanes.
const (
	lanes     = 0x0101010101010101
	evenLanes = 0x0001000100010001
	low7      = 0x7f * lanes
)

// skipper finds the end of a JSON string, object or array, eight bytes at a time, and checks nothing else.
type skipper struct {
	depth int
	// limit is the depth that sets tooDeep.
	limit   int
	tooDeep bool
	// quoted is 1 inside a string, and escaped is 1 after a backslash.
	quoted, escaped uint64
}

// equal returns 1 in each lane of w that holds c.
func equal(w, c uint64) uint64 {
	return ^((w&low7 ^ c*lanes) + low7 | w) >> 7 & lanes
}

// escapedLanes handles runs of backslashes, in which every second one escapes. The addition's carry marks the runs that start in odd lanes.
func escapedLanes(slashes, carry uint64) (escaped, next uint64) {
	slashes &^= carry
	follows := slashes<<8 | carry
	sum, next := bits.Add64(slashes&^evenLanes&^follows, slashes*0xff, 0)
	return (evenLanes ^ sum<<8) & follows, next
}

// container returns how much of p belongs to the object or array, and whether that is its end.
func (k *skipper) container(p []byte) (int, bool) {
	at := 0
	if k.quoted == 1 { // A string that a segment's end cuts is most likely long.
		at, _ = k.text(p)
	}
	for at < len(p) {
		n, long := k.words(p[at:])
		if at += n; long {
			n, _ = k.text(p[at:])
			at += n
			continue
		}
		for end := min(at+8, len(p)); at < end; {
			k.step(p[at])
			if at++; k.depth == 0 {
				return at, true
			}
		}
	}
	return len(p), false
}

// words skips whole words, and stops inside a long string or before a word that may close the value or pass the limit.
func (k *skipper) words(p []byte) (n int, long bool) {
	const longString = 4
	depth, quoted, carry, calm := k.depth, k.quoted, k.escaped, uint64(0)
	for ; n+8 <= len(p); n += 8 {
		w := binary.LittleEndian.Uint64(p[n:])
		quotes, next := equal(w, '"'), uint64(0)
		if slashes := equal(w, '\\'); slashes|carry != 0 {
			var escaped uint64
			escaped, next = escapedLanes(slashes, carry)
			quotes &^= escaped
		}
		// The product counts the quotes up to each lane.
		inside := (quotes + quoted) * lanes
		w |= 0x20 * lanes
		opens, closes := int((equal(w, '{')&^inside)*lanes>>56), int((equal(w, '}')&^inside)*lanes>>56)
		if closes >= depth || depth+opens > k.limit {
			break
		}
		depth, quoted, carry = depth+opens-closes, inside>>56&1, next
		if calm += quoted; quotes != 0 {
			calm = 0
		}
		if long = calm == longString; long {
			n += 8
			break
		}
	}
	k.depth, k.quoted, k.escaped = depth, quoted, carry
	return n, long
}

func (k *skipper) step(c byte) {
	escaped := k.escaped == 1
	k.escaped = 0
	switch {
	case c == '\\' && !escaped:
		k.escaped = 1
	case c == '"' && !escaped:
		k.quoted ^= 1
	case k.quoted == 1:
	case c == '{' || c == '[':
		if k.depth++; k.depth > k.limit {
			k.tooDeep, k.limit = true, math.MaxInt
		}
	case c == '}' || c == ']':
		k.depth--
	}
}

// text returns how much of p belongs to the string, with its closing quote, and whether that is its end.
func (k *skipper) text(p []byte) (int, bool) {
	// A search for each quote pays while they are this far apart.
	const sparse = 128
	for at := 0; ; {
		quote := bytes.IndexByte(p[at:], '"')
		if quote < 0 {
			k.escaped = escapesNext(p, k.escaped)
			return len(p), false
		}
		if at += quote + 1; escapesNext(p[:at-1], k.escaped) == 0 {
			k.quoted, k.escaped = 0, 0
			return at, true
		}
		if quote < sparse && at >= lookBack {
			at += escapedRun(p[at-lookBack:])
		}
	}
}

// escapesNext returns 1 when the byte after p is escaped, given the same for p's first.
func escapesNext(p []byte, first uint64) uint64 {
	run := 0
	for run < len(p) && p[len(p)-1-run] == '\\' {
		run++
	}
	if run < len(p) {
		first = 0
	}
	return (uint64(run) + first) & 1
}

// lookBack is how many bytes before a quote show that it is escaped: one backslash that follows no other.
const lookBack = 2

// escapedRun returns how many bytes after the first lookBack are sure to hold no closing quote.
func escapedRun(p []byte) (n int) {
	const stride = 32
	for ; len(p) >= lookBack+stride; p, n = p[stride:], n+stride {
		if (mayClose(p[0:10])|mayClose(p[8:18])|mayClose(p[16:26])|mayClose(p[24:34]))&^low7 != 0 {
			break
		}
	}
	return n
}

// mayClose sets the high bit of each lane after the first lookBack that may hold a closing quote.
// A borrow can pass "]" off as a backslash, but only in a run that follows a true one, which the last term then shows.
func mayClose(p []byte) uint64 {
	third, second, w := binary.LittleEndian.Uint64(p), binary.LittleEndian.Uint64(p[1:]), binary.LittleEndian.Uint64(p[2:])
	return ((w ^ '"'*lanes) - lanes) &^ w & (^((second ^ '\\'*lanes) - lanes) | second | ((third ^ '\\'*lanes) - lanes))
}
