package wire

import (
	"math"

	"mcptap/internal/capture"
)

// Sink receives the texts in a body, whose bytes are valid only during a call.
type Sink interface {
	// Document delivers the next bytes of a body that starts like JSON.
	Document([]byte)
	// EventData delivers the next bytes of a server-sent event's data.
	EventData([]byte)
	// EventEnd ends an event that had data or an id.
	EventEnd()
	// Unreadable reports that the rest of the body cannot be decompressed.
	Unreadable(reason capture.Reason, detail string)
}

// SkipMark drops a byte order mark from the start of a stream, and keeps its progress in marked.
func SkipMark(p []byte, marked *int) []byte {
	const mark = "\xef\xbb\xbf"
	for ; *marked < len(mark) && len(p) > 0; p = p[1:] {
		if p[0] != mark[*marked] {
			*marked = len(mark)
			break
		}
		*marked++
	}
	return p
}

type form uint8

const (
	undecided form = iota
	document
	other
)

// Body decodes one message's body. It believes no content type: any body may hold events, and one that starts like JSON is also a document.
type Body struct {
	// MaxInflated is the size past which a compressed body is refused. Start lifts it.
	MaxInflated int64

	memory *Memory
	sink   Sink
	// codings waits for the first byte, which tells them when guess is set.
	codings      string
	guess        bool
	inflater     *inflater
	dead, filled bool

	marked int
	form   form
	events sse
}

// Start readies b for a body with the given head, which is nil when it was not seen.
func (b *Body) Start(memory *Memory, head *Head, sink Sink) {
	b.events.restart()
	b.events.seen = false
	*b = Body{MaxInflated: math.MaxInt64, memory: memory, sink: sink, events: b.events, guess: head == nil}
	if head != nil {
		b.codings = head.Encoding
	}
}

// Write reads the next bytes as they were sent.
func (b *Body) Write(p []byte) {
	if b.dead || len(p) == 0 {
		return
	}
	if b.guess {
		b.codings, b.guess = guessCoding(p), false
	}
	if b.codings != "" {
		b.inflater, b.codings = newInflater(b), ""
	}
	switch {
	case b.inflater != nil:
		b.inflater.write(p)
	case !b.dead:
		b.plain(p)
	}
}

func (b *Body) plain(p []byte) {
	b.filled = true
	p = SkipMark(p, &b.marked)
	for i := 0; b.form == undecided && i < len(p); i++ {
		switch p[i] {
		case ' ', '\t', '\r', '\n':
		case '{', '[':
			b.form = document
		default:
			b.form = other
		}
	}
	if b.form == document {
		b.sink.Document(p)
	}
	b.events.write(p, b.sink)
}

// Event returns the event that is being delivered.
func (b *Body) Event() *Event { return &b.events.event }

// Opaque reports that the body has text, and none of it is an event stream's.
func (b *Body) Opaque() bool { return b.filled && !b.events.seen }

// Flush delivers what a decompressor still holds, after which a compressed body cannot go on.
func (b *Body) Flush() {
	if b.inflater != nil {
		b.inflater.finish()
	}
}

// Skip continues after missing bytes, at the next line of an event stream.
func (b *Body) Skip() {
	b.dead = b.dead || b.codings != ""
	if b.filled {
		b.form = other
	}
	b.events.restart()
}

// End delivers an event that the end of the body cut short.
func (b *Body) End() {
	b.Flush()
	b.events.event.Unterminated = true
	b.events.dispatch(b.sink)
}

// Abandon gives back the body's memory and delivers nothing more.
func (b *Body) Abandon() {
	b.dead = true
	b.Flush()
}
