package sensor

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"mcptap/internal/capture"
	"mcptap/internal/capture/decrypt"
	"mcptap/internal/capture/source"
)

// Read decodes capture files to their end, or until no sink is left to take the events.
func (s *Sensor) Read(ctx context.Context, files source.Files) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return s.decode(slices.Contains(files.Paths, "-"), func(keys *decrypt.Keys) error {
		files.Secrets, files.Log = keys.Add, s.opts.Log
		err := files.Run(ctx, consumer{s, cancel})
		if s.Delivery.Err() != nil {
			// Close has the sinks' reasons.
			err = nil
		}
		return err
	})
}

// Listen decodes a live source until ctx ends.
func (s *Sensor) Listen(ctx context.Context, live source.Live) error {
	s.mu.Lock()
	s.live = live
	s.mu.Unlock()
	return s.decode(true, func(*decrypt.Keys) error { return live.Run(ctx, consumer{s, func() {}}) })
}

func (s *Sensor) decode(followKeys bool, run func(*decrypt.Keys) error) error {
	keys, err := decrypt.NewKeys(s.cfg.Capture.Keylog, followKeys, s.opts.Log)
	if err != nil {
		return err
	}
	defer keys.Close()
	s.mu.Lock()
	s.assembler = capture.NewAssembler(s.cfg.Capture, s.budget, decrypt.Wrap(keys, s.budget, s.decoder.Open), s.opts.Log)
	s.mu.Unlock()
	err = run(keys)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.assembler.Close()
	return err
}

// consumer takes the lock once for each batch of packets.
type consumer struct {
	*Sensor
	giveUp func()
}

func (c consumer) Packets(packets []capture.Packet) {
	if len(packets) == 0 {
		return
	}
	if c.Delivery.Err() != nil {
		c.giveUp()
	}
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

func localAddresses() (func(netip.Addr) bool, error) {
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
