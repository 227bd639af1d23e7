// Package decrypt reads TLS 1.2 and 1.3 with the secrets of a key log, and reports the connections that it cannot read.
package decrypt

import (
	"time"

	"mcptap/internal/capture"
)

// Plain bytes are watched for TLS this far: past a proxy's preamble, and past the record that a tap joined in.
const (
	watchFromStart = 1 << 10
	watchMidStream = 2 * maxRecord
)

// decrypter is what all connections share.
type decrypter struct {
	keys   *Keys
	budget *capture.Budget
	open   capture.Opener
	// plain is where each record is decrypted.
	plain []byte
	// held counts the bytes that wait for keys, and delayed those that wait only for their turn.
	held, delayed int
	// queues has an entry for each server while one of its connections waits.
	queues map[serverID]*queue
	// spares are buffers for large records that arrive in parts.
	spares [][]byte
}

func (d *decrypter) spare() []byte {
	last := len(d.spares) - 1
	if last < 0 {
		return make([]byte, 0, maxRecord)
	}
	buffer := d.spares[last]
	d.spares = d.spares[:last]
	return buffer
}

func (d *decrypter) recycle(buffer []byte) {
	const maxSpares = 64
	if cap(buffer) == maxRecord && len(d.spares) < maxSpares {
		d.spares = append(d.spares, buffer[:0])
	}
}

// Wrap returns an Opener whose streams find TLS by its content and decrypt it for those of open. Other bytes pass through.
func Wrap(keys *Keys, budget *capture.Budget, open capture.Opener) capture.Opener {
	d := &decrypter{keys: keys, budget: budget, open: open, plain: make([]byte, maxRecord), queues: map[serverID]*queue{}}
	return func(conn capture.Conn) capture.Stream {
		s := &stream{decrypter: d, conn: conn, watch: watchFromStart}
		if !conn.Handshake {
			s.watch, s.missedStart = watchMidStream, true
		}
		return s
	}
}

// stream finds out whether a connection is TLS, and hands it to a session or straight to the next stage.
type stream struct {
	*decrypter
	conn capture.Conn
	next capture.Stream
	// session is set when next is one.
	session *session
	// head gathers the first bytes while they may be a record's header.
	head     []byte
	headFrom capture.Side
	// watch is how many more plain bytes may be followed by TLS, and missedStart reports that the first are unknown.
	watch       int
	missedStart bool
}

func (s *stream) Data(from capture.Side, data []byte, at time.Time) {
	if s.next == nil && (len(s.head) == 0 || from == s.headFrom) {
		if len(s.head) > 0 {
			data, s.head = append(s.head, data...), nil
		}
		if len(data) <= headerLen && mayBeRecord(data) {
			s.head, s.headFrom = append(s.head, data...), from
			return
		}
		if mayBeRecord(data) && (data[0] == recordHandshake || s.missedStart) {
			s.startSession(from, data)
		}
	}
	if next := s.pass(at); s.watch > 0 && len(data) > headerLen && mayBeRecord(data) && next.Interest() != capture.Wanted {
		s.lateRecord(from, data, at)
	}
	if s.watch > 0 {
		if s.watch -= len(data); s.next.Interest() == capture.Ignored {
			return
		}
	}
	s.next.Data(from, data, at)
}

// startSession begins to decrypt at a record, whose sender is the client if the record is its hello.
func (s *stream) startSession(from capture.Side, record []byte) {
	s.session = &session{decrypter: s.decrypter, conn: s.conn}
	if record[0] == recordHandshake && record[headerLen] == clientHello {
		s.session.client = from
	}
	s.next, s.watch = s.session, 0
}

// lateRecord handles what looks like a record after plain bytes.
func (s *stream) lateRecord(from capture.Side, record []byte, at time.Time) {
	switch {
	case s.conn.Handshake && from == client && record[0] == recordHandshake && record[headerLen] == clientHello:
		s.next.Close(at)
		s.startSession(from, record)
	case s.missedStart && record[0] == recordData:
		// The next stage keeps reading, so that plain bytes which only look like this hide nothing.
		report := s.open(s.conn)
		report.Fault(capture.Fault{Reason: capture.Encrypted, Side: server, Detail: missedHandshake}, at)
		report.Close(at)
		s.watch = len(record)
	}
}

// pass settles on plain bytes unless a session has begun, and returns the next stage.
func (s *stream) pass(at time.Time) capture.Stream {
	if s.next == nil {
		if s.next = s.open(s.conn); len(s.head) > 0 {
			s.next.Data(s.headFrom, s.head, at)
		}
	}
	return s.next
}

func (s *stream) Gap(from capture.Side, n int, at time.Time) {
	if s.next == nil {
		s.watch, s.missedStart = watchMidStream, true
	}
	s.pass(at).Gap(from, n, at)
}

func (s *stream) Fault(f capture.Fault, at time.Time) { s.pass(at).Fault(f, at) }
func (s *stream) End(from capture.Side, at time.Time) { s.pass(at).End(from, at) }
func (s *stream) Close(at time.Time)                  { s.pass(at).Close(at) }

func (s *stream) Interest() capture.Interest {
	switch {
	case s.next == nil:
		return capture.Undecided
	case s.watch > 0:
		return max(s.next.Interest(), capture.Undecided)
	}
	return s.next.Interest()
}

func (s *stream) Holding() bool {
	return s.session != nil && (len(s.session.backlog) > 0 || s.session.panicked != nil)
}

func (s *stream) Retry(now time.Time) { s.session.retry(now) }

// Unwrap gives up a connection once its bytes are sure to be plain.
func (s *stream) Unwrap() capture.Stream {
	if s.session != nil || s.watch > 0 {
		return nil
	}
	return s.next
}
