package track

import (
	"cmp"
	"slices"

	"mcptap/baseline"
	"mcptap/baseline/digest"
	"mcptap/emitter"
	"mcptap/internal/capture"
)

// Listing is one page on its way to a client. A server's instructions are a listing of one.
type Listing struct {
	Observation
	Page *digest.Page
	// Chain, Complete and Ambiguous are as the decoder gives them.
	Chain               string
	Complete, Ambiguous bool
	// Named says that --server-name and --deploy-version were about this server.
	Named bool
	// Relayed is set for a page that a proxy passes on, whose events were emitted on its way in.
	Relayed bool
	// FromTap is set where a judge has the page from a tap's events.
	FromTap *TapFacts

	// The caller looks these up, since a server does no I/O. Texts holds those that WantedTexts names.
	Texts     map[string]string
	LookAlike *Server
	// Stored is the number of sightings that the journal holds of all servers.
	Stored int
}

// TapFacts are what only the tap that saw a listing can know.
type TapFacts struct {
	ListingID  string
	MidSession bool
}

// ambiguous is false for a page that is merely too long, which is read one way as far as it goes.
func (l *Listing) ambiguous() bool {
	return l.Ambiguous || l.Page.Fault != "" && l.Page.Fault != capture.OverLimit
}

func (l *Listing) text(it *digest.Item) string { return cmp.Or(it.Text, l.Texts[it.Pin]) }

func (l *Listing) eventType() emitter.Type {
	switch l.Page.Kind {
	case baseline.Prompt:
		return emitter.PromptsList
	case baseline.Instructions:
		return emitter.Instructions
	}
	return emitter.ToolsList
}

// listingStep is a server at work on one page.
type listingStep struct {
	step
	*Listing
	listingID string
	// entries and verdicts hold one for each of the page's items, and so does midSession if it is not nil.
	entries    []baseline.Entry
	verdicts   []verdict
	midSession []bool
	// sightingsBefore is how many the server had when Stored was counted.
	sightingsBefore int
	// overflowed is set if something found no room in the journal.
	overflowed bool
}

// verdict is a judgement, and whether its definition is due a definition event.
type verdict struct {
	baseline.Judgement
	define bool
}

// Listing judges one page and emits an event for each definition. It returns the entries, which must not be changed.
func (s *Server) Listing(l *Listing, out *Result) []baseline.Entry {
	ls := listingStep{step: s.observe(l.Observation, out), Listing: l, sightingsBefore: s.Size().Sightings}
	s.serverVersion = l.serverVersion()
	if l.Page.Fault != "" {
		s.BlindSpot(&BlindSpot{Observation: l.Observation, Reason: l.Page.Fault, Detail: l.Page.Detail}, out)
	}
	session := s.Sessions.open(l.SessionID)
	first := s.isFirstListing(l)
	chain := ls.joinChain(session, first)
	ls.midSession = s.Sessions.replacements(l)
	ls.noteAddress()
	if first && l.LookAlike != nil {
		ls.compareWithLookAlike()
	}

	ls.judgePage()
	ls.emitEvents()

	ls.offer(session)
	ls.extendChain(chain)
	if first {
		ls.holdOpen()
	}
	if ls.overflowed {
		s.refused = true
		ls.discard("baseline_full")
		s.Unreadable(l.Observation, "the baseline has no room under max-definitions, so new tools and versions are not recorded", out)
	}
	return ls.entries
}

// Unjudged emits a page's events with no verdict, so that a SIEM has them while the baseline cannot be read.
func (s *Server) Unjudged(l *Listing, out *Result) {
	ls := listingStep{step: s.observe(l.Observation, out), Listing: l}
	ls.listingID = s.newListingID(l, 1)
	page := s.pages.of(s, l.Page)
	ls.entries = page.entries
	unknown := verdict{l.Settings.unreadable(), page.unjudgedDay != dayOf(l.Time)}
	page.unjudgedDay = dayOf(l.Time)
	ls.verdicts = slices.Repeat([]verdict{unknown}, len(ls.entries))
	ls.emitEvents()
}

// Repeat emits the events of a page that the journal has learnt from already, since they may have been lost.
func (s *Server) Repeat(l *Listing, out *Result) {
	ls := listingStep{step: s.observe(l.Observation, out), Listing: l, listingID: s.newListingID(l, 1)}
	ls.entries = s.pages.of(s, l.Page).entries
	for _, entry := range ls.entries {
		j := s.recall(l.Observation, l.Page.Kind, s.withLike(l.SessionID, l.Page.Kind, entry))
		ls.verdicts = append(ls.verdicts, verdict{j, true})
	}
	ls.emitEvents()
}

func (ls *listingStep) inMidSession(i int) bool { return ls.midSession != nil && ls.midSession[i] }

func (ls *listingStep) emitEvents() {
	e := ls.Event(ls.eventType())
	e.Kind = string(ls.Page.Kind)
	e.Recipe = baseline.Recipe
	e.ListingID = ls.listingID
	e.Ambiguous = ls.ambiguous()
	space := ls.Settings.uuidOf(e.Type, ls.Position)
	for i, it := range ls.Page.Items {
		e.MidSession = ls.inMidSession(i)
		if ls.Relayed && !e.Ambiguous && !e.MidSession {
			continue
		}
		e.ID = itemID(space, i, it.Pin)
		e.ToolName = it.Name
		e.ToolKey = ls.entries[i].ToolKey
		e.Pin = it.Pin
		e.DescHash = it.DescHash
		e.Schema = it.Schema
		e.Cues = it.Cues.Strong
		e.WeakCues = it.Cues.Weak
		setJudgement(&e, &ls.verdicts[i].Judgement)
		if ls.verdicts[i].define && ls.Settings.Definitions {
			ls.emitDefinition(&e, ls.text(it))
		}
		ls.emit(&e)
	}
}

// emitDefinition emits a definition's text ahead of the event that lists it.
func (ls *listingStep) emitDefinition(listed *emitter.Event, text string) {
	ls.emit(&emitter.Event{
		Type: emitter.Definition, ID: ls.Settings.EventID(emitter.Definition, listed.ID), Timestamp: listed.Timestamp,
		Server: listed.Server, Owner: listed.Owner, Environment: listed.Environment,
		Kind: listed.Kind, ToolName: listed.ToolName, ToolKey: listed.ToolKey,
		Pin: listed.Pin, DescHash: listed.DescHash, Schema: listed.Schema, Recipe: listed.Recipe,
		ServerVersion: listed.ServerVersion, DeployVersion: listed.DeployVersion, Cues: listed.Cues, WeakCues: listed.WeakCues,
		ReferencePin: listed.ReferencePin, ChangedPaths: changedPaths(ls.Texts[listed.ReferencePin], text), Text: text,
	})
}
