package track

import (
	"slices"

	"mcptap/baseline"
	"mcptap/baseline/diff"
	"mcptap/baseline/digest"
)

// WantedTexts returns the pins whose texts the judging of a page can use. It is none for a page that repeats.
func (s *Server) WantedTexts(l *Listing) (pins []string) {
	page := s.pages.of(s, l.Page)
	if page.under == s.circumstances(l) && s.Sessions.replacements(l) == nil {
		return nil
	}
	for i, it := range l.Page.Items {
		toolKey := page.entries[i].ToolKey
		tool := s.history.Tool(toolKey)
		if it.Text == "" && tool.Definition(it.Pin) == nil {
			pins = append(pins, it.Pin)
		}
		if l.LookAlike != nil && len(it.Cues.Strong) > 0 {
			pins = append(pins, l.LookAlike.referencesIfCuesDiffer(l.Page.Kind, it)...)
		}
		if tool.Current() == nil {
			continue
		}
		j := s.history.Judge(new(s.sighting(l, toolKey, it)), l.Settings.policy)
		if j.ReferencePin != "" {
			pins = append(pins, j.ReferencePin, it.Pin)
		}
		if j.Verdict.Drifted() && l.Settings.volatile != nil {
			pins = append(pins, tool.Relatives()...)
		}
	}
	return pins
}

func (s *Server) sighting(l *Listing, toolKey string, it *digest.Item) baseline.Sighting {
	return baseline.Sighting{
		Server: s.name, Kind: l.Page.Kind, Name: it.Name, ToolKey: toolKey, Pin: it.Pin, DescHash: it.DescHash, Schema: it.Schema,
		Version: l.version(), First: l.Time, Cues: it.Cues.Strong, WeakCues: it.Cues.Weak, Ambiguous: l.ambiguous(),
	}
}

// judgePage gives each item its entry and its verdict.
func (ls *listingStep) judgePage() {
	page := ls.pages.of(ls.Server, ls.Page)
	under := ls.circumstances(ls.Listing)
	ls.entries = page.entries
	if page.under == under && ls.midSession == nil {
		ls.verdicts = page.verdicts
		return
	}
	ls.verdicts = make([]verdict, len(ls.entries))
	shared := true
	for i := range ls.entries {
		like := ls.judgeItem(i)
		if like == ls.entries[i].Like {
			continue
		}
		if shared {
			// Records and sessions hold the entries as they were.
			ls.entries = slices.Clone(ls.entries)
			shared = false
		}
		ls.entries[i].Like = like
	}
	page.entries = ls.entries
	page.under = circumstances{}
	// A page that taught the server nothing would get the same verdicts again.
	if ls.revision == under.revision && ls.midSession == nil && !ls.overflowed {
		page.verdicts = ls.verdicts
		page.under = under
	}
}

// judgeItem judges and records one definition, and returns the pin that stands for it if it is a volatile variant.
func (ls *listingStep) judgeItem(i int) (like string) {
	it := ls.Page.Items[i]
	seen := ls.sighting(ls.Listing, ls.entries[i].ToolKey, it)
	seen.ListingID = ls.listingID
	seen.MidSession = ls.inMidSession(i)
	shown := &ls.verdicts[i]
	if !ls.fits(&seen) {
		shown.Judgement = ls.history.Judge(&seen, ls.Settings.policy)
		shown.Route = ls.Settings.Route(baseline.Page)
		shown.Reasons = append(shown.Reasons, baseline.ReasonUnreadable)
		return ""
	}
	shown.Judgement = ls.history.Judge(&seen, ls.Settings.policy)
	text := ls.text(it)
	relative := ls.volatileRelative(&seen, &shown.Judgement, text)
	if relative == nil {
		shown.define = ls.take(&seen, &shown.Judgement, text, "")
		return ""
	}
	// Volatile variants have no end, so the definition that they vary is recorded in their place.
	j := ls.history.Judge(relative, ls.Settings.policy)
	shown.Route = j.Route
	shown.Reasons = j.Reasons
	shown.define = ls.take(relative, &j, ls.Texts[relative.Pin], it.Pin)
	return relative.Pin
}

// volatileRelative returns a sighting of the recorded definition from which this one differs only at volatile paths, or nil.
func (ls *listingStep) volatileRelative(seen *baseline.Sighting, j *baseline.Judgement, text string) *baseline.Sighting {
	if ls.Settings.volatile == nil || !j.Verdict.Drifted() || j.Verdict == baseline.Rejected {
		return nil
	}
	tool := ls.history.Tool(seen.ToolKey)
	for _, pin := range tool.Relatives() {
		before := ls.Texts[pin]
		recorded := tool.Definition(pin)
		if before == "" || recorded == nil || !ls.Settings.volatile.Covers(before, text) {
			continue
		}
		if slices.ContainsFunc(j.NewCues, func(cue string) bool { return !slices.Contains(recorded.Cues, cue) }) {
			continue
		}
		parsed := baseline.Parse(seen.Kind, []byte(before))
		relative := *seen
		relative.Pin = pin
		relative.DescHash = parsed.DescHash
		relative.Schema = parsed.Schema
		relative.Cues = recorded.Cues
		relative.MidSession = false
		return &relative
	}
	return nil
}

// take records what is new in a judged sighting, and reports whether a definition event is due.
func (ls *listingStep) take(seen *baseline.Sighting, j *baseline.Judgement, text, variant string) (define bool) {
	tool := ls.history.Tool(seen.ToolKey)
	previous := tool.Current()
	isNew := tool.Definition(seen.Pin) == nil
	state := ls.definition(seen.ToolKey, seen.Pin)
	today := dayOf(ls.Time)
	define = state.day != today || state.variant != variant
	finding := baseline.Finding{
		Server: seen.Server, Kind: seen.Kind, Name: seen.Name, ToolKey: seen.ToolKey, Pin: seen.Pin,
		Version: seen.Version, At: ls.Time, Judgement: *j, WeakCues: seen.WeakCues,
	}
	isNews := j.Verdict != baseline.Unchanged && ls.isNews(&finding)

	sighted := !ls.history.Knows(seen) && (isNew || isNews || ls.hasRoom())
	if sighted {
		ls.recordSighting(*seen, text)
	}
	switched := previous != nil && previous.Pin != seen.Pin
	if state.variant != variant || !sighted && (define || switched) {
		ls.record(&baseline.Serving{ToolKey: seen.ToolKey, Pin: seen.Pin, Variant: variant, At: ls.history.Date(seen)})
	}
	// A record is never dated before an earlier one, so its day may not be the clock's.
	state.day = today

	if isNews {
		finding.Paths = changedPaths(ls.Texts[j.ReferencePin], text)
		ls.keepReferenceText(&finding)
		ls.find(new(finding))
	}
	if switched {
		ls.out.Switched = true
		ls.supersede(previous, seen.Pin)
	}
	if isNew && previous != nil {
		ls.makeRoom()
	}
	return define
}

func (ls *listingStep) recordSighting(seen baseline.Sighting, text string) {
	if text != "" && !ls.Holds(seen.ToolKey, seen.Pin) {
		ls.record(&baseline.Text{Pin: seen.Pin, Text: text})
	}
	seen.First = ls.history.Date(&seen)
	ls.record(&seen)
}

// Holds reports whether this journal, and not only a followed source, has a sighting of a definition.
func (r *recorded) Holds(toolKey, pin string) bool {
	return r.history.Knows(&baseline.Sighting{ToolKey: toolKey, Pin: pin, Ambiguous: true})
}

// keepReferenceText lets a reviewer see the diff where the reference is a followed source's or a look-alike's.
func (ls *listingStep) keepReferenceText(f *baseline.Finding) {
	if text := ls.Texts[f.ReferencePin]; text != "" && !ls.Holds(f.ToolKey, f.ReferencePin) {
		ls.record(&baseline.Text{Pin: f.ReferencePin, Text: text})
	}
}

// maxPaths bounds the changed paths that a finding keeps.
const maxPaths = 32

// changedPaths returns where a definition differs from its reference, when both texts are held.
func changedPaths(before, after string) []string {
	if before == "" || after == "" {
		return nil
	}
	paths := diff.Paths(before, after)
	capped := make([]string, min(len(paths), maxPaths))
	for i := range capped {
		capped[i] = baseline.Cap(paths[i], baseline.MaxName)
	}
	if len(paths) > maxPaths {
		// The root stands for the rest, so that no reader takes the list for complete.
		capped[maxPaths-1] = "$"
	}
	return capped
}
