package review

import (
	"slices"

	"mcptap/baseline"
	"mcptap/baseline/track"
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
	return track.Gather(s.derive(definitions))
}

// derive judges a settled definition as it stood before any decision, and a pending one as it stands now.
func (s *Server) derive(definitions []*Definition) []baseline.Finding {
	s.history = s.historyOf(undecided(s.followed), undecided(s.own))
	findings := make([]baseline.Finding, len(definitions))
	for i, d := range definitions {
		findings[i] = baseline.Finding{
			Server: d.Server, Kind: d.Kind, Name: d.Name, ToolKey: d.ToolKey, Pin: d.Pin,
			Version: d.Version, At: d.First, Judgement: d.Standing(), WeakCues: d.WeakCues,
		}
	}
	s.history.Follow(baseline.Records{Decisions: s.followed.Decisions})
	s.history.Merge(baseline.Records{Decisions: s.own.Decisions})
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
		d.superseded = approvedLater[d] && findings[i].Route != baseline.Page
		if d.Status() == Pending {
			findings[i].Judgement = d.Standing()
		}
	}
	return findings
}

func undecided(records baseline.Records) baseline.Records {
	records.Decisions = nil
	return records
}
