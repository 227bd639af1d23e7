// Package sinktest has events and receivers for the tests of delivery.
package sinktest

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"testing"
	"time"

	"mcptap/emitter"
)

// Event returns the routine toolslist event number n, whose id is n, with digests as varied as a fleet's.
func Event(n int) *emitter.Event {
	digest := func(label string, of int) string {
		return fmt.Sprintf("%x", sha256.Sum256(strconv.AppendInt([]byte(label), int64(of), 10)))
	}
	const tools, servers = 10, 20
	listing := n / tools
	tool := listing%servers*tools + n%tools
	return &emitter.Event{
		Type: emitter.ToolsList, ID: strconv.Itoa(n), Timestamp: time.Unix(1_790_000_000, 0).Add(time.Duration(n) * time.Microsecond),
		Sensor: "checkout", Instance: "checkout-0", Server: fmt.Sprintf("tools%d.example/mcp", listing%servers),
		ToolKey: digest("key", tool), Pin: digest("pin", tool), DescHash: digest("description", tool), Schema: digest("schema", tool),
		Recipe: 1, ListingID: digest("listing", listing)[:32], Verdict: "unchanged", Route: "none", Reference: "approved",
		ServerVersion: "1.4.0", SessionID: digest("session", listing)[:32], SessionSource: "header", ToolName: "tool_" + strconv.Itoa(tool),
		ClientName: "agent", ClientVersion: "2.0.1", ClientAddr: "192.0.2.7:50412", ServerAddr: "[2001:db8::9]:8080", Protocol: "2025-11-25",
	}
}

// Finding returns Event(n) as one that pages.
func Finding(n int) *emitter.Event {
	e := Event(n)
	e.Verdict, e.Route = "silent_drift", "page"
	return e
}

// Eventually fails the test unless the condition comes to hold.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
