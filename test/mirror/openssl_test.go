//go:build linux

package mirror_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"mcptap/internal/must"
)

// TestOpenSSL covers what Go's TLS cannot send: early data, key updates, renegotiation and padding.
func TestOpenSSL(t *testing.T) {
	const request = "POST /mcp HTTP/1.1\r\nHost: tls.example\r\nMcp-Session-Id: s\r\nContent-Type: application/json\r\nContent-Length: 46\r\n\r\n" +
		`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	const body = `{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"t","description":"d","inputSchema":` + schema + "}]}}\n"
	response := fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	listing := event{
		Type: "toolslist", Server: "tls.example/mcp", Tool: "t", Description: digest("d"), Schema: digest(schema),
		Session: digest("s")[:32], Version: "unknown",
	}
	dir := t.TempDir()
	pem, early := filepath.Join(dir, "server.pem"), filepath.Join(dir, "early")
	if err := sh("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=tls.example -keyout %[1]s -out %[1]s", pem); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(early, []byte(request), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		server, client []string
		// command is typed into the client before its request, and early is what it must say of its early data.
		command, early string
	}{
		"AES-256 with padding": {server: []string{"-record_padding", "512"}, client: []string{"-ciphersuites", "TLS_AES_256_GCM_SHA384"}},
		"ChaCha20, key update": {client: []string{"-ciphersuites", "TLS_CHACHA20_POLY1305_SHA256"}, command: "K\n"},
		"early data":           {server: []string{"-early_data"}, early: "Early data was accepted"},
		"early data refused":   {server: []string{"-max_early_data", "9999"}, early: "Early data was rejected"},
		"1.2, renegotiation":   {server: []string{"-client_renegotiation"}, client: []string{"-tls1_2"}, command: "R\n"},
		"1.2 with RSA":         {client: []string{"-tls1_2", "-no_ticket", "-cipher", "AES128-GCM-SHA256"}},
	} {
		t.Run(name, func(t *testing.T) {
			h, keys, session := newHost(t), filepath.Join(t.TempDir(), "keys"), filepath.Join(t.TempDir(), "session")
			tap := h.tap("--interface", "lo", "--keylog", keys)
			start := func(args ...string) (*process, io.WriteCloser) {
				p := newProcess(t, "stdbuf", slices.Concat([]string{"-o0", "openssl"}, args)...)
				input := must.Get(p.StdinPipe())
				h.must(p.Start)
				return p, input
			}
			server, toClient := start(slices.Concat([]string{"s_server", "-accept", "8443", "-cert", pem}, test.server)...)
			server.await(server.stdout, "ACCEPT", 1)
			for turn, resume := range []string{"-sess_out", "-sess_in"} {
				args := slices.Concat([]string{"s_client", "-connect", "127.0.0.1:8443", "-keylogfile", keys, resume, session}, test.client)
				said := "Verify return code"
				if turn == 1 && test.early != "" {
					args, said = append(args, "-early_data", early), test.early
				}
				client, toServer := start(args...)
				client.await(client.stdout, said, 1)
				if test.command != "" {
					must.Get(io.WriteString(toServer, test.command))
					client.await(client.stderr, map[string]string{"K\n": "KEYUPDATE", "R\n": "RENEGOTIATING"}[test.command], 1)
				}
				if said != "Early data was accepted" {
					must.Get(io.WriteString(toServer, request))
				}
				server.await(server.stdout, "tools/list", turn+1)
				must.Get(io.WriteString(toClient, response))
				client.await(client.stdout, "inputSchema", 1)
				toServer.Close()
				server.await(server.stdout, "CONNECTION CLOSED", turn+1)
			}
			expect(t, tap.stop(), []event{listing, listing})
		})
	}
}
