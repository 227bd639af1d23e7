package decrypt

import (
	"crypto/sha256"
	"time"

	"golang.org/x/crypto/cryptobyte"

	"mcptap/internal/capture"
)

// Handshake message types.
const (
	clientHello         = 1
	serverHello         = 2
	newSessionTicket    = 4
	endOfEarlyData      = 5
	encryptedExtensions = 8
	serverHelloDone     = 14
	finished            = 20
	keyUpdate           = 24
)

// Extension types.
const (
	extensionServerName = 0
	extensionTicket     = 35
	extensionEarlyData  = 42
	extensionVersions   = 43
)

const (
	maxMessage    = 256 << 10
	maxEarlyData  = 256 << 10
	maxServerName = 255
)

// earlyState says what becomes of a TLS 1.3 client's early data.
type earlyState uint8

const (
	earlyNone earlyState = iota
	// earlyOffered records are kept until the server says whether it takes them.
	earlyOffered
	// earlySkipped records are passed over, as the server refused them or their key is unknown.
	earlySkipped
)

// negotiation is what the handshake has settled so far.
type negotiation struct {
	clientRandom, serverRandom [32]byte
	serverName                 string
	suite                      suite
	// offered and agreed report that the client's and the server's hello were read.
	offered, agreed bool
	tls13           bool
	early           earlyState
	earlyRecords    []byte

	// The rest is for TLS 1.2, where full tells a new session from a resumed one.
	full   bool
	master []byte
	// resumes names the session that the client asks for, and issued the one by which it may ask later.
	resumes, issued secretID
}

func (h *negotiation) trafficLabel(from capture.Side) label {
	if !h.tls13 {
		return labelMaster
	}
	return labelClientTraffic + label(from)
}

func sessionName(idOrTicket []byte) secretID {
	return secretID{sha256.Sum256(idOrTicket), labelResumed}
}

// handshake takes handshake bytes, whose messages need not end where records do.
func (s *session) handshake(from capture.Side, data []byte, at time.Time) {
	buffer := &s.sides[from].messages
	for s.gather(buffer, data, at); !s.failed; {
		rest := cryptobyte.String(*buffer)
		var kind uint8
		var body cryptobyte.String
		if !rest.ReadUint8(&kind) || !rest.ReadUint24LengthPrefixed(&body) {
			if len(*buffer) > maxMessage {
				s.fail(badHandshake, at)
			}
			return
		}
		s.discard(buffer, len(*buffer)-len(rest))
		s.message(from, kind, body, at)
	}
}

func (s *session) message(from capture.Side, kind uint8, body cryptobyte.String, at time.Time) {
	h, d := &s.hello, &s.sides[from]
	switch {
	case kind == clientHello && from == client && !h.tls13:
		s.clientHello(body, at)
	case kind == serverHello && from == server && !h.tls13:
		s.serverHello(body, at)
	case !h.tls13:
		s.message12(from, kind, body)
	case kind == encryptedExtensions && from == server && h.early == earlyOffered:
		s.decideEarly(body, at)
	case kind == endOfEarlyData && d.label == labelClientEarly:
		d.expect(labelClientHandshake)
	case kind == finished && d.label != h.trafficLabel(from):
		if d.expect(h.trafficLabel(from)); from == client {
			h.early = earlyNone
		}
	case kind == keyUpdate && d.opener != nil:
		d.opener = h.suite.opener13(h.suite.expand(d.opener.secret, "traffic upd", len(d.opener.secret)))
	}
}

// message12 follows what a later TLS 1.2 connection needs to resume this one.
func (s *session) message12(from capture.Side, kind uint8, body cryptobyte.String) {
	h := &s.hello
	var ticket cryptobyte.String
	switch {
	case kind == serverHelloDone:
		h.full = true
	case kind == newSessionTicket && body.Skip(4) && body.ReadUint16LengthPrefixed(&ticket) && len(ticket) > 0:
		h.issued = sessionName(ticket)
	case kind == finished && from == server && h.master != nil:
		s.keys.put(h.issued, h.master)
	}
}

func (s *session) clientHello(body cryptobyte.String, at time.Time) {
	h := &s.hello
	var id, unused cryptobyte.String
	if !body.Skip(2) || !body.CopyBytes(h.clientRandom[:]) || !body.ReadUint8LengthPrefixed(&id) ||
		!body.ReadUint16LengthPrefixed(&unused) || !body.ReadUint8LengthPrefixed(&unused) {
		s.fail(badHandshake, at)
		return
	}
	var name cryptobyte.String
	if names, _ := extension(body, extensionServerName); names.Skip(3) && names.ReadUint16LengthPrefixed(&name) {
		h.serverName = string(name[:min(len(name), maxServerName)])
	}
	if ticket, _ := extension(body, extensionTicket); len(ticket) > 0 {
		id = ticket
	}
	h.offered, h.full, h.resumes, h.early = true, false, sessionName(id), earlyNone
	s.discard(&h.earlyRecords, len(h.earlyRecords))
	if _, early := extension(body, extensionEarlyData); early {
		h.early = earlyOffered
	}
	if s.keys.none() {
		s.fail(noKey, at)
	}
}

func (s *session) serverHello(body cryptobyte.String, at time.Time) {
	h := &s.hello
	var id cryptobyte.String
	var suiteID uint16
	if !body.Skip(2) || !body.CopyBytes(h.serverRandom[:]) || !body.ReadUint8LengthPrefixed(&id) ||
		!body.ReadUint16(&suiteID) || !body.Skip(1) {
		s.fail(badHandshake, at)
		return
	}
	if h.serverRandom == sha256.Sum256([]byte("HelloRetryRequest")) { // The client will say hello again.
		return
	}
	suite, supported := suiteByID(suiteID)
	switch {
	case !h.offered:
		s.fail(missedHandshake, at)
	case !supported:
		s.fail(badCipher, at)
	default:
		h.suite, h.agreed, h.issued = suite, true, sessionName(id)
		if _, h.tls13 = extension(body, extensionVersions); h.tls13 {
			s.sides[client].expect(labelClientHandshake)
			s.sides[server].expect(labelServerHandshake)
		} else {
			h.early = earlyNone
		}
	}
}

// extension finds one extension in the list that ends a message.
func extension(message cryptobyte.String, want uint16) (cryptobyte.String, bool) {
	var list, value cryptobyte.String
	var kind uint16
	for message.ReadUint16LengthPrefixed(&list); list.ReadUint16(&kind) && list.ReadUint16LengthPrefixed(&value); {
		if kind == want {
			return value, true
		}
	}
	return nil, false
}

func (s *session) keepEarly(record []byte, at time.Time) {
	if len(s.hello.earlyRecords) > maxEarlyData {
		s.fail(noRoom, at)
	}
	s.gather(&s.hello.earlyRecords, record, at)
}

// decideEarly reads the early data if the server took it. Otherwise the client sends it again.
func (s *session) decideEarly(extensions cryptobyte.String, at time.Time) {
	h, d := &s.hello, &s.sides[client]
	records := h.earlyRecords
	s.discard(&h.earlyRecords, len(records))
	h.early = earlySkipped
	if _, taken := extension(extensions, extensionEarlyData); !taken {
		return
	}
	d.expect(labelClientEarly)
	if d.opener = s.opener(client, at); d.opener == nil {
		d.expect(labelClientHandshake)
		s.next().Gap(client, -1, at)
		return
	}
	for h.early = earlyNone; len(records) > 0 && !s.failed; records = records[recordLen(records):] {
		s.record(client, records[:recordLen(records)], at)
	}
}
