// Package export writes the baseline for other programs: as JSON, as a Splunk lookup and as a bill of materials.
package export

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/pretty"
	"mcptap/baseline/review"
)

type change struct {
	ID              string           `json:"change_id"`
	Server          string           `json:"mcp_server"`
	Owner           string           `json:"owner,omitzero"`
	Status          review.Status    `json:"status"`
	Verdict         baseline.Verdict `json:"verdict"`
	Route           baseline.Route   `json:"route"`
	Reasons         []string         `json:"reasons"`
	Message         string           `json:"message"`
	Version         string           `json:"version"`
	PreviousVersion string           `json:"previous_version,omitzero"`
	LookAlike       string           `json:"look_alike,omitzero"`
	At              time.Time        `json:"found_at"`
	Overdue         bool             `json:"overdue"`
	Reverted        bool             `json:"reverted"`
	ServedAgain     bool             `json:"served_again"`
	Definitions     []definition     `json:"definitions"`
}

type definition struct {
	Kind         baseline.Kind    `json:"kind"`
	Name         string           `json:"tool_name"`
	Pin          string           `json:"tool_sha256"`
	Status       review.Status    `json:"status"`
	Verdict      baseline.Verdict `json:"verdict"`
	Route        baseline.Route   `json:"route"`
	ReferencePin string           `json:"reference_sha256,omitempty"`
	Paths        []string         `json:"changed_paths,omitempty"`
	Cues         []string         `json:"cues,omitempty"`
	WeakCues     []string         `json:"weak_cues,omitempty"`
}

// Changes writes changes as a JSON array.
func Changes(w io.Writer, changes []*review.Change) error {
	return array(w, changes, func(c *review.Change) any {
		lead, findings := c.Lead(), c.Findings()
		out := change{
			ID: c.ID, Server: c.Server.Name, Owner: c.Server.Owner, Status: c.Status, Verdict: lead.Verdict, Route: lead.Route,
			Reasons: baseline.Reasons(findings), Message: baseline.Explain(findings), At: c.At,
			Version: cmp.Or(lead.Version, baseline.UnknownVersion), PreviousVersion: lead.PreviousVersion, LookAlike: lead.LookAlike,
			Overdue: c.Overdue, Reverted: c.Reverted, ServedAgain: c.ServedAgain, Definitions: make([]definition, len(c.Items)),
		}
		for i, it := range c.Items {
			out.Definitions[i] = definition{it.Kind, it.Name, it.Pin, it.Status(), it.Verdict, it.Route, it.ReferencePin, it.Paths, it.Definition.Cues, it.WeakCues}
		}
		return &out
	})
}

// History writes decisions as a JSON array.
func History(w io.Writer, rulings []review.Ruling) error {
	return array(w, rulings, func(r review.Ruling) any {
		return struct {
			*baseline.Decision
			Kind baseline.Kind `json:"kind"`
			Name string        `json:"tool_name"`
		}{r.Decision, r.Definition.Kind, r.Definition.Name}
	})
}

func array[T any](w io.Writer, list []T, shape func(T) any) error {
	out := bufio.NewWriter(w)
	err := pretty.WriteArray(out, len(list), func(i int) any { return shape(list[i]) }, 0)
	fmt.Fprintln(out)
	return cmp.Or(err, out.Flush())
}
