package wire

import (
	"bytes"
	"encoding/binary"
)

// The frame types and flags of RFC 9113 that mcptap acts on.
const (
	frameData         = 0
	frameHeaders      = 1
	frameReset        = 3
	framePushPromise  = 5
	frameContinuation = 9

	flagEndStream  = 0x01
	flagEndHeaders = 0x04
	flagPadded     = 0x08
	flagPriority   = 0x20

	frameHeader = 9
)

// The HPACK bytes that most heads start with.
const (
	hpackGet      = 0x82
	hpackPost     = 0x83
	hpackStatusOK = 0x88
)

type frame struct {
	length      int
	kind, flags byte
	stream      uint32
}

func parseFrame(p []byte) frame {
	return frame{
		length: int(p[0])<<16 | int(p[1])<<8 | int(p[2]),
		kind:   p[3],
		flags:  p[4],
		stream: binary.BigEndian.Uint32(p[5:]) &^ (1 << 31),
	}
}

// plausible reports whether ordinary peers send such a frame, which is how a guessed position is checked.
func (f frame) plausible() bool {
	const (
		maxLength = 1 << 20
		maxStream = 1 << 28
		// extension is PRIORITY_UPDATE, the highest type in use.
		extension = 0x10
	)
	ofClient := f.stream%2 == 1
	switch {
	case f.length > maxLength || f.stream > maxStream:
		return false
	case f.kind == frameData:
		return ofClient && f.flags&^(flagEndStream|flagPadded) == 0
	case f.kind == frameHeaders:
		return ofClient && f.length > 0 && f.flags&^(flagEndStream|flagEndHeaders|flagPadded|flagPriority) == 0
	default:
		return f.kind <= extension && f.flags&^(flagEndStream|flagEndHeaders|flagPadded) == 0
	}
}

// frameWindow is a frame's header and the first byte of its payload.
const frameWindow = frameHeader + 1

// resuming reports whether reading can resume at a window, on a connection that is known to be HTTP/2.
func resuming(window []byte) bool {
	f := parseFrame(window)
	return f.kind <= frameHeaders && f.length > 0 && window[5] == 0 && f.plausible()
}

// telling reports whether a window is evidence enough that a connection is HTTP/2.
func telling(window []byte) bool {
	if !resuming(window) {
		return false
	}
	first := window[frameHeader]
	if f := parseFrame(window); f.kind == frameHeaders {
		return f.flags&flagEndHeaders != 0 && (first == hpackGet || first == hpackPost || first == hpackStatusOK)
	}
	return bytes.IndexByte([]byte("{[edi:"), first) >= 0
}

// frameFinder searches a stream for the start of a frame shorter than 64 KiB, whose first byte is zero.
type frameFinder struct {
	tail [frameWindow - 1]byte
	n    int
}

// find returns the bytes from the first window that is accepted.
func (f *frameFinder) find(p []byte, accept func([]byte) bool) ([]byte, bool) {
	var room [2 * (frameWindow - 1)]byte
	seam := append(append(room[:0], f.tail[:f.n]...), p[:min(len(p), frameWindow-1)]...)
	for i := 0; i < f.n && i+frameWindow <= len(seam); i++ {
		if seam[i] == 0 && accept(seam[i:]) {
			return append(bytes.Clone(seam[i:f.n]), p...), true
		}
	}
	for i := 0; i+frameWindow <= len(p); i++ {
		if p[i] != 0 {
			skip := bytes.IndexByte(p[i:], 0)
			if i += skip; skip < 0 || i+frameWindow > len(p) {
				break
			}
		}
		if p[i+frameHeader-1]%2 == 1 && accept(p[i:]) {
			return p[i:], true
		}
	}
	if len(p) >= len(f.tail) {
		seam = p
	}
	f.n = copy(f.tail[:], seam[max(0, len(seam)-len(f.tail)):])
	return nil, false
}
