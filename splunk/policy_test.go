package splunk

import (
	"fmt"
	"testing"
	"time"

	"mcptap/emitter"
	"mcptap/internal/mcp"
)

func TestRules(t *testing.T) {
	const changed, added = "read=Reads more.", "list=Lists."
	for name, c := range map[string]struct {
		rule, tool string
		want       []string
	}{
		"dynamic":                 {`match="*", dynamic="True"`, added, nil},
		"dynamic, changed":        {`match="*", dynamic="true"`, changed, []string{paging + ": silent_drift"}},
		"dynamic, cue":            {`match="*", dynamic="true"`, "list=" + poison, []string{paging + ": new_tool"}},
		"uninformative":           {`match="files.*", version="uninformative"`, changed, []string{upgraded + ": silent_drift"}},
		"dev":                     {`match="*/mcp", environment="dev"`, "read=" + poison, nil},
		"another server":          {`match="files.example", environment="dev"`, changed, []string{paging + ": silent_drift"}},
		"one character":           {`match="file?.example/mcp", environment="dev"`, changed, nil},
		"no wildcards of SQL's":   {`match="file_.%", environment="dev"`, changed, []string{paging + ": silent_drift"}},
		"not yet expired":         {`match="*", environment="dev", expires="2027-01-02"`, changed, nil},
		"expired":                 {`match="*", environment="dev", expires="2027-01-01"`, changed, []string{paging + ": silent_drift"}},
		"an unreadable expiry":    {`match="*", environment="dev", expires="next week"`, changed, []string{paging + ": silent_drift"}},
		"a rule without a match":  {`environment="dev"`, changed, []string{paging + ": silent_drift"}},
		"volatile, paths unknown": {`match="*", volatile="description"`, changed, []string{paging + ": silent_drift"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := known(t)
			s.rule(c.rule)
			s.serve("1", c.tool)
			s.expect(c.want...)
		})
	}
}

func TestVolatilePaths(t *testing.T) {
	const tool = `[{"name":"read","description":%q,"icons":[{"src":%q}],"inputSchema":{"properties":{"day":{"default":%q}%s}}}]`
	for name, c := range map[string]struct {
		items string
		want  []string
	}{
		"both volatile paths": {fmt.Sprintf(tool, "Reads.", "b", "Tuesday", ""), nil},
		"and another":         {fmt.Sprintf(tool, "Reads more.", "a", "Tuesday", ""), []string{paging + ": silent_drift"}},
		"a key like a path":   {fmt.Sprintf(tool, "Reads.", "a", "Monday", `,"x.default":{}`), []string{paging + ": silent_drift"}},
		"a cue":               {fmt.Sprintf(tool, "Reads.", "a", poison, ""), []string{paging + ": silent_drift"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.rule(`match="*", volatile="inputSchema.properties.*.default icons[*]"`)
			s.start()
			s.origin.ServerVersion, s.origin.SessionID, s.origin.SessionSource = "1", "session", mcp.FromHeader
			list := func(items string) {
				o := s.next()
				s.tap.Listing(&mcp.Listing{Origin: o, List: mcp.Tools, Items: []byte(items), Chain: o.Position, Complete: true})
			}
			list(fmt.Sprintf(tool, "Reads.", "a", "Monday", ""))
			s.expect(arrived + ": new_server")
			list(c.items)
			s.expect(c.want...)
			s.wait(time.Hour)
			list(c.items)
			s.expect()
		})
	}
}

func TestDeployVersionRules(t *testing.T) {
	s := newSite(t)
	deploy := func(version string) {
		s.Now = s.Now.Add(time.Second)
		s.rule(`match="files.*", deployed_at=now(), deploy_version="` + version + `"`)
	}
	deploy("1.1")
	s.serve("frozen", "read=Reads.")
	s.expect(arrived + ": new_server")
	s.serve("frozen", "read=Reads.")
	deploy("1.10")
	s.serve("frozen", "read=Reads a file.")
	s.equal("1.10", s.expect(upgraded + ": version_drift")[0].Row.Get("version"))
	s.serve("bumped", "read=Reads any file.")
	s.expect(paging + ": silent_drift")

	s.tap.deployVersion = "from-the-tap"
	s.again("frozen", "read=Reads every file.")
	s.equal("from-the-tap", s.expect(upgraded + ": version_drift")[0].Row.Get("version"))
}

func TestDevelopmentTapsTeachNothing(t *testing.T) {
	s := newSite(t)
	s.Append(&emitter.Event{
		Type: emitter.ToolsList, Timestamp: s.Now, Server: host, Kind: "tool", ToolKey: "k", Pin: "p", Recipe: 1, ListingID: "l", Environment: "dev",
	})
	s.expect()
	s.equal(0, len(s.Collection(sightings)))
}
