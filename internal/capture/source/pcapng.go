package source

import (
	"math/bits"
	"time"

	"mcptap/internal/capture"
)

// The pcapng blocks that are read. The first reads the same in either byte order.
const (
	blockSection   = 0x0a0d0d0a
	blockInterface = 1
	blockOldPacket = 2
	blockSimple    = 3
	blockPacket    = 6
	blockSecrets   = 10
)

const (
	byteOrderMark    = 0x1a2b3c4d
	secretsTLS       = 0x544c534b
	optionResolution = 9
	optionOffset     = 14
	maxInterfaces    = 1 << 16
)

// pcapng is the block format, in which each section has its own byte order and interfaces.
type pcapng struct {
	order      byteOrder
	interfaces []ngInterface
	secrets    func([]byte)
	// last is the latest packet's time, which stands in for that of a packet with none.
	last time.Time
}

type ngInterface struct {
	link           capture.Link
	snapLength     uint32
	ticksPerSecond uint64
	offset         int64
}

func (f *pcapng) size(head []byte) (int64, error) {
	if f.order.u32(head) == blockSection {
		if f.order = bigEndian.u32(head[8:]) == byteOrderMark; f.order.u32(head[8:]) != byteOrderMark {
			return 0, errNotCapture
		}
	}
	size := f.order.u32(head[4:])
	if size < headLen || size > maxRecord {
		return 0, errDamaged
	}
	return int64(size), nil
}

func (f *pcapng) parse(record []byte, p *capture.Packet) (bool, error) {
	body, trailer := record[8:len(record)-4], record[len(record)-4:]
	if int(f.order.u32(trailer)) != len(record) {
		return false, errDamaged
	}
	switch kind := f.order.u32(record); kind {
	case blockSection:
		f.interfaces = nil
	case blockInterface:
		return false, f.addInterface(body)
	case blockPacket, blockOldPacket:
		return true, f.packet(kind, body, p)
	case blockSimple:
		return true, f.simplePacket(body, p)
	case blockSecrets:
		if len(body) < 8 || uint64(f.order.u32(body[4:])) > uint64(len(body)-8) {
			return false, errDamaged
		}
		if f.order.u32(body) == secretsTLS {
			f.secrets(body[8:][:f.order.u32(body[4:])])
		}
	}
	return false, nil
}

func (f *pcapng) addInterface(body []byte) error {
	if len(body) < 8 || len(f.interfaces) == maxInterfaces {
		return errDamaged
	}
	in := ngInterface{link: capture.Link(f.order.u16(body)), snapLength: f.order.u32(body[4:]), ticksPerSecond: 1e6}
	for options := body[8:]; len(options) >= 4; {
		code, size := f.order.u16(options), int(f.order.u16(options[2:]))
		if options = options[4:]; size > len(options) {
			return errDamaged
		}
		switch {
		case code == optionResolution && size == 1:
			if in.ticksPerSecond = resolution(options[0]); in.ticksPerSecond == 0 {
				return errDamaged
			}
		case code == optionOffset && size == 8:
			in.offset = int64(f.order.u64(options))
		}
		options = options[min((size+3)&^3, len(options)):]
	}
	f.interfaces = append(f.interfaces, in)
	return nil
}

// resolution returns the ticks per second of a power of ten or, with the top bit set, of two; zero if it is too many.
func resolution(exponent byte) uint64 {
	if exponent&0x80 != 0 {
		return 1 << (exponent & 0x7f)
	}
	ticks := uint64(1)
	for range exponent {
		var overflow uint64
		if overflow, ticks = bits.Mul64(ticks, 10); overflow != 0 {
			return 0
		}
	}
	return ticks
}

func (f *pcapng) packet(kind uint32, body []byte, p *capture.Packet) error {
	const header = 20
	if len(body) < header {
		return errDamaged
	}
	id, captured := f.order.u32(body), f.order.u32(body[12:])
	if kind == blockOldPacket {
		id = uint32(f.order.u16(body))
	}
	if id >= uint32(len(f.interfaces)) || captured > uint32(len(body)-header) {
		return errDamaged
	}
	in := &f.interfaces[id]
	ticks := uint64(f.order.u32(body[4:]))<<32 | uint64(f.order.u32(body[8:]))
	high, low := bits.Mul64(ticks%in.ticksPerSecond, uint64(time.Second))
	nanoseconds, _ := bits.Div64(high, low, in.ticksPerSecond)
	f.last = time.Unix(int64(ticks/in.ticksPerSecond)+in.offset, int64(nanoseconds))
	fill(p, f.last, body[header:][:captured], in.link, f.order.u32(body[16:]))
	return nil
}

func (f *pcapng) simplePacket(body []byte, p *capture.Packet) error {
	if len(body) < 4 || len(f.interfaces) == 0 {
		return errDamaged
	}
	in, length := &f.interfaces[0], f.order.u32(body)
	captured := min(length, uint32(len(body)-4))
	if in.snapLength != 0 {
		captured = min(captured, in.snapLength)
	}
	fill(p, f.last, body[4:][:captured], in.link, length)
	return nil
}
