package source

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/rs/zerolog"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"mcptap/internal/capture"
)

const (
	// blockSize holds a few offloaded frames of 64 KiB.
	blockSize = 256 << 10
	// blockTimeout is how long the kernel keeps a block that is not full.
	blockTimeout = 25 * time.Millisecond
	// anyInterface is tcpdump's name for all interfaces.
	anyInterface = "any"
)

// ring captures with an AF_PACKET socket and a TPACKET_V3 ring. Nothing ever writes to the socket.
type ring struct {
	status
	cfg    Config
	log    zerolog.Logger
	fd     int
	memory []byte
	// offset is where the next block starts.
	offset int
	batch  []capture.Packet
}

func openInterface(cfg Config, log zerolog.Logger) (Live, error) {
	fd, err := packetSocket()
	if errors.Is(err, os.ErrPermission) {
		program, _ := os.Executable()
		return nil, fmt.Errorf("capturing on %s needs CAP_NET_RAW: run `sudo setcap cap_net_raw+ep %s`, "+
			"or add NET_RAW to the container's securityContext.capabilities; --vxlan-listen needs no privilege", cfg.Interface, program)
	}
	if err != nil {
		return nil, fmt.Errorf("open a packet socket: %w", err)
	}
	r := &ring{cfg: cfg, log: log, fd: fd}
	if err := r.setUp(); err != nil {
		r.Close()
		return nil, fmt.Errorf("capture on %s: %w", cfg.Interface, err)
	}
	return r, nil
}

func (r *ring) setUp() error {
	ports, err := r.cfg.ports()
	if err != nil {
		return err
	}
	program, err := bpf.Assemble(filter(ports))
	if err != nil {
		return err
	}
	attached := unix.SockFprog{Len: uint16(len(program)), Filter: (*unix.SockFilter)(unsafe.Pointer(&program[0]))}
	if err := unix.SetsockoptSockFprog(r.fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &attached); err != nil {
		return fmt.Errorf("attach the filter: %w", err)
	}
	if err := unix.SetsockoptInt(r.fd, unix.SOL_PACKET, unix.PACKET_VERSION, unix.TPACKET_V3); err != nil {
		return fmt.Errorf("choose TPACKET_V3: %w", err)
	}
	blocks := uint32(r.cfg.Buffer / blockSize)
	request := unix.TpacketReq3{
		Block_size: blockSize, Block_nr: blocks, Frame_size: blockSize, Frame_nr: blocks,
		Retire_blk_tov: uint32(blockTimeout.Milliseconds()),
	}
	if err := unix.SetsockoptTpacketReq3(r.fd, unix.SOL_PACKET, unix.PACKET_RX_RING, &request); err != nil {
		return fmt.Errorf("make a ring of --capture-buffer bytes: %w", err)
	}
	if r.memory, err = unix.Mmap(r.fd, 0, int(blocks)*blockSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return fmt.Errorf("map the ring: %w", err)
	}
	if err = r.bind(); errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("no such interface: choose from %s", interfaceNames())
	}
	return err
}

func interfaceNames() string {
	names := []string{anyInterface}
	all, _ := net.Interfaces() // The list is only a hint.
	for _, in := range all {
		names = append(names, in.Name)
	}
	return strings.Join(names, ", ")
}

// bind attaches the socket to whichever device has the interface's name now.
func (r *ring) bind() error {
	var index uint32
	if r.cfg.Interface != anyInterface {
		request, err := r.ask(unix.SIOCGIFINDEX)
		if err != nil {
			return err
		}
		index = request.Uint32()
	}
	everything := binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})
	if err := unix.Bind(r.fd, &unix.SockaddrLinklayer{Protocol: everything, Ifindex: int(index)}); err != nil {
		return err
	}
	if index == 0 || !r.cfg.Promiscuous {
		return nil
	}
	membership := unix.PacketMreq{Ifindex: int32(index), Type: unix.PACKET_MR_PROMISC}
	return unix.SetsockoptPacketMreq(r.fd, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &membership)
}

// ask puts a question about the interface to the kernel.
func (r *ring) ask(question uint) (*unix.Ifreq, error) {
	request, err := unix.NewIfreq(r.cfg.Interface)
	if err != nil { // The name is too long for any device.
		return nil, unix.ENODEV
	}
	return request, unix.IoctlIfreq(r.fd, question, request)
}

func (r *ring) Run(ctx context.Context, c capture.Consumer) error {
	defer r.Close()
	for ticked := time.Now(); ctx.Err() == nil; {
		now := time.Now()
		if r.readBlock(c) {
			now = r.batch[len(r.batch)-1].Time // There may be a backlog, so the clock must not run ahead.
		} else if ready, err := r.wait(idleEvery - now.Sub(ticked)); err != nil {
			return fmt.Errorf("capture on %s: %w", r.cfg.Interface, err)
		} else if ready {
			continue
		} else {
			now = time.Now()
		}
		if time.Since(ticked) >= idleEvery {
			ticked = time.Now()
			r.check()
			c.Idle(now)
		}
	}
	time.Sleep(4 * blockTimeout) // Older kernels hand over the last block on its timer's second tick, which may be late.
	for n := len(r.memory) / blockSize; n > 0 && r.readBlock(c); n-- {
		continue
	}
	r.check()
	return nil
}

// readBlock hands over the next block's packets, and reports whether there were any.
func (r *ring) readBlock(c capture.Consumer) bool {
	block := r.memory[r.offset:][:blockSize]
	header := (*unix.TpacketHdrV1)(unsafe.Pointer(&block[unsafe.Offsetof(unix.TpacketBlockDesc{}.Hdr)]))
	if atomic.LoadUint32(&header.Block_status)&unix.TP_STATUS_USER == 0 {
		return false
	}
	r.batch = r.batch[:0]
	frame := block[header.Offset_to_first_pkt:]
	for range header.Num_pkts {
		h := (*unix.Tpacket3Hdr)(unsafe.Pointer(&frame[0]))
		device := (*unix.RawSockaddrLinklayer)(unsafe.Pointer(&frame[unix.SizeofTpacket3Hdr]))
		start, end, link := uint32(h.Mac), uint32(h.Mac)+h.Snaplen, capture.LinkEthernet
		if device.Hatype != unix.ARPHRD_ETHER && device.Hatype != unix.ARPHRD_LOOPBACK {
			start, link = min(uint32(h.Net), end), capture.LinkRaw
		}
		r.batch = append(r.batch, capture.Packet{
			Time: time.Unix(int64(h.Sec), int64(h.Nsec)), Data: frame[start:end], Link: link, Missing: int(h.Len - h.Snaplen),
		})
		frame = frame[h.Next_offset:]
	}
	c.Packets(r.batch)
	atomic.StoreUint32(&header.Block_status, unix.TP_STATUS_KERNEL)
	r.offset = (r.offset + blockSize) % len(r.memory)
	return len(r.batch) > 0
}

// wait reports whether a block became ready in time, and notices when the interface goes down.
func (r *ring) wait(limit time.Duration) (bool, error) {
	timeout := unix.NsecToTimespec(max(limit, 0).Nanoseconds())
	watched := []unix.PollFd{{Fd: int32(r.fd), Events: unix.POLLIN}}
	if _, err := unix.Ppoll(watched, &timeout, nil); err != nil {
		if errors.Is(err, unix.EINTR) {
			return true, nil
		}
		return false, err
	}
	if watched[0].Revents&unix.POLLERR != 0 {
		if _, err := unix.GetsockoptInt(r.fd, unix.SOL_SOCKET, unix.SO_ERROR); err != nil { // Reading it clears it.
			return false, err
		}
		if !r.down.Swap(true) {
			r.log.Warn().Str("interface", r.cfg.Interface).Msg("the interface is down; waiting for it")
		}
	}
	return watched[0].Revents&unix.POLLIN != 0, nil
}

// check collects the kernel's drops, and binds again while the interface is down, as it may be a new device by now.
func (r *ring) check() {
	if stats, err := unix.GetsockoptTpacketStatsV3(r.fd, unix.SOL_PACKET, unix.PACKET_STATISTICS); err == nil {
		r.drops.Add(uint64(stats.Drops))
	}
	if !r.down.Load() || r.bind() != nil {
		return
	}
	if flags, err := r.ask(unix.SIOCGIFFLAGS); err == nil && flags.Uint16()&unix.IFF_UP != 0 {
		_, _ = unix.GetsockoptInt(r.fd, unix.SOL_SOCKET, unix.SO_ERROR) // Left from binding while it was down.
		r.down.Store(false)
		r.log.Info().Str("interface", r.cfg.Interface).Msg("the interface is up again")
	}
}

func (r *ring) Close() {
	if r.memory != nil {
		_ = unix.Munmap(r.memory)
	}
	_ = unix.Close(r.fd)
	r.memory, r.fd = nil, -1
}
