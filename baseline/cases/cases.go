// Package cases holds the one table of verdict cases, which tests both the tap and the Splunk searches.
package cases

import (
	_ "embed"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"mcptap/baseline"
)

//go:embed cases.json
var table []byte

// Case is a history, one further event, and the judgement that the event must get.
type Case struct {
	Name    string
	Policy  baseline.Policy
	Records baseline.Records
	Event   baseline.Sighting
	// DeployVersion and ServerVersion are the event's fields that Event.Version comes from.
	DeployVersion, ServerVersion string
	Want                         Want
}

// Want is the part of a judgement that a case fixes.
type Want struct {
	Verdict baseline.Verdict `json:"verdict"`
	Route   baseline.Route   `json:"route"`
	Reasons []string         `json:"reasons"`
}

// step is a sighting or, with Decide, a decision, in which letters stand for digests; steps are a minute apart.
type step struct {
	Pin        string           `json:"pin"`
	Tool       string           `json:"tool"`
	Kind       baseline.Kind    `json:"kind"`
	Version    string           `json:"version"`
	Deploy     string           `json:"deploy"`
	Listing    string           `json:"listing"`
	Later      bool             `json:"later"`
	Cues       []string         `json:"cues"`
	MidSession bool             `json:"mid_session"`
	Ambiguous  bool             `json:"ambiguous"`
	Decide     baseline.Outcome `json:"decide"`
}

// All returns the cases, each with a server of its own.
func All() ([]Case, error) {
	var rows []struct {
		Name    string          `json:"name"`
		Policy  baseline.Policy `json:"policy"`
		History []step          `json:"history"`
		Event   step            `json:"event"`
		Want    Want            `json:"want"`
	}
	if err := json.Unmarshal(table, &rows, json.RejectUnknownMembers(true)); err != nil {
		return nil, fmt.Errorf("verdict cases: %w", err)
	}
	all := make([]Case, len(rows))
	for i, row := range rows {
		server := fmt.Sprintf("case-%02d.invalid/mcp", i+1)
		c := Case{Name: row.Name, Policy: row.Policy, Want: row.Want, Event: row.Event.sighting(server, len(row.History))}
		c.DeployVersion, c.ServerVersion = row.Event.Deploy, row.Event.claimed()
		for n, s := range row.History {
			seen := s.sighting(server, n)
			if s.Decide == "" {
				c.Records.Sightings = append(c.Records.Sightings, seen)
				continue
			}
			c.Records.Decisions = append(c.Records.Decisions, baseline.Decision{
				Server: server, ToolKey: seen.ToolKey, Pin: seen.Pin, Outcome: s.Decide, By: "self-test", At: seen.First,
			})
		}
		all[i] = c
	}
	return all, nil
}

func (s step) claimed() string {
	if s.Version == "" {
		return baseline.UnknownVersion
	}
	return s.Version
}

func (s step) sighting(server string, position int) baseline.Sighting {
	if s.Kind == "" {
		s.Kind = baseline.Tool
	}
	if s.Tool == "" && s.Kind != baseline.Instructions {
		s.Tool = "t"
	}
	if s.Listing == "" {
		s.Listing = fmt.Sprint(position)
	}
	listing := baseline.Digest(server, s.Listing)[:32]
	if s.Later {
		listing = baseline.LaterListing + listing
	}
	return baseline.Sighting{
		Server: server, Kind: s.Kind, Name: s.Tool, ToolKey: baseline.Key(server, s.Kind, s.Tool),
		Pin: baseline.Digest("pin", s.Tool, s.Pin), DescHash: baseline.Digest("description", s.Pin), Schema: baseline.Digest("schema"),
		Version: baseline.Version(s.Deploy, s.claimed()), First: time.Date(2026, 1, 1, 0, position, 0, 0, time.UTC),
		ListingID: listing, Cues: s.Cues, MidSession: s.MidSession, Ambiguous: s.Ambiguous,
	}
}
