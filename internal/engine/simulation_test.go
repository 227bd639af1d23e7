package engine_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/digest"
	"mcptap/baseline/journal"
	"mcptap/baseline/journal/store"
	"mcptap/baseline/policy"
	"mcptap/baseline/track"
	"mcptap/emitter"
	"mcptap/internal/engine"
	"mcptap/internal/inbox"
	"mcptap/internal/mcp"
	"mcptap/internal/must"
	"mcptap/sinks/outputs"
)

// TestSimulation drives engines through seeded histories of servers, clients and decisions, while it injects faults.
// The definitions that page must be those of one uninterrupted track, unless a baseline_unreadable page names their server.
//
// MCPTAP_TEST_SEEDS sets the number of seeds, or as FIRST-LAST a range.
func TestSimulation(t *testing.T) {
	// An engine would otherwise set the limit anew, and stop the world, each time that one is made.
	t.Setenv("GOMEMLIMIT", "off")
	first, last := seeds(t)
	var next, failures, compared, excused, pages atomic.Int64
	next.Store(first)
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := next.Add(1) - 1; seed <= last && failures.Load() < 3; seed = next.Add(1) - 1 {
				s := newSimulation(t, uint64(seed))
				s.run()
				if problems := s.compare(); problems != nil {
					failures.Add(1)
					t.Errorf("seed %d:\n%s\nafter:\n%s", seed, strings.Join(problems, "\n"), strings.Join(s.log, "\n"))
				}
				s.close()
				compared.Add(s.compared)
				excused.Add(int64(len(s.servers)) - s.compared)
				pages.Add(s.pages)
			}
		})
	}
	workers.Wait()
	t.Logf("%d servers were compared, with %d definitions that paged; %d were named by a baseline_unreadable page", compared.Load(), pages.Load(), excused.Load())
	if last-first > 100 && (compared.Load() < 2*excused.Load() || pages.Load() < compared.Load()) {
		t.Error("too little was compared")
	}
}

// TestRareHistories keeps the seeds that found a fault far beyond the usual range.
func TestRareHistories(t *testing.T) {
	for _, seed := range []uint64{97354, 138232} {
		s := newSimulation(t, seed)
		s.run()
		if problems := s.compare(); problems != nil {
			t.Errorf("seed %d: %s", seed, strings.Join(problems, "\n"))
		}
		s.close()
	}
}

func seeds(t *testing.T) (first, last int64) {
	given := os.Getenv("MCPTAP_TEST_SEEDS")
	switch from, to, isRange := strings.Cut(given, "-"); {
	case isRange:
		return must.Get(strconv.ParseInt(from, 10, 64)), must.Get(strconv.ParseInt(to, 10, 64))
	case given != "":
		return 1, must.Get(strconv.ParseInt(given, 10, 64))
	case testing.Short():
		t.Log("running a tenth of the seeds")
		return 1, 200
	}
	return 1, 2000
}

// fewDefinitions lets a server keep only eight spare variants.
const fewDefinitions = 4000

type simulation struct {
	t   *testing.T
	rng *rand.Rand
	cfg engine.Config
	// now is the clock, and latest the furthest that it has been at an observation.
	now, latest time.Time
	log         []string
	// serial makes names unique.
	serial int

	servers []*simulatedServer
	clients []*client
	oracle  *oracle

	// One of memory and sqlite is the store.
	dir       string
	memory    *memoryStore
	sqlite    *store.Store
	faults    faults
	processes []*process
	// hardFaults says whether the store may fail in this history, and not only be busy.
	hardFaults bool

	// changes holds the definitions that paged in each change, and delivered the events that reached the spool.
	changes         map[string][]definitionID
	delivered       []addressed
	compared, pages int64
	observed        map[sighting]bool
}

// sighting says that the process with a sink saw a server.
type sighting struct{ sink, server string }

// process is a place in which one engine runs after another.
type process struct {
	*engine.Engine
	name     string
	observer mcp.Observer
	out      *laggingOutput
	// queued says that it is a wrapper, and not a passive tap.
	queued bool
}

// sink is different for each process.
func (p *process) sink() string { return strings.ReplaceAll(p.name, " ", "-") }

// laggingOutput makes events durable only when it is told to.
type laggingOutput struct {
	queues            []string
	into              *[]addressed
	waiting           []addressed
	appended, durable uint64
}

// addressed is an event and the sink that it is for.
type addressed struct {
	emitter.Event
	sink string
}

func (o *laggingOutput) Append(e *emitter.Event) { o.AppendFor(o.queues, e) }

func (o *laggingOutput) AppendFor(queues []string, e *emitter.Event) {
	o.appended++
	if e.Type == emitter.Drift || e.Type == emitter.BlindSpot {
		o.waiting = append(o.waiting, addressed{*e, queues[0]})
	}
}

func (o *laggingOutput) spool() {
	*o.into = append(*o.into, o.waiting...)
	o.waiting = nil
	o.durable = o.appended
}

func (o *laggingOutput) Appended() uint64   { return o.appended }
func (o *laggingOutput) Durable() uint64    { return o.durable }
func (*laggingOutput) Stats() outputs.Stats { return outputs.Stats{} }

func (o *laggingOutput) Close(context.Context) error {
	o.spool()
	return nil
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{
		t: t, rng: rand.New(rand.NewPCG(seed, 13)), cfg: engine.DefaultConfig(), now: time.Date(2027, 1, 1, 23, 0, 0, 0, time.UTC),
		dir: must.Get(os.MkdirTemp("", "mcptap-simulation-")), changes: map[string][]definitionID{}, observed: map[sighting]bool{},
	}
	s.hardFaults = s.chance(2)
	s.faults.offered = s.noteChanges
	tracking := &s.cfg.Tracking
	tracking.Servers = []policy.Rule{{Match: "s1.*", Volatile: []string{"title"}}, {Match: "s2.*", Version: "uninformative"}}
	if s.chance(2) {
		tracking.MaxDefinitions = fewDefinitions
	}
	s.oracle = &oracle{
		limits: track.Limits{MaxTools: tracking.MaxTools, MaxDefinitions: tracking.MaxDefinitions},
		rules:  must.Get(policy.Compile(tracking.Servers)), digester: digest.New(tracking.MaxTools),
		servers: map[string]*trackedServer{}, texts: map[string]string{}, paged: map[definitionID]bool{},
	}
	const sqliteEvery = 20
	if seed%sqliteEvery == 0 {
		s.sqlite = must.Get(store.Open(s.dir))
	} else {
		s.memory = newMemoryStore()
	}
	for id := range 3 {
		s.servers = append(s.servers, s.newServer(id+1))
	}
	for i := range 1 + s.rng.IntN(2) {
		p := &process{name: fmt.Sprint("process ", i), queued: s.chance(2)}
		s.processes = append(s.processes, p)
		s.start(p)
	}
	return s
}

func (s *simulation) chance(oneIn int) bool { return s.rng.IntN(oneIn) == 0 }

func (s *simulation) unique() int {
	s.serial++
	return s.serial
}

func (s *simulation) note(format string, args ...any) {
	s.log = append(s.log, s.now.Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (s *simulation) noteChanges(batch baseline.Batch) {
	for _, record := range batch.Records {
		if f, ok := record.(*baseline.Finding); ok && f.Route == baseline.Page && f.ChangeID != "" {
			s.changes[f.ChangeID] = append(s.changes[f.ChangeID], definitionID{f.Server, f.Name, f.Pin})
		}
	}
}

func (s *simulation) start(p *process) {
	var records journal.Journal = &memoryJournal{memoryStore: s.memory}
	if s.sqlite != nil {
		records = store.NewDirectory(s.dir)
	}
	p.out = &laggingOutput{queues: []string{p.sink()}, into: &s.delivered}
	parts := engine.Parts{Journal: &faultyJournal{records, &s.faults}, Output: p.out, Queues: p.out.queues, Inbox: inbox.New(s.dir)}
	if p.queued {
		parts.Queue = must.Get(engine.NewQueue(s.cfg, parts))
	}
	p.Engine = must.Get(engine.New(s.cfg, parts))
	p.observer = p.Observer()
	if p.queued {
		p.observer = parts.Queue.Observer()
	}
	p.Sync(s.now)
}

func (s *simulation) run() {
	actions := slices.Concat(
		slices.Repeat([]func(){s.traffic}, 14),
		slices.Repeat([]func(){s.pass, s.sync}, 2),
		[]func(){s.decide, s.decide, s.restart, s.kill, s.reload, s.evict, s.breakStore, s.mendStore, s.jump},
		[]func(){[]func(){s.race, s.rename, s.flood}[s.rng.IntN(3)]},
	)
	for range 60 {
		actions[s.rng.IntN(len(actions))]()
	}
	s.settle()
	for _, p := range s.processes {
		s.stop(p)
	}
}

func (s *simulation) someProcess() *process { return s.processes[s.rng.IntN(len(s.processes))] }

func (s *simulation) pass() {
	s.now = s.now.Add(time.Duration(s.rng.IntN(4000)) * time.Millisecond)
	for _, p := range s.processes {
		p.Advance(s.now)
	}
}

func (s *simulation) jump() {
	s.now = s.now.Add(time.Duration(s.rng.IntN(100)-50) * time.Hour)
	s.note("the clock jumps")
}

func (s *simulation) sync() {
	p := s.someProcess()
	if s.chance(2) {
		p.out.spool()
	}
	p.Sync(s.now)
}

// settle mends the store, and gives every process the time to catch up with it.
func (s *simulation) settle() {
	s.mendStore()
	for range 2 {
		for _, p := range s.processes {
			p.Sync(s.now)
			p.out.spool()
		}
	}
}

func (s *simulation) breakStore() {
	choices := []faults{{read: journal.ErrBusy, write: journal.ErrBusy}, {write: journal.ErrBusy}}
	if s.hardFaults {
		choices = append(choices, faults{read: errDisk, write: errDisk}, faults{write: syscall.ENOSPC})
	}
	chosen := choices[s.rng.IntN(len(choices))]
	s.faults.read = chosen.read
	s.faults.write = chosen.write
	s.note("reads give %v, and writes %v", chosen.read, chosen.write)
}

func (s *simulation) mendStore() {
	if s.faults.write != nil {
		s.note("the store works again")
	}
	s.faults.read = nil
	s.faults.write = nil
}

func (s *simulation) stop(p *process) {
	ctx, cancel := context.WithCancel(s.t.Context())
	cancel()
	// What it could not finish is what the simulation is about.
	_ = p.Close(ctx)
}

func (s *simulation) restart() {
	p := s.someProcess()
	s.note("%s restarts", p.name)
	s.stop(p)
	s.start(p)
}

// kill ends a wrapper at any moment. A passive tap cannot keep the packets that it is working on, so it ends between them.
func (s *simulation) kill() {
	p := s.someProcess()
	if !p.queued {
		s.mendStore()
		p.Sync(s.now)
		if slices.ContainsFunc(p.out.waiting, func(e addressed) bool { return e.Type == emitter.BlindSpot }) {
			p.out.spool()
		}
	}
	s.note("%s is killed", p.name)
	p.Kill()
	s.start(p)
}

func (s *simulation) reload() { must.Succeed(s.t, s.someProcess().Reconfigure(s.cfg.Tracking)) }

func (s *simulation) evict() {
	p := s.someProcess()
	s.note("%s evicts", p.name)
	p.EvictAll()
}

func (s *simulation) close() {
	if s.sqlite != nil {
		must.Succeed(s.t, s.sqlite.Close())
	}
	must.Succeed(s.t, os.RemoveAll(s.dir))
}

// compare starts one more process, which finishes what the last ones left, and returns how the outcome differs from the oracle's.
func (s *simulation) compare() (problems []string) {
	last := &process{name: "the last process"}
	s.start(last)
	decisions := s.decisionsOf(last)
	s.stop(last)

	paged := map[definitionID]bool{}
	unreadable := map[string]bool{}
	for _, e := range s.delivered {
		switch {
		case !s.observed[sighting{e.sink, e.Server}]:
			problems = append(problems, fmt.Sprintf("a %s event about %s went to %s, which never saw that", e.Type, e.Server, e.sink))
		case e.Route != string(baseline.Page):
		case e.Reason == baseline.ReasonUnreadable:
			unreadable[e.Server] = true
		default:
			for _, id := range s.changes[e.ChangeID] {
				paged[id] = true
			}
		}
	}
	for _, srv := range s.servers {
		// A server's names are compared with each other, so what is lost of one can be missed under the next.
		if slices.ContainsFunc(srv.names, func(name string) bool { return unreadable[name] }) {
			continue
		}
		want := pagesOf(srv, s.oracle.paged)
		got := pagesOf(srv, paged)
		s.compared++
		s.pages += int64(len(want))
		// Two processes that see a server at the same moment agree on no order, so each may page for what its own order shows.
		if srv.raced && (len(want) == 0 || len(got) > 0) {
			continue
		}
		if !slices.Equal(want, got) {
			problems = append(problems, fmt.Sprintf("did not page: %v\nshould not have: %v", without(want, got), without(got, want)))
		}
		problems = append(problems, decisions[srv]...)
	}
	return problems
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(one string) bool { return slices.Contains(some, one) })
}

func pagesOf(srv *simulatedServer, paged map[definitionID]bool) (pages []string) {
	for id := range maps.Keys(paged) {
		if slices.Contains(srv.names, id.server) {
			pages = append(pages, fmt.Sprintf("%s %s %.6s;", id.server, id.tool, id.pin))
		}
	}
	slices.Sort(pages)
	return pages
}

// decisionsOf returns where a process that has seen nothing would enforce otherwise than the oracle.
func (s *simulation) decisionsOf(p *process) map[*simulatedServer][]string {
	problems := map[*simulatedServer][]string{}
	for _, srv := range s.servers {
		tracked := s.oracle.servers[srv.names[0]]
		if tracked == nil {
			continue
		}
		for _, tool := range srv.tools {
			want := tracked.Permit(tracked.settings, "", baseline.Tool, tool.name)
			got, err := p.Enforcer().Decide(srv.names[0], tool.name, s.now)
			// Which variants a small bound leaves, and which volatile one a failing store has, only changes the one that is cited.
			mayCiteAnother := s.cfg.Tracking.MaxDefinitions == fewDefinitions || s.hardFaults && tracked.settings.Rule.Volatile != nil
			citesSame := got.Pin == want.Pin && got.Verdict == want.Verdict
			if err != nil || got.Denied != want.Denied || got.Drift != want.Drift || !citesSame && !mayCiteAnother {
				problems[srv] = append(problems[srv], fmt.Sprintf("the decision is %+v (%v)\nand should be %+v", got, err, want))
			}
		}
	}
	return problems
}
