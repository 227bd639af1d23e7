// Package traffic generates the captures that the demo, the tests and the benchmarks read.
package traffic

import (
	"bufio"
	"encoding/binary"
	"io"
	"net/netip"
	"time"
)

// Packet is one Ethernet frame and the time at which it passed.
type Packet struct {
	Time time.Time
	Data []byte
}

// Flags are a TCP header's control bits.
type Flags uint8

// The control bits, with their values on the wire.
const (
	FIN Flags = 1 << iota
	SYN
	RST
	PSH
	ACK
)

// Header sizes in generated frames, which have no options.
const (
	ethernetLen = 14
	ipv4Len     = 20
	ipv6Len     = 40
	tcpLen      = 20
)

// Segment is a TCP segment before it is framed.
type Segment struct {
	Time     time.Time
	From, To netip.AddrPort
	Seq, Ack uint32
	Flags    Flags
	Payload  []byte
}

// Packet frames the segment, leaving the TCP checksum unset as a card with offload does.
func (s Segment) Packet() Packet { return Packet{s.Time, s.appendFrame(nil)} }

func (s Segment) appendFrame(b []byte) []byte {
	const tcp = 6
	be := binary.BigEndian
	b = be.AppendUint32(be.AppendUint32(appendToPorts(b, s.From, s.To, tcp, tcpLen+len(s.Payload)), s.Seq), s.Ack)
	b = append(b, tcpLen/4<<4, byte(s.Flags), 0xff, 0xff, 0, 0, 0, 0)
	return append(b, s.Payload...)
}

// Datagram frames a UDP datagram that has no checksum.
func Datagram(at time.Time, from, to netip.AddrPort, payload []byte) Packet {
	const udp, udpLen = 17, 8
	size := udpLen + len(payload)
	b := binary.BigEndian.AppendUint16(appendToPorts(nil, from, to, udp, size), uint16(size))
	return Packet{at, append(append(b, 0, 0), payload...)}
}

// appendToPorts appends a frame as far as the ports, with each end's address as the last bytes of its Ethernet address.
func appendToPorts(b []byte, source, destination netip.AddrPort, protocol byte, size int) []byte {
	be := binary.BigEndian
	from, to := source.Addr().As16(), destination.Addr().As16()
	b = append(append(b, 2, 0), to[12:]...)
	b = append(append(b, 2, 0), from[12:]...)
	if source.Addr().Is4() {
		b = be.AppendUint16(append(b, 0x08, 0x00, 0x45, 0), uint16(ipv4Len+size))
		b = append(b, 0, 0, 0x40, 0, 64, protocol, 0, 0)
		b = append(append(b, from[12:]...), to[12:]...)
		header := b[len(b)-ipv4Len:]
		be.PutUint16(header[10:], checksum(header))
	} else {
		b = be.AppendUint16(append(b, 0x86, 0xdd, 0x60, 0, 0, 0), uint16(size))
		b = append(append(append(b, protocol, 64), from[:]...), to[:]...)
	}
	return be.AppendUint16(be.AppendUint16(b, source.Port()), destination.Port())
}

func checksum(header []byte) uint16 {
	var sum uint32
	for i := 0; i < len(header); i += 2 {
		sum += uint32(binary.BigEndian.Uint16(header[i:]))
	}
	sum = sum>>16 + sum&0xffff
	return ^uint16(sum + sum>>16)
}

// Segment reads back a packet that this package framed.
func (p Packet) Segment() Segment {
	be := binary.BigEndian
	ip := p.Data[ethernetLen:]
	addrs, tcp := ip[12:ipv4Len], ip[ipv4Len:]
	if ip[0]>>4 == 6 {
		addrs, tcp = ip[8:ipv6Len], ip[ipv6Len:]
	}
	from, _ := netip.AddrFromSlice(addrs[:len(addrs)/2])
	to, _ := netip.AddrFromSlice(addrs[len(addrs)/2:])
	return Segment{
		Time: p.Time,
		From: netip.AddrPortFrom(from, be.Uint16(tcp)), To: netip.AddrPortFrom(to, be.Uint16(tcp[2:])),
		Seq: be.Uint32(tcp[4:]), Ack: be.Uint32(tcp[8:]),
		Flags: Flags(tcp[13]), Payload: tcp[tcpLen:],
	}
}

// PcapWriter writes packets as a pcap file, and keeps its first error for Flush.
// The one in gopacket would link every protocol's decoder, a sixth of the binary.
type PcapWriter struct{ buffer *bufio.Writer }

// NewPcapWriter starts a pcap file on w.
func NewPcapWriter(w io.Writer) *PcapWriter {
	const magic, version, snapLength, ethernet = 0xa1b2c3d4, 4<<16 | 2, 256 << 10, 1
	file := &PcapWriter{bufio.NewWriterSize(w, snapLength)}
	file.words(magic, version, 0, 0, snapLength, ethernet)
	return file
}

// Write appends a packet, and suits NewNetwork as its callback.
func (w *PcapWriter) Write(p Packet) {
	w.words(uint32(p.Time.Unix()), uint32(p.Time.Nanosecond()/1000), uint32(len(p.Data)), uint32(len(p.Data)))
	_, _ = w.buffer.Write(p.Data)
}

func (w *PcapWriter) words(words ...uint32) { _ = binary.Write(w.buffer, binary.LittleEndian, words) }

// Flush completes the file.
func (w *PcapWriter) Flush() error { return w.buffer.Flush() }

// WritePcap writes packets to w as a whole pcap file.
func WritePcap(w io.Writer, packets []Packet) error {
	file := NewPcapWriter(w)
	for _, p := range packets {
		file.Write(p)
	}
	return file.Flush()
}
