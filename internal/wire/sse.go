package wire

import "bytes"

// maxEventField is how much of an event's name and id is kept.
const maxEventField = 256

// Event describes the server-sent event that is being read.
type Event struct {
	Name, ID []byte
	// Unterminated is set when the stream ended before the event did.
	Unterminated bool
}

type sseField uint8

const (
	inName sseField = iota
	inData
	inEvent
	inID
	inOther
)

// sse splits an event stream as the HTML standard does, and passes data on as it arrives.
type sse struct {
	event Event
	field sseField
	name  [len("event")]byte
	named int
	// afterColon and afterCR are set when the next byte may be a space or a line feed to drop.
	afterColon, afterCR bool
	hasData             bool
	// seen is set by the first line that only an event stream has.
	seen bool
}

func (s *sse) write(p []byte, sink Sink) {
	// The line feed is searched for once, however many lines end in a carriage return before it.
	feed := -1
	for at := 0; at < len(p); {
		if s.afterCR && p[at] == '\n' {
			s.afterCR, at = false, at+1
			continue
		}
		if feed < at {
			if feed = bytes.IndexByte(p[at:], '\n') + at; feed < at {
				feed = len(p)
			}
		}
		end := feed
		cr := bytes.IndexByte(p[at:feed], '\r')
		if s.afterCR = cr >= 0; s.afterCR {
			end = at + cr
		}
		s.text(p[at:end], sink)
		if end < len(p) {
			s.endLine(sink)
		}
		at = end + 1
	}
}

// text reads a part of a line.
func (s *sse) text(p []byte, sink Sink) {
	for s.field == inName && len(p) > 0 {
		switch {
		case p[0] == ':':
			s.startValue(sink)
		case s.named == len(s.name):
			s.field = inOther
		default:
			s.name[s.named] = p[0]
			s.named++
		}
		p = p[1:]
	}
	if len(p) == 0 {
		return
	}
	if s.afterColon && p[0] == ' ' {
		p = p[1:]
	}
	s.afterColon = false
	switch s.field {
	case inData:
		sink.EventData(p)
	case inEvent:
		s.event.Name = appendCapped(s.event.Name, p)
	case inID:
		s.event.ID = appendCapped(s.event.ID, p)
	}
}

func appendCapped(field, p []byte) []byte {
	return append(field, p[:min(len(p), maxEventField-len(field))]...)
}

func (s *sse) startValue(sink Sink) {
	s.field, s.afterColon = inOther, true
	switch string(s.name[:s.named]) {
	case "data":
		if s.hasData {
			sink.EventData([]byte{'\n'})
		}
		s.field, s.hasData = inData, true
	case "event":
		s.field, s.event.Name = inEvent, s.event.Name[:0]
	case "id":
		s.field, s.event.ID = inID, s.event.ID[:0]
	case "", "retry":
	default:
		return
	}
	s.seen = true
}

func (s *sse) endLine(sink Sink) {
	switch {
	case s.field != inName:
	case s.named > 0:
		s.startValue(sink)
	default:
		s.dispatch(sink)
	}
	s.field, s.named = inName, 0
}

func (s *sse) dispatch(sink Sink) {
	// A client can resume from an event that has only an id.
	if s.hasData || len(s.event.ID) > 0 {
		sink.EventEnd()
	}
	s.event.Name, s.event.ID, s.hasData = s.event.Name[:0], s.event.ID[:0], false
}

// restart forgets the line and the event that are under way.
func (s *sse) restart() {
	*s = sse{event: Event{Name: s.event.Name[:0], ID: s.event.ID[:0]}, seen: s.seen}
}
