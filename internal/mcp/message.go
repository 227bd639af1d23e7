package mcp

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcptap/internal/wire"
)

// member is a place in a JSON-RPC message that mcptap reads. The members of one object are consecutive.
type member uint8

const (
	unread member = iota
	envelope

	jsonrpc
	messageID
	method
	result
	params
	failure

	tools
	prompts
	instructions
	nextCursor
	agreedProtocol
	supportedVersions
	serverInfo
	resultMeta

	toolName
	cursor
	askedProtocol
	clientInfo
	paramsMeta

	metaServerInfo

	metaClientInfo
	metaProtocol

	peerName
	peerVersion

	members
)

// longestKey is the length of the longest key when every letter is escaped.
const longestKey = len(`\u0000`)*len("io.modelcontextprotocol/protocolVersion") + len(`""`)

func (m member) key() string {
	return [members]string{
		jsonrpc: "jsonrpc", messageID: "id", method: "method", result: "result", params: "params", failure: "error",
		tools: "tools", prompts: "prompts", instructions: "instructions", nextCursor: "nextCursor",
		agreedProtocol: "protocolVersion", supportedVersions: "supportedVersions", serverInfo: "serverInfo", resultMeta: "_meta",
		toolName: "name", cursor: "cursor", askedProtocol: "protocolVersion", clientInfo: "clientInfo", paramsMeta: "_meta",
		metaServerInfo: "io.modelcontextprotocol/serverInfo",
		metaClientInfo: "io.modelcontextprotocol/clientInfo", metaProtocol: "io.modelcontextprotocol/protocolVersion",
		peerName: "name", peerVersion: "version",
	}[m]
}

// keys holds every member's key, so that a lookup need not build the table.
type keys [members]string

func newKeys() *keys {
	k := new(keys)
	for m := range members {
		k[m] = m.key()
	}
	return k
}

// children returns the members of an object that is read key by key, and unread for any other value.
func (m member) children() (first, last member) {
	switch m {
	case envelope:
		return jsonrpc, failure
	case result:
		return tools, resultMeta
	case params:
		return toolName, paramsMeta
	case resultMeta:
		return metaServerInfo, metaServerInfo
	case paramsMeta:
		return metaClientInfo, metaProtocol
	case serverInfo, metaServerInfo, clientInfo, metaClientInfo:
		return peerName, peerVersion
	}
	return unread, unread
}

// prefix returns the member of an object whose quoted key p starts with, and the length of that.
func (k *keys) prefix(object member, p []byte) (member, int) {
	first, last := object.children()
	for m := first; m <= last; m++ {
		if end := len(k[m]) + 1; end < len(p) && p[end] == '"' && string(p[1:end]) == k[m] {
			return m, end + 1
		}
	}
	return unread, 0
}

// child finds a quoted key in an object, and reports whether only a client that ignores case would.
func (k *keys) child(object member, quoted []byte) (m member, folded bool) {
	key := unquote(quoted)
	first, last := object.children()
	for m := first; m <= last; m++ {
		if k[m] == string(key) {
			return m, false
		}
	}
	for m := first; m <= last; m++ {
		if len(key) >= len(k[m]) && strings.EqualFold(k[m], string(key)) {
			return m, true
		}
	}
	return unread, false
}

// isDefinition reports whether a member's value is kept whole, each time that it occurs.
func (m member) isDefinition() bool { return m == tools || m == prompts || m == instructions }

// isKept reports whether a member's value is read, and not only its presence.
func (m member) isKept() bool {
	first, _ := m.children()
	return first == unread && m != unread && m != jsonrpc && m != failure && m != supportedVersions
}

type memberSet uint32

func (s memberSet) has(m member) bool { return s&(1<<m) != 0 }

// span locates a member's value in message.kept, unless it repeated message.repeat.
type span struct {
	member     member
	repeated   bool
	start, end int
}

// message is what the scanner keeps of one JSON-RPC message.
type message struct {
	present memberSet
	kept    wire.Buffer
	spans   []span
	repeat  *repeat
	// ambiguity and excess are the details of a blind spot, or empty.
	ambiguity, excess string
}

func (m *message) has(member member) bool { return m.present.has(member) }

func (m *message) bytes(s span) []byte {
	if s.repeated {
		return m.repeat.items
	}
	return m.kept.Bytes()[s.start:s.end]
}

func (m *message) beyondASCII(s span) bool {
	return slices.ContainsFunc(m.bytes(s), func(c byte) bool { return c >= utf8.RuneSelf })
}

// raw returns a member's last value as it was sent, or nil.
func (m *message) raw(member member) []byte {
	for i := len(m.spans) - 1; i >= 0; i-- {
		if m.spans[i].member == member {
			return m.bytes(m.spans[i])
		}
	}
	return nil
}

// text returns a member's value without its quotes, or nil when it is absent or null.
func (m *message) text(member member) []byte {
	if raw := m.raw(member); string(raw) != "null" {
		return unquote(raw)
	}
	return nil
}

// maxLabel bounds the names and versions that sessions remember.
const maxLabel = 256

// label returns a member's text, and allocates nothing when that equals known.
func (m *message) label(member member, known string) string {
	text := m.text(member)
	if text = text[:min(len(text), maxLabel)]; string(text) != known {
		return string(text)
	}
	return known
}

// unquote returns anything but a complete string unchanged, and replaces what is invalid in an escaped one.
func unquote(raw []byte) []byte {
	if len(raw) < 2 || raw[0] != '"' || raw[len(raw)-1] != '"' {
		return raw
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	text, _ := jsontext.AppendUnquote([]byte{}, raw)
	return text
}

func (m *message) reset() {
	m.kept.Reset()
	if m.repeat != nil {
		m.repeat.release()
		m.repeat = nil
	}
	m.present, m.spans, m.ambiguity, m.excess = 0, m.spans[:0], "", ""
}
