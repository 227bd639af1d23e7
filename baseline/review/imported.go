package review

import (
	"slices"

	"mcptap/baseline"
)

// unfound derives findings for the definitions that came as records alone, and splits them into changes as a tap does.
func (s *Server) unfound() [][]baseline.Finding {
	var definitions []*Definition
	for _, t := range s.Tools {
		for _, d := range t.Definitions {
			if !d.found {
				definitions = append(definitions, d)
			}
		}
	}
	if definitions == nil {
		return nil
	}
	slices.SortFunc(definitions, compareAge)
	findings := s.derive(definitions)
	var changes [][]baseline.Finding
	start := 0
	for i := 1; i <= len(findings); i++ {
		if i == len(findings) || baseline.ChangeCloses(findings[start].At, findings[i-1].At, findings[i].At) {
			changes, start = append(changes, findings[start:i]), i
		}
	}
	return changes
}

// derive judges a settled definition as it stood before any decision, and a pending one as it stands now.
func (s *Server) derive(definitions []*Definition) []baseline.Finding {
	s.history = baseline.NewHistory()
	s.history.Merge(baseline.Records{Sightings: s.records.Sightings})
	findings := make([]baseline.Finding, len(definitions))
	for i, d := range definitions {
		findings[i] = baseline.Finding{
			Server: d.Server, Kind: d.Kind, Name: d.Name, ToolKey: d.ToolKey, Pin: d.Pin,
			Version: d.Version, At: d.First, Judgement: d.Standing(), WeakCues: d.WeakCues,
		}
	}
	s.history.Merge(baseline.Records{Decisions: s.records.Decisions})
	approvedLater := map[*Definition]bool{}
	for _, t := range s.Tools {
		approved := false
		for _, d := range slices.Backward(t.Definitions) {
			if approved {
				approvedLater[d] = true
			}
			approved = approved || d.Status() == Approved
		}
	}
	for i, d := range definitions {
		if d.superseded = approvedLater[d] && findings[i].Route != baseline.Page; d.Status() == Pending {
			findings[i].Judgement = d.Standing()
		}
	}
	return findings
}
