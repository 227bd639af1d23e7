package baseline

import (
	"slices"

	"golang.org/x/text/unicode/norm"

	"mcptap/internal/servername"
)

// ServerName returns the one spelling of a name that has two Unicode normal forms.
func ServerName(name string) string { return norm.NFC.String(name) }

// Spellings returns the forms of a name that an earlier release may have stored.
func Spellings(name string) []string { return []string{ServerName(name), norm.NFD.String(name)} }

// HiddenName returns the mcp_server that a tap gives a server whose name on the wire may hold a key.
func HiddenName(name string) string {
	return Cap(servername.Hide(Cap(ServerName(name), MaxName)), MaxName)
}

// CurrentName returns today's form of a stored name. That hides the keys in a URL, and leaves an operator's name alone.
//
// It can only tell the two by their form. So a name and its HiddenName are twins, and whoever loads one also gets the other's records.
func CurrentName(stored string) string {
	if servername.HoldsKey(stored) && servername.IsURL(stored) {
		return HiddenName(stored)
	}
	return ServerName(stored)
}

// Renamer moves records to their server's CurrentName. Its zero value is ready to use.
//
// A tool_key covers the server's name, so it changes too. A decision has no tool name to derive the new key from,
// which is why a definition's sighting must pass through first.
type Renamer struct {
	// names and keys hold the ones that change.
	names, keys map[string]string
	// kept is the latest name that stays, since a server's records come together.
	kept string
}

// maxRenamed bounds the names that a Renamer remembers, which only saves time.
const maxRenamed = 1 << 16

// RenamerOf returns a Renamer that moves one server's records to a given name.
func RenamerOf(from, to string) *Renamer {
	return &Renamer{names: map[string]string{from: to}}
}

// Server returns the name that a server's records move to.
func (r *Renamer) Server(stored string) string {
	if name, ok := r.names[stored]; ok {
		return name
	}
	if stored == r.kept {
		return stored
	}
	name := CurrentName(stored)
	if name == stored {
		r.kept = stored
		return stored
	}
	if r.names == nil || len(r.names) >= maxRenamed {
		r.names = map[string]string{}
	}
	r.names[stored] = name
	return name
}

// Records renames in place.
func (r *Renamer) Records(records *Records) {
	for i := range records.Sightings {
		r.Rename(&records.Sightings[i])
	}
	for i := range records.Comparisons {
		r.Rename(&records.Comparisons[i])
	}
	for i := range records.Decisions {
		r.Rename(&records.Decisions[i])
	}
}

// All renames records that are in any order, in place.
func (r *Renamer) All(records []Record) {
	for _, record := range records {
		if seen, ok := record.(*Sighting); ok {
			r.Rename(seen)
		}
	}
	for _, record := range records {
		if _, ok := record.(*Sighting); !ok {
			r.Rename(record)
		}
	}
}

// Rename renames one record in place.
func (r *Renamer) Rename(record Record) {
	switch record := record.(type) {
	case *Sighting:
		r.learn(&record.Server, &record.ToolKey, record.Kind, record.Name)
	case *Finding:
		r.learn(&record.Server, &record.ToolKey, record.Kind, record.Name)
		record.LookAlike = r.Server(record.LookAlike)
	case *Decision:
		record.Server = r.Server(record.Server)
		r.Key(&record.ToolKey)
	case *Comparison:
		record.Server = r.Server(record.Server)
		record.LookAlike = r.Server(record.LookAlike)
		r.Key(&record.ToolKey)
	case *Serving:
		r.Key(&record.ToolKey)
	case *Eviction:
		r.Key(&record.ToolKey)
	case *Listed:
		r.Entries(record.Entries)
	case *Window:
		record.Server = r.Server(record.Server)
	}
}

// learn is Tool, and remembers the new key for the records that have no tool name.
func (r *Renamer) learn(server, toolKey *string, kind Kind, name string) {
	storedServer := *server
	storedKey := *toolKey
	r.Tool(server, toolKey, kind, name)
	if *server == storedServer {
		return
	}
	if r.keys == nil {
		r.keys = map[string]string{}
	}
	r.keys[storedKey] = *toolKey
}

// Tool renames a server, and the key of one of its tools.
func (r *Renamer) Tool(server, toolKey *string, kind Kind, name string) {
	stored := *server
	*server = r.Server(stored)
	if *server == stored || *toolKey == "" {
		return
	}
	// A name that was cut gives only the key of a server with a mark.
	if servername.HasMark(*server) || *toolKey == Key(stored, kind, name) {
		*toolKey = Key(*server, kind, name)
	}
}

// Key replaces a tool_key that a sighting has had renamed.
func (r *Renamer) Key(toolKey *string) {
	if renamed, ok := r.keys[*toolKey]; ok {
		*toolKey = renamed
	}
}

// Entries is Key for each entry.
func (r *Renamer) Entries(entries []Entry) {
	for i := range entries {
		r.Key(&entries[i].ToolKey)
	}
}

// Awaits reports whether a decision is to be renamed, and no sighting of its tool has passed through yet.
func (r *Renamer) Awaits(d *Decision) bool {
	_, known := r.keys[d.ToolKey]
	return !known && r.Server(d.Server) != d.Server
}

// Under returns a copy of one server's records under another name.
func (r *Records) Under(from, to string) Records {
	moved := Records{Sightings: slices.Clone(r.Sightings), Decisions: slices.Clone(r.Decisions), Comparisons: slices.Clone(r.Comparisons)}
	RenamerOf(from, to).Records(&moved)
	return moved
}
