package mcp

import (
	"fmt"
	"strings"
	"testing"

	"mcptap/internal/servername"
)

func TestAShortKeyStaysInTheDecoderAndItsSessionsOutliveIt(t *testing.T) {
	const key = "839201748392"
	const path = "/" + key + "/mcp"
	hidden := servername.Hide("h" + path)
	before := newTap(t)
	before.dial().handshake(path, "SECRET", "1")
	facts := before.Facts()
	if len(facts) == 0 || strings.Contains(fmt.Sprint(facts), key) {
		t.Errorf("facts = %v", facts)
	}
	after := newTap(t)
	after.Restore(facts)
	after.dial().list(path, toolsA, "Mcp-Session-Id: SECRET")
	after.expectAtEnd(hidden + "@1 tools A")
	if former := after.last().FormerServer; former != "h"+path {
		t.Errorf("rules get the name %q", former)
	}
}

func TestAURLCannotPoseAsAHiddenName(t *testing.T) {
	hidden := servername.Hide("h/839201748392/mcp")
	if got := locate("h", strings.TrimPrefix(hidden, "h")).name(); servername.HasMark(got) {
		t.Errorf("name %q", got)
	}
}
