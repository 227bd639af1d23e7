package splunk

import (
	"fmt"
	"testing"
	"time"

	"mcptap/emitter"
	"mcptap/internal/capture"
	"mcptap/internal/mcp"
)

func TestBlindSpotsAreRoutedByTheKVStore(t *testing.T) {
	s := known(t)
	s.serve("1")
	s.tap.BlindSpot(&mcp.BlindSpot{Origin: s.next(), Reason: capture.Undecodable})
	s.tap.BlindSpot(&mcp.BlindSpot{Origin: s.next(), Reason: capture.Gap})
	s.origin.Server = "new.example"
	s.tap.Instructions(&mcp.Instructions{Origin: s.next()})
	s.tap.BlindSpot(&mcp.BlindSpot{Origin: s.next(), Reason: capture.OverLimit})
	s.check(s.Index(s.Now, s.lines))
	s.expect(arrived+": new_server", "MCP - Paging blind spot: undecodable", "MCP - Blind spots: gap", "MCP - Blind spots: over_limit")

	s.serve("1", "read=Reads.")
	s.expect(arrived + ": new_server")
	s.equal([]string{"undecodable page 1", "gap coverage 1", "over_limit review 1"}, columns(s.search("`mcptap_blind_spots`"), "reason", "route", "count"))
}

func TestSensors(t *testing.T) {
	s := known(t)
	beat := func(sensor, instance string, health emitter.Health) {
		s.Append(&emitter.Event{Type: emitter.Heartbeat, Timestamp: s.Now, Sensor: sensor, Instance: instance, Health: &health})
	}
	working := emitter.Health{Packets: 9, Messages: 2}
	beat("crashed", "a", working)
	beat("finished", "a", working)
	beat("replaced", "a", working)
	s.wait(time.Minute)
	beat("finished", "a", emitter.Health{Stopping: true})
	var got []string
	for range 8 {
		beat("replaced", "b", working)
		beat("deaf", "a", emitter.Health{Packets: 9})
		beat("idle", "a", emitter.Health{})
		for _, a := range s.wait(5 * time.Minute) {
			got = append(got, a.Row.Get("sensor")+" "+a.Row.Get("state"))
		}
	}
	s.equal([]string{"crashed silent", "deaf deaf"}, got)
	s.equal([]string{"crashed silent 0", "deaf deaf 1", "finished stopped 0", "idle live 1", "replaced live 1"},
		columns(s.search("`mcptap_sensors`"), "sensor", "state", "live_instances"))
}

func TestASensorWhoseClockIsAheadIsLive(t *testing.T) {
	s := known(t)
	for range 8 {
		s.Append(&emitter.Event{Type: emitter.Heartbeat, Timestamp: s.Now.Add(20 * time.Minute), Sensor: "fast", Instance: "a", Health: &emitter.Health{}})
		s.equal(0, len(s.wait(5*time.Minute)))
	}
}

func TestLossIsCountedOnce(t *testing.T) {
	s := known(t)
	for _, id := range []string{"a", "a", "b"} {
		s.Append(&emitter.Event{Type: emitter.Loss, ID: id, Timestamp: s.Now.Add(-72 * time.Hour), Sensor: "notes", Reason: "spool_full", Route: "coverage", Count: 5})
	}
	s.equal("10", s.expect("MCP - Events lost: spool_full")[0].Row.Get("lost"))
}

func TestLostFindingsAreNotThrottledBehindLostRoutineEvents(t *testing.T) {
	s := known(t)
	for _, route := range []string{"coverage", "page"} {
		s.Append(&emitter.Event{Type: emitter.Loss, ID: route, Timestamp: s.Now, Sensor: "notes", Reason: "spool_full", Route: route, Count: 5})
		s.equal([]string{route}, columns(s.saved("MCP - Events lost"), "route"))
	}
}

func TestEachServerThatLostAPageIsNamed(t *testing.T) {
	s := known(t)
	for _, server := range []string{"noisy", "quiet"} {
		s.Append(&emitter.Event{Type: emitter.Loss, ID: server, Timestamp: s.Now, Sensor: "notes", Server: server, Reason: "spool_full", Route: "page"})
		s.equal([]string{server}, columns(s.saved("MCP - Events lost"), "mcp_server"))
	}
}

func TestADisabledLearnIsReported(t *testing.T) {
	s := known(t)
	s.Conf("savedsearches")["MCP - Learn"]["disabled"] = "1"
	s.equal(0, len(s.wait(40*time.Minute)))
	s.expect("MCP - Learning stopped: not_learning")
}

func TestABaselineTooLargeToReadWholeIsReported(t *testing.T) {
	s := newSite(t)
	s.search(`| makeresults count=50001 | eval format=1, mcp_server="a", first_seen="t" | outputlookup append=true mcp_tool_seen`)
	s.equal([]string{"too_large"}, columns(s.saved("MCP - Baseline empty or behind"), "problem"))
}

func TestDailyDigest(t *testing.T) {
	s := newSite(t)
	s.serve("1", "read=Reads.")
	s.wait(5 * time.Minute)
	s.equal(0, len(s.saved("MCP - Daily digest")))

	s.Now = s.Now.Add(7 * 24 * time.Hour)
	s.rule(`match="dynamic.*", dynamic="true"`)
	for _, s.origin.Server = range []string{host, "dynamic.example"} {
		s.serve("1", "read=Reads.")
		s.tap.ListChanged(&mcp.ListChanged{Origin: s.next(), List: mcp.Tools})
	}
	s.equal([]string{"list_changed " + host, "overdue " + host + " 7"}, columns(s.saved("MCP - Daily digest"), "item", "mcp_server", "days"))
}

func TestPagesLaterApproved(t *testing.T) {
	s := known(t)
	for i, verb := range []string{"approve", "reject"} {
		s.serve("1", fmt.Sprint("read=Reads ", i))
		s.decide(verb, s.expect(paging + ": silent_drift")[0].Row.Get("change_id"))
	}
	s.equal([]string{host + " 2 1"}, columns(s.saved("MCP - Pages later approved"), "mcp_server", "pages", "approved"))
	s.equal([]string{"approved 3", "found 4", "rejected 1", "seen 4"},
		columns(s.search("| `mcptap_history("+digest(host)+")` | stats count BY what"), "what", "count"))
}
