package outputs

import (
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/secret"
	"mcptap/sinks/sinktest"
	"mcptap/sinks/spool"
)

func keeper(t *testing.T, cfg Config, opts Options) *Keeper {
	k := must.Get(NewKeeper(cfg, opts))
	t.Cleanup(k.Close)
	return k
}

// failUntil makes a sink show a fault, and returns the function that mends it.
func failUntil(s subject, fault sinktest.Fault) (mend func()) {
	var mended atomic.Bool
	s.misbehave(fault, func() bool { return !mended.Load() })
	return func() { mended.Store(true) }
}

func awaitFault(t *testing.T, d *Delivery) {
	t.Helper()
	sinktest.Eventually(t, "the sink fails", func() bool { return d.Stats().Sinks[0].LastError != "" })
}

// finish waits before it closes, since Close soon gives up a sink that has been failing for a while.
func finish(t *testing.T, d *Delivery) {
	t.Helper()
	sinktest.Eventually(t, "nothing waits", func() bool {
		for _, c := range d.couriers {
			c.retry.send()
		}
		return d.Stats().SpoolDepth == 0
	})
	must.Succeed(t, d.Close(t.Context()))
}

func lossesOf(events []emitter.Event, server string) (reasons []string) {
	for _, e := range events {
		if e.Type == emitter.Loss && e.Route == "page" && e.Server == server {
			reasons = append(reasons, e.Reason)
		}
	}
	return slices.Compact(reasons)
}

func TestContractKeepsEverythingForASinkThatRefusesEverything(t *testing.T) {
	t.Parallel()
	onEverySink(t, func(t *testing.T, s subject) {
		mend := failUntil(s, sinktest.RefusesAll)
		d := open(t, s.cfg, Options{StateDir: t.TempDir()})
		d.Append(sinktest.Page(0, "files"))
		appendMixed(d, 1, 100)
		awaitFault(t, d)
		mend()
		finish(t, d)
		wantIDs(t, s.received(), 0, 100)
		if stats := d.Stats(); stats.Sinks[0].DeadLettered != 0 || len(stats.Discards) != 0 {
			t.Errorf("something was given up: %+v", stats)
		}
	})
}

func TestContractSendsPagesAheadOfABacklogThatKeepsItsOrder(t *testing.T) {
	t.Parallel()
	onEverySink(t, func(t *testing.T, s subject) {
		const count, noisyPages = 3000, 2 * overtakes
		opts := Options{StateDir: t.TempDir()}
		mend := failUntil(s, sinktest.Denied)
		d := open(t, s.cfg, opts)
		appendMixed(d, 0, count)
		awaitFault(t, d)
		for n := range noisyPages {
			d.Append(sinktest.Page(count+n, "noisy"))
		}
		d.Append(sinktest.Page(count+noisyPages, "quiet"))
		stored(t, d)
		wantError(t, exit(d), "kept in")

		// The lease stands for a request that takes as long as it likes.
		queue := s.cfg.Queues()[0]
		lease := must.Get(keeper(t, s.cfg, opts).spool.Lease(queue))
		mend()
		d = open(t, s.cfg, opts)
		sinktest.Eventually(t, "the pages arrive", func() bool { return d.Stats().Sinks[0].Delivered == overtakes+1 })
		if !slices.Contains(numbers(s.received()), count+noisyPages) {
			t.Error("the noisy server's pages kept the quiet one's back")
		}
		lease.Release()
		must.Succeed(t, d.Close(t.Context()))
		wantIDs(t, s.received(), 0, count+noisyPages+1)
		wantListingsInOrder(t, s.received())
	})
}

func wantListingsInOrder(t *testing.T, events []emitter.Event) {
	t.Helper()
	latest := map[string]time.Time{}
	seen := map[string]bool{}
	for _, e := range events {
		if e.Type != emitter.ToolsList || seen[e.ID] {
			continue
		}
		if e.Timestamp.Before(latest[e.Server]) {
			t.Fatalf("the listing %s came after a later one", e.ID)
		}
		seen[e.ID] = true
		latest[e.Server] = e.Timestamp
	}
}

func TestContractLetsNoServerEvictAnothersChange(t *testing.T) {
	t.Parallel()
	onEverySink(t, func(t *testing.T, s subject) {
		s.cfg.SpoolLimit = minSpoolLimit
		mend := failUntil(s, sinktest.Denied)
		d := open(t, s.cfg, Options{StateDir: t.TempDir()})
		review := sinktest.Page(1, "upgraded")
		review.Route = "review"
		d.Append(sinktest.Page(0, "quiet"))
		d.Append(review)
		awaitFault(t, d)
		for n := 2; n < 1000; n += 2 {
			d.Append(sinktest.Finding(n))
			d.Append(sinktest.Page(n+1, "noisy"))
		}
		stored(t, d)
		mend()
		finish(t, d)
		if ids := numbers(s.received()); !slices.Contains(ids, 0) || !slices.Contains(ids, 1) {
			t.Error("a quiet server's change was given up")
		}
		if reasons := lossesOf(s.received(), "noisy"); !slices.Equal(reasons, []string{"spool_full"}) {
			t.Errorf("the noisy server's pages were lost for %q", reasons)
		}
	})
}

func TestContractKeepsABacklogForItsOwnSink(t *testing.T) {
	t.Parallel()
	for name, build := range subjects() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			own, other, opts := build(t), build(t), Options{StateDir: t.TempDir()}
			mend := failUntil(own, sinktest.Denied)
			d := open(t, own.cfg, opts)
			d.Append(sinktest.Page(0, "files"))
			appendMixed(d, 1, 50)
			stored(t, d)
			wantError(t, exit(d), "50 events not delivered, kept in")

			d = open(t, other.cfg, opts)
			must.Succeed(t, d.Close(t.Context()))
			if events := other.received(); len(events) != 0 || d.Stats().Stranded != 50 {
				t.Errorf("another sink got %d events, and %d are stranded", len(events), d.Stats().Stranded)
			}
			execute(t, opts, "UPDATE queues SET used_at = used_at - 8 * 86400")
			must.Succeed(t, open(t, other.cfg, opts).Close(t.Context()))
			wantLoss(t, other.received(), "sink_removed", "page", 49)

			mend()
			finish(t, open(t, own.cfg, opts))
			wantIDs(t, own.received(), 0, 1)
			if reasons := lossesOf(own.received(), ""); !slices.Equal(reasons, []string{"sink_removed"}) {
				t.Errorf("its own sink heard of the losses %q", reasons)
			}
		})
	}
}

func TestContractNamesTheServerOfAPageThatIsRefused(t *testing.T) {
	t.Parallel()
	onEverySink(t, func(t *testing.T, s subject) {
		if s.poison == nil {
			t.Skip("a file refuses no event")
		}
		d := open(t, s.cfg, Options{StateDir: t.TempDir()})
		page := sinktest.Page(-1, "files")
		s.poison(page)
		d.Append(page)
		d.Append(sinktest.Page(0, "mail"))
		must.Succeed(t, d.Close(t.Context()))
		wantIDs(t, s.received(), 0, 1)
		wantLoss(t, s.received(), "refused", "page", 1)
		if len(lossesOf(s.received(), "files")) == 0 {
			t.Error("no loss names the server")
		}
	})
}

func TestAFirewallThatBlocksSomeEventsBlocksNoOthers(t *testing.T) {
	t.Parallel()
	for _, s := range []subject{hecSubject(t), elasticSubject(t)} {
		opts := Options{StateDir: t.TempDir()}
		d := open(t, s.cfg, opts)
		appendMixed(d, 0, 600)
		blocked := sinktest.Event(-1)
		blocked.Text = sinktest.Forbidden
		d.Append(blocked)
		d.Append(sinktest.Page(-2, "host/"+sinktest.Forbidden))
		appendMixed(d, 600, 1200)
		must.Succeed(t, d.Close(t.Context()))
		wantIDs(t, s.received(), 0, 1200)
		wantListingsInOrder(t, s.received())
		wantLoss(t, s.received(), "refused", "coverage", 1)
		// The report that names the server is blocked too.
		wantLoss(t, s.received(), "refused", "page", 1)
		if letters := must.Get(keeper(t, s.cfg, opts).DeadLetters()); len(letters) != 1 || letters[0].Events != 3 {
			t.Errorf("the dead letters are %+v", letters)
		}
	}
}

func TestOneBadGatewayOfTwoCostsNoEvent(t *testing.T) {
	t.Parallel()
	s := hecSubject(t)
	var requests atomic.Int32
	s.misbehave(sinktest.RefusesAll, func() bool { return requests.Add(1)%2 == 1 })
	d := open(t, s.cfg, Options{StateDir: t.TempDir()})
	d.Append(sinktest.Event(0))
	must.Succeed(t, d.Close(t.Context()))
	wantIDs(t, s.received(), 0, 1)
}

func TestEventsWaitForASinkThatHasNoTokenYet(t *testing.T) {
	t.Parallel()
	s, opts := hecSubject(t), Options{StateDir: t.TempDir()}
	without := s.cfg
	without.HEC.Token = ""
	without.Unusable = []string{"hec"}
	must.Succeed(t, without.Validate())
	d := open(t, without, opts)
	d.Append(sinktest.Page(0, "files"))
	awaitFault(t, d)
	wantError(t, exit(d), "1 event not delivered, kept in", "needs a token")
	must.Succeed(t, open(t, s.cfg, opts).Close(t.Context()))
	wantIDs(t, s.received(), 0, 1)
}

func TestEventsForAnotherProcessReachOnlyItsSinks(t *testing.T) {
	t.Parallel()
	own, other, opts := hecSubject(t), elasticSubject(t), Options{StateDir: t.TempDir()}
	d := open(t, own.cfg, opts)
	development := sinktest.Event(2)
	development.Environment = emitter.Dev
	for _, e := range []*emitter.Event{sinktest.Event(0), sinktest.Page(1, "files"), development} {
		d.AppendFor(other.cfg.Queues(), e)
	}
	d.Append(sinktest.Event(3))
	must.Succeed(t, d.Close(t.Context()))
	wantIDs(t, own.received(), 3, 4)
	must.Succeed(t, open(t, other.cfg, opts).Close(t.Context()))
	wantIDs(t, other.received(), 0, 3)
}

func TestAPageThatFindsNoMemoryIsNamed(t *testing.T) {
	t.Parallel()
	s := hecSubject(t)
	mend := failUntil(s, sinktest.Denied)
	d := open(t, s.cfg, Options{})
	d.update(func() { d.size += rankBytes*int(spool.Page+1) + 1 })
	d.Append(sinktest.Page(0, "files"))
	mend()
	finish(t, d)
	if reasons := lossesOf(s.received(), "files"); !slices.Equal(reasons, []string{"memory_full"}) || d.Durable() != 0 {
		t.Errorf("lost for %q, with %d durable", reasons, d.Durable())
	}
}

func TestASenderSendsForThoseThatYieldToIt(t *testing.T) {
	t.Parallel()
	s, state := hecSubject(t), t.TempDir()
	lock := NewSenderLock(state, s.cfg.Queues())
	lock.While(t.Context(), func() {
		if lock.While(t.Context(), func() {}) {
			t.Error("a second sender got the lock")
		}
		sender := open(t, s.cfg, Options{StateDir: state, Policy: Policy{Poll: time.Millisecond}})
		d := open(t, s.cfg, Options{StateDir: state, Policy: Policy{YieldTo: &lock}})
		d.Append(sinktest.Page(0, "files"))
		appendMixed(d, 1, 10)
		sinktest.Eventually(t, "the sender has sent all", func() bool { return sender.Stats().Sinks[0].Delivered == 10 })
	})
	wantIDs(t, s.received(), 0, 10)
}

func TestAFirewallThatHangsUpOnOneEventBlocksNoOthers(t *testing.T) {
	t.Parallel()
	for _, block := range []http.HandlerFunc{
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
	} {
		r, cfg := sinktest.NewReceiver(t), deadHEC(t)
		r.Block = block
		cfg.HEC.URLs = []secret.URL{secret.URL(r.URL)}
		d := open(t, cfg, Options{StateDir: t.TempDir()})
		blocked := sinktest.Page(-1, "files")
		blocked.Tools = []string{sinktest.Forbidden}
		d.Append(blocked)
		d.Append(sinktest.Page(0, "mail"))
		finish(t, d)
		wantIDs(t, eventsAt(r), 0, 1)
		if len(lossesOf(eventsAt(r), "files")) == 0 {
			t.Error("no loss names the server")
		}
	}
}

func TestNoFloodOfNewServersEvictsAPage(t *testing.T) {
	t.Parallel()
	s := hecSubject(t)
	s.cfg.SpoolLimit = minSpoolLimit
	mend := failUntil(s, sinktest.Denied)
	d := open(t, s.cfg, Options{StateDir: t.TempDir()})
	d.Append(sinktest.Page(0, "files"))
	d.Append(sinktest.Page(1, "files"))
	awaitFault(t, d)
	for n := range 300 {
		firstSight := sinktest.Page(-1, strconv.Itoa(n))
		firstSight.ID = "first sight"
		firstSight.Route = "review"
		d.Append(firstSight)
	}
	stored(t, d)
	mend()
	finish(t, d)
	wantIDs(t, s.received(), 0, 2)
	if d.Stats().Discards["spool_full"] == 0 {
		t.Error("the spool never filled")
	}
}

func TestQueuesKeepTheNamesThatFormat1GaveThem(t *testing.T) {
	cfg := DefaultConfig()
	cfg.HEC.URLs = append(cfg.HEC.URLs, "http://user:password@127.0.0.1:36791/services/collector/")
	want := []string{"hec-445d1f8f9924538a", "hec.ef260e9aa3c673af-445d1f8f9924538a"}
	if got := cfg.Queues(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
