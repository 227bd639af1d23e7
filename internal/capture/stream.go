// Package capture turns packets into ordered byte streams.
//
// It does not use gopacket's layers and reassembly. Those order each direction alone, so a reply can overtake its
// request; they key a connection by its addresses alone, close it on any FIN or reset, and drop overlaps unseen.
// Its decoders lack ERSPAN types I and III.
package capture

import (
	"net/netip"
	"time"
)

// SetBack is the step back in a stream's time that only a reset clock explains, since bytes wait less long for their key.
const SetBack = time.Minute

// Side names one end of a connection, as an index into Conn.Addr.
type Side uint8

// Peer returns the other end.
func (s Side) Peer() Side { return s ^ 1 }

// Conn identifies one TCP connection.
type Conn struct {
	// Addr holds both ends, the client first when Handshake is set.
	Addr [2]netip.AddrPort
	// Start is the time of the first packet, which tells reuses of a port apart.
	Start time.Time
	// Handshake reports that the connection was seen from its start.
	Handshake bool
}

// Reason says why bytes could not be read, in the words of a blind_spot event.
type Reason string

// The reasons.
const (
	Ambiguous   Reason = "ambiguous"
	OverLimit   Reason = "over_limit"
	Undecodable Reason = "undecodable"
	Gap         Reason = "gap"
	Encrypted   Reason = "encrypted"
	OneSided    Reason = "one_sided"
	MidStream   Reason = "mid_stream"
)

// ServersFault reports whether a peer's own bytes are the cause, and not the network. The peer is the server unless it is known to be the client.
func (r Reason) ServersFault() bool { return r == Ambiguous || r == OverLimit || r == Undecodable }

// Fault is something that kept a connection's bytes from being read one way.
type Fault struct {
	Reason Reason
	// Side is the end that sent the bytes.
	Side Side
	// Shared reports that the cause is not the bytes of Side alone.
	Shared bool
	// Detail is a fixed phrase, never text from the wire.
	Detail string
	// SNI is the name that the client of an Encrypted connection asked for.
	SNI string
}

// Stream receives one connection's bytes, on one goroutine and in causal order: a reply follows what it acknowledges.
type Stream interface {
	// Data delivers a side's next bytes, which are valid only during the call.
	Data(from Side, data []byte, at time.Time)
	// Gap reports that a side's next n bytes are lost, with n below zero when their number is unknown.
	Gap(from Side, n int, at time.Time)
	// Fault reports a problem, after which calls may go on.
	Fault(f Fault, at time.Time)
	// End reports that a side finished sending, which ends a body that has no length.
	End(from Side, at time.Time)
	// Close is the last call, after both ends, a reset, an eviction or the end of input.
	Close(at time.Time)
	// Interest tells the connection table how much the stream is worth.
	Interest() Interest
}

// Holder is a Stream that may keep bytes back for something outside the connection, and is not closed while it does.
type Holder interface {
	// Holding reports whether Retry is needed.
	Holding() bool
	// Retry lets the stream look again for what it lacks, or give up.
	Retry(now time.Time)
}

// Wrapper is a Stream that may come to do nothing but pass calls on, which is then spared each packet.
type Wrapper interface {
	// Unwrap returns the stream that can take its place from now on, or nil.
	Unwrap() Stream
}

// Interest ranks streams, so that a flood evicts what is not MCP first.
type Interest uint8

// A stream that is Ignored can never carry MCP, so its bytes need no reassembly.
const (
	Ignored Interest = iota
	Undecided
	Wanted
)

// Opener makes the Stream for a connection when it first has bytes or a fault to deliver.
type Opener func(Conn) Stream
