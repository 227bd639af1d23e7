package mcp

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"mcptap/internal/capture"
)

// maxBatch bounds the messages that an Inspector keeps of one text.
const maxBatch = 1000

// Message is what enforcement needs to know of one JSON-RPC message.
type Message struct {
	// ID is valid JSON, or nil.
	ID []byte
	// Method is empty for an answer, and Name is that of the tool or prompt in params.
	Method, Name  string
	Named, Answer bool
	// Definitions holds the result's tools, prompts and instructions as they were sent, by key.
	Definitions map[string][]byte
	// Ambiguity says why peers can read the message two ways.
	Ambiguity string

	// spelling is the digest of the id, if spelt is set.
	spelling uint64
	spelt    bool
}

// Text is one line, body or event's data.
type Text struct {
	Messages []Message
	Batch    bool
	// Reason and Detail say why the text cannot be read, in which case Messages has what could be.
	Reason capture.Reason
	Detail string
}

// Inspector reads texts as the decoder does, for a caller that must decide whether each may pass. It observes nothing.
type Inspector struct {
	scanner
	text Text
	// braced is set by the first byte that could open an object, in any encoding that a peer might try.
	braced bool
}

// Inspector returns an inspector that shares the decoder's limits and its lock.
func (d *Decoder) Inspector() *Inspector {
	i := new(Inspector)
	i.sink, i.scanSetup = i, &d.scanSetup
	return i
}

// Write reads the next bytes of a text.
func (i *Inspector) Write(p []byte) {
	if i.state == atStart {
		i.text.Batch = bytes.HasPrefix(bytes.TrimLeft(p, " \t\r\n"), []byte("["))
	}
	i.braced = i.braced || bytes.IndexByte(p, '{') >= 0
	i.write(p)
}

// Unfinished reports whether no peer could act on the text so far.
func (i *Inspector) Unfinished() bool { return i.text.Reason == "" && (i.open() || !i.braced) }

// Defines reports whether the text so far has a listing or instructions.
func (i *Inspector) Defines() bool {
	defines := i.msg.has(tools) || i.msg.has(prompts) || i.msg.has(instructions)
	for _, m := range i.text.Messages {
		defines = defines || m.Definitions != nil
	}
	return defines
}

// End finishes a text, and readies the inspector for the next.
func (i *Inspector) End() Text {
	if i.braced && (i.state != atEnd || i.batch) {
		// The id of a broken message still says whom to answer.
		i.ready = i.ready || i.depth > 0
		i.fail(capture.Undecodable, "a message is not valid JSON")
	}
	i.end()
	text := i.text
	i.text, i.braced = Text{}, false
	return text
}

func (i *Inspector) fail(reason capture.Reason, detail string) {
	if i.text.Reason == "" {
		i.text.Reason, i.text.Detail = reason, detail
	}
}

func (i *Inspector) exceeded(m *message) { i.fail(capture.OverLimit, m.excess) }

func (i *Inspector) message(m *message) {
	if len(i.text.Messages) == maxBatch {
		i.fail(capture.OverLimit, "a batch has too many messages")
		return
	}
	if m.ambiguity == detailTrailing {
		i.fail(capture.Ambiguous, detailTrailing)
	}
	seen := Message{
		Method: string(m.text(method)), Name: string(m.text(toolName)), Named: isString(m.raw(toolName)),
		Answer: m.has(result) || m.has(failure), Ambiguity: m.ambiguity,
	}
	seen.spelling, seen.spelt = i.spelling(m)
	if id := jsontext.Value(m.raw(messageID)); id.IsValid() {
		seen.ID = id.Clone()
	}
	if m.text(method) != nil && !isString(m.raw(method)) {
		seen.Ambiguity = "the method is not a string"
	}
	for _, member := range []member{tools, prompts, instructions} {
		if m.has(member) {
			if seen.Definitions == nil {
				seen.Definitions = map[string][]byte{}
			}
			seen.Definitions[member.key()] = bytes.Clone(m.raw(member))
		}
	}
	i.text.Messages = append(i.text.Messages, seen)
}

// isString is false too for a string that was cut, or is not valid Unicode.
func isString(raw jsontext.Value) bool { return raw.Kind() == '"' && raw.IsValid() }

// Origin says between whom the exchange is, and takes it for MCP from now on.
func (e Exchange) Origin() Origin {
	o := Origin{Time: e.x.d.now, Server: e.x.name}
	if !e.x.closed || e.x.session != nil {
		e.x.confirm()
		o = e.x.origin()
	}
	e.x.d.observer.hide(&o)
	return o
}

// AnswersCall reports whether a message that the exchange has read is a result that defines nothing, whatever its members.
func (e Exchange) AnswersCall(m *Message) bool { return e.x.knowsCall(m) }

// AnswersCall is as for an Exchange.
func (c *Conversation) AnswersCall(m *Message) bool { return c.x.knowsCall(m) }

func (x *exchange) knowsCall(m *Message) bool {
	return m.spelt && x.session != nil && x.findCall(m.spelling) >= 0
}

// Origin says between whom the conversation is.
func (c *Conversation) Origin() Origin { return c.x.origin() }
