package mcp

import (
	"hash/maphash"
	"math"

	"mcptap/internal/wire"
)

const (
	// maxValue bounds a kept value that is no definition, and the text of an event that is not JSON.
	maxValue = 4 << 10
	maxSpans = 32
	// maxPath is the depth of the deepest object that is read key by key.
	maxPath = 4
)

type scanState uint8

const (
	atStart scanState = iota
	atElement
	afterElement
	atKey
	inKey
	atColon
	atValue
	inString
	inContainer
	inRepeat
	inLiteral
	afterValue
	// The states from here on are those in which a text may end.
	atEnd
	inProse
	inTrailer
	malformed
)

// scanSink receives a scanner's findings.
type scanSink interface {
	message(*message)
	// exceeded reports a limit as soon as it is passed. The message still follows, without its values.
	exceeded(*message)
}

// scanSetup is what all scanners of a decoder share.
type scanSetup struct {
	memory               *wire.Memory
	keys                 *keys
	maxListing, maxDepth int
	// seed keys the digests that never leave memory, so that no sender can aim for a collision.
	seed maphash.Seed
}

// scanner reads the JSON-RPC messages of one text as it arrives, and keeps only the members that mcptap reads.
// It accepts more than any client does, and notes where clients would differ.
type scanner struct {
	*scanSetup
	sink scanSink
	// likely, if set, lends the array of tools that is expected, or returns nil.
	likely func() *repeat

	state scanState
	batch bool
	// ready is set while a complete message waits to see what follows it.
	ready bool

	path  [maxPath]member
	depth int
	seen  memberSet
	key   []byte
	// value is the member whose value is being read, and from is where it starts in msg.kept, or -1.
	value member
	from  int
	skip  skipper
	// matched counts the bytes that have equalled msg.repeat.
	matched int

	msg message
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func (s *scanner) write(p []byte) {
	for len(p) > 0 {
		n, done := 0, false
		switch s.state {
		case inKey:
			p = s.readKey(p)
			continue
		case inRepeat:
			p = s.readRepeat(p)
			continue
		case inString:
			n, done = s.skip.text(p)
		case inContainer:
			n, done = s.skip.container(p)
		case inLiteral:
			n = literalLength(p)
			done = n < len(p)
		case inProse:
			s.keep(p)
			return
		case inTrailer, malformed:
			return
		default:
			if s.state == atKey && p[0] == '"' {
				p = s.startKey(p)
			} else if isSpace(p[0]) || s.token(p[0]) {
				p = p[1:]
			}
			continue
		}
		s.keep(p[:n])
		if p = p[n:]; done {
			s.endValue()
		}
	}
}

// literalLength accepts any run of the bytes in numbers and words, since some clients read NaN and Infinity.
func literalLength(p []byte) int {
	for i, c := range p {
		if letter := c | 0x20; (c < '0' || c > '9') && (letter < 'a' || letter > 'z') && c != '-' && c != '+' && c != '.' {
			return i
		}
	}
	return len(p)
}

// token acts on a byte between values, and reports whether it has consumed it.
func (s *scanner) token(c byte) bool {
	switch state := s.state; {
	case state == atStart || state == atEnd:
		return s.startText(c)
	case c == ':' && state == atColon:
		s.state = atValue
	case c == ',' && state == afterValue:
		s.state = atKey
	case c == '}' && (state == afterValue || state == atKey):
		s.endObject()
	case c == ',' && state == afterElement:
		s.state = atElement
	case c == ']' && (state == afterElement || state == atElement):
		s.state, s.batch = atEnd, false
	case state == atElement:
		s.deliver()
		if s.value = unread; c == '{' {
			s.value = envelope
		}
		return s.startValue(c)
	case state == atValue:
		return s.startValue(c)
	default:
		s.state = malformed
	}
	return true
}

func (s *scanner) startText(c byte) bool {
	trailing := s.state == atEnd
	if trailing {
		s.msg.ambiguity = detailTrailing
		s.deliver()
		s.msg.ambiguity = detailTrailing
	}
	switch {
	case c == '{':
		s.value = envelope
		return s.startValue(c)
	case c == '[':
		s.state, s.batch = atElement, true
	case trailing:
		s.state = inTrailer
	default:
		s.state, s.value, s.from = inProse, unread, 0
		return false
	}
	return true
}

// startKey reads a known key at once where it is whole and spelt as usual.
func (s *scanner) startKey(p []byte) []byte {
	if m, n := s.keys.prefix(s.path[s.depth-1], p); m != unread {
		s.endKey(m, false)
		return p[n:]
	}
	s.state, s.key, s.skip = inKey, append(s.key[:0], p[0]), skipper{}
	return p[1:]
}

func (s *scanner) readKey(p []byte) []byte {
	n, done := s.skip.text(p)
	s.key = append(s.key, p[:min(n, longestKey+1-len(s.key))]...)
	if !done {
		return nil
	}
	s.endKey(s.keys.child(s.path[s.depth-1], s.key))
	return p[n:]
}

func (s *scanner) endKey(m member, folded bool) {
	switch {
	case m == unread:
	case folded:
		s.msg.ambiguity = "a key differs from a known one only in case"
	case s.seen.has(m):
		s.msg.ambiguity = "a key occurs twice"
	}
	s.seen |= 1 << m
	s.msg.present |= 1 << m
	s.state, s.value = atColon, m
}

func (s *scanner) startValue(c byte) bool {
	if first, last := s.value.children(); c == '{' && first != unread {
		s.seen &^= 1<<(last+1) - 1<<first
		s.path[s.depth] = s.value
		s.state, s.depth = atKey, s.depth+1
		return true
	}
	s.skip, s.from = skipper{limit: math.MaxInt}, -1
	if s.value.isKept() {
		s.from = s.msg.kept.Len()
	}
	switch {
	case c == '"':
		s.state = inString
	case c == '{' || c == '[':
		s.state, s.skip.depth = inContainer, 1
		if s.value.isDefinition() {
			s.skip.limit = s.maxDepth - s.depth
		}
		if s.value == tools && c == '[' && s.likely != nil && s.msg.repeat == nil {
			if s.msg.repeat = s.likely(); s.msg.repeat != nil {
				s.state, s.matched = inRepeat, 1
			}
		}
	case literalLength([]byte{c}) == 1:
		s.state = inLiteral
	default:
		s.state = malformed
	}
	s.keep([]byte{c})
	return true
}

func (s *scanner) keep(p []byte) {
	if s.from < 0 || s.msg.excess != "" {
		return
	}
	held := s.msg.kept.Len()
	if !s.value.isDefinition() {
		p = p[:max(0, min(len(p), s.from+maxValue-held))]
	}
	switch {
	case s.skip.tooDeep:
		s.exceed("a definition is nested too deeply")
	case held+len(p) > s.maxListing:
		s.exceed("a listing is too large")
	case !s.msg.kept.Append(s.memory, p):
		s.exceed(detailMemory)
	}
}

func (s *scanner) exceed(detail string) {
	s.msg.excess, s.msg.spans = detail, s.msg.spans[:0]
	s.msg.kept.Reset()
	s.sink.exceeded(&s.msg)
}

func (s *scanner) endValue() {
	repeated := s.state == inRepeat
	if s.state = afterValue; s.depth == 0 {
		s.state = afterElement
	}
	switch {
	case s.from < 0 || s.msg.excess != "":
	case len(s.msg.spans) == maxSpans:
		s.exceed("a message repeats its keys too often")
	default:
		s.msg.spans = append(s.msg.spans, span{s.value, repeated, s.from, s.msg.kept.Len()})
	}
}

func (s *scanner) endObject() {
	s.depth--
	switch s.ready = s.depth == 0; {
	case !s.ready:
		s.state = afterValue
	case s.batch:
		s.state = afterElement
	default:
		s.state = atEnd
	}
}

// deliver hands over the message that is ready, if one is.
func (s *scanner) deliver() {
	if s.ready {
		if s.msg.kept.Dropped() {
			s.exceed(detailMemory)
		}
		s.sink.message(&s.msg)
	}
	s.ready = false
	s.msg.reset()
}

// open reports whether the text so far is unfinished JSON.
func (s *scanner) open() bool { return s.state != atStart && s.state < atEnd }

// broken reports whether the text, if it ended here, would be JSON that cannot be read.
func (s *scanner) broken() bool { return s.open() || s.state == malformed }

// prose returns the start of a text that is not JSON.
func (s *scanner) prose() []byte {
	if s.state != inProse {
		return nil
	}
	return s.msg.kept.Bytes()
}

// end finishes a text, and readies the scanner for the next.
func (s *scanner) end() {
	s.deliver()
	s.state, s.batch, s.depth, s.skip = atStart, false, 0, skipper{}
}
