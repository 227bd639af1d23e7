package splunk

import (
	"strings"
	"testing"

	"mcptap/baseline"
)

const keyed = "files.example/s/839201748392/mcp"

// keyedSite starts a site that has approved some tools under a name with a key, as the first release wrote it.
func keyedSite(t *testing.T, tools ...string) *site {
	t.Helper()
	s := newSite(t)
	s.origin.Server = keyed
	s.serve("1", tools...)
	s.decide("approve", s.expect(arrived + ": new_server")[0].Row.Get("change_id"))
	return s
}

func (s *site) upgradeTap() { s.origin.Server = baseline.HiddenName(s.origin.Server) }

func TestARugPullAcrossARenamePages(t *testing.T) {
	for _, name := range []string{"read", "é読😀", strings.Repeat("long", 100)} {
		s := keyedSite(t, name+"=Reads.", "write=Writes.")
		s.upgradeTap()
		s.serve("1", name+"=Reads more.", "write=Writes.")
		alert := s.expect(paging + ": silent_drift")[0].Row
		s.equal([]string{s.origin.Server, "1"}, []string{alert.Get("mcp_server"), alert.Get("count")})
	}
}

func TestDecisionsAndFindingsFollowARename(t *testing.T) {
	s := keyedSite(t, "read=Reads.", "write=Writes.")
	s.serve("1", "read=Reads more.")
	s.decide("reject", s.expect(paging + ": silent_drift")[0].Row.Get("change_id"))
	s.serve("1", "write=Writes more.")
	s.expect(paging + ": silent_drift")

	s.upgradeTap()
	s.serve("1", "read=Reads.", "write=Writes more.")
	s.expect()
	s.serve("1", "read=Reads more.")
	s.expect(paging + ": rejected")
}

func TestARenameLeavesOtherKeysAndOlderTapsAlone(t *testing.T) {
	s := keyedSite(t, "read=Reads.")
	s.upgradeTap()
	s.serve("1", "read=Reads.")
	s.expect()

	s.origin.Server = keyed
	s.serve("1", "read=Reads more.")
	s.expect(paging + ": silent_drift")

	s.origin.Server = baseline.HiddenName("files.example/s/111222333444/mcp")
	s.serve("1", "other=Differs.")
	s.expect(arrived + ": new_server")
}

func TestARuleForTheOldNameApplies(t *testing.T) {
	s := keyedSite(t, "read=Reads.")
	s.rule(`match="*/s/8392*", version="uninformative"`)
	s.upgradeTap()
	s.serve("1", "read=Reads more.")
	s.expect(upgraded + ": silent_drift")

	s.rule(`match="dev.example/123456789/mcp", environment="dev"`)
	s.origin.Server = baseline.HiddenName("dev.example/123456789/mcp")
	s.serve("1", "other=Differs.")
	s.expect()
}

func TestAFollowerRenamesRowsAsLearnDoes(t *testing.T) {
	s := keyedSite(t, "é読😀=Reads.")
	client := s.connect(Config{Token: token})
	before, err := client.Source().Read(t.Context())
	s.check(err)
	s.upgradeTap()
	key := baseline.Key(s.origin.Server, baseline.Tool, "é読😀")
	s.equal([]string{s.origin.Server, key, key}, []string{before.Decisions[0].Server, before.Decisions[0].ToolKey, before.Sightings[0].ToolKey})

	s.serve("1", "é読😀=Reads.")
	s.expect()
	after, err := client.Source().Read(t.Context())
	s.check(err)
	s.equal(before, after)
	s.equal("0 sightings, 0 decisions, 0 texts", s.push(client, *after))
}
