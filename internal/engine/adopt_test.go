package engine_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"mcptap/baseline/journal"
	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/engine/enginetest"
	"mcptap/internal/inbox"
	"mcptap/internal/must"
)

func TestStartUpEmitsWhatACrashLeftUnreported(t *testing.T) {
	for name, wait := range map[string]time.Duration{"while gathering": time.Second, "before the spool had it": time.Minute} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			crashed := newTap(t, d, nil)
			crashed.list("a=A")
			crashed.later("1")
			crashed.out.Stalled = true
			crashed.list("a=B")
			crashed.wait(wait)
			crashed.Kill()

			p := newTap(t, d, nil)
			p.expect(emitter.Drift, "silent_drift page a")
			p.equal(nil, p.stop())
			newTap(t, d, nil).expect(emitter.Drift)
			crashed.Finish()
			p.equal(crashed.last(emitter.Drift).ID, p.last(emitter.Drift).ID)
		})
	}
}

func TestARunningTapAdoptsOnlyWhatAKilledOneLeft(t *testing.T) {
	d := newDisk(t)
	running, killed := newTap(t, d, nil), newTap(t, d, nil)
	killed.list("a=A")
	killed.equal(nil, killed.Flush())
	running.wait(time.Hour)
	running.expect(emitter.Drift)

	killed.Kill()
	running.wait(time.Minute)
	running.wait(time.Minute)
	running.expect(emitter.Drift, "new_server review a")
}

// newWrapper returns a tap whose observations wait in a queue, as those of wrap do.
func newWrapper(t *testing.T, d *disk, change func(*engine.Config, *engine.Parts)) *tap {
	return newTapWith(t, d, func(cfg *engine.Config, parts *engine.Parts) {
		if change != nil {
			change(cfg, parts)
		}
		parts.Queue = must.Get(engine.NewQueue(*cfg, *parts))
	})
}

func (d *disk) letters() []string {
	return must.Get(filepath.Glob(filepath.Join(d.dir, "inbox", "*.json")))
}

func TestTheNextProcessJudgesUnderTheSettingsOfTheOneThatObserved(t *testing.T) {
	d := newDisk(t)
	ended := newWrapper(t, d, func(cfg *engine.Config, _ *engine.Parts) {
		cfg.Tracking.ServerName = "files"
		cfg.Tracking.DeployVersion = "7"
	})
	ended.list("a=A")
	ended.origin.SessionID = "second"
	ended.origin.ServerVersion = "2"
	ended.list("a=B")
	ended.Kill()
	ended.equal(0, len(ended.events))

	p := newTap(t, d, func(cfg *engine.Tracking) { cfg.ServerName = "other" })
	p.expect(emitter.Drift, "silent_drift page a")
	p.equal([]string{"files", "7"}, []string{p.last(emitter.Drift).Server, p.last(emitter.Drift).Version})
	p.equal(nil, p.stop())
	p.equal(0, len(d.letters()))
}

func TestABusyStoreIsWaitedForAcrossAnExit(t *testing.T) {
	d := newDisk(t)
	d.merge(recordsOf(t, "a=A"))
	ended := newWrapper(t, d, nil)
	d.read = journal.ErrBusy
	ended.list("a=B")
	ended.call("a")
	_ = ended.stop()
	ended.equal(0, len(ended.events))

	d.read = nil
	p := newTap(t, d, nil)
	p.expect(emitter.Drift, "silent_drift page a")
	p.expect(emitter.ToolCall, "silent_drift page")
	p.expect(emitter.BlindSpot)
}

func TestALetterStaysUntilItsEventsAreSafe(t *testing.T) {
	d := newDisk(t)
	p := newWrapper(t, d, nil)
	p.out.Stalled = true
	p.list("a=A")
	p.wait(time.Minute)
	p.equal(1, len(d.letters()))
	p.out.Stalled = false
	p.call("a")
	p.wait(time.Minute)
	p.equal(0, len(d.letters()))
}

func TestALetterWaitsForAProcessThatFollowsItsSources(t *testing.T) {
	d := newDisk(t)
	ended := newWrapper(t, d, func(_ *engine.Config, parts *engine.Parts) {
		parts.Sources = []engine.Source{{Follower: journal.FollowFile("central.json", "")}}
	})
	ended.list("a=A")
	ended.Kill()

	p := newTap(t, d, nil)
	p.wait(59 * time.Minute)
	p.equal(0, len(p.events))
	p.wait(time.Minute)
	p.expect(emitter.BlindSpot, "baseline_unreadable page")
}

func TestADamagedLetterIsCountedAndANewerOneIsLeft(t *testing.T) {
	d := newDisk(t)
	must.Succeed(t, os.MkdirAll(filepath.Join(d.dir, "inbox"), 0o700))
	for name, text := range map[string]string{"a.1.json": `{"format_version":1,"obs`, "b.1.json": `{"format_version":2,"observations":7}`} {
		must.Succeed(t, os.WriteFile(filepath.Join(d.dir, "inbox", name), []byte(text), 0o600))
	}
	p := newTap(t, d, nil)
	p.equal(uint64(1), p.Stats().Verdicts.Discards["letter_damaged"])
	p.equal([]string{filepath.Join(d.dir, "inbox", "b.1.json")}, d.letters())
}

func FuzzLetter(f *testing.F) {
	f.Add(`{"format_version":1,"observations":[{"listing":{"Items":"W3sibmFtZSI6ImEifV0=","Lasting":true},"rule":{"Name":"s","Volatile":["["]}}]}`)
	f.Add(`{"format_version":1,"observations":[{"call":{"Tool":"a"},"rule":{}},{"instructions":{},"rule":{}},{"blind_spot":{},"rule":{}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		d := newDisk(t)
		must.Succeed(t, os.MkdirAll(filepath.Join(d.dir, "inbox"), 0o700))
		must.Succeed(t, os.WriteFile(filepath.Join(d.dir, "inbox", "a.1.json"), []byte(text), 0o600))
		p := newTapWith(t, nil, func(_ *engine.Config, parts *engine.Parts) {
			parts.Inbox = inbox.New(d.dir)
			parts.Output = &enginetest.Output{Take: func(*emitter.Event) {}}
		})
		p.equal(nil, p.stop())
	})
}

func TestWhatAnEndedProcessLeftGoesToItsOwnSinks(t *testing.T) {
	withSink := func(queue string) func(*engine.Config, *engine.Parts) {
		return func(_ *engine.Config, parts *engine.Parts) { parts.Queues = []string{queue} }
	}
	for name, judged := range map[string]bool{"a letter": false, "a finding": true} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			d.merge(recordsOf(t, "a=A"))
			ended := newWrapper(t, d, withSink("theirs"))
			ended.list("a=B")
			if judged {
				ended.CatchUp()
				ended.equal(nil, ended.Flush())
			}
			ended.Kill()

			theirs := new(tap)
			p := newTapWith(t, d, func(cfg *engine.Config, parts *engine.Parts) {
				withSink("ours")(cfg, parts)
				parts.Output.(*enginetest.Output).TakeFor = func(queues []string, e *emitter.Event) {
					ended.equal([]string{"theirs"}, queues)
					theirs.take(e)
				}
			})
			p.origin.SessionID = "ours"
			p.list("a=A", "b=B")
			p.expect(emitter.Drift, "new_tool review b")
			p.equal(2, len(p.of(emitter.ToolsList)))
			p.equal([]string{"silent_drift page a"}, theirs.summaries(emitter.Drift))
		})
	}
}

func TestFirstSightWaitsForAnEarlierLetterInOtherHands(t *testing.T) {
	for name, recorded := range map[string]bool{"that is judged": true, "that never is": false} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			slow, p := newWrapper(t, d, nil), newWrapper(t, d, nil)
			slow.list("a=A")
			p.origin.SessionID = "later"
			p.wait(time.Second)
			p.list("a=B")
			p.wait(time.Second)
			p.equal(0, len(p.of(emitter.ToolsList)))
			want := "new_server review"
			if recorded {
				slow.wait(time.Second)
				want = "silent_drift page"
			}
			p.wait(10 * time.Second)
			p.expect(emitter.ToolsList, want)
			p.expect(emitter.BlindSpot)
		})
	}
}
