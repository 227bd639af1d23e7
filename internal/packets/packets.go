// Package packets is the source that decodes captured traffic for an engine, and takes its time from the packets.
package packets

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"mcptap/internal/capture"
	"mcptap/internal/capture/decrypt"
	"mcptap/internal/capture/source"
	"mcptap/internal/engine"
	"mcptap/internal/mcp"
)

// Tap is safe for concurrent use, since one lock keeps the packets' order across connections.
type Tap struct {
	engine *engine.Engine
	cfg    capture.Config
	log    zerolog.Logger
	facts  *engine.FactKeeper

	mu        sync.Mutex
	budget    *capture.Budget
	decoder   *mcp.Decoder
	assembler *capture.Assembler
	live      source.Live
}

// Attach makes a tap the engine's source of observations.
func Attach(e *engine.Engine, cfg engine.Config, log zerolog.Logger) *Tap {
	t := &Tap{engine: e, cfg: cfg.Capture, log: log, budget: capture.NewBudget(cfg.Capture.MaxBuffered)}
	t.decoder = mcp.NewDecoder(cfg.Decode, t.budget, e.Observer())
	e.Attach(t)
	return t
}

// KeepFacts carries the sessions' server versions over a restart.
func (t *Tap) KeepFacts() { t.facts = t.engine.KeepFacts(t.withDecoder) }

func (t *Tap) withDecoder(work func(*mcp.Decoder)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	work(t.decoder)
}

// Read decodes capture files to their end, at the pace of the journal. It stops early once inVain returns true.
func (t *Tap) Read(ctx context.Context, files source.Files, inVain func() bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pace := func() {
		if inVain() {
			cancel()
		}
		t.engine.AwaitRoom(ctx)
	}
	return t.decode(slices.Contains(files.Paths, "-"), func(keys *decrypt.Keys) error {
		files.Secrets = keys.Add
		files.Log = t.log
		err := files.Run(ctx, consumer{t, pace})
		if inVain() {
			// Closing the engine gives the reason.
			return nil
		}
		return err
	})
}

// Listen decodes a live source until ctx ends.
func (t *Tap) Listen(ctx context.Context, live source.Live) error {
	t.mu.Lock()
	t.live = live
	t.mu.Unlock()
	return t.decode(true, func(*decrypt.Keys) error { return live.Run(ctx, consumer{t, func() {}}) })
}

func (t *Tap) decode(followKeys bool, run func(*decrypt.Keys) error) error {
	keys, err := decrypt.NewKeys(t.cfg.Keylog, followKeys, t.log)
	if err != nil {
		return err
	}
	defer keys.Close()
	t.mu.Lock()
	t.assembler = capture.NewAssembler(t.cfg, t.budget, decrypt.Wrap(keys, t.budget, t.decoder.Open), t.log)
	t.mu.Unlock()
	err = run(keys)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.assembler.Close()
	return err
}

// End implements engine.Traffic.
func (t *Tap) End() {
	t.facts.Save()
	t.withDecoder((*mcp.Decoder).Close)
}

// Report implements engine.Traffic.
func (t *Tap) Report(stats *engine.Stats) {
	t.mu.Lock()
	defer t.mu.Unlock()
	stats.Decode = t.decoder.Stats()
	stats.Buffered = t.budget.Used()
	if t.assembler != nil {
		stats.Capture = t.assembler.Stats()
	}
	if t.live != nil {
		stats.Source = t.live.Stats()
	}
}

// consumer takes the lock once for each batch of packets.
type consumer struct {
	*Tap
	// pace is called before each batch.
	pace func()
}

func (c consumer) Packets(packets []capture.Packet) {
	if len(packets) == 0 {
		return
	}
	c.pace()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.assembler.Packets(packets)
	c.advance(packets[len(packets)-1].Time)
}

func (c consumer) Idle(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.assembler.Idle(now)
	c.advance(now)
}

func (c consumer) advance(now time.Time) {
	c.decoder.Tick(now)
	c.engine.Advance(now)
}

// LocalAddresses returns a test for this host's addresses.
func LocalAddresses() (func(netip.Addr) bool, error) {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this host's addresses: %w", err)
	}
	local := map[netip.Addr]bool{}
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			local[prefix.Addr()] = true
		}
	}
	return func(addr netip.Addr) bool { return addr.IsLoopback() || local[addr] }, nil
}
