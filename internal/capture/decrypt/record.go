package decrypt

import (
	"bytes"
	"encoding/binary"
	"time"

	"mcptap/internal/capture"
)

// Record types.
const (
	recordChangeCipher = 20
	recordHandshake    = 22
	recordData         = 23
)

const (
	headerLen = 5
	maxRecord = headerLen + 1<<14 + 2048
	// maxLostRecords is how many records one gap may hide, and maxMisses how many may ever fail to open after one.
	maxLostRecords = 64
	maxMisses      = 16
)

// direction is the state of the records that one side sends.
type direction struct {
	// partial gathers a record, and messages the handshake messages, that arrive in parts.
	partial, messages []byte
	// label names the secret that protects the next record, and opener is set once that is known.
	label  label
	opener *opener
	// lost reports that a record must be searched for, and misses counts the attempts.
	lost   bool
	misses int
}

func (d *direction) expect(l label) { d.label, d.opener = l, nil }

// mayBeRecord reports whether b, however short, starts like a record.
func mayBeRecord(b []byte) bool {
	return b[0] >= recordChangeCipher && b[0] <= recordData &&
		(len(b) < 2 || b[1] == 3) && (len(b) < 3 || b[2] <= 4) && (len(b) < headerLen || recordLen(b) <= maxRecord)
}

// recordLen returns how many bytes the record that starts b has, or must have before that can be told.
func recordLen(b []byte) int {
	if len(b) < headerLen {
		return headerLen
	}
	return headerLen + int(binary.BigEndian.Uint16(b[3:]))
}

// read takes the records out of a call's data, and reports false if it stopped at one that has to wait.
func (s *session) read(c *call) bool {
	d := &s.sides[c.from]
	for !s.failed && len(c.data)+len(d.partial) > 0 {
		record, gathered := c.data, len(d.partial) > 0
		if gathered {
			record = d.partial
		}
		size := recordLen(record)
		switch {
		case !mayBeRecord(record) && !d.lost:
			s.lose(c.from, c.at)
			continue
		case !mayBeRecord(record) || (d.lost && record[0] != recordData):
			size = len(record)
			if i := bytes.IndexByte(record[1:], recordData); i >= 0 {
				size = 1 + i
			}
		case len(record) < size && len(c.data) == 0:
			return true
		case len(record) < size:
			n := min(size-len(d.partial), len(c.data))
			if d.partial == nil && d.opener != nil && size > maxRecord/2 {
				d.partial = s.spare()
			}
			s.gather(&d.partial, c.data[:n], c.at)
			c.data = c.data[n:]
			continue
		case !s.record(c.from, record[:size], c.at):
			return s.failed
		case d.lost: // What looked like a header may lie inside a record.
			size = 1
		}
		if gathered {
			if size == len(d.partial) {
				s.recycle(d.partial)
			}
			s.discard(&d.partial, size)
		} else {
			c.data = c.data[size:]
		}
	}
	return true
}

// lose handles a break in a side's records. Only the keys for application data are looked for afterwards.
func (s *session) lose(from capture.Side, at time.Time) {
	d := &s.sides[from]
	s.discard(&d.messages, len(d.messages))
	if !s.hello.agreed {
		s.fail(missedHandshake, at)
		return
	}
	if l := s.hello.trafficLabel(from); d.label != l {
		d.expect(l)
	}
	if from == client {
		s.hello.early = earlyNone
	}
	if !d.lost {
		d.lost = true
		s.next().Gap(from, -1, at)
	}
}

// record handles one whole record, and reports false if it has to wait for its key or its turn.
func (s *session) record(from capture.Side, record []byte, at time.Time) bool {
	d, kind := &s.sides[from], record[0]
	switch {
	case from == client && kind == recordData && s.hello.early == earlyOffered:
		s.keepEarly(record, at)
		return true
	case d.label == labelNone || (s.hello.tls13 && kind != recordData):
		s.content(from, kind, record[headerLen:], false, at)
		return true
	case d.opener == nil:
		d.opener = s.opener(from, at)
		s.keyMissing = d.opener == nil
	}
	if s.keyMissing || s.behind {
		return false
	}
	var lost uint64
	if d.lost {
		lost = maxLostRecords
	}
	kind, content, ok := d.opener.search(s.plain, record, lost)
	switch {
	case ok:
		s.decrypted, d.lost = true, false
		s.content(from, kind, content, true, at)
	case from == client && s.hello.early == earlySkipped:
	case d.lost:
		if d.misses++; d.misses > maxMisses {
			s.fail(lostPlace, at)
		}
	case !s.decrypted:
		s.fail(wrongKey, at)
	default:
		s.lose(from, at)
	}
	return true
}

// content handles what a record carries.
func (s *session) content(from capture.Side, kind byte, content []byte, protected bool, at time.Time) {
	switch {
	case kind == recordHandshake:
		s.handshake(from, content, at)
	case kind == recordChangeCipher && s.hello.agreed && !s.hello.tls13:
		s.sides[from].expect(labelMaster)
	case kind == recordData && !protected:
		s.fail(missedHandshake, at)
	case kind == recordData && protected && len(content) > 0:
		s.next().Data(from, content, at)
	}
}

// secret looks at the file only the first time that a secret is missing, and leaves later looks to retry.
func (s *session) secret(id secretID, size int, at time.Time) []byte {
	if s.keyMissing {
		return s.keys.get(id, size)
	}
	return s.keys.find(id, size, at)
}

// opener returns the opener for a side's next record, or nil if its secret is unknown.
func (s *session) opener(from capture.Side, at time.Time) *opener {
	h := &s.hello
	id := secretID{h.clientRandom, s.sides[from].label}
	if h.tls13 {
		secret := s.secret(id, h.suite.hash().Size(), at)
		if secret != nil {
			return h.suite.opener13(secret)
		}
		return nil
	}
	h.master = s.secret(id, masterLen, at)
	if h.master == nil && !h.full {
		h.master = s.keys.get(h.resumes, masterLen) // Go, for one, logs no secret for a resumed session.
	}
	if h.master == nil {
		return nil
	}
	return h.suite.opener12(h.master, h.clientRandom, h.serverRandom, int(from))
}
