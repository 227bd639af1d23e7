// Package baseline holds what is known and decided about definitions, and the verdict that follows from it.
package baseline

import (
	"crypto/sha256"
	"strconv"
	"strings"

	"mcptap/internal/servername"
)

// Recipe is the version of the canonical form and of the hashes over it.
const Recipe = 1

// Kind is the sort of thing that a server defines.
type Kind string

// The kinds that are pinned and judged.
const (
	Tool         Kind = "tool"
	Prompt       Kind = "prompt"
	Instructions Kind = "instructions"
)

// Definition is one tool, prompt or set of instructions in canonical form, with its digests in hex.
type Definition struct {
	Kind Kind
	// Name is the full name, empty for instructions.
	Name string
	// Text is the canonical JSON that Pin covers.
	Text                  string
	Pin, DescHash, Schema string
	// Ambiguity is a fixed phrase that says why clients can read the definition two ways, else empty.
	Ambiguity string
}

// Valid reports whether the kind is one of those.
func (k Kind) Valid() bool { return k == Tool || k == Prompt || k == Instructions }

// IsDigest reports whether s is 64 hex digits in lower case.
func IsDigest(s string) bool {
	return len(s) == 2*sha256.Size && strings.TrimLeft(s, "0123456789abcdef") == ""
}

// Pins reports whether a canonical text is the one that a pin covers.
func Pins(pin, text string) bool { return hash([]byte(text)) == pin }

// Key returns the tool_key of a server's tool, prompt or instructions.
func Key(server string, kind Kind, name string) string {
	// Records hold a long name only as it was cut, and must give its key once their server is renamed.
	if servername.HasMark(server) {
		name = Cap(name, MaxName)
	}
	return Digest(server, string(kind), name)
}

// Digest returns the hex SHA-256 of the parts, each behind its length and a colon so that none can pose as two.
func Digest(parts ...string) string {
	b := make([]byte, 0, 256)
	for _, p := range parts {
		b = append(append(strconv.AppendInt(b, int64(len(p)), 10), ':'), p...)
	}
	return hash(b)
}
