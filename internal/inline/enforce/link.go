package enforce

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"mcptap/baseline"
	"mcptap/internal/capture"
	"mcptap/internal/engine"
	"mcptap/internal/mcp"
)

// maxAsked bounds the unanswered requests that a link remembers.
const maxAsked = 1000

// decoded is the decoder's view of a link, for use under its lock.
type decoded interface {
	Origin() mcp.Origin
	AnswersCall(*mcp.Message) bool
}

// Link judges the texts of one process's conversation, or of one HTTP exchange. Its two directions may run at once.
type Link struct {
	guard   *Guard
	decoded decoded
	// exchange is set where a response answers all that was asked.
	exchange bool
	// noisy is set once a text with no message in it has been reported.
	noisy bool

	// outlet, stale and answersFor belong to a link that is a stream, under the guard's lock.
	outlet     *Outlet
	stale      chan baseline.Kind
	answersFor string

	mu    sync.Mutex
	asked []mcp.Message
	// notices holds the notification that the client expects when a list of each kind changes.
	notices map[baseline.Kind][]byte
}

// Conversation returns the link of a server process.
func (g *Guard) Conversation(c *mcp.Conversation) *Link { return &Link{guard: g, decoded: c} }

// Exchange returns the link of an HTTP request.
func (g *Guard) Exchange(e mcp.Exchange) *Link {
	return &Link{guard: g, decoded: e, exchange: true}
}

func (l *Link) origin() *mcp.Origin {
	o := new(mcp.Origin)
	l.guard.relay.Decode(func(*mcp.Decoder, time.Time) { *o = l.decoded.Origin() })
	return o
}

// Refusal is what takes the place of a text that may not pass.
type Refusal struct {
	*engine.Denial
	// Reply is the JSON-RPC errors for the client, and nil when nothing waits for one.
	Reply []byte
}

func (l *Link) unreadable(reason capture.Reason, detail string) *engine.Denial {
	o := l.origin()
	return l.guard.judge(func(p engine.Enforcer) *engine.Denial { return p.Refuse(o, engine.Unreadable(reason, detail)) })
}

// Request returns nil if a client's text may pass. A batch passes or fails as a whole.
func (l *Link) Request(t *Text) *Refusal {
	var denial *engine.Denial
	if t.Reason != "" {
		denial = l.unreadable(t.Reason, t.Detail)
	}
	var requests []mcp.Message
	for _, m := range t.Messages {
		if t.Reason == "" {
			if own := l.permit(&m); denial == nil {
				denial = own
			}
		}
		if m.ID != nil && !m.Answer {
			requests = append(requests, m)
		}
	}
	if denial != nil {
		return &Refusal{denial, errorsFor(requests, t.Batch, denial)}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.asked = append(l.asked, requests...)
	l.asked = l.asked[max(0, len(l.asked)-maxAsked):]
	l.subscribe(t)
	return nil
}

func (l *Link) permit(m *mcp.Message) *engine.Denial {
	kind := baseline.Tool
	switch {
	case m.Ambiguity != "":
		return l.unreadable(capture.Ambiguous, m.Ambiguity)
	case m.Method == "prompts/get":
		kind = baseline.Prompt
	case m.Method != "tools/call":
		return nil
	}
	if !m.Named {
		return l.unreadable(capture.Undecodable, "the name is missing, too long or not a string")
	}
	o := l.origin()
	return l.guard.judge(func(p engine.Enforcer) *engine.Denial {
		if denial, blind := l.guard.blind.Get(o.SessionID); blind && kind == baseline.Tool {
			return p.Refuse(o, &engine.Denial{Reason: denial.Reason, Message: "mcptap denied this tool: it could not read this session's last listing"})
		}
		return p.Permit(o, kind, m.Name)
	})
}

// Response takes the denied definitions out of a server's text, and returns nil if what is left of it may pass.
func (l *Link) Response(t *Text) *Refusal {
	l.exemptResults(t)
	var denial *engine.Denial
	switch {
	case t.Reason == "":
		denial = l.screen(t)
	case len(t.Messages) == 0 && l.noisy:
		// A server that logs to its standard output would otherwise cause an event for each line.
		denial = l.guard.judge(func(p engine.Enforcer) *engine.Denial { return p.Drop(engine.Unreadable(t.Reason, t.Detail)) })
	default:
		l.noisy = l.noisy || len(t.Messages) == 0
		denial = l.unreadable(t.Reason, t.Detail)
	}
	answered := l.settle(t, denial != nil)
	if denial == nil {
		return nil
	}
	hasTools := func(m mcp.Message) bool {
		_, listed := m.Definitions["tools"]
		return listed || m.Method == "tools/list"
	}
	if slices.ContainsFunc(slices.Concat(t.Messages, answered), hasTools) && denial.Reason != baseline.ReasonUnreadable {
		l.guard.blind.Add(l.origin().SessionID, denial)
	}
	return &Refusal{denial, errorsFor(answered, t.Batch, denial)}
}

// exemptResults keeps the results of calls from being judged. The decoder decides, so that what passes unjudged is never a listing to it.
func (l *Link) exemptResults(t *Text) {
	for i := range t.Messages {
		m := &t.Messages[i]
		if m.Definitions == nil {
			continue
		}
		l.guard.relay.Decode(func(*mcp.Decoder, time.Time) {
			if l.decoded.AnswersCall(m) {
				m.Definitions = nil
			}
		})
	}
}

// settle forgets the requests that a text answers, and returns them.
func (l *Link) settle(t *Text, refused bool) (answered []mcp.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	take := func(fits func(mcp.Message) bool) {
		l.asked = slices.DeleteFunc(l.asked, func(asked mcp.Message) bool {
			if fits(asked) {
				answered = append(answered, asked)
				return true
			}
			return false
		})
	}
	defines := false
	for _, m := range t.Messages {
		defines = defines || m.Definitions != nil
		if before := len(answered); m.Answer && m.ID != nil {
			// An answer may come on a stream that did not carry its request.
			if take(func(asked mcp.Message) bool { return bytes.Equal(asked.ID, m.ID) }); len(answered) == before {
				answered = append(answered, m)
			}
		}
	}
	if refused && len(answered) == 0 {
		// The id was lost with the text, and a client left waiting would never learn why.
		take(func(asked mcp.Message) bool { return l.exchange || defines && asksForDefinitions(asked.Method) })
	}
	return answered
}

func asksForDefinitions(method string) bool {
	return method == "tools/list" || method == "prompts/list" || method == "initialize" || method == "server/discover"
}
