package splunk

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"mcptap/baseline"
	"mcptap/internal/mcp"
	"mcptap/internal/spltest"
)

func TestLearnDriftApproveRevert(t *testing.T) {
	s := newSite(t)
	s.rule(`match="FILES.example/*", owner="storage"`)
	s.serve("1.1", "read=Reads.", "write=Writes.")
	s.expect(arrived + ": new_server")
	s.serve("1.1", "write=Writes.", "read=Reads.")
	s.expect()

	s.serve("1.10", "read=Reads.", "write=Writes a file.")
	change := s.expect(upgraded + ": version_drift")[0].Row.Get("change_id")
	s.User = "analyst"
	s.equal([]string{"write approved analyst CHG-7"}, columns(s.decide("approve", change), "tool_name", "decision", "decided_by", "reason"))
	s.equal(0, len(s.decide("approve", change)))
	s.equal([]string{"new_server 2"}, columns(s.search("| `mcptap_queue`"), "verdict", "count"))

	s.serve("1.10", "read="+poison, "write=Writes a file.")
	page := s.expect(paging + ": silent_drift")[0].Row
	change = page.Get("change_id")
	s.equal([]string{"storage read 1.10 1.10 description cue concealment ide at 192.0.2.2 false /app/mcptap/mcptap_review?form.change=" + change},
		columns([]spltest.Row{page}, "owner", "tools", "previous_version", "version", "changed_fields", "reasons", "cues", "clients", "reverted", "link"))
	texts := s.search("| `mcptap_select(" + change + ")` | `mcptap_texts`")[0]
	if !strings.Contains(texts.Get("old_text"), `"Reads."`) || !strings.Contains(texts.Get("new_text"), poison) {
		t.Errorf("the texts are %q and %q", texts["old_text"], texts["new_text"])
	}

	s.serve("1.10", "read=Reads.", "write=Writes a file.")
	s.expect()
	s.equal([]string{"page true", "review false"}, columns(s.search("| `mcptap_queue`"), "route", "reverted"))
	s.decide("reject", change)
	s.expect()
	s.equal([]string{"review"}, columns(s.search("| `mcptap_queue`"), "route"))

	s.serve("2", "read="+poison, "write=Writes a file.")
	s.expect(paging + ": rejected")
}

func TestChangeIDIsTheTaps(t *testing.T) {
	s := newSite(t)
	s.serve("1", "read=Reads.", "write=Writes.")
	s.tap.Finish()
	s.equal(columns(s.search(`index=mcp sourcetype="mcp:drift"`), "change_id"), []string{s.expect(arrived + ": new_server")[0].Row.Get("change_id")})
}

func TestAWholeStoryInTheFirstWindow(t *testing.T) {
	s := newSite(t)
	s.serve("1", "read=Reads.")
	s.serve("2", "read=Reads a file.")
	s.serve("2", "read=Reads any file.")
	s.expect(arrived+": new_server", upgraded+": version_drift", paging+": silent_drift")
	s.expect()
}

func TestOneAlertForAChangeThatManyTapsSee(t *testing.T) {
	s := known(t)
	for range 3 {
		s.serve("1", "read=Reads more.", "write=Writes more.", "list=Lists.")
	}
	s.equal("3", s.expect(paging + ": silent_drift")[0].Row.Get("count"))
	s.serve("1", "read=Reads more.", "write=Writes more.", "list=Lists.")
	s.check(s.Index(s.Now, s.lines))
	s.expect()

	s.serve("1", "read=Reads yet more.", "write=Writes more.", "list=Lists.")
	s.equal("read", s.expect(paging + ": silent_drift")[0].Row.Get("tools"))
}

func TestOneAlertForAChangeThatIsIndexedAcrossARun(t *testing.T) {
	s := known(t)
	s.Now = s.Now.Truncate(5 * time.Minute).Add(5*time.Minute - 4*time.Second)
	s.serve("1", "read=Reads more.")
	s.wait(time.Second)
	s.skew = -3 * time.Second
	s.list("write=Writes more.")
	s.equal("read, write", s.expect(paging + ": silent_drift")[0].Row.Get("tools"))
}

func TestAServerThatChangesBeforeEveryRunStillPages(t *testing.T) {
	s := known(t)
	for i := range 2 {
		s.Now = s.Now.Add(5 * time.Minute)
		s.serve("1", fmt.Sprint("read=Reads ", i))
		s.saved("MCP - Learn")
	}
	s.equal(2, len(s.saved(paging)))
}

func TestAPendingUpgradePagesWhenItTurnsGraver(t *testing.T) {
	s := known(t)
	s.serve("2", "read=Reads a file.")
	s.expect(upgraded + ": version_drift")
	s.serve("1", "read=Reads a file.")
	s.expect(paging + ": silent_drift")
	s.equal([]string{"page"}, columns(s.search("| `mcptap_queue`"), "route"))
}

func TestAnEventThatTurnsUpAfterNewerOnesIsJudged(t *testing.T) {
	s := known(t)
	early := s.Now
	s.serve("2", "read=Reads a file.")
	s.expect(upgraded + ": version_drift")
	// An indexer that was away returns, with an event that it indexed before the last run.
	now := s.Now
	s.Now = early
	s.serve("1", "read=Reads a file.")
	s.Now = now
	s.saved("MCP - Learn")
	s.expect(paging + ": silent_drift")
}

func TestALargeChangeNamesTenTools(t *testing.T) {
	s, tools := newSite(t), make([]string, 120)
	for i := range tools {
		tools[i] = fmt.Sprintf("t%03d=Works.", i)
	}
	s.serve("1", tools...)
	alert := s.expect(arrived + ": new_server")[0].Row
	s.equal("120 t000, t001, t002, t003, t004, t005, t006, t007, t008, t009", alert.Get("count")+" "+alert.Get("tools"))
	s.equal(120, len(s.decide("approve", alert.Get("change_id"))))
}

func TestAChangeInMidSessionPages(t *testing.T) {
	s := known(t)
	s.serve("1", "read=Reads.")
	s.origin.ServerVersion = "2"
	s.list("read=Reads a file.")
	s.equal("mid_session", s.expect(paging + ": version_drift")[0].Row.Get("reasons"))
}

func TestNoClockUnseatsAReference(t *testing.T) {
	for _, skew := range []time.Duration{-400 * 24 * time.Hour, 400 * 24 * time.Hour} {
		s := newSite(t)
		s.skew = -skew
		s.serve("1", "read=Reads.")
		s.expect(arrived + ": new_server")
		s.skew = skew
		s.serve("1", "read=Reads more.")
		s.expect(paging + ": silent_drift")
		s.serve("1", "read=Reads.")
		s.expect()
	}
}

func TestSkippedRunsLoseNoPage(t *testing.T) {
	s := known(t)
	s.serve("1", "read=Reads more.")
	s.Now = s.Now.Add(9 * time.Minute)
	s.saved("MCP - Learn")
	s.Now = s.Now.Add(20 * time.Hour)
	s.search(s.Conf("savedsearches")[paging]["search"])
	s.expect(paging + ": silent_drift")
}

func TestAnOutageOfLearningIsReportedAndCaughtUp(t *testing.T) {
	s := known(t)
	s.serve("1", "read=Reads more.")
	s.Now = s.Now.Add(time.Hour + 5*time.Minute)
	s.expect("MCP - Baseline empty or behind: unjudged")
	s.saved("MCP - Catch up")
	s.expect(paging + ": silent_drift")
}

func TestAnOutageThatAlsoSkipsTheHourlyCheckIsReported(t *testing.T) {
	s := known(t)
	s.Now = s.Now.Truncate(time.Hour).Add(time.Hour + 6*time.Minute)
	s.serve("1", "read=Reads more.")
	s.Now = s.Now.Add(18 * time.Minute)
	s.equal(0, len(s.wait(55*time.Minute)))
	s.expect("MCP - Baseline empty or behind: unjudged")
}

func TestEventsOfAnotherRecipeAreReportedAndNotJudged(t *testing.T) {
	s := known(t)
	s.Now = s.Now.Add(time.Second)
	s.check(s.Index(s.Now, []byte(strings.NewReplacer(`"hash_recipe":1`, `"hash_recipe":2`, `"tool_sha256":"`, `"tool_sha256":"0`).Replace(string(s.lines)))))
	s.equal(0, len(s.wait(70*time.Minute)))
	s.expect("MCP - Baseline empty or behind: unjudged")
}

func TestApprovingAPageDoesNotPageForTheOldDefinition(t *testing.T) {
	s := newSite(t)
	s.serve("1", "read=Reads.")
	s.serve("1", "read=Reads a file.")
	s.expect(arrived+": new_server", paging+": silent_drift")
	s.serve("1", "read=Reads.")
	s.tap.Call(&mcp.Call{Origin: s.next(), Tool: "read"})
	s.Now = s.Now.Add(time.Second)
	s.decide("approve", s.search("| `mcptap_queue`")[0].Get("change_id"))
	s.expect()
	s.equal(0, len(s.search("| `mcptap_first_seen`")))
	s.serve("1", "read=Reads.")
	s.expect(paging + ": silent_drift")
}

func TestADecisionInTheSameSecondOverrulesTheLast(t *testing.T) {
	s := known(t)
	pin := s.search("| `mcptap_definitions`")[0].Get("tool_sha256")
	s.decide("reject", pin)
	s.decide("approve", pin)
	s.equal([]string{"unchanged 3"}, columns(s.search("| `mcptap_select("+pin+")`"), "verdict", "decisions"))
}

func TestBulkApprovalLeavesOutDoubtfulServers(t *testing.T) {
	s := newSite(t)
	s.serve("1", "read=Reads.")
	s.serve("1", "read=Reads more.", "write=Writes.")
	s.origin.Server = "cued.example"
	s.serve("1", "read="+poison, "write=Writes.")
	s.origin.Server = "ambiguous.example"
	s.serve("1", "read=Reads.", "read=Reads more.")
	s.wait(10 * time.Minute)
	s.equal([]string{host + " read"}, columns(s.search("| `mcptap_first_seen` | `mcptap_approve`"), "mcp_server", "tool_name"))
	s.equal([]string{"ambiguous.example new_server", "cued.example new_server", host + " silent_drift"}, columns(s.search("| `mcptap_queue`"), "mcp_server", "verdict"))
}

func TestTheDemoPagesAndStaysOutOfTheInventory(t *testing.T) {
	s := newSite(t)
	s.origin.Server = "notes-1.demo.invalid/mcp"
	s.serve("1", "read=Reads.")
	s.serve("1", "read="+poison)
	s.expect(arrived+": new_server", paging+": silent_drift")
	s.equal(0, len(s.search("| `mcptap_inventory`"))+len(s.Collection("mcp_tool_baseline"))+len(s.search("| `mcptap_first_seen`")))
	s.equal([]string{"empty"}, columns(s.saved("MCP - Baseline empty or behind"), "problem"))

	s.origin.Server = "real.example/x.invalid"
	s.serve("7", "read=Reads.")
	s.expect(arrived + ": new_server")
	s.equal([]string{"real.example/x.invalid 1 0 0 7"}, columns(s.search("| `mcptap_inventory`"), "mcp_server", "tools", "approved", "drifted", "version"))
}

func TestTheThreeLineSearch(t *testing.T) {
	const search = `index=mcp sourcetype=mcp:toolslist _index_earliest=-11m
		| lookup mcp_tool_baseline mcp_server tool_name OUTPUT baseline_desc_sha256
		| where isnotnull(baseline_desc_sha256) AND `
	const unchanged, forSeveral = search + "tool_desc_sha256!=baseline_desc_sha256", search + "isnull(mvfind(baseline_desc_sha256, tool_desc_sha256))"
	s := known(t)
	s.equal(0, len(s.search(unchanged)))
	s.serve("2", "read=Reads a file.", "write=Writes.")
	change := s.expect(upgraded + ": version_drift")[0].Row.Get("change_id")
	s.equal([]string{"read"}, columns(s.search(unchanged), "tool_name"))

	s.decide("approve", change)
	s.serve("1", "read=Reads.")
	s.serve("2", "read=Reads a file.")
	s.serve("3", "read=Reads any file.")
	s.wait(10 * time.Minute)
	s.equal([]string{"3"}, columns(s.search(forSeveral), "server_version"))
}

func TestWireTextStaysText(t *testing.T) {
	const hostile = "\" | outputlookup mcp_tool_decisions `mcptap_approve` $x$ [\u202e\n"
	s := newSite(t)
	s.origin.ClientName = hostile
	s.serve(hostile+"|v", hostile+"=Reads.", "=Has no name.")
	s.serve(hostile+"|v", hostile+"=Reads more.", "=Still has no name.")
	for _, alert := range s.expect(arrived+": new_server", paging+": silent_drift") {
		s.equal("2", alert.Row.Get("count"))
		if text := fmt.Sprint(alert.Row); strings.ContainsAny(text, "\u202e\n") {
			t.Errorf("the alert has hidden characters: %q", text)
		}
	}
	if _, err := s.Search("| `mcptap_select(read)`"); err == nil {
		t.Error("a name was taken for an id")
	}
}

func TestDigestsThatLookLikeNumbersDiffer(t *testing.T) {
	s := newSite(t)
	for i, digit := range []string{"1", "2"} {
		seen := baseline.Sighting{
			Server: host, Kind: baseline.Tool, ToolKey: "1e999", Pin: digit + "e" + strings.Repeat("9", 62), DescHash: digit + "e" + strings.Repeat("8", 62),
			Schema: strings.Repeat("7", 64), ListingID: digit + "e999", Version: "1", First: s.Now.Add(time.Duration(i) * time.Minute),
		}
		s.sight(&seen)
	}
	page := s.expect(arrived+": new_server", paging+": silent_drift")[1].Row
	s.equal("description", page.Get("changed_fields"))
	s.equal(1, len(s.decide("approve", "2e"+strings.Repeat("9", 62))))
}

func TestALongDefinitionIsKeptWhole(t *testing.T) {
	s, long := newSite(t), strings.Repeat("Reads. ", 5000)
	s.serve("1", "read="+long)
	s.wait(5 * time.Minute)
	if text := s.Collection(texts)[0].Get("definition"); !strings.Contains(text, long) {
		t.Errorf("kept %d bytes", len(text))
	}
}

func TestACallIsJudgedFromTheKVStore(t *testing.T) {
	const called = "MCP - Call to a drifted tool"
	s := known(t)
	s.serve("1", "read=Reads more.", "write=Writes.")
	s.tap.Call(&mcp.Call{Origin: s.next(), Tool: "read"})
	s.tap.Call(&mcp.Call{Origin: s.next(), Tool: "write"})
	s.tap.Call(&mcp.Call{Origin: s.next(), Tool: "unlisted"})
	alerts := s.expect(called+": silent_drift", paging+": silent_drift")
	s.equal("read ide at 192.0.2.2", alerts[0].Row.Get("tool_name")+" "+alerts[0].Row.Get("clients"))
	s.equal([]string{"ide 192.0.2.2 1 1 1 read"},
		columns(s.search("`mcptap_exposure("+alerts[1].Row.Get("change_id")+")`"), "client_name", "client_host", "sessions", "listings", "calls", "tools"))

	s.decide("reject", s.search("| `mcptap_definitions` | where tool_name=\"write\"")[0].Get("definition_id"))
	s.expect()
	s.again("1", "write=Writes.")
	s.tap.Call(&mcp.Call{Origin: s.next(), Tool: "write"})
	s.expect(called+": rejected", paging+": rejected")
}

func TestACallToAPendingUpgradeKeepsItsRoute(t *testing.T) {
	s := known(t)
	s.serve("2", "read=Reads a file.")
	s.tap.Call(&mcp.Call{Origin: s.next(), Tool: "read"})
	s.equal("review", s.expect("MCP - Call to a drifted tool: version_drift", upgraded+": version_drift")[0].Row.Get("route"))
	s.serve("2", "read=Reads any file.")
	s.expect(paging + ": silent_drift")
	s.expect()
}

func TestAPoisonedToolAfterAnEmptyFirstListingPages(t *testing.T) {
	s := newSite(t)
	s.serve("1")
	s.list("read=" + poison)
	s.expect(paging + ": new_tool")
}

func TestRejectingAChangeSparesTheFirstListingThatSharesIt(t *testing.T) {
	s := newSite(t)
	s.serve("1", "read=Reads.", "write=Writes.")
	s.skew = -2 * time.Second
	s.list("read="+poison, "write=Writes.")
	change := s.expect(paging + ": silent_drift")[0].Row.Get("change_id")
	s.equal([]string{"read"}, columns(s.decide("reject", change), "tool_name"))
	s.equal([]string{"read", "write"}, columns(s.decide("approve", change), "tool_name"))
}
