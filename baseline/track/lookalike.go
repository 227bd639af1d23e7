package track

import (
	"slices"

	"mcptap/baseline"
	"mcptap/baseline/digest"
	"mcptap/baseline/lookalike"
)

// maxSearches bounds the pages of a first listing, apart from its last, for which a look-alike is sought.
const maxSearches = 64

// Traits returns what the server can be recognised by.
func (s *Server) Traits() *lookalike.Traits {
	t := &lookalike.Traits{Name: s.name}
	if s.address != nil {
		t.Places = s.address.Places
	}
	for toolKey := range s.history.ToolKeys() {
		tool := s.history.Tool(toolKey)
		current := tool.Current()
		if current == nil || current.Kind != baseline.Tool {
			continue
		}
		t.Tools++
		t.ToolNames = append(t.ToolNames, current.Name)
		t.Pins = append(t.Pins, current.Pin)
		for _, pin := range tool.References() {
			if pin != current.Pin {
				t.Pins = append(t.Pins, pin)
			}
		}
	}
	return t
}

// WantedLookAlike says what a page of a first listing is to be compared with: a server by name, or whichever has the traits.
// It returns neither for any other page.
func (s *Server) WantedLookAlike(l *Listing) (name string, traits *lookalike.Traits) {
	switch {
	case !s.isFirstListing(l):
		return "", nil
	case s.lookAlike != "":
		return s.lookAlike, nil
	case l.Page.Kind == baseline.Instructions && len(l.Page.Items[0].Cues.Strong) == 0:
		// These can wait for the tools, which say far more.
		return "", nil
	}
	s.searches++
	if !s.searchesFor(l) {
		return s.lastMatch, nil
	}
	traits = s.Traits()
	if place := l.place(); place != "" && !slices.Contains(traits.Places, place) {
		traits.Places = append(slices.Clip(traits.Places), place)
	}
	for _, entry := range s.pages.of(s, l.Page).entries {
		if l.Page.Kind == baseline.Tool && s.history.Tool(entry.ToolKey).Current() == nil {
			traits.Tools++
			traits.ToolNames = append(traits.ToolNames, entry.Name)
			traits.Pins = append(traits.Pins, entry.Pin)
		}
	}
	return "", traits
}

func (s *Server) searchesFor(l *Listing) bool { return s.searches <= maxSearches || l.Complete }

// compareWithLookAlike records how the page differs from the look-alike, and after a search how the earlier pages did.
//
// Only a recorded difference settles which server that is, since a restart would forget any other choice.
func (ls *listingStep) compareWithLookAlike() {
	ls.lastMatch = ls.LookAlike.name
	if ls.lookAlike == "" && ls.searchesFor(ls.Listing) {
		// A first listing of prompts may come months after the tools, which have had their comparison.
		_, toolsListed := ls.history.Opening(baseline.Tool)
		comparesAll := ls.Page.Kind == baseline.Tool || !toolsListed
		for _, d := range slices.SortedFunc(ls.history.Summaries(), compareAge) {
			if comparesAll || d.Kind == ls.Page.Kind {
				ls.compareEarlier(d)
			}
		}
	}
	for i, entry := range ls.pages.of(ls.Server, ls.Page).entries {
		if ls.history.Tool(entry.ToolKey).Current() == nil && ls.hasRoom() {
			d := baseline.Summary{Kind: ls.Page.Kind, Name: entry.Name, ToolKey: entry.ToolKey, Pin: entry.Pin, Cues: ls.Page.Items[i].Cues.Strong}
			ls.compare(&d, ls.LookAlike.keyAt(d.Kind, i, d.Name))
		}
	}
}

func (ls *listingStep) compareEarlier(d *baseline.Summary) {
	if j, _ := ls.history.Standing(d.ToolKey, d.Pin, ls.Settings.policy); j.Verdict != baseline.NewServer || !ls.Holds(d.ToolKey, d.Pin) {
		return
	}
	ls.compare(d, ls.LookAlike.keyOf(d.Kind, d.Name))
	if j, _ := ls.history.Standing(d.ToolKey, d.Pin, ls.Settings.policy); j.Route == baseline.Page {
		ls.find(ls.findingOf(d, j))
	}
}

// keyAt spares keyOf's digest where the server's last listing has the name in the same place, as a look-alike's mostly does.
func (s *Server) keyAt(kind baseline.Kind, place int, name string) string {
	listed := s.listed[kind]
	if listed != nil && place < len(listed.Entries) && listed.Entries[place].Name == name {
		return listed.Entries[place].ToolKey
	}
	return s.keyOf(kind, name)
}

// compare takes the key that the tool has on the look-alike.
func (ls *listingStep) compare(d *baseline.Summary, otherKey string) {
	other := ls.LookAlike
	if j, differs := other.history.Contrast(otherKey, d); differs {
		ls.record(&baseline.Comparison{
			Server: ls.name, ToolKey: d.ToolKey, Pin: d.Pin, LookAlike: other.name, ReferencePin: j.ReferencePin, NewCues: j.NewCues,
		})
	}
}

// referencesIfCuesDiffer returns the pins that a definition of another server would page against, whose texts then give its changed paths.
func (s *Server) referencesIfCuesDiffer(kind baseline.Kind, it *digest.Item) []string {
	toolKey := s.keyOf(kind, it.Name)
	j, _ := s.history.Contrast(toolKey, &baseline.Summary{Kind: kind, Pin: it.Pin, Cues: it.Cues.Strong})
	if len(j.NewCues) == 0 {
		return nil
	}
	return s.history.Tool(toolKey).References()
}
