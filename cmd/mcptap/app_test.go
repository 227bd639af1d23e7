package main

import (
	"strings"
	"testing"
)

func TestAMisspeltSubcommandFails(t *testing.T) {
	for _, cmd := range newApp(nil, nil, nil).rootCommand().Commands() {
		if !cmd.HasSubCommands() {
			continue
		}
		if _, stderr := mcptap(t, 1, cmd.Name(), "stup"); !strings.Contains(stderr, "unknown command") {
			t.Errorf("%s: %s", cmd.Name(), stderr)
		}
	}
}
