package baseline

import "time"

// Snapshot is what a store holds of one server, less the texts.
type Snapshot struct {
	Records
	Findings []Finding
	// Listed holds the last complete listing of each kind.
	Listed map[Kind][]Entry
	// Served holds when each pin was last served, from the Uses.
	Served map[string]time.Time
}

// Entry is one definition in a listing.
type Entry struct {
	Name, ToolKey, Pin string
}

// Batch is what a tap learnt since its last write, which a store takes whole or not at all.
type Batch struct {
	Records
	// Findings replace those with the same ID.
	Findings []Finding
	// Listed replaces the last complete listings.
	Listed []Listed
	Uses   []Use
}

// Listed is a server's complete listing of one kind.
type Listed struct {
	Server  string
	Kind    Kind
	Entries []Entry
}

// Use counts how often one client was served definitions, or called them, since the last batch.
type Use struct {
	Server  string
	Entries []Entry
	// ClientHost is an address without its port, and SessionID the client's latest session.
	ClientName, ClientHost, SessionID string
	First, Last                       time.Time
	Served, Called                    int
}
