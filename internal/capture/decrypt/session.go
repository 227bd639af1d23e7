package decrypt

import (
	"time"

	"mcptap/internal/capture"
)

// Sides within a session, whichever way the connection's addresses are ordered.
const (
	client capture.Side = 0
	server capture.Side = 1
)

// Why a connection is not decrypted.
const (
	noKey           = "no key for this connection"
	wrongKey        = "the key does not fit"
	missedHandshake = "the handshake was not seen"
	badHandshake    = "the handshake cannot be read"
	badCipher       = "only AES-GCM and ChaCha20 are decrypted"
	lostPlace       = "no record could be read after a gap"
	noRoom          = "no room to hold records"
)

// session decrypts one connection.
type session struct {
	*decrypter
	conn capture.Conn
	// client is the connection's side that sent the hello.
	client capture.Side
	inner  capture.Stream
	hello  negotiation
	sides  [2]direction
	// backlog holds all calls, in their order, from the first that had to wait, and queue gives them their turns.
	backlog []heldCall
	queue   *queue
	// heldBytes is the session's part of decrypter.held.
	heldBytes int
	// keyMissing reports that the next record has no key yet, and behind that another session's calls come first.
	keyMissing, behind bool
	// panicked is the value of a panic that is still to be reported.
	panicked any
	// reserved is what the session has taken from the budget.
	reserved int
	// decrypted reports that a key has fitted, and failed that the session has given up.
	decrypted, failed bool
}

// call is a Data call, unless gap, end or fault makes it a Gap, End or Fault call.
type call struct {
	from  capture.Side
	data  []byte
	gap   bool
	end   bool
	fault *capture.Fault
	at    time.Time
}

func (s *session) Data(from capture.Side, data []byte, at time.Time) {
	s.submit(call{from: from ^ s.client, data: data, at: at})
}

func (s *session) Gap(from capture.Side, _ int, at time.Time) {
	s.submit(call{from: from ^ s.client, gap: true, at: at})
}

func (s *session) End(from capture.Side, at time.Time) {
	s.submit(call{from: from ^ s.client, end: true, at: at})
}

func (s *session) Fault(f capture.Fault, at time.Time) {
	f.Side ^= s.client
	if s.failed {
		s.next().Fault(f, at)
		return
	}
	s.submit(call{fault: &f, at: at})
}

func (s *session) Close(at time.Time) {
	s.flush(at)
	if len(s.backlog) > 0 {
		s.fail(noKey, at)
	} else if !s.decrypted {
		s.fail(missedHandshake, at)
	}
	s.release()
	if s.inner != nil {
		s.inner.Close(at)
	}
	s.repanic()
}

func (s *session) Interest() capture.Interest {
	switch {
	case s.failed:
		return capture.Ignored
	case s.inner == nil:
		return capture.Undecided
	}
	return s.inner.Interest()
}

// next returns the next stage's stream. Once decrypted, it is read from its start even if TCP's handshake was missed.
func (s *session) next() capture.Stream {
	if s.inner == nil {
		conn := s.conn
		conn.Addr[client], conn.Addr[server] = conn.Addr[s.client], conn.Addr[s.client.Peer()]
		conn.Handshake = conn.Handshake || s.decrypted
		s.inner = s.open(conn)
	}
	return s.inner
}

// apply reports false if a key is missing or it is not the call's turn, and leaves in c what is still to do.
func (s *session) apply(c *call) bool {
	switch {
	case !c.gap && !c.end && c.fault == nil:
		return s.read(c)
	case s.behind:
		return false
	case c.fault != nil:
		s.next().Fault(*c.fault, c.at)
	case c.gap:
		partial := &s.sides[c.from].partial
		s.discard(partial, len(*partial))
		s.lose(c.from, c.at)
	case s.inner != nil:
		s.inner.End(c.from, c.at)
	}
	return true
}

// fail gives the connection up, and reports it once.
func (s *session) fail(detail string, at time.Time) {
	if !s.failed {
		s.failed = true
		s.release()
		s.next().Fault(capture.Fault{Reason: capture.Encrypted, Side: server, Detail: detail, SNI: s.hello.serverName}, at)
	}
}

// reserve takes budget, and fails the session if there is none.
func (s *session) reserve(n int, at time.Time) bool {
	if s.failed || !s.budget.Take(n) {
		s.fail(noRoom, at)
		return false
	}
	s.reserved += n
	return true
}

func (s *session) refund(n int) {
	n = min(n, s.reserved) // Failing has already returned everything.
	s.budget.Give(n)
	s.reserved -= n
}

func (s *session) release() {
	s.dropBacklog()
	s.refund(s.reserved)
}

// gather appends to a buffer that the budget pays for.
func (s *session) gather(buffer *[]byte, data []byte, at time.Time) {
	if s.reserve(len(data), at) {
		*buffer = append(*buffer, data...)
	}
}

// discard drops a gathered buffer's first n bytes. An empty buffer is freed, as most connections are idle.
func (s *session) discard(buffer *[]byte, n int) {
	s.refund(n)
	if *buffer = (*buffer)[n:]; len(*buffer) == 0 {
		*buffer = nil
	}
}
