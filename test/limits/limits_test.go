//go:build linux

// Package limits_test feeds the released binary traffic that is meant to exhaust it.
package limits_test

import (
	"bytes"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/gzip"

	"mcptap/emitter"
	"mcptap/internal/traffic"
	"mcptap/sinks/sinktest"
	"mcptap/test/services"
)

const (
	maxResident = 400e6
	listRequest = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	callRequest = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t"}}`
	listing     = `{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"t","description":`
	result      = `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":`
)

func client(i int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 18, byte(i >> 22), byte(i >> 14)}), uint16(20_000+i&0x3fff))
}

// ask sends a request on a connection of its own, and the head of an answer that has the given length.
func ask(n *traffic.Network, i int, request, headers string, length int) *traffic.Conn {
	conn := n.Dial(client(i), netip.MustParseAddrPort("192.0.2.1:80"))
	conn.ClientSends(fmt.Appendf(nil, "POST /mcp HTTP/1.1\r\nHost: hostile.example\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(request), request))
	conn.ServerSends(fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n%sContent-Length: %d\r\n\r\n", headers, length))
	return conn
}

// bomb returns a message whose last string is a gibibyte long, as gzip members that repeat.
func bomb(start string) []byte {
	member := func(text string) []byte {
		var out bytes.Buffer
		w := gzip.NewWriter(&out)
		_, _ = w.Write([]byte(text))
		_ = w.Close()
		return out.Bytes()
	}
	return bytes.Join([][]byte{member(start + `"`), bytes.Repeat(member(strings.Repeat("a", 16<<20)), 64), member(`"}]}}`)}, nil)
}

func answer(request, headers string, body []byte) func(*traffic.Network) {
	return func(n *traffic.Network) { ask(n, 0, request, headers, len(body)).ServerSends(body) }
}

func TestHostileTrafficLeavesRoomForTheNextListing(t *testing.T) {
	binary := services.Binary(t)
	const gzipped = "Content-Encoding: gzip\r\n"
	for _, c := range []struct {
		name      string
		attack    func(*traffic.Network)
		overLimit bool
	}{
		{"a gzip bomb in a listing", answer(listRequest, gzipped, bomb(listing)), true},
		{"a gzipped call result of a gibibyte", answer(callRequest, gzipped, bomb(result)), false},
		{"a call result of a gibibyte", func(n *traffic.Network) {
			n.MSS = 60_000
			block := bytes.Repeat([]byte("a"), 1<<20)
			conn := ask(n, 0, callRequest, "", len(result)+1<<30+6)
			conn.ServerSends([]byte(result + `"`))
			for range 1 << 10 {
				conn.ServerSends(block)
			}
			conn.ServerSends([]byte(`"}]}}`))
		}, false},
		{"a million nested arrays", answer(listRequest, "", []byte(listing+strings.Repeat("[", 1e6)+strings.Repeat("]", 1e6)+"}]}}")), true},
		{"a million half-open connections", func(n *traffic.Network) {
			for i := range 1_000_000 {
				n.Syn(client(i), netip.MustParseAddrPort("192.0.2.1:80"))
			}
		}, false},
		{"a million stalled requests", func(n *traffic.Network) {
			for i := range 1_000_000 {
				n.Dial(client(i), netip.MustParseAddrPort("192.0.2.1:80")).ClientSends([]byte("POST /mcp HTTP/1.1\r\nHost: hostile.example\r\nAcc"))
			}
		}, false},
		{"ten thousand stalled bodies", func(n *traffic.Network) {
			start := []byte(listing + `"` + strings.Repeat("a", 100_000))
			for i := range 10_000 {
				ask(n, i, listRequest, "", 1<<20).ServerSends(start)
			}
		}, true},
		{"ten thousand stalled gzip bodies", func(n *traffic.Network) {
			start := bomb(listing)[:400]
			for i := range 10_000 {
				ask(n, i, listRequest, gzipped, 1<<20).ServerSends(start)
			}
		}, true},
		{"the largest listings that are allowed", func(n *traffic.Network) {
			for i := range 4 {
				body := []byte(listing + `"` + strings.Repeat(fmt.Sprint("word", i, " "), 5<<20) + `"}]}}`)
				ask(n, i, listRequest, "", len(body)).ServerSends(body)
			}
		}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			events, resident := read(t, binary, func(n *traffic.Network) {
				c.attack(n)
				server := &traffic.Server{Host: "honest.example", Version: "1", Gzip: true, Tools: []string{traffic.Tool("next", strings.Repeat("Reads. ", 10_000))}}
				traffic.Connect(n.Dial(client(2_000_000), netip.MustParseAddrPort("192.0.2.9:80")), server, "ide", "id").ListTools()
			})
			t.Logf("%.0f MB resident", resident/1e6)
			var next, overLimit bool
			for _, e := range events {
				next = next || e.Type == emitter.ToolsList && e.ToolName == "next"
				overLimit = overLimit || e.Type == emitter.BlindSpot && e.Reason == "over_limit"
			}
			type outcome struct{ Fits, NextRead, OverLimit bool }
			if diff := cmp.Diff(outcome{true, true, c.overLimit}, outcome{resident < maxResident, next, overLimit}); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func read(t *testing.T, binary string, script func(*traffic.Network)) (events []emitter.Event, resident float64) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(binary, "read", "-", "--definitions=false")
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	stdin, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		t.Fatal("cannot start mcptap", err)
	}
	w := traffic.NewPcapWriter(stdin)
	script(traffic.NewNetwork(time.Date(2027, 1, 1, 9, 0, 0, 0, time.UTC), w.Write))
	if w.Flush() != nil || stdin.Close() != nil || cmd.Wait() != nil {
		t.Fatalf("mcptap failed: %s", &stderr)
	}
	return sinktest.ParseLines(t, stdout.Bytes()), float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024
}
