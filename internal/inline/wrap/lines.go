package wrap

import (
	"bytes"
	"io"
	"sync"
	"time"

	"mcptap/internal/capture"
	"mcptap/internal/inline/enforce"
	"mcptap/internal/inline/relay"
	"mcptap/internal/mcp"
	"mcptap/internal/wire"
)

// Filter stands between a client and its server. Each writer that it returns is closed at the end of its input.
type Filter func(toServer, toClient io.Writer) (fromClient, fromServer io.WriteCloser)

// conversation decodes both directions of one process.
type conversation struct {
	relay *relay.Relay
	*mcp.Conversation

	mu sync.Mutex
	// passing holds, oldest first, the bytes that are being written and have not been decoded.
	passing []chunk
}

type chunk struct {
	direction wire.Direction
	bytes     []byte
}

func newConversation(relay *relay.Relay, server string) *conversation {
	c := &conversation{relay: relay}
	relay.Decode(func(d *mcp.Decoder, now time.Time) { c.Conversation = d.Conversation(server, now) })
	return c
}

func (c *conversation) decode(direction wire.Direction, p []byte) (readable bool) {
	return c.relay.Decode(func(_ *mcp.Decoder, now time.Time) { c.Write(direction, p, now) })
}

// Observe returns a filter that passes every byte untouched, before it is decoded.
func Observe(relay *relay.Relay, server string) Filter {
	return func(toServer, toClient io.Writer) (fromClient, fromServer io.WriteCloser) {
		c := newConversation(relay, server)
		return observer{c, wire.Request, toServer}, observer{c, wire.Response, toClient}
	}
}

type observer struct {
	c         *conversation
	direction wire.Direction
	to        io.Writer
}

// Write decodes the other direction's bytes too, since an answer can arrive before the write of its request returns.
func (o observer) Write(p []byte) (int, error) {
	c := o.c
	c.mu.Lock()
	c.passing = append(c.passing, chunk{o.direction, p})
	c.mu.Unlock()
	n, err := o.to.Write(p)
	c.catchUp()
	return n, err
}

func (c *conversation) catchUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, next := range c.passing {
		c.decode(next.direction, next.bytes)
	}
	c.passing = c.passing[:0]
}

// Close reads a last line that has no end.
func (o observer) Close() error {
	o.c.end(o.direction)
	return nil
}

// end closes the conversation once the server has no more to say.
func (c *conversation) end(direction wire.Direction) {
	if direction == wire.Response {
		c.relay.Decode(func(_ *mcp.Decoder, now time.Time) { c.Close(now) })
	}
}

// Enforce returns a filter that passes a line once the guard has judged it, and holds up to hold bytes of one.
func Enforce(relay *relay.Relay, server string, guard *enforce.Guard, hold int) Filter {
	return func(toServer, toClient io.Writer) (fromClient, fromServer io.WriteCloser) {
		c := newConversation(relay, server)
		link, client := guard.Conversation(c.Conversation), enforce.NewOutlet(toClient, "", "\n")
		requests := &lineGate{c: c, direction: wire.Request, gate: guard.Gate(hold), judge: link.Request, client: client, stop: func() {}}
		responses := &lineGate{c: c, direction: wire.Response, gate: guard.Gate(hold), judge: link.Response, client: client, stop: link.Stream(client)}
		requests.to, responses.to = enforce.NewOutlet(toServer, "", "\n"), client
		return requests, responses
	}
}

type lineGate struct {
	c          *conversation
	direction  wire.Direction
	gate       *enforce.Gate
	judge      func(*enforce.Text) *enforce.Refusal
	to, client *enforce.Outlet
	stop       func()
	marked     int
	// afterCR is set when the line so far ends in a carriage return.
	afterCR bool
}

func (g *lineGate) Write(p []byte) (int, error) {
	for line := range bytes.Lines(wire.SkipMark(p, &g.marked)) {
		if !g.c.decode(g.direction, line) {
			g.gate.Suspect = true
		}
		text, ended := bytes.CutSuffix(line, []byte("\n"))
		if cr := bytes.IndexByte(text, '\r'); len(text) > 0 && (g.afterCR || cr >= 0 && cr < len(text)-1) {
			// Python takes it for the end of a line, and so could find a message inside this one.
			g.gate.Spoil(capture.Ambiguous, "a line holds a carriage return")
		}
		g.afterCR = bytes.HasSuffix(line, []byte("\r"))
		if early := g.gate.Hold(line); early != nil {
			if err := g.to.Pass(early, false); err != nil {
				return 0, err
			}
		}
		if ended {
			if err := g.endLine(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (g *lineGate) endLine() error {
	text := g.gate.End()
	g.gate.Suspect = false
	refusal := g.judge(text)
	if refusal == nil {
		return g.to.Pass(text.Rest, true)
	}
	if text.Leaving {
		if err := g.to.Pass([]byte(enforce.Spoiler+"\n"), true); err != nil {
			return err
		}
	}
	return g.client.Send(refusal.Reply)
}

// Close judges a last line that has no end.
func (g *lineGate) Close() error {
	g.stop()
	g.c.end(g.direction)
	return g.endLine()
}
