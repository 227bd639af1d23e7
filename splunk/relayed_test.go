package splunk

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"mcptap/emitter"
)

const (
	pagingSpot = "MCP - Paging blind spot"
	otherSpot  = "MCP - Blind spots"
	secondName = "files2.example/mcp"
)

// send indexes an event as a tap would write it, with the members in extra added.
func (s *site) send(e emitter.Event, extra string) {
	s.t.Helper()
	s.Now = s.Now.Add(time.Millisecond)
	e.ID = fmt.Sprint("event-", s.Now.UnixMilli())
	e.Timestamp = s.Now
	e.Sensor = "notes"
	line := bytes.TrimSuffix(e.AppendFlat(nil), []byte("}"))
	s.check(s.Index(s.Now, append(line, extra+"}\n"...)))
}

func (s *site) sendSpot(server, reason, route string) {
	s.t.Helper()
	s.send(emitter.Event{Type: emitter.BlindSpot, Server: server, Reason: reason, Route: route, Count: 1, Message: "why"}, "")
}

// listed returns the event for a server's tool in its first listing.
func listed(server, tool, verdict, route string, reasons ...string) emitter.Event {
	return emitter.Event{
		Type: emitter.ToolsList, Server: server, Kind: "tool", ToolName: tool, ToolKey: digest(server + tool), ListingID: "first",
		Pin: digest(tool), DescHash: digest(tool), Schema: digest(tool), Recipe: 1, ServerVersion: "1",
		Verdict: verdict, Route: route, Reasons: reasons,
	}
}

func TestAnUnreadableBaselinePagesWithOrWithoutAReference(t *testing.T) {
	s := known(t)
	for _, server := range []string{host, "new.example", ""} {
		s.sendSpot(server, "baseline_unreadable", "page")
	}
	page := pagingSpot + ": baseline_unreadable"
	alerts := s.expect(page, page, page)
	var got []string
	for _, a := range alerts {
		got = append(got, a.Row.Get("mcp_server")+" "+a.Row.Get("message"))
	}
	s.equal([]string{host + " why", "new.example why", "unknown why"}, got)
}

func TestWhatATapCouldNotJudgeRaisesNoAlertOfItsOwn(t *testing.T) {
	s := newSite(t)
	s.send(listed(host, "read", "new_server", "review"), "")
	s.expect(arrived + ": new_server")
	e := listed(host, "read", "unknown", "page", "baseline_unreadable")
	for _, kind := range []emitter.Type{emitter.ToolsList, emitter.ToolCall, emitter.ToolsList, emitter.ToolCall} {
		e.Type = kind
		s.send(e, "")
	}
	s.equal(0, len(s.wait(time.Hour)))
}

func TestACoverageBlindSpotNeitherPagesNorMutesTheServers(t *testing.T) {
	s := known(t)
	reasons := []string{"ambiguous", "undecodable", "over_limit", "bad_setting"}
	var want, got []string
	for _, reason := range reasons {
		s.sendSpot(host, reason, "coverage")
		want = append(want, otherSpot+" coverage "+reason)
	}
	s.sendSpot("new.example", "ambiguous", "coverage")
	for _, a := range s.wait(time.Hour) {
		got = append(got, a.Name+" "+a.Row.Get("route")+" "+a.Row.Get("reason"))
	}
	s.equal(append(want, otherSpot+" coverage ambiguous"), got)

	s.sendSpot(host, "ambiguous", "review")
	s.sendSpot("new.example", "ambiguous", "review")
	got = nil
	for _, a := range s.wait(time.Hour) {
		got = append(got, a.Name+" "+a.Row.Get("route")+" "+a.Row.Get("count"))
	}
	s.equal([]string{pagingSpot + " page 1", otherSpot + " review 1"}, got)
}

func TestALookAlikePagesOnceAndIsNoFirstSight(t *testing.T) {
	const lookAlike = `,"look_alike":"` + host + `"`
	s := known(t)
	poisoned := listed(secondName, "read", "new_server", "page", "cue")
	poisoned.Cues = []string{"conceal"}
	s.send(listed(secondName, "write", "new_server", "review"), lookAlike)
	s.send(poisoned, lookAlike)
	s.send(emitter.Event{Type: emitter.Drift, Server: secondName, Verdict: "new_server", Route: "page", Reasons: []string{"cue"}}, lookAlike)
	page := s.expect(paging + ": new_server")[0].Row
	s.equal(host+" cue", page.Get("look_alike")+" "+page.Get("reasons"))

	s.equal(0, len(s.wait(time.Hour)))
	s.equal([]string{"page " + host}, columns(s.search("| `mcptap_queue`"), "route", "look_alike"))
	s.equal(0, len(s.search("| `mcptap_first_seen`")))

	call := poisoned
	call.Type = emitter.ToolCall
	s.send(call, lookAlike)
	s.expect("MCP - Call to a drifted tool: new_server")

	s.decide("approve", page.Get("change_id"))
	s.send(poisoned, lookAlike)
	s.expect()
}

func TestALookAlikeWithNoNewCueIsFirstSight(t *testing.T) {
	s := known(t)
	s.send(listed(secondName, "read", "new_server", "review"), `,"look_alike":"`+host+`"`)
	s.expect(arrived + ": new_server")
}
