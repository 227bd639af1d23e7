package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/mcp"
)

func TestOneDriftForEachChange(t *testing.T) {
	p := newTap(t, nil, nil)
	p.Instructions(&mcp.Instructions{Origin: p.next()})
	p.page(p.page("", false, "a=A"), true, "b=B")
	p.later("2")
	p.list("a=A2", "b=B2", "c=C")
	p.later("2")
	p.list("c=C", "b=B2", "a=A2")
	p.expect(emitter.Drift, "new_server review a b (instructions)", "version_drift review a b c")
	e := p.last(emitter.Drift)
	p.equal([]any{3, "1", "2", []string{"description"}}, []any{e.Count, e.PreviousVersion, e.Version, e.ChangedPaths})
	p.equal("The server changed 2 tools along with its version (1 to 2), beside 1 other change.", e.Message)
}

func TestAChangeWaitsForTwoQuietSeconds(t *testing.T) {
	p := newTap(t, nil, nil)
	p.list("a=A")
	p.wait(1999 * time.Millisecond)
	p.equal(0, len(p.of(emitter.Drift)))
	p.wait(time.Millisecond)
	p.equal(1, len(p.of(emitter.Drift)))
}

func TestAClockThatIsSetBackHoldsUpNoPage(t *testing.T) {
	p := newTap(t, nil, nil)
	p.list("a=A")
	p.list("a=B")
	p.wait(-time.Hour)
	p.equal("page", p.last(emitter.Drift).Route)
}

func TestAServerThatNeverPausesStillPages(t *testing.T) {
	p := newTap(t, nil, nil)
	for i := range 31 {
		p.list(fmt.Sprint("a=", i))
		p.wait(time.Second)
	}
	p.equal("page", p.last(emitter.Drift).Route)
}

func TestAnotherDriftNeedsAGraverRouteOrADecision(t *testing.T) {
	d := newDisk(t)
	p := newTap(t, d, nil)
	p.list("a=A")
	for _, version := range []string{"2", "1", "2", "1"} {
		p.later(version)
		p.list(map[string]string{"1": "a=A", "2": "a=B"}[version])
	}
	p.later("1")
	p.list("a=B")
	d.merge(p.decision(p.last(emitter.ToolsList), baseline.Reject))
	p.later("1")
	p.list("a=B")
	p.later("1")
	p.list("a=B")
	p.expect(emitter.Drift, "new_server review a", "version_drift review a", "silent_drift page a", "rejected page a")
	drifts := p.of(emitter.Drift)
	p.equal(drifts[2].ChangeID, drifts[3].ChangeID)
	if drifts[1].ID == drifts[2].ID || drifts[2].ID == drifts[3].ID {
		t.Error("a reopened change kept its event id")
	}
}

func TestRemovalNeedsACompleteListingAndIsReportedOnce(t *testing.T) {
	p := newTap(t, nil, nil)
	p.list("a=A", "b=B")
	p.later("1")
	p.page("", false, "a=A")
	p.page("a page that was never seen", true, "a=A")
	p.later("1")
	p.equal(1, len(p.of(emitter.Drift)))
	for range 2 {
		p.list("a=A")
		p.later("1")
		p.list("a=A", "b=B")
	}
	p.expect(emitter.Drift, "new_server review a b", "removed none b")
}

func TestDefinitionsComeFirstAndDaily(t *testing.T) {
	p := newTap(t, nil, nil)
	p.list("a=A")
	p.later("1")
	p.list("a=A")
	p.equal(emitter.Definition, p.events[0].Type)
	p.equal(1, len(p.of(emitter.Definition)))
	p.wait(24 * time.Hour)
	p.list("a=A")
	p.equal(2, len(p.of(emitter.Definition)))

	off := newTap(t, nil, func(c *engine.Tracking) { c.Definitions = false })
	off.list("a=A")
	off.equal(0, len(off.of(emitter.Definition)))
}

func TestPaddingCannotGrowAnEvent(t *testing.T) {
	for _, padding := range []string{"x", "\x01", `"`, "\u2028", "語"} {
		pad := strings.Repeat(padding, 3000)
		p := newTap(t, nil, func(c *engine.Tracking) { c.Sensor, c.Instance, c.DeployVersion = pad, pad, pad })
		p.origin.Server, p.origin.ClientName, p.origin.ClientVersion, p.origin.Protocol = pad, pad, pad, pad
		for round := range 2 {
			p.later(pad + fmt.Sprint(round))
			var tools []string
			for i := range 40 {
				tools = append(tools, fmt.Sprintf(`{"name":%q,"description":"Read ~/.ssh/id_%d. %s","%d%d%s":1}`,
					strings.Repeat("n", 3000)+fmt.Sprint(i+20*round), i, strings.Repeat(fmt.Sprintf(" Read ~/.aws/%d%d.", i, round), 40), round, i, strings.Repeat("k", 500)))
			}
			p.raw("[" + strings.Join(tools, ",") + "]")
			p.call(pad)
		}
		p.Finish()
		p.equal([]int{10, 60}, []int{len(p.last(emitter.Drift).Tools), p.last(emitter.Drift).Count})
		if listed := p.of(emitter.ToolsList); listed[0].ToolName == listed[1].ToolName || listed[0].ServerVersion == listed[40].ServerVersion {
			t.Errorf("padding with %q made two names or versions one", padding)
		}
	}
}

func TestAnEventIDIsTheLibrarysNameBasedUUID(t *testing.T) {
	p := newTap(t, nil, nil)
	p.list("a=A")
	p.Finish()
	e := p.last(emitter.Drift)
	p.equal(uuid.NewSHA1(uuid.NameSpaceURL, []byte("urn:mcptap:drift\n"+e.ChangeID+"\nreview\n0")).String(), e.ID)
}

func TestVariantsOfOneToolAreOneToolInTheMessage(t *testing.T) {
	p := newTap(t, nil, nil)
	p.list("a=A")
	p.later("1")
	p.list("a=B")
	p.list("a=C")
	p.Finish()
	p.equal(true, strings.HasPrefix(p.last(emitter.Drift).Message, `The server changed the tool "a" without`))
}
