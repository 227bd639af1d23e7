package capture

import (
	"encoding/binary"
	"net/netip"
	"time"
)

// layer names the header that comes next in a packet, or else why decoding stops.
type layer uint8

const (
	layerUnknown layer = iota
	layerMalformed
	layerFragment
	layerPayload
	layerEthernet
	layerLoopback
	layerCooked
	layerCooked2
	layerVLAN
	layerMPLS
	layerIP
	layerIPv6Options
	layerIPv6Fragment
	layerAuthentication
	layerUDP
	layerVXLAN
	layerGeneve
	layerGRE
	layerERSPAN2
	layerERSPAN3
	layerTCP
)

// maxLayers allows a tagged frame inside four tunnels.
const maxLayers = 32

// TCP's control bits.
const (
	flagFIN = 0x01
	flagSYN = 0x02
	flagRST = 0x04
	flagACK = 0x10
)

// endpoint is an IPv6 or IPv4-mapped address and a port, in whole words, which are quick to store, compare and hash.
type endpoint struct{ high, low, port uint64 }

// mappedIPv4 is what precedes an IPv4 address in the low word.
const mappedIPv4 = 0xffff << 32

func (e *endpoint) addrPort() netip.AddrPort {
	var addr [16]byte
	binary.BigEndian.PutUint64(addr[:], e.high)
	binary.BigEndian.PutUint64(addr[8:], e.low)
	return netip.AddrPortFrom(netip.AddrFrom16(addr).Unmap(), uint16(e.port))
}

// segment is a TCP segment with its wrappings removed.
type segment struct {
	at       time.Time
	payload  []byte
	from, to endpoint
	seq, ack uint32
	// path is a digest of the VLAN tags and tunnel ids that the segment came through.
	path uint32
	// missing counts the bytes after payload that were sent but not captured.
	missing int
	flags   uint8
	// disputed reports that the segment was built from IP fragments that disagree.
	disputed bool
}

func (s *segment) has(flag uint8) bool { return s.flags&flag != 0 }
func (s *segment) size() int           { return len(s.payload) + s.missing }

// decoder peels one packet at a time: each step takes a header off payload and names the next.
type decoder struct {
	segment
	fragments fragments
}

// decode leaves a packet's TCP segment in d.segment, and returns layerPayload if there is one.
func (d *decoder) decode(p *Packet) layer {
	// Copying a struct that was just built stalls the processor, so the per-packet path sets fields one by one.
	d.at, d.payload, d.missing, d.path, d.disputed = p.Time, p.Data, p.Missing, 0, false
	next := p.Link.layer()
	for range maxLayers {
		if next <= layerPayload {
			return next
		}
		next = d.peel(next)
	}
	return layerMalformed
}

func (d *decoder) peel(l layer) layer {
	b := d.payload
	if len(b) < 8 { // No header and what must follow it are shorter, so each step may read this much.
		return layerMalformed
	}
	switch l {
	case layerEthernet:
		return d.typed(14, 12)
	case layerLoopback:
		return d.skip(4, layerIP)
	case layerCooked:
		return d.typed(16, 14)
	case layerCooked2:
		return d.typed(20, 0)
	case layerVLAN:
		d.through(be16(b) & 0xfff)
		return d.typed(4, 2)
	case layerMPLS:
		return d.mpls(b)
	case layerIP:
		return d.ip(b)
	case layerIPv6Options:
		return d.skip(8+8*int(b[1]), ipProtocol(b[0]))
	case layerIPv6Fragment:
		d.payload = b[8:]
		return d.fragment(be32(b[4:]), b[0], int(be16(b[2:])&^7), b[3]&1 != 0)
	case layerAuthentication:
		return d.skip(8+4*int(b[1]), ipProtocol(b[0]))
	case layerUDP:
		return d.skip(8, udpPort(be16(b[2:])))
	case layerVXLAN:
		return d.vxlan(b)
	case layerGeneve:
		d.through(be32(b[4:]) >> 8)
		return d.typed(8+4*int(b[0]&0x3f), 2)
	case layerGRE:
		return d.gre(b)
	case layerERSPAN2:
		return d.skip(8, layerEthernet)
	case layerERSPAN3:
		return d.erspan3(b)
	default:
		return d.tcp(b)
	}
}

// skip takes off a header of n bytes.
func (d *decoder) skip(n int, next layer) layer {
	if n > len(d.payload) {
		return layerMalformed
	}
	d.payload = d.payload[n:]
	return next
}

// typed takes off a header of n bytes that has an EtherType at the given offset.
func (d *decoder) typed(n, offset int) layer {
	if n > len(d.payload) {
		return layerMalformed
	}
	return d.skip(n, etherType(be16(d.payload[offset:])))
}

// through adds a network's id to the path.
func (d *decoder) through(id uint32) { d.path = d.path*16777619 + id }

func etherType(t uint32) layer {
	switch t {
	case 0x0800, 0x86dd:
		return layerIP
	case 0x8100, 0x88a8, 0x9100:
		return layerVLAN
	case 0x8847, 0x8848:
		return layerMPLS
	case 0x6558:
		return layerEthernet
	case 0x88be:
		return layerERSPAN2
	case 0x22eb:
		return layerERSPAN3
	}
	return layerUnknown
}

func ipProtocol(p byte) layer {
	switch p {
	case 6:
		return layerTCP
	case 17:
		return layerUDP
	case 4, 41:
		return layerIP
	case 47:
		return layerGRE
	case 0, 43, 60:
		return layerIPv6Options
	case 44:
		return layerIPv6Fragment
	case 51:
		return layerAuthentication
	}
	return layerUnknown
}

// The UDP ports of the tunnels that are decoded. Linux and Flannel use a VXLAN port that predates the standard.
const (
	PortVXLAN      = 4789
	PortLinuxVXLAN = 8472
	PortGeneve     = 6081
)

func udpPort(port uint32) layer {
	switch port {
	case PortVXLAN, PortLinuxVXLAN:
		return layerVXLAN
	case PortGeneve:
		return layerGeneve
	}
	return layerUnknown
}

// mpls takes off one label. Nothing says what follows the last, so its first nibble must.
func (d *decoder) mpls(b []byte) layer {
	switch {
	case b[2]&1 == 0:
		return d.skip(4, layerMPLS)
	case b[4]>>4 == 0: // A pseudowire's control word.
		return d.skip(8, layerEthernet)
	}
	return d.skip(4, layerIP)
}

func (d *decoder) ip(b []byte) layer {
	switch version, header := b[0]>>4, 4*int(b[0]&0xf); {
	case version == 4 && header >= 20 && len(b) >= header:
		total := int(be16(b[2:]))
		if total != 0 && total < header {
			return layerMalformed
		}
		d.from, d.to = endpoint{low: mappedIPv4 | uint64(be32(b[12:]))}, endpoint{low: mappedIPv4 | uint64(be32(b[16:]))}
		d.bound(header, total-header, total == 0)
		if field := be16(b[6:]); field&0x3fff != 0 {
			return d.fragment(be16(b[4:]), b[9], 8*int(field&0x1fff), field&0x2000 != 0)
		}
		return ipProtocol(b[9])
	case version == 6 && len(b) >= 40:
		d.from, d.to = endpoint{high: be64(b[8:]), low: be64(b[16:])}, endpoint{high: be64(b[24:]), low: be64(b[32:])}
		size := int(be16(b[4:]))
		d.bound(40, size, size == 0)
		return ipProtocol(b[6])
	}
	return layerMalformed
}

// bound narrows payload to the size that an IP header gives, which drops link padding. Offload leaves the size unset.
func (d *decoder) bound(header, size int, unset bool) {
	d.payload = d.payload[header:]
	if !unset {
		d.missing = max(size-len(d.payload), 0)
		d.payload = d.payload[:size-d.missing]
	}
}

func (d *decoder) fragment(id uint32, protocol byte, offset int, more bool) layer {
	if d.missing > 0 {
		return layerMalformed
	}
	whole := d.fragments.add(fragmentKey{d.from, d.to, d.path, id, protocol}, offset, d.payload, more, d.at)
	if whole == nil {
		return layerFragment
	}
	next := ipProtocol(protocol)
	if whole.disputed && (next == layerUDP || next == layerGRE) {
		return layerMalformed // The mirror's fault and not the server's, so it shows as a gap.
	}
	d.payload, d.disputed = whole.data, d.disputed || whole.disputed
	return next
}

func (d *decoder) vxlan(b []byte) layer {
	const validID = 0x08
	if b[0]&validID == 0 {
		return layerMalformed
	}
	d.through(be32(b[4:]) >> 8)
	return d.skip(8, layerEthernet)
}

func (d *decoder) gre(b []byte) layer {
	const hasChecksum, hasKey, hasSequence = 0x80, 0x20, 0x10
	n, next := 4, etherType(be16(b[2:]))
	if b[0]&hasChecksum != 0 {
		n += 4
	}
	if b[0]&hasKey != 0 {
		if n += 4; n <= len(b) {
			d.through(be32(b[n-4:]) >> 8) // NVGRE varies the low byte by flow.
		}
	}
	if b[0]&hasSequence != 0 {
		n += 4
	} else if next == layerERSPAN2 { // Type I has no sequence number and no header.
		next = layerEthernet
	}
	return d.skip(n, next)
}

func (d *decoder) erspan3(b []byte) layer {
	if len(b) < 12 {
		return layerMalformed
	}
	const frameIsIP = 2
	n := 12 + 8*int(b[11]&1) // The last bit announces a platform's own subheader.
	if b[10]>>2&0x1f == frameIsIP {
		return d.skip(n, layerIP)
	}
	return d.skip(n, layerEthernet)
}

// tcp ignores the checksum, which a mirror of an offloading card gets wrong on every segment.
func (d *decoder) tcp(b []byte) layer {
	if len(b) < 20 {
		return layerMalformed
	}
	header := 4 * int(b[12]>>4)
	if header < 20 || header > len(b)+d.missing {
		return layerMalformed
	}
	d.from.port, d.to.port = uint64(be16(b)), uint64(be16(b[2:]))
	d.seq, d.ack, d.flags = be32(b[4:]), be32(b[8:]), b[13]
	captured := min(header, len(b))
	d.missing -= header - captured
	return d.skip(captured, layerPayload)
}

func be16(b []byte) uint32 { return uint32(binary.BigEndian.Uint16(b)) }
func be32(b []byte) uint32 { return binary.BigEndian.Uint32(b) }
func be64(b []byte) uint64 { return binary.BigEndian.Uint64(b) }
