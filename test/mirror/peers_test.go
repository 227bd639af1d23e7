//go:build linux

package mirror_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcptap/internal/must"
)

// event holds the fields that every listing must bring to a SIEM, and those that the tests look for.
type event struct {
	Type        string `json:"event_type"`
	Server      string `json:"mcp_server"`
	Tool        string `json:"tool_name"`
	Description string `json:"tool_desc_sha256"`
	Schema      string `json:"schema_sha256"`
	Session     string `json:"session_id"`
	Version     string `json:"server_version"`
	Reason      string `json:"reason"`
}

// schema is written in canonical form, so that its hash needs none of the program's code.
const schema = `{"properties":{"path":{"type":"string"}},"type":"object"}`

// tools has a description that fills many segments.
func tools() []*mcp.Tool {
	return []*mcp.Tool{
		{Name: "read_file", Description: "Reads a file.", InputSchema: json.RawMessage(schema)},
		{Name: "write_file", Description: strings.Repeat("Writes a file. ", 10_000), InputSchema: json.RawMessage(schema)},
	}
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// serve starts the SDK's server.
func (h *host) serve(address string) {
	server := mcp.NewServer(&mcp.Implementation{Name: "files", Version: "1.2.3"}, nil)
	for _, tool := range tools() {
		server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{}, nil
		})
	}
	var listener net.Listener
	h.must(func() (err error) { listener, err = net.Listen("tcp", address); return err })
	web := &http.Server{Handler: mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)}
	go web.Serve(listener) //nolint:errcheck // A failure shows in the client.
	h.t.Cleanup(func() { web.Close() })
}

// list has the SDK's client list a server's tools in a new session, and returns the events that this must give.
func (h *host) list(address string) []event {
	h.t.Helper()
	transport := &http.Transport{DialContext: func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		err = h.do(func() (err error) { conn, err = new(net.Dialer).DialContext(ctx, network, address); return err })
		return conn, err
	}}
	defer transport.CloseIdleConnections()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil).Connect(h.t.Context(),
		&mcp.StreamableClientTransport{Endpoint: "http://" + address + "/mcp", HTTPClient: &http.Client{Transport: transport}},
		&mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
	if err != nil {
		h.t.Fatal(err)
	}
	defer session.Close()
	var want []event
	for _, tool := range must.Get(session.ListTools(h.t.Context(), nil)).Tools {
		want = append(want, event{
			Type: "toolslist", Server: address + "/mcp", Tool: tool.Name, Description: digest(tool.Description),
			Schema: digest(schema), Session: digest(session.ID())[:32], Version: "1.2.3",
		})
	}
	if len(want) != len(tools()) {
		h.t.Fatalf("the client was given %d tools", len(want))
	}
	return want
}

func newTap(t *testing.T, args ...string) *process {
	return newProcess(t, os.Getenv(binaryVariable), slices.Concat([]string{"run", "--state", t.TempDir()}, args)...)
}

// tap starts mcptap on the host, and waits until it captures.
func (h *host) tap(args ...string) *process {
	h.t.Helper()
	p := newTap(h.t, args...)
	h.must(p.Start)
	p.await(p.stderr, "capturing", 1)
	return p
}

// stop sends SIGTERM, expects a clean exit, and returns the lines of standard output.
func (p *process) stop() [][]byte {
	p.t.Helper()
	if err := p.Process.Signal(syscall.SIGTERM); err != nil {
		p.t.Fatal(err)
	}
	if err := p.Wait(); err != nil {
		p.t.Fatalf("%v: %s", err, must.Get(os.ReadFile(p.stderr)))
	}
	return slices.Collect(bytes.Lines(must.Get(os.ReadFile(p.stdout))))
}

// expect checks that the events are the wanted listings, in order, with no blind spot among them.
func expect(t *testing.T, lines [][]byte, want []event) {
	t.Helper()
	var got []event
	for _, line := range lines {
		var e event
		if err := json.Unmarshal(line, &e); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		if e.Type == "toolslist" || e.Type == "blind_spot" {
			if _, address, prefixed := strings.Cut(e.Server, hostname()+"/"); prefixed { // A loopback server is named after its sensor.
				e.Server = address
			}
			got = append(got, e)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf(" got %+v\nwant %+v", got, want)
	}
}

func hostname() string { return must.Get(os.Hostname()) }
