package baseline

import "time"

// These records hold what a tap or a judge must still know after a restart. No export has them.

// Entry is one definition in a listing.
type Entry struct {
	Name, ToolKey, Pin string
	// Like is the recorded definition that stands for this one, which differs from it only at volatile paths.
	Like string
}

// Listed is a server's last complete listing of one kind.
type Listed struct {
	Kind    Kind
	Entries []Entry
}

// Key implements Record.
func (l *Listed) Key() string { return "listed/" + string(l.Kind) }

// Serving says that a recorded definition became its tool's current one again, or was served on a further day.
type Serving struct {
	ToolKey string `json:"tool_key"`
	Pin     string `json:"tool_sha256"`
	// Variant is the pin that was really served, if it differed only at volatile paths.
	Variant string    `json:"variant_sha256,omitzero"`
	At      time.Time `json:"served_at"`
}

// Key implements Record.
func (s *Serving) Key() string { return DefinitionKey(s.ToolKey, s.Pin) + "v" }

// Opening is a server's first listing of one kind, while its pages are still coming. One with only a Kind has ended.
type Opening struct {
	Kind Kind
	// Chain names the pages of the client that began it. Other clients' listings count as part of it from Since to Until.
	Chain        string
	Since, Until time.Time
}

// Key implements Record.
func (o *Opening) Key() string { return "opening/" + string(o.Kind) }

// Address is how a server was reached.
type Address struct {
	// WireName is the name that it last had on the wire, which rules may match, and Named says that --server-name was about it.
	WireName string `json:"wire_name"`
	Named    bool   `json:"named,omitzero"`
	// Places are its latest network addresses, each with the path.
	Places  []string  `json:"places"`
	Updated time.Time `json:"updated_at"`
}

// Key implements Record.
func (*Address) Key() string { return "address" }

// Window says that a server's blind spot has paged, and when it may again.
type Window struct {
	Server string    `json:"mcp_server"`
	Reason string    `json:"reason"`
	Until  time.Time `json:"until"`
}

// Key implements Record.
func (w *Window) Key() string { return "window/" + w.Reason }

// Offer is a page that a session was served or, with Notice, a list_changed that it was sent.
type Offer struct {
	SessionID     string
	Kind          Kind
	Entries       []Entry
	DeployVersion string
	Notice        bool
}

// Key implements Record.
func (o *Offer) Key() string { return "offer/" + o.SessionID }

// Use counts how often one client was served definitions, or called them. A journal adds uses up.
type Use struct {
	Entries []Entry
	// ClientHost is an address without its port, and SessionID the client's latest session.
	ClientName, ClientHost, SessionID string
	First, Last                       time.Time
	Served, Called                    int
}

// Key implements Record.
func (*Use) Key() string { return "use" }

// Snapshot is what a review needs of one server, less the texts.
type Snapshot struct {
	Records
	Findings []Finding
	// Listed holds the last complete listing of each kind.
	Listed map[Kind][]Entry
	// Served holds when each pin was last served, from the uses.
	Served map[string]time.Time
}
