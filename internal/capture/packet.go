package capture

import "time"

// Packet is one captured frame.
type Packet struct {
	Time time.Time
	Data []byte
	Link Link
	// Missing counts the bytes that a snap length cut from the end of Data.
	Missing int
}

// Link says what a packet starts with, by the numbers that capture files use.
type Link uint32

// The links that live sources deliver. No file can name LinkVXLAN, which is the payload of a VXLAN datagram.
const (
	LinkEthernet Link = 1
	LinkRaw      Link = 101
	LinkVXLAN    Link = 1 << 16
)

// Supported reports whether packets of this link can be decoded.
func (l Link) Supported() bool { return l.layer() != layerUnknown }

func (l Link) layer() layer {
	switch l {
	case LinkEthernet:
		return layerEthernet
	case LinkRaw, 12, 14, 228, 229: // Raw IP as the BSDs number it, and for one IP version only.
		return layerIP
	case 0, 108:
		return layerLoopback
	case 113:
		return layerCooked
	case 276:
		return layerCooked2
	case LinkVXLAN:
		return layerVXLAN
	}
	return layerUnknown
}

// Consumer takes what a source captures, on the goroutine that runs the source.
type Consumer interface {
	// Packets delivers a batch, which is valid only during the call.
	Packets(batch []Packet)
	// Idle reports that the packets' clock has reached now, so that timers run without traffic.
	Idle(now time.Time)
}
