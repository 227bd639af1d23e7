package baseline

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// The values of Definition.Ambiguity.
const (
	duplicateKey   = "a key appears twice"
	keyCase        = "a key differs from a known one only in case"
	invalidText    = "a string is not valid Unicode"
	notFinite      = "a number is not finite"
	notObject      = "the definition is not an object"
	notString      = "the instructions are not a string"
	badName        = "the name is not a string"
	badDescription = "the description is not a string"
	opaque         = "the definition is not JSON, or is too deep or too wide"
)

// The digests of an absent description and an absent schema.
const (
	emptyHash = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	nullHash  = "74234e98afe7498fb5daf1f36ac2d78acc339464f950703b8c019892f982b90b"
)

//nolint:gochecknoglobals // Holds buffers only, which would otherwise be most of the cost of a parse.
var canonicalizers = sync.Pool{New: func() any { return new(canonicalizer) }}

// Parse returns the canonical form and digests of one tool, one prompt or the instructions, given as JSON.
//
// It always gives the best reading, and sets Ambiguity where a client could take another. Text is always
// strict JSON, and parses to the same Pin. Nothing in the result refers to value.
func Parse(kind Kind, value []byte) Definition {
	src := cmp.Or(unsafe.String(unsafe.SliceData(value), len(value)), `""`) // Only read, and only until Parse returns.
	c := canonicalizers.Get().(*canonicalizer)
	defer canonicalizers.Put(c)
	if !c.read(kind, src) {
		c.read(kind, quote(src))
		c.flag(opaque)
	}

	text := c.text()
	if kind == Instructions && string(text) == "null" {
		text = []byte(`""`)
	}
	def := Definition{Kind: kind, Text: string(text), Pin: hash(text), DescHash: emptyHash, Schema: nullHash}
	switch {
	case kind == Instructions:
		def.DescHash = hash(c.stringOf(text, notString))
	case text[0] != '{':
		c.flag(notObject)
	default:
		c.readFields(&def)
	}
	def.Ambiguity = c.ambiguity
	return def
}

// readFields sets the name and the digests that cover a single field.
func (c *canonicalizer) readFields(def *Definition) {
	named := false
	for _, m := range c.members {
		switch m.name {
		case "name":
			def.Name, named = string(c.stringOf(c.valueOf(m), badName)), true
		case "description":
			if text := c.valueOf(m); string(text) != "null" {
				def.DescHash = hash(c.stringOf(text, badDescription))
			}
		case "inputSchema":
			def.Schema = hash(c.valueOf(m))
		}
	}
	if !named {
		c.flag(badName)
	}
}

// stringOf returns the text of a canonical string. Any other value stands for itself and is flagged.
func (c *canonicalizer) stringOf(value []byte, otherwise string) []byte {
	switch {
	case value[0] != '"':
		c.flag(otherwise)
		return value
	case bytes.IndexByte(value, '\\') < 0:
		return value[1 : len(value)-1]
	}
	text, _ := jsontext.AppendUnquote(c.out[:0], value) // A canonical literal is valid, and out has been chained.
	return text
}

// pinned returns the members that the pin covers, of the definition (depth 0) or of its field key (depth 1).
func (c *canonicalizer) pinned(members []member, key string, depth int) []member {
	var known []string
	switch {
	case depth == 0:
		known = []string{"name", "title", "description", "inputSchema", "outputSchema", "annotations", "execution", "icons", "_meta", "arguments"}
	case key == "annotations":
		known = []string{"title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"}
	case key == "execution":
		known = []string{"taskSupport"}
	default:
		return members
	}
	for _, m := range members {
		// Go's encoding/json matches keys under case folding, so some clients read these as the known field.
		if !slices.Contains(known, m.name) && slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, m.name) }) {
			c.flag(keyCase)
		}
	}
	if c.kind != Tool {
		return members
	}
	return slices.DeleteFunc(members, func(m member) bool {
		implied := defaultOf(key, m.name)
		if implied == "" {
			return false
		}
		c.chain(m.head, m.tail)
		return string(c.valueOf(m)) == implied
	})
}

// defaultOf returns the value that the specification implies for a tool's field when it is absent, if any.
func defaultOf(parent, name string) string {
	switch {
	case parent == "" && (name == "annotations" || name == "execution"):
		return "{}"
	case parent == "annotations" && (name == "readOnlyHint" || name == "idempotentHint"):
		return "false"
	case parent == "annotations" && (name == "destructiveHint" || name == "openWorldHint"):
		return "true"
	case parent == "execution" && name == "taskSupport":
		return `"forbidden"`
	}
	return ""
}

func hash(b []byte) string {
	sum := sha256.Sum256(b)
	return string(hex.AppendEncode(make([]byte, 0, 2*sha256.Size), sum[:]))
}
