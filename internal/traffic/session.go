package traffic

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// Wire carries a conversation, as a Conn does.
type Wire interface {
	ClientSends(data []byte)
	ServerSends(data []byte)
}

// Server is what a scripted MCP server says, which a script may change between requests.
type Server struct {
	// Host is the Host header, and the endpoint is /mcp beneath it.
	Host                  string
	Version, Instructions string
	// Tools and Prompts are JSON objects.
	Tools, Prompts []string
	// PageSize is the most items on a page, and zero for no pagination.
	PageSize  int
	SSE, Gzip bool
}

// Session is one client's Streamable HTTP session on one connection.
type Session struct {
	wire       Wire
	server     *Server
	client, id string
	requests   int
}

// Connect initialises a session, which has no Mcp-Session-Id when id is empty.
func Connect(wire Wire, server *Server, client, id string) *Session {
	s := &Session{wire: wire, server: server, client: client, id: id}
	instructions := ""
	if server.Instructions != "" {
		instructions = `,"instructions":` + quote(server.Instructions)
	}
	s.exchange("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":`+quote(client)+`,"version":"1.0.0"}}`,
		`{"protocolVersion":"2025-11-25","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"scripted","version":`+
			quote(server.Version)+`}`+instructions+`}`)
	s.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	wire.ServerSends([]byte("HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n"))
	return s
}

// ListTools reads every page of the server's tools.
func (s *Session) ListTools() { s.list("tools", s.server.Tools) }

// ListPrompts reads every page of the server's prompts.
func (s *Session) ListPrompts() { s.list("prompts", s.server.Prompts) }

func (s *Session) list(name string, items []string) {
	params := "{}"
	for size := s.server.PageSize; size > 0 && len(items) > size; items = items[size:] {
		cursor := quote("left-" + strconv.Itoa(len(items)-size))
		s.exchange(name+"/list", params, `{"`+name+`":[`+strings.Join(items[:size], ",")+`],"nextCursor":`+cursor+`}`)
		params = `{"cursor":` + cursor + `}`
	}
	s.exchange(name+"/list", params, `{"`+name+`":[`+strings.Join(items, ",")+`]}`)
}

// Call calls a tool, whose answer is text that is already escaped for JSON.
func (s *Session) Call(tool, escaped string) {
	s.exchange("tools/call", `{"name":`+quote(tool)+`,"arguments":{"path":"notes/today.md"}}`, `{"content":[{"type":"text","text":"`+escaped+`"}]}`)
}

// ToolsChanged has the server announce a change, on the stream of a ping.
func (s *Session) ToolsChanged() {
	id := s.request("ping", "{}")
	s.respond(true, `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`, `{"jsonrpc":"2.0","id":`+id+`,"result":{}}`)
}

func (s *Session) exchange(method, params, result string) {
	id := s.request(method, params)
	s.respond(s.server.SSE, `{"jsonrpc":"2.0","id":`+id+`,"result":`+result+`}`)
}

func (s *Session) request(method, params string) (id string) {
	id = strconv.Itoa(s.requests)
	s.post(`{"jsonrpc":"2.0","id":` + id + `,"method":"` + method + `","params":` + params + `}`)
	s.requests++
	return id
}

func (s *Session) post(body string) {
	established := ""
	if s.requests > 0 {
		established = s.header() + "Mcp-Protocol-Version: 2025-11-25\r\n"
	}
	s.wire.ClientSends(fmt.Appendf(nil, "POST /mcp HTTP/1.1\r\nHost: %s\r\nUser-Agent: %s/1.0.0\r\nAccept: application/json, text/event-stream\r\n"+
		"Content-Type: application/json\r\n%sContent-Length: %d\r\n\r\n%s", s.server.Host, s.client, established, len(body), body))
}

func (s *Session) header() string {
	if s.id == "" {
		return ""
	}
	return "Mcp-Session-Id: " + s.id + "\r\n"
}

func (s *Session) respond(stream bool, messages ...string) {
	head, body := "HTTP/1.1 200 OK\r\n"+s.header(), []byte(messages[0])
	if stream {
		body = []byte("event: message\ndata: " + strings.Join(messages, "\n\nevent: message\ndata: ") + "\n\n")
	}
	if s.server.Gzip {
		head, body = head+"Content-Encoding: gzip\r\n", gzipped(body)
	}
	if stream {
		s.wire.ServerSends(fmt.Appendf(nil, "%sContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", head, len(body), body))
	} else {
		s.wire.ServerSends(fmt.Appendf(nil, "%sContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", head, len(body), body))
	}
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	// Writing to memory cannot fail.
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}
