// Package wire turns byte streams into message bodies: HTTP/1, HTTP/2, content encodings and SSE.
package wire

import (
	"net/netip"

	"mcptap/internal/capture"
)

// Direction tells the two halves of an exchange apart.
type Direction uint8

// The client sends the request and the server the response.
const (
	Request Direction = iota
	Response
)

// Handler receives what one connection carries.
type Handler interface {
	// Open starts an exchange.
	Open(Opening) Exchange
	// Fault reports a problem that belongs to no open exchange, whose Side is the server unless the client is surely the cause.
	Fault(server capture.Side, f capture.Fault)
	// Tunnel reports TLS behind a CONNECT request, whose target it names, or behind a PROXY preamble.
	Tunnel(server capture.Side, authority string)
}

// Opening is what a connection knows of an exchange as it starts.
type Opening struct {
	Server capture.Side
	// Request is valid during the call, and nil when it was not seen, for the reason in Missing.
	Request *Head
	// Missing is one of the network's reasons, unless the client sent a head that cannot be read.
	Missing capture.Reason
	// Proxied is the client that a PROXY preamble named.
	Proxied netip.Addr
}

// Exchange receives a request's body and its response, without their transfer framing.
type Exchange interface {
	// Respond delivers the head of the final response, unless it was lost.
	Respond(*Head)
	// Data delivers body bytes, which are valid only during the call.
	Data(Direction, []byte)
	// Lost reports that bytes are missing here, so what follows starts anywhere in the body.
	Lost(Direction, capture.Reason)
	// Fault reports a problem that interrupts nothing, with Request only when the client is surely the cause.
	Fault(direction Direction, reason capture.Reason, detail string)
	// End reports that a body ended where its framing said.
	End(Direction)
	// Close is the last call.
	Close()
}

// exchangeCost is about what an open exchange occupies besides its head.
const exchangeCost = 1 << 10

// flight is an open exchange, which ignores calls once it is closed.
type flight struct {
	Exchange
	cost int
	// method, target and upgrade are the parts of the request that decide how its response is framed.
	method, target, upgrade string
	// sent and answered are set by the end of the request and by the head of the response.
	sent, answered bool
}

type closed struct{}

func (closed) Respond(*Head)                           {}
func (closed) Data(Direction, []byte)                  {}
func (closed) Lost(Direction, capture.Reason)          {}
func (closed) Fault(Direction, capture.Reason, string) {}
func (closed) End(Direction)                           {}
func (closed) Close()                                  {}
