package splunk

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcptap/baseline"
	"mcptap/internal/secret"
)

const token = "CANARY-token"

func (s *site) connect(cfg Config) *Client {
	server := httptest.NewTLSServer(s.API(token))
	s.t.Cleanup(server.Close)
	cfg.URL, cfg.CAFile = secret.URL(server.URL+"/"), filepath.Join(s.t.TempDir(), "ca.pem")
	s.check(os.WriteFile(cfg.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	c, err := NewClient(cfg)
	s.check(err)
	return c
}

func (s *site) pull(c *Client) baseline.Records {
	s.t.Helper()
	records, err := c.Pull(s.t.Context())
	s.check(err)
	return records
}

func (s *site) push(c *Client, records baseline.Records) string {
	s.t.Helper()
	added, err := c.Push(s.t.Context(), records)
	s.check(err)
	return sizes(added)
}

func sizes(r baseline.Records) string {
	return fmt.Sprintf("%d sightings, %d decisions, %d texts", len(r.Sightings), len(r.Decisions), len(r.Texts))
}

func TestGoAndSPLWriteTheSameRows(t *testing.T) {
	s := newSite(t)
	s.serve("1.10 é", "read="+poison, "write=Writes é.")
	s.decide("approve", s.expect(arrived + ": new_server")[0].Row.Get("change_id"))
	records := s.pull(s.connect(Config{Token: token}))
	s.equal("2 sightings, 2 decisions, 2 texts", sizes(records))

	other := newSite(t)
	other.push(other.connect(Config{Token: token}), records)
	for collection, fields := range map[string][]string{
		sightings: {"_key", "format", "kind", "tool_name", "version", "first_seen", "listing_id", "cues", "weak_cues", "mid_session", "ambiguous"},
		decisions: {"_key", "format", "definition_id", "ruling", "decided_by", "reason"},
		texts:     {"_key", "format", "definition"},
	} {
		s.equal(columns(s.Collection(collection), fields...), columns(other.Collection(collection), fields...))
	}
	other.serve("1.10 é", "read="+poison, "write=Writes more.")
	s.equal("write", other.expect(paging + ": silent_drift")[0].Row.Get("tools"))
}

func TestASyncLosesNobodysDecision(t *testing.T) {
	s := known(t)
	c := s.connect(Config{Token: token})
	local := s.pull(c)
	s.equal("0 sightings, 0 decisions, 0 texts", s.push(c, local))

	first, second := local.Sightings[0], local.Sightings[1]
	s.decide("reject", first.Pin)
	local.Decisions = append(local.Decisions, baseline.Decision{
		Server: host, ToolKey: second.ToolKey, Pin: second.Pin, Outcome: baseline.Reject, By: "sre", At: s.Now.Add(time.Microsecond),
	})
	local.Sightings[0].First = first.First.Add(time.Hour)
	local.Sightings[1].First = second.First.Add(-time.Hour)
	s.equal("1 sightings, 1 decisions, 0 texts", s.push(c, local))

	both := s.pull(c)
	s.equal("2 sightings, 4 decisions, 2 texts", sizes(both))
	s.equal([]baseline.Sighting{first, local.Sightings[1]}, both.Sightings)
	s.equal([]string{"rejected", "rejected"}, columns(s.search("| `mcptap_definitions`"), "verdict"))
	s.expect()
}

func TestASourceSeesNewRowsAtOnceAndDeletedOnesAtItsNextWholeRead(t *testing.T) {
	s := known(t)
	source := s.connect(Config{Token: token}).Source()
	readAfter := func(d time.Duration) *baseline.Records {
		s.Now = s.Now.Add(d)
		records, err := source.Read(t.Context())
		s.check(err)
		return records
	}
	old := readAfter(time.Hour)
	s.equal("2 sightings, 2 decisions, 2 texts", sizes(*old))
	s.equal(true, readAfter(time.Minute) == nil)

	// A decision is new by when it reached Splunk, however long ago it was made.
	old.Decisions[0].At = old.Decisions[0].At.Add(-24 * time.Hour)
	s.push(s.connect(Config{Token: token}), *old)
	s.equal("2 sightings, 3 decisions, 2 texts", sizes(*readAfter(time.Minute)))

	s.search("| inputlookup " + decisions + " | where false() | outputlookup " + decisions)
	s.equal(true, readAfter(wholeEvery) == nil)
	s.equal("2 sightings, 0 decisions, 2 texts", sizes(*readAfter(time.Minute)))
}

func TestALargeBaselineTravelsInPages(t *testing.T) {
	s, records := newSite(t), baseline.Records{}
	for i := range 2*pageRows + 1 {
		records.Sightings = append(records.Sightings, baseline.Sighting{Server: host, ToolKey: fmt.Sprint(i), First: s.Now})
	}
	c := s.connect(Config{Token: token})
	s.push(c, records)
	s.equal(sizes(records), sizes(s.pull(c)))
}

func TestRowsThatCannotBeTrustedAreRefused(t *testing.T) {
	for settings, want := range map[string]string{
		`format=2`: "upgrade mcptap",
		`format=1, ruling="t1767225600.000000 fine"`: "neither approved nor rejected",
		`format=1, ruling="t17672256.0 approved"`:    "not a moment",
	} {
		s := newSite(t)
		s.search("| makeresults | eval " + settings + " | outputlookup append=true " + decisions)
		if _, err := s.connect(Config{Token: token}).Push(t.Context(), baseline.Records{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}

func TestARotatedTokenIsPickedUp(t *testing.T) {
	s, path := known(t), filepath.Join(t.TempDir(), "token")
	s.check(os.WriteFile(path, []byte("CANARY-old"), 0o600))
	c := s.connect(Config{TokenFile: path})
	if _, err := c.Pull(t.Context()); err == nil || !strings.Contains(err.Error(), "MCPTAP_SPLUNK_TOKEN") || strings.Contains(err.Error(), "CANARY") {
		t.Fatalf("got %v", err)
	}
	s.check(os.WriteFile(path, []byte(token+"\r\n"), 0o600))
	s.equal("2 sightings, 2 decisions, 2 texts", sizes(s.pull(c)))
}

func TestSplunkWebIsNotTheAPI(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }))
	defer web.Close()
	c, err := NewClient(Config{URL: secret.URL(web.URL), Token: token})
	if err == nil {
		_, err = c.Pull(t.Context())
	}
	if err == nil || !strings.Contains(err.Error(), "port 8089") {
		t.Errorf("got %v", err)
	}
}

func TestCheck(t *testing.T) {
	s := known(t)
	c := s.connect(Config{Token: token})
	problems := func() (names []string) {
		results, err := c.Check(t.Context())
		s.check(err)
		for _, r := range results {
			if r.Problem != "" {
				names = append(names, fmt.Sprint(r.Name, " ", r.Advice))
			}
		}
		return names
	}
	s.equal([]string{paging + " true", "MCP - Paging blind spot true"}, problems())

	searches, route := s.Conf("savedsearches"), s.Conf("macros")["mcptap_route"]
	searches[paging]["actions"], searches["MCP - Paging blind spot"]["actions"] = "webhook", "email"
	searches["MCP - Learn"]["disabled"] = "1"
	searches[upgraded]["search"] += " | statz count"
	delete(searches, arrived)
	route["definition"] = strings.Replace(route["definition"], `true(), "page"`, `true(), "review"`, 1)
	s.equal([]string{"MCP - Learn false", upgraded + " false", arrived + " false", "Verdicts of the self-test false"}, problems())
}
