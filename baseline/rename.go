package baseline

import "golang.org/x/text/unicode/norm"

// ServerName returns the one spelling of a name that has two Unicode normal forms.
func ServerName(name string) string { return norm.NFC.String(name) }

// Spellings returns the forms of a name that an earlier release may have stored.
func Spellings(name string) []string { return []string{ServerName(name), norm.NFD.String(name)} }

// Renamer moves records to their server's ServerName. Its zero value is ready to use.
//
// A tool_key covers the server's name, so it changes too. A decision has no tool name to derive the new key from,
// which is why a definition's sighting must pass through first.
type Renamer struct{ keys map[string]string }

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

// Rename renames one record in place.
func (r *Renamer) Rename(record Record) {
	switch record := record.(type) {
	case *Sighting:
		r.Tool(&record.Server, &record.ToolKey, record.Kind, record.Name)
	case *Finding:
		r.Tool(&record.Server, &record.ToolKey, record.Kind, record.Name)
	case *Decision:
		record.Server = ServerName(record.Server)
		r.Key(&record.ToolKey)
	case *Comparison:
		record.Server = ServerName(record.Server)
		r.Key(&record.ToolKey)
	case *Window:
		record.Server = ServerName(record.Server)
	}
}

// Tool renames a server, and the key of one of its tools.
func (r *Renamer) Tool(server, toolKey *string, kind Kind, name string) {
	normal := ServerName(*server)
	if normal != *server && *toolKey == Key(*server, kind, name) {
		if r.keys == nil {
			r.keys = map[string]string{}
		}
		r.keys[*toolKey] = Key(normal, kind, name)
	}
	*server = normal
	r.Key(toolKey)
}

// Key replaces a tool_key that Tool has renamed.
func (r *Renamer) Key(toolKey *string) {
	if renamed, ok := r.keys[*toolKey]; ok {
		*toolKey = renamed
	}
}
