package terminal

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"mcptap/baseline/review"
)

// Pruned says what each server lost, or would lose.
func (v *View) Pruned(pruned []review.Pruned, dryRun bool) error {
	var rows [][]string
	for _, p := range pruned {
		lost := english.Plural(p.Variants, "variant", "")
		if p.Paged > 0 {
			lost += fmt.Sprintf(", of which %d had paged", p.Paged)
		}
		if p.Variants == 0 {
			lost = english.Plural(p.Sightings, "sighting", "") + " and " + english.Plural(p.Decisions, "decision", "")
		}
		rows = append(rows, []string{p.Server, lost})
	}
	v.table("", rows)
	switch servers := english.Plural(len(pruned), "server", ""); {
	case len(pruned) == 0:
		fmt.Fprintln(v.out, "There is nothing to prune.")
	case dryRun:
		fmt.Fprintf(v.out, "This would be pruned from %s.\n", servers)
	default:
		fmt.Fprintf(v.out, "Pruned from %s.\n", servers)
	}
	return v.out.Flush()
}
