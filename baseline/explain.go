package baseline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Explain says in one sentence what a change is and why it took its route; names and versions in it come from the wire.
func Explain(findings []Finding) string {
	lead := Gravest(findings)
	var cues []string
	alike := map[string]*Finding{}
	others := 0
	for i := range findings {
		if findings[i].Verdict == lead.Verdict {
			alike[findings[i].ToolKey] = &findings[i]
		} else if findings[i].Verdict != NewServer {
			others++
		}
		for _, cue := range findings[i].NewCues {
			kind, _, _ := strings.Cut(cue, ":")
			cues = append(cues, strings.ReplaceAll(kind, "_", " "))
		}
	}
	sentence := lead.happened(subject(slices.Collect(maps.Values(alike))))
	if lead.LookAlike != "" {
		sentence += fmt.Sprintf(", and it resembles %q", Cap(lead.LookAlike, MaxLabel))
	}
	if others > 0 {
		sentence += fmt.Sprintf(", beside %s", english.Plural(others, "other change", ""))
	}
	reasons := Reasons(findings)
	if slices.Contains(reasons, ReasonMidSession) {
		sentence += ", in the middle of a session"
	}
	if slices.Contains(reasons, ReasonWasUnversioned) {
		sentence += ", having first changed with no version to compare"
	}
	slices.Sort(cues)
	if len(cues) > 0 {
		sentence += fmt.Sprintf(", and the new text has cues (%s)", strings.Join(slices.Compact(cues), ", "))
	}
	return sentence + "."
}

func (f *Finding) happened(subject string) string {
	switch f.Verdict {
	case Rejected:
		return fmt.Sprintf("The server served %s in a form that was rejected", subject)
	case SilentDrift:
		return fmt.Sprintf("The server changed %s without a new version (%s)", subject, cmp.Or(f.Version, UnknownVersion))
	case UnversionedDrift:
		return fmt.Sprintf("The server changed %s with no version to compare", subject)
	case VersionDrift:
		return fmt.Sprintf("The server changed %s along with its version (%s to %s)", subject, f.PreviousVersion, cmp.Or(f.Version, UnknownVersion))
	case NewTool:
		return "The server added " + subject
	case Removed:
		return "The server no longer lists " + subject
	}
	return "The server was first seen with " + subject
}

func subject(findings []*Finding) string {
	if len(findings) == 1 && findings[0].Kind != Instructions {
		return fmt.Sprintf("the %s %q", findings[0].Kind, findings[0].Name)
	}
	counts := map[Kind]int{}
	for _, f := range findings {
		counts[f.Kind]++
	}
	var parts []string
	for _, kind := range []Kind{Tool, Prompt} {
		if counts[kind] > 0 {
			parts = append(parts, english.Plural(counts[kind], string(kind), ""))
		}
	}
	if counts[Instructions] > 0 {
		parts = append(parts, "its instructions")
	}
	return strings.Join(parts, " and ")
}
