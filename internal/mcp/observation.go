// Package mcp turns message bodies into observations: a listing, a list_changed, a call, a blind spot.
package mcp

import (
	"net/netip"
	"time"

	"mcptap/internal/capture"
)

// Observer receives observations synchronously and in packet order, and must copy what it keeps.
type Observer interface {
	Listing(*Listing)
	Instructions(*Instructions)
	ListChanged(*ListChanged)
	Call(*Call)
	BlindSpot(*BlindSpot)
}

// Origin says when and between whom a message passed, and holds no secret outside FormerServer.
type Origin struct {
	Time time.Time
	// Asked is when the exchange's request came, and zero if it was not seen.
	Asked time.Time
	// Position differs for any two observations of a capture, and is the same on a replay.
	Position string
	// Server is host[:port]/path from the request, normalised and redacted, or address:port without one.
	Server string
	// FormerServer is set if that name hides a key which earlier releases showed. It is their name, for rules to match, and must not be written anywhere.
	FormerServer           string `json:"-"`
	ServerAddr, ClientAddr netip.AddrPort
	// ServerVersion is the server's claim, empty when unknown.
	ServerVersion string
	// SessionID is 32 hex digits.
	SessionID                 string
	SessionSource             SessionSource
	ClientName, ClientVersion string
	Protocol                  string
}

// SessionSource says what a session id was derived from.
type SessionSource string

// Only FromClient is an inference; the others mark a real session.
const (
	FromHeader   SessionSource = "header"
	FromEndpoint SessionSource = "endpoint"
	FromProcess  SessionSource = "process"
	FromClient   SessionSource = "client"
)

// List names one of a server's lists.
type List string

// The lists that a server can announce a change to.
const (
	Tools     List = "tools"
	Prompts   List = "prompts"
	Resources List = "resources"
)

// Listing is one page of a server's tools or prompts.
type Listing struct {
	Origin
	List List
	// Items is the JSON array as it was sent, and must not be changed.
	Items []byte
	// Lasting says that Items stays as it is after the call, and is likely to be handed over again.
	Lasting bool
	// Chain is the Position of the earliest page seen of this listing.
	Chain string
	// Complete is set on the last page of a chain that was seen whole, from a request with no cursor.
	Complete bool
	// Ambiguous reports that clients can read the message two ways, and comes with a BlindSpot.
	Ambiguous bool
}

// Instructions is what a server told the model in answer to initialize or server/discover.
type Instructions struct {
	Origin
	// Value is the JSON value as it was sent, empty when absent.
	Value     []byte
	Ambiguous bool
}

// ListChanged is a server's notice that a list is stale.
type ListChanged struct {
	Origin
	List List
}

// Call is a tools/call request, without its arguments.
type Call struct {
	Origin
	Tool string
}

// BlindSpot is MCP traffic that could not be read, or can be read two ways.
type BlindSpot struct {
	Origin
	Reason capture.Reason
	// Detail is a fixed phrase, never text from the wire.
	Detail string
	// ByClient reports that the client's own bytes are the cause, and neither the server's nor the network.
	ByClient bool
}
