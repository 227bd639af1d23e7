package enforce

import (
	"time"

	"mcptap/internal/capture"
	"mcptap/internal/mcp"
)

// slack is room for a text's last bytes, and for what surrounds a listing.
const slack = 1 << 20

// Gate holds the texts of one direction, one at a time: lines, bodies or the data of events.
//
// A text that outgrows the hold and defines nothing starts to leave early. Its end never does, so no peer can act on it unjudged.
type Gate struct {
	guard     *Guard
	inspector *mcp.Inspector
	hold      int
	text      Text
	// unfinished and defines are the inspector's view of the bytes so far.
	unfinished, defines bool
	// Suspect is for the caller to set when the decoder found fault with the bytes, which keeps any listing in them from passing.
	Suspect bool
}

// Text is a text that has ended.
type Text struct {
	mcp.Text
	// Rest is what has not left yet, and Leaving says that the start has.
	Rest    []byte
	Leaving bool
	suspect bool
}

// Gate returns a gate that holds up to hold bytes of a text, or a whole listing.
func (g *Guard) Gate(hold int) *Gate {
	gate := &Gate{guard: g, hold: hold, unfinished: true}
	g.relay.Decode(func(d *mcp.Decoder, _ time.Time) { gate.inspector = d.Inspector() })
	return gate
}

// Hold takes the next bytes of a text, and returns those that must leave to make room.
func (g *Gate) Hold(p []byte) (early []byte) {
	t := &g.text
	if t.Reason == capture.OverLimit {
		return nil
	}
	if len(t.Rest)+len(p) > g.hold && len(t.Rest) > 0 && g.unfinished && !g.defines && t.Reason == "" {
		early, t.Rest, t.Leaving = t.Rest, nil, true
	}
	g.inspect(func() {
		g.inspector.Write(p)
		g.unfinished, g.defines = g.inspector.Unfinished(), g.inspector.Defines()
	})
	limit := g.hold
	if g.defines {
		limit += g.guard.maxListing
	}
	if len(t.Rest) > limit+slack {
		g.Spoil(capture.OverLimit, "a message is too large to hold")
	}
	if t.Reason == "" {
		t.Rest = append(t.Rest, p...)
	}
	return early
}

// Spoil keeps the text under way from passing.
func (g *Gate) Spoil(reason capture.Reason, detail string) {
	g.text.Reason, g.text.Detail, g.text.Rest = reason, detail, nil
}

// End finishes a text, and readies the gate for the next.
func (g *Gate) End() *Text {
	var read mcp.Text
	g.inspect(func() { read = g.inspector.End() })
	t := g.text
	if t.Reason != "" {
		read.Reason, read.Detail = t.Reason, t.Detail
	}
	t.Text, t.suspect = read, g.Suspect
	g.text, g.unfinished, g.defines = Text{}, true, false
	return &t
}

func (g *Gate) inspect(f func()) {
	if !g.guard.relay.Decode(func(*mcp.Decoder, time.Time) { f() }) {
		g.Spoil(capture.Undecodable, "the decoder failed on a message")
	}
}

// Spoiler ends a refused text whose start has left, and is valid nowhere in JSON.
const Spoiler = "\x00"
