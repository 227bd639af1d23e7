package source

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"mcptap/internal/capture"
)

// maxRecord is far above any frame, and leaves room for a pcapng block of TLS keys.
const maxRecord = 64 << 20

var (
	errNotCapture = errors.New("not a pcap or pcapng capture")
	errDamaged    = errors.New("the capture is damaged")
)

// format reads the records of one kind of capture file.
type format interface {
	// size returns the length of the record that starts with head, which has at least headLen bytes.
	size(head []byte) (int64, error)
	// parse reads one record, and reports whether it was a packet.
	parse(record []byte, p *capture.Packet) (bool, error)
}

// headLen is enough of any record to tell its size.
const headLen = 12

// detect returns the format of a file that starts with the given four bytes.
func detect(magic []byte, secrets func([]byte)) (format, error) {
	for _, order := range []byteOrder{littleEndian, bigEndian} {
		switch order.u32(magic) {
		case 0xa1b2c3d4:
			return &pcap{order: order, unit: time.Microsecond}, nil
		case 0xa1b23c4d:
			return &pcap{order: order, unit: time.Nanosecond}, nil
		case blockSection:
			return &pcapng{secrets: secrets, last: time.Unix(0, 0)}, nil
		}
	}
	return nil, errNotCapture
}

// byteOrder does what binary.ByteOrder does without a call through an interface for every field.
type byteOrder bool

const littleEndian, bigEndian byteOrder = false, true

func (o byteOrder) u16(b []byte) uint16 {
	if o == bigEndian {
		return binary.BigEndian.Uint16(b)
	}
	return binary.LittleEndian.Uint16(b)
}

func (o byteOrder) u32(b []byte) uint32 {
	if o == bigEndian {
		return binary.BigEndian.Uint32(b)
	}
	return binary.LittleEndian.Uint32(b)
}

func (o byteOrder) u64(b []byte) uint64 {
	if o == bigEndian {
		return binary.BigEndian.Uint64(b)
	}
	return binary.LittleEndian.Uint64(b)
}

// pcap is the classic format, whose file header is read as its first record.
type pcap struct {
	order   byteOrder
	unit    time.Duration
	link    capture.Link
	started bool
}

const pcapFileHeader, pcapPacketHeader = 24, 16

func (f *pcap) size(head []byte) (int64, error) {
	if !f.started {
		return pcapFileHeader, nil
	}
	// No tool captures more of a packet than this, so a larger length is damage and not a file that was cut off.
	const maxPacket = 1 << 20
	captured := f.order.u32(head[8:])
	if captured > maxPacket {
		return 0, errDamaged
	}
	return pcapPacketHeader + int64(captured), nil
}

func (f *pcap) parse(record []byte, p *capture.Packet) (bool, error) {
	if !f.started {
		f.started, f.link = true, capture.Link(uint16(f.order.u32(record[20:]))) // The upper bits describe checksums.
		return false, checkLink(f.link)
	}
	at := time.Unix(int64(f.order.u32(record)), int64(f.order.u32(record[4:]))*int64(f.unit))
	fill(p, at, record[pcapPacketHeader:], f.link, f.order.u32(record[12:]))
	return true, nil
}

func fill(p *capture.Packet, at time.Time, data []byte, link capture.Link, length uint32) {
	p.Time, p.Data, p.Link, p.Missing = at, data, link, max(int(min(length, maxRecord))-len(data), 0)
}

func checkLink(link capture.Link) error {
	if link.Supported() {
		return nil
	}
	return fmt.Errorf("link type %d is not supported: capture Ethernet, Linux cooked, BSD loopback or raw IP", link)
}
