package file

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"mcptap/baseline"
	"mcptap/baseline/pretty"
)

// Write writes records by server, tool and age, to the same bytes in whatever order they are given.
func Write(w io.Writer, records baseline.Records) error {
	out := bufio.NewWriter(w)
	entries := group(records)
	// Taps of the first release can follow any file that does not need version 2.
	version := 1
	if slices.ContainsFunc(entries, func(e *entry) bool { return e.LookAlikes != nil }) {
		version = formatVersion
	}
	fmt.Fprintf(out, "{\n\t\"format\": %q,\n\t\"format_version\": %d,\n\t\"hash_recipe\": %d,\n\t\"definitions\": ", formatName, version, baseline.Recipe)
	err := pretty.WriteArray(out, len(entries), func(i int) any { return entries[i].with(records.Texts[entries[i].Pin]) }, 1)
	fmt.Fprint(out, "\n}\n")
	return cmp.Or(err, out.Flush())
}

func group(records baseline.Records) []*entry {
	entries := map[[2]string]*entry{}
	entryOf := func(server, toolKey, pin string) *entry {
		key := [2]string{toolKey, pin}
		if entries[key] == nil {
			entries[key] = &entry{Server: server, ToolKey: toolKey, Pin: pin}
		}
		return entries[key]
	}
	for _, s := range distinct(records.Sightings, (*baseline.Sighting).ID, compareSightings) {
		e := entryOf(s.Server, s.ToolKey, s.Pin)
		e.Kind, e.Name, e.DescHash, e.Schema = s.Kind, s.Name, s.DescHash, s.Schema
		e.Sightings = append(e.Sightings, sighting{s.Version, instant(s.First), s.ListingID, s.Cues, s.WeakCues, s.MidSession, s.Ambiguous})
	}
	for _, d := range distinct(records.Decisions, (*baseline.Decision).ID, func(a, b *baseline.Decision) int { return a.At.Compare(b.At) }) {
		e := entryOf(d.Server, d.ToolKey, d.Pin)
		e.Decisions = append(e.Decisions, decision{d.Outcome, d.By, instant(d.At), d.Reason})
	}
	for _, c := range distinct(records.Comparisons, (*baseline.Comparison).Key, func(_, _ *baseline.Comparison) int { return 0 }) {
		// A comparison that found no new cue changes no verdict.
		if e := entries[[2]string{c.ToolKey, c.Pin}]; e != nil && len(c.NewCues) > 0 {
			e.LookAlikes = append(e.LookAlikes, lookAlike{c.LookAlike, c.ReferencePin, c.NewCues})
		}
	}
	return slices.SortedFunc(maps.Values(entries), func(a, b *entry) int {
		return cmp.Or(strings.Compare(a.Server, b.Server), cmp.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name),
			strings.Compare(a.ToolKey, b.ToolKey), cmp.Compare(a.firstSeen(), b.firstSeen()), strings.Compare(a.Pin, b.Pin))
	})
}

// distinct sorts records, and keeps the first of those with one id.
func distinct[T any](records []T, id func(*T) string, compare func(a, b *T) int) []*T {
	first := make(map[string]*T, len(records))
	for i := range records {
		if key := id(&records[i]); first[key] == nil || compare(&records[i], first[key]) < 0 {
			first[key] = &records[i]
		}
	}
	sorted := make([]*T, 0, len(first))
	for _, key := range slices.Sorted(maps.Keys(first)) {
		sorted = append(sorted, first[key])
	}
	slices.SortStableFunc(sorted, compare)
	return sorted
}

func compareSightings(a, b *baseline.Sighting) int {
	switch {
	case a.Earlier(b):
		return -1
	case b.Earlier(a):
		return 1
	}
	return 0
}

func (e *entry) firstSeen() int64 {
	if len(e.Sightings) == 0 {
		return 0
	}
	return e.Sightings[0].First.UnixMicro()
}

// with adds a text if it is this definition's, and drops the fields that a reader can then work out.
func (e entry) with(text string) entry {
	named := e.ToolKey == baseline.Key(strings.ToValidUTF8(e.Server, ""), e.Kind, strings.ToValidUTF8(e.Name, ""))
	if def := baseline.Parse(e.Kind, []byte(text)); text != "" && def.Pin == e.Pin {
		e.Text, named = []byte(def.Text), named && def.Name == e.Name
		if def.DescHash == e.DescHash && def.Schema == e.Schema {
			e.DescHash, e.Schema = "", ""
		}
	}
	if named {
		e.ToolKey = ""
	}
	return e
}
