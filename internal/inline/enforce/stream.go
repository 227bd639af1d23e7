package enforce

import (
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"

	"mcptap/baseline"
	"mcptap/internal/mcp"
)

// Outlet is a stream to a client, on which mcptap's own messages go between the server's.
type Outlet struct {
	w io.Writer
	// before and after frame a message.
	before, after string

	mu sync.Mutex
	// inside is set while one of the server's texts is partly written, and waiting holds what came meanwhile.
	inside  bool
	waiting []byte
}

// NewOutlet returns an outlet that puts each message of mcptap's between two strings.
func NewOutlet(w io.Writer, before, after string) *Outlet {
	return &Outlet{w: w, before: before, after: after}
}

// Pass writes the server's bytes, which end a text if whole is set.
func (o *Outlet) Pass(p []byte, whole bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.inside = !whole; whole && o.waiting != nil {
		p, o.waiting = slices.Concat(p, o.waiting), nil
	}
	if len(p) == 0 {
		return nil
	}
	_, err := o.w.Write(p)
	return err
}

// Send writes a message of mcptap's, unless it is nil.
func (o *Outlet) Send(message []byte) error {
	if message == nil {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	framed := slices.Concat([]byte(o.before), message, []byte(o.after))
	if !o.inside {
		_, err := o.w.Write(framed)
		return err
	}
	if len(o.waiting) > slack {
		return fmt.Errorf("more than %d bytes of errors wait behind one message of the server's", slack)
	}
	o.waiting = append(o.waiting, framed...)
	return nil
}

// Stream lets the guard tell the client of approvals, until stop is called.
func (l *Link) Stream(outlet *Outlet) (stop func()) {
	g := l.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	const kinds = 3
	l.outlet, l.stale, g.streams[l] = outlet, make(chan baseline.Kind, kinds), struct{}{}
	// Each stream has a writer of its own, so that a client that does not read holds up no other.
	go func() {
		for kind := range l.stale {
			l.mu.Lock()
			notice := l.notices[kind]
			l.mu.Unlock()
			// Whoever passes the server's bytes meets the same fault.
			_ = outlet.Send(notice)
		}
	}()
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.streams, l)
		close(l.stale)
	}
}

func (l *Link) announce(kind baseline.Kind) {
	select {
	case l.stale <- kind:
	default:
	}
}

// Standing marks the link as a GET, on which a client of the revisions before subscriptions expects every notice.
func (l *Link) Standing() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expect(true, true, "")
}

// Endpoint marks the link as the HTTP+SSE stream that carries every answer of its session.
func (l *Link) Endpoint() {
	session := l.origin().SessionID
	l.guard.mu.Lock()
	defer l.guard.mu.Unlock()
	l.answersFor = session
}

// Elsewhere returns the HTTP+SSE stream on which the client waits for this link's answers, or nil.
func (l *Link) Elsewhere() *Outlet {
	if o := l.origin(); o.SessionSource != mcp.FromHeader {
		return l.guard.stream(o.SessionID)
	}
	return nil
}

// subscribe notes the notices that a client's text asks for.
func (l *Link) subscribe(t *Text) {
	if len(t.Messages) != 1 {
		return
	}
	switch m := t.Messages[0]; {
	case m.Method == "initialize" && !l.exchange:
		l.expect(true, true, "")
	case m.Method == "subscriptions/listen" && m.ID != nil:
		var listen struct {
			Params struct {
				Notifications struct {
					Tools   bool `json:"toolsListChanged"`
					Prompts bool `json:"promptsListChanged"`
				} `json:"notifications"`
			} `json:"params"`
		}
		if json.Unmarshal(t.Rest, &listen) == nil {
			wants := listen.Params.Notifications
			l.expect(wants.Tools, wants.Prompts, fmt.Sprintf(`,"params":{"_meta":{"io.modelcontextprotocol/subscriptionId":%s}}`, m.ID))
		}
	}
}

func (l *Link) expect(tools, prompts bool, params string) {
	if l.notices == nil {
		l.notices = map[baseline.Kind][]byte{}
	}
	for list, wanted := range map[mcp.List]bool{mcp.Tools: tools, mcp.Prompts: prompts} {
		if wanted {
			l.notices[kindOf(string(list))] = fmt.Appendf(nil, `{"jsonrpc":"2.0","method":"notifications/%s/list_changed"%s}`, list, params)
		}
	}
}
