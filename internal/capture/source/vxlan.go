package source

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"mcptap/internal/capture"
)

const (
	maxDatagram = 1 << 16
	// drainFor is how long the socket is still read after the order to stop.
	drainFor = 50 * time.Millisecond
	// packetOverhead is what a waiting packet costs besides its bytes.
	packetOverhead = 64
)

// listener receives a VXLAN mirror. Without privileges a socket's own buffer is small, so one goroutine does nothing
// but empty it into a backlog, which Run swaps for an empty one.
type listener struct {
	status
	conn *net.UDPConn
	// limit is the size of each of the two backlogs.
	limit   int
	mu      sync.Mutex
	pending backlog
	arrived chan struct{}
	// socketDrops is the kernel's count when it was last read.
	socketDrops uint32
}

type backlog struct {
	data    []byte
	packets []capture.Packet
}

func listenVXLAN(cfg Config, log zerolog.Logger) (Live, error) {
	conn, err := net.ListenPacket("udp", cfg.VXLANListen)
	if err != nil {
		return nil, fmt.Errorf("--vxlan-listen: %w", err)
	}
	l := &listener{conn: conn.(*net.UDPConn), limit: cfg.Buffer / 2, arrived: make(chan struct{}, 1)}
	if err := l.conn.SetReadBuffer(l.limit); err != nil {
		log.Warn().Err(err).Msg("the socket keeps its default buffer, so bursts may be dropped")
	}
	return l, nil
}

func (l *listener) Run(ctx context.Context, c capture.Consumer) error {
	defer l.Close()
	defer context.AfterFunc(ctx, func() { _ = l.conn.SetReadDeadline(time.Now().Add(drainFor)) })()
	l.pending.data = make([]byte, 0, l.limit)
	spare := backlog{data: make([]byte, 0, l.limit)}
	consume := func() {
		l.mu.Lock()
		spare, l.pending = l.pending, backlog{spare.data[:0], spare.packets[:0]}
		l.mu.Unlock()
		c.Packets(spare.packets)
	}
	stopped := make(chan error, 1)
	go func() { stopped <- receive(l.conn, l.keep) }()
	ticker := time.NewTicker(idleEvery)
	defer ticker.Stop()
	for {
		select {
		case <-l.arrived:
			consume()
		case <-ticker.C:
			now := time.Now()
			consume()
			l.countDrops()
			c.Idle(now)
		case err := <-stopped:
			consume()
			l.countDrops()
			if errors.Is(err, os.ErrDeadlineExceeded) {
				return nil
			}
			return fmt.Errorf("receive VXLAN: %w", err)
		}
	}
}

func (l *listener) Close() { _ = l.conn.Close() }

// keep copies datagrams to the backlog.
func (l *listener) keep(datagrams [][]byte) {
	now, b := time.Now().Round(0), &l.pending
	l.mu.Lock()
	for _, datagram := range datagrams {
		start := len(b.data)
		if start+len(datagram)+packetOverhead*len(b.packets) > l.limit {
			l.drops.Add(1)
			continue
		}
		b.data = append(b.data, datagram...)
		b.packets = append(b.packets, capture.Packet{Time: now, Data: b.data[start:], Link: capture.LinkVXLAN})
	}
	l.mu.Unlock()
	select {
	case l.arrived <- struct{}{}:
	default:
	}
}

func (l *listener) countDrops() {
	if total, ok := socketDrops(l.conn); ok {
		l.drops.Add(uint64(total - l.socketDrops))
		l.socketDrops = total
	}
}
