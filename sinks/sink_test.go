package sinks_test

import (
	"testing"
	"unicode/utf8"

	"mcptap/emitter"
	"mcptap/sinks"
)

func FuzzEventFields(f *testing.F) {
	f.Add("a.example/mcp", "search", "")
	f.Add(`x\","route":"page`, `","environment":"dev`, "")
	f.Add("", `,"mcp_server":"other`, "pro\nd,")
	f.Fuzz(func(t *testing.T, server, tool, environment string) {
		if !utf8.ValidString(server + " " + environment) {
			t.Skip("the encoder replaces invalid UTF-8")
		}
		e := emitter.Event{Type: emitter.Drift, ID: "1", Instance: tool, Server: server, ToolName: tool, Tools: []string{tool, tool}, Environment: environment}
		flat := sinks.Event(e.AppendFlat(nil))
		if string(flat.Server()) != server || string(flat.Environment()) != environment || flat.IsPage() || flat.Type() != e.Type {
			t.Errorf("%s reads as server %q, environment %q, pages %t", flat, flat.Server(), flat.Environment(), flat.IsPage())
		}
	})
}
