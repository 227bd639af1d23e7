package source

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"

	"mcptap/internal/capture"
)

// readSize is small enough that packets are still in the processor's cache when they are decoded.
const readSize = 128 << 10

// reader cuts one capture into packets that point into its buffer.
type reader struct {
	in     io.Reader
	format format
	// unread is the part of buffer that is not parsed yet, and offset its place in the capture.
	buffer, unread []byte
	offset         int64
	// packet is the latest packet, valid until the buffer is next filled.
	packet capture.Packet
	// beforeFill is called while earlier packets are still valid.
	beforeFill func()
}

// newReader starts to read a capture, which may be gzipped.
func newReader(in io.Reader, secrets func([]byte), beforeFill func()) (*reader, error) {
	buffered := bufio.NewReader(in)
	r := &reader{in: buffered, buffer: make([]byte, readSize), beforeFill: beforeFill}
	magic, err := buffered.Peek(2)
	if string(magic) == "\x1f\x8b" {
		r.in, err = gzip.NewReader(buffered)
	}
	if err == nil {
		err = r.need(4)
	}
	switch {
	case len(magic) == 0 && errors.Is(err, io.EOF):
		return nil, fmt.Errorf("empty, so %w", errNotCapture)
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errNotCapture
	case err != nil:
		return nil, err
	}
	r.format, err = detect(r.unread, secrets)
	return r, err
}

// next reads a packet. It returns io.EOF at a clean end, and io.ErrUnexpectedEOF if the capture is cut off.
func (r *reader) next() error {
	for {
		if err := r.need(headLen); err != nil {
			return err
		}
		size, err := r.format.size(r.unread)
		if err != nil {
			return r.locate(err)
		}
		if err := r.need(int(size)); err != nil {
			return err
		}
		isPacket, err := r.format.parse(r.unread[:size], &r.packet)
		if err != nil {
			return r.locate(err)
		}
		r.unread, r.offset = r.unread[size:], r.offset+size
		if isPacket {
			return nil
		}
	}
}

func (r *reader) locate(err error) error {
	if errors.Is(err, errDamaged) {
		return fmt.Errorf("%w at byte %d", err, r.offset)
	}
	return err
}

// need makes sure that n bytes are unread.
func (r *reader) need(n int) error {
	if len(r.unread) >= n {
		return nil
	}
	r.beforeFill()
	have := copy(r.buffer, r.unread)
	if n > len(r.buffer) {
		r.buffer = slices.Grow(r.buffer, n-len(r.buffer))[:n]
	}
	read, err := io.ReadAtLeast(r.in, r.buffer[have:], n-have)
	r.unread = r.buffer[:have+read]
	if have > 0 && errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
