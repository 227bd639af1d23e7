package outputs

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/sinks"
	"mcptap/sinks/sinktest"
	"mcptap/sinks/spool"
)

// TestSimulation takes three processes with two sinks and one small spool through seeded histories, one step at a time.
// Each page that became durable must reach its own sink, or else a paging loss that names its server must.
//
// MCPTAP_TEST_SEEDS sets the number of seeds.
func TestSimulation(t *testing.T) {
	t.Parallel()
	usual := "30"
	if testing.Short() {
		usual = "3"
	}
	seeds := must.Get(strconv.Atoi(cmp.Or(os.Getenv("MCPTAP_TEST_SEEDS"), usual)))
	var arrived, named int
	for seed := range seeds {
		synctest.Test(t, func(t *testing.T) {
			s := newSimulation(t, uint64(seed))
			s.run()
			s.check()
			arrived += s.arrived
			named += s.named
		})
		if t.Failed() {
			t.Fatalf("seed %d failed", seed)
		}
	}
	t.Logf("%d pages arrived, and %d were named by a loss", arrived, named)
	if arrived == 0 || named == 0 {
		t.Error("too little was compared")
	}
}

// site is a sink's receiver.
type site struct {
	t    *testing.T
	name string
	// fault is the answer to every request, and keeps says that the events are stored all the same.
	fault  error
	keeps  bool
	events []emitter.Event
}

func (s *site) Target() string { return s.name }
func (*site) Close() error     { return nil }

func (s *site) Send(_ context.Context, events []sinks.Event) error {
	if slices.ContainsFunc(events, func(e sinks.Event) bool { return strings.Contains(string(e), sinktest.Forbidden) }) {
		return new(sinks.DeclinedError)
	}
	if s.fault == nil || s.keeps {
		for _, e := range events {
			s.events = append(s.events, sinktest.ParseLines(s.t, e)...)
		}
	}
	return s.fault
}

func (s *site) route() route {
	return route{name: "hec", identity: s.name, open: func() (target, error) { return s, nil }}
}

// simulatedProcess is a place in which one delivery runs after another. It is nil while none does.
type simulatedProcess struct {
	*Delivery
	site *site
	// pages gives the ordinal of each page that this delivery has been given.
	pages map[*emitter.Event]uint64
}

type simulation struct {
	t         *testing.T
	rng       *rand.Rand
	opts      Options
	sites     []*site
	processes []*simulatedProcess
	serial    int
	// owed holds the pages that became durable.
	owed           []*emitter.Event
	arrived, named int
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{t: t, rng: rand.New(rand.NewPCG(seed, 14)), opts: Options{StateDir: t.TempDir()}}
	s.sites = []*site{{t: t, name: "a"}, {t: t, name: "b"}}
	for i := range 3 {
		s.processes = append(s.processes, &simulatedProcess{site: s.sites[i%2]})
	}
	return s
}

func (s *simulation) run() {
	actions := []func(*simulatedProcess){
		s.page, s.page, s.listings, s.listings, s.flood, s.pageForAnother,
		s.store, s.store, s.store, s.send, s.send, s.kill, s.changeFault, s.changeFault, s.weekAway,
	}
	for range 60 {
		p := s.processes[s.rng.IntN(len(s.processes))]
		s.start(p)
		actions[s.rng.IntN(len(actions))](p)
	}
	for _, p := range s.processes {
		s.kill(p)
	}
	for _, p := range s.processes {
		p.site.fault = nil
		s.start(p)
		for _, c := range p.couriers {
			s.drain(c)
		}
		s.kill(p)
	}
}

func (s *simulation) drain(c *courier) {
	for c.turn(s.t.Context()) == nil {
		continue
	}
}

func (s *simulation) start(p *simulatedProcess) {
	if p.Delivery == nil {
		p.Delivery = must.Get(assemble([]route{p.site.route()}, minSpoolLimit, s.opts))
		p.pages = map[*emitter.Event]uint64{}
		p.tidy()
	}
}

// kill leaves what is not durable to the engine, which reports that again.
func (s *simulation) kill(p *simulatedProcess) {
	if p.Delivery == nil {
		return
	}
	for page, ordinal := range p.pages {
		if ordinal < p.Durable() {
			s.owed = append(s.owed, page)
		}
	}
	p.spool.Close()
	p.Delivery = nil
}

// event numbers an event, and names its server after its site.
func (s *simulation) event(kind func(int) *emitter.Event, to *site, server string) *emitter.Event {
	s.serial++
	e := kind(s.serial)
	e.Server = to.name + "/" + server
	if s.rng.IntN(100) == 0 {
		e.Message = sinktest.Forbidden
	}
	return e
}

func page(n int) *emitter.Event { return sinktest.Page(n, "") }

func (s *simulation) appendPage(p *simulatedProcess, e *emitter.Event) {
	p.pages[e] = p.Appended()
	p.Append(e)
}

func (s *simulation) page(p *simulatedProcess) {
	e := s.event(page, p.site, fmt.Sprint("quiet", s.serial))
	if s.rng.IntN(5) == 0 {
		e.Message = sinktest.Forbidden
	}
	s.appendPage(p, e)
}

func (s *simulation) flood(p *simulatedProcess) {
	for range 80 {
		s.appendPage(p, s.event(page, p.site, "noisy"))
	}
}

func (s *simulation) pageForAnother(p *simulatedProcess) {
	other := s.sites[1-slices.Index(s.sites, p.site)]
	e := s.event(page, other, fmt.Sprint("adopted", s.serial))
	p.pages[e] = p.Appended()
	p.AppendFor([]string{spool.QueueName("hec", "", other.name)}, e)
}

func (s *simulation) listings(p *simulatedProcess) {
	server := fmt.Sprint("listed", slices.Index(s.processes, p))
	for range s.rng.IntN(200) {
		p.Append(s.event([]func(int) *emitter.Event{sinktest.Event, sinktest.Finding}[s.rng.IntN(2)], p.site, server))
	}
}

func (s *simulation) store(p *simulatedProcess) {
	time.Sleep(lossEvery)
	synctest.Wait()
	p.update(p.seal)
	_, err := p.write()
	must.Succeed(s.t, err)
}

func (s *simulation) send(p *simulatedProcess) {
	c := p.couriers[s.rng.IntN(len(p.couriers))]
	err := c.turn(s.t.Context())
	if err != nil && p.site.fault != nil {
		c.failed(err, 0)
	}
}

func (s *simulation) changeFault(p *simulatedProcess) {
	faults := []error{nil, sinks.ErrUnreachable, new(sinks.DeclinedError), sinks.ErrRefused, context.DeadlineExceeded}
	choice := s.rng.IntN(len(faults))
	p.site.fault = faults[choice]
	p.site.keeps = choice == len(faults)-1
}

func (s *simulation) weekAway(p *simulatedProcess) {
	for _, other := range s.processes {
		s.kill(other)
	}
	// The spool goes by SQLite's clock, and the test's starts in 2000.
	execute(s.t, s.opts, "UPDATE queues SET used_at = 0")
	s.start(p)
}

func (s *simulation) check() {
	arrived := map[string]bool{}
	named := map[string]bool{}
	for _, at := range s.sites {
		wantListingsInOrder(s.t, at.events)
		for _, e := range at.events {
			if e.Server != "" && !strings.HasPrefix(e.Server, at.name+"/") {
				s.t.Errorf("a %s event about %s reached %s", e.Type, e.Server, at.name)
			}
			arrived[e.ID] = true
			named[e.Server] = named[e.Server] || e.Type == emitter.Loss && e.Route == "page"
		}
	}
	for _, page := range s.owed {
		switch {
		case arrived[page.ID]:
			s.arrived++
		case !named[page.Server]:
			s.t.Errorf("the page %s about %s was lost in silence", page.ID, page.Server)
		case page.Message == "" && !strings.HasSuffix(page.Server, "noisy"):
			s.t.Errorf("the only page about %s was evicted", page.Server)
		default:
			s.named++
		}
	}
}
