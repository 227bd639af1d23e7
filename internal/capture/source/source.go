// Package source reads packets from capture files, network interfaces and a VXLAN socket.
//
// It does not use gopacket's readers. Those hand over one packet at a time, and pcapgo copies each and keeps a
// pcapng file's TLS keys to itself, while afpacket hides the device type and cannot bind to an interface again.
package source

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"mcptap/internal/capture"
)

// idleEvery is how often a source that is waiting calls its consumer's Idle, and waking is most of what an idle tap costs.
const idleEvery = 250 * time.Millisecond

// Config holds the settings of live capture.
type Config struct {
	Interface   string   `key:"interface" help:"Interface to capture on, or any"`
	VXLANListen string   `key:"vxlan-listen" help:"UDP address that receives a VXLAN mirror, such as :4789"`
	Ports       []string `key:"ports" help:"TCP ports to capture on the interface (default all)"`
	Promiscuous bool     `key:"promiscuous" help:"Accept frames for other hosts, as a SPAN port needs"`
	Buffer      int      `key:"capture-buffer" unit:"bytes" help:"Room for packets that wait to be read"`
}

// DefaultConfig returns settings that suit a sidecar.
func DefaultConfig() Config { return Config{Promiscuous: true, Buffer: 16 << 20} }

const (
	minBuffer = 1 << 20
	maxBuffer = 1 << 30
	// maxPorts keeps the filter within the memory that the kernel allows a socket.
	maxPorts = 100
)

// Validate reports the first setting that cannot work.
func (c Config) Validate() error {
	switch {
	case c.Interface != "" && c.VXLANListen != "":
		return errors.New("give --interface or --vxlan-listen, not both")
	case c.VXLANListen != "" && len(c.Ports) > 0:
		return errors.New("--ports applies to --interface only: filter a VXLAN mirror where it is sent")
	case c.Buffer < minBuffer || c.Buffer > maxBuffer:
		return errors.New("--capture-buffer must be between 1MiB and 1GiB")
	case len(c.Ports) > maxPorts:
		return fmt.Errorf("--ports takes at most %d ports: leave it out to capture all", maxPorts)
	}
	_, err := c.ports()
	return err
}

func (c Config) ports() ([]uint32, error) {
	var ports []uint32
	for _, text := range c.Ports {
		port, err := strconv.ParseUint(text, 10, 16)
		if err != nil || port == 0 {
			return nil, fmt.Errorf("--ports: %q is not a port from 1 to 65535", text)
		}
		ports = append(ports, uint32(port))
	}
	return ports, nil
}

// Live is a source that is capturing from the moment it is opened.
type Live interface {
	// Run feeds c until ctx ends, then hands over what is already captured, closes the source and returns nil.
	Run(ctx context.Context, c capture.Consumer) error
	// Stats may be called from any goroutine.
	Stats() Stats
	// Close releases a source that was never run, and does nothing after Run.
	Close()
}

// Stats describes a live source.
type Stats struct {
	// Drops counts the packets that were lost because the buffer was full.
	Drops uint64
	// Down reports that the interface is down or gone.
	Down bool
}

// status is what a live source shares with other goroutines.
type status struct {
	drops atomic.Uint64
	down  atomic.Bool
}

func (s *status) Stats() Stats { return Stats{Drops: s.drops.Load(), Down: s.down.Load()} }

// Open starts capturing from the interface or the VXLAN address that cfg names.
func Open(cfg Config, log zerolog.Logger) (Live, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	switch {
	case cfg.Interface != "":
		return openInterface(cfg, log)
	case cfg.VXLANListen != "":
		return listenVXLAN(cfg, log)
	}
	return nil, errors.New("nothing to capture: give --interface IF or --vxlan-listen ADDR")
}
