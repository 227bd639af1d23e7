// Package cues finds the signs of a poisoned definition in its strings.
package cues

import (
	"slices"
	"strings"

	"mcptap/baseline"
	"mcptap/baseline/diff"
)

// Result is what the verdict needs of a definition's cues.
type Result struct {
	// Strong holds a token, kind:digest, for each strong cue. Weak holds the names of kinds. Both are sorted.
	Strong, Weak []string
}

// Match is one cue and where it stands. Text comes from the wire: show it through diff.Visible.
type Match struct {
	Kind       string
	Strong     bool
	Token      string
	Path, Text string
}

// Scan returns the cues of a definition.
func Scan(def baseline.Definition) Result {
	var r Result
	for _, m := range Find(def) {
		r.Strong = append(r.Strong, m.Token)
	}
	slices.Sort(r.Strong)
	r.Strong = slices.Compact(r.Strong)
	return r
}

// Find returns each cue of a definition.
func Find(def baseline.Definition) []Match {
	var found []Match
	for path, text := range diff.Strings(def.Text) {
		if strings.ContainsAny(text, "\x1b\u200b\u202e") {
			found = append(found, Match{"hidden", true, "hidden:" + baseline.Digest(text)[:16], path, text})
		}
	}
	return found
}
