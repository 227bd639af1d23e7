package engine

import (
	"bytes"

	"mcptap/baseline/policy"
	"mcptap/baseline/track"
	"mcptap/internal/capture"
	"mcptap/internal/mcp"
)

// observation holds one of the decoder's observations. Its exported fields are what a letter in the inbox keeps.
type observation struct {
	Listing      *mcp.Listing      `json:"listing,omitzero"`
	Instructions *mcp.Instructions `json:"instructions,omitzero"`
	ListChanged  *mcp.ListChanged  `json:"list_changed,omitzero"`
	Call         *mcp.Call         `json:"call,omitzero"`
	BlindSpot    *mcp.BlindSpot    `json:"blind_spot,omitzero"`
	// Rule and Named are what the observing process made of the server, since the one that judges may have other settings.
	Rule  *policy.Rule `json:"rule"`
	Named bool         `json:"named,omitzero"`

	settings *track.Settings
	// receipt is set while a letter holds the observation.
	receipt *receipt
	// recorded is set if the journal has all that it taught, so that only its events are still owed.
	recorded bool
	// detached is set once the observation shares no memory with the decoder.
	detached bool
	// reported is set once its events have gone out without a verdict.
	reported bool
}

// observer turns the decoder's calls into observations.
type observer func(*observation)

func (take observer) Listing(l *mcp.Listing)            { take(&observation{Listing: l}) }
func (take observer) Instructions(in *mcp.Instructions) { take(&observation{Instructions: in}) }
func (take observer) ListChanged(n *mcp.ListChanged)    { take(&observation{ListChanged: n}) }
func (take observer) Call(c *mcp.Call)                  { take(&observation{Call: c}) }
func (take observer) BlindSpot(b *mcp.BlindSpot)        { take(&observation{BlindSpot: b}) }

// origin returns nil for an observation of nothing, as a damaged letter may hold.
func (o *observation) origin() *mcp.Origin {
	switch {
	case o.Listing != nil:
		return &o.Listing.Origin
	case o.Instructions != nil:
		return &o.Instructions.Origin
	case o.ListChanged != nil:
		return &o.ListChanged.Origin
	case o.Call != nil:
		return &o.Call.Origin
	case o.BlindSpot != nil:
		return &o.BlindSpot.Origin
	}
	return nil
}

func (o *observation) common() track.Observation {
	return track.Observation{Origin: o.origin(), Settings: o.settings}
}

// identify gives the observation its server's settings.
func (o *observation) identify(n *names) {
	origin := o.origin()
	o.Named = n.isNamed(origin)
	if o.BlindSpot != nil && o.BlindSpot.Reason == capture.Encrypted && n.cfg.ServerPort == 0 {
		// Most encrypted connections are not MCP, let alone the server that the operator named.
		o.Named = false
	}
	o.settings = n.settings(appearance{wireName: origin.Server, formerName: origin.FormerServer, named: o.Named}, origin.Time)
	o.Rule = &o.settings.Rule
}

// needsBaseline is false for a blind spot whose route does not depend on the records.
func (o *observation) needsBaseline() bool {
	return o.BlindSpot == nil || o.BlindSpot.Reason.ServersFault() && !o.BlindSpot.ByClient
}

// detach copies what the decoder will use again.
func (o *observation) detach() {
	if o.detached {
		return
	}
	o.detached = true
	switch {
	case o.Listing != nil:
		o.Listing = new(*o.Listing)
		if !o.Listing.Lasting {
			o.Listing.Items = bytes.Clone(o.Listing.Items)
		}
	case o.Instructions != nil:
		o.Instructions = new(*o.Instructions)
		o.Instructions.Value = bytes.Clone(o.Instructions.Value)
	case o.ListChanged != nil:
		o.ListChanged = new(*o.ListChanged)
	case o.Call != nil:
		o.Call = new(*o.Call)
	case o.BlindSpot != nil:
		o.BlindSpot = new(*o.BlindSpot)
	}
}

// size returns about how much memory a detached observation takes.
func (o *observation) size() int {
	const fixed = 400
	switch {
	case o.Listing != nil:
		return fixed + len(o.Listing.Items)
	case o.Instructions != nil:
		return fixed + len(o.Instructions.Value)
	case o.Call != nil:
		return fixed + len(o.Call.Tool)
	}
	return fixed
}
