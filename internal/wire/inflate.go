package wire

import (
	"bufio"
	"errors"
	"io"
	"iter"

	"mcptap/internal/capture"
)

const (
	// maxRatio is the expansion that any body may have, and the most that gzip can. Beyond it, all bodies share an overdraft that refills with time.
	maxRatio           = 1032
	maxOverdraft       = 256 << 20
	overdraftPerSecond = 16 << 20

	outputSize = 16 << 10
	// inflaterCost covers the buffers and the stack of a coroutine.
	inflaterCost = 32 << 10
)

var (
	errMemory = errors.New("no memory is left to decompress a body")
	errBomb   = errors.New("a body expands beyond the limit")
	errWindow = errors.New("a body needs too large a decompression window")
	errLayers = errors.New("a body has too many content encodings")
)

// inflater runs decompressors, which pull their input, as a coroutine that is resumed whenever bytes arrive.
type inflater struct {
	lease
	body   *Body
	input  []byte
	source *bufio.Reader
	output []byte
	// credit is the output that the input so far has paid for.
	credit int64

	yield  func(struct{}) bool
	resume func() (struct{}, bool)
	stop   func()
	err    error
}

// newInflater returns nil when the body's codings need none, or after reporting that it cannot have one.
func newInflater(b *Body) *inflater {
	codings, err := parseCodings(b.codings)
	if err != nil {
		b.fail(err)
	}
	if len(codings) == 0 {
		return nil
	}
	f, pooled := b.memory.inflaters.Get().(*inflater)
	if !pooled {
		f = &inflater{output: make([]byte, outputSize)}
		f.holder, f.source = f, bufio.NewReader(f)
	}
	if !b.memory.grow(&f.lease, inflaterCost) {
		b.fail(errMemory)
		return nil
	}
	f.body, f.credit, f.err = b, 0, nil
	f.source.Reset(f)
	f.resume, f.stop = iter.Pull(func(yield func(struct{}) bool) {
		f.yield = yield
		f.err = f.run(codings)
	})
	return f
}

// Read waits for input, and reports the end once the coroutine is stopped.
func (f *inflater) Read(p []byte) (int, error) {
	for len(f.input) == 0 {
		if !f.yield(struct{}{}) {
			return 0, io.EOF
		}
	}
	n := copy(p, f.input)
	f.input = f.input[n:]
	f.credit += int64(n) * maxRatio
	return n, nil
}

// run undoes the codings, last first, and delivers the text.
func (f *inflater) run(codings []coding) error {
	var text io.Reader
	for source, i := f.source, len(codings)-1; i >= 0; i-- {
		layer, recycle, err := codings[i](f, source)
		if recycle != nil {
			defer recycle()
		}
		if err != nil {
			return err
		}
		if text = (metered{layer, f}); i > 0 {
			source = bufio.NewReader(text)
		}
	}
	for size := int64(0); ; {
		n, err := text.Read(f.output)
		if n > 0 && !f.body.dead {
			f.body.plain(f.output[:n])
		}
		if size += int64(n); size > f.body.MaxInflated {
			return errBomb
		}
		if err != nil {
			return err
		}
	}
}

// metered charges every layer's output, since an inner one can take any amount of input without giving any.
type metered struct {
	io.Reader
	f *inflater
}

func (m metered) Read(p []byte) (int, error) {
	memory := m.f.body.memory
	if m.f.credit < -outputSize {
		if memory.overdraft += m.f.credit; memory.overdraft < 0 {
			memory.overdraft = 0
			return 0, errBomb
		}
		m.f.credit = 0
	}
	n, err := m.Reader.Read(p)
	m.f.credit -= int64(n)
	return n, err
}

func (f *inflater) write(p []byte) {
	f.body.memory.touch(&f.lease)
	f.input, f.busy = p, true
	if _, running := f.resume(); running {
		f.busy = false
		return
	}
	f.finish()
}

// finish lets the decompressors deliver what they hold, and gives everything back.
func (f *inflater) finish() {
	f.busy = true
	f.stop()
	b := f.body
	b.inflater = nil
	// A stream that lacks its trailer is whole to most clients, and a cut message shows in its JSON.
	if !b.dead && f.err != nil && !errors.Is(f.err, io.EOF) && !errors.Is(f.err, io.ErrUnexpectedEOF) {
		b.fail(f.err)
	}
	b.dead = true
	b.memory.release(&f.lease)
	f.body, f.input, f.busy = nil, nil, false
	b.memory.inflaters.Put(f)
}

func (f *inflater) evict() {
	f.body.fail(errMemory)
	f.finish()
}

func (b *Body) fail(err error) {
	b.dead = true
	for _, limit := range []error{errMemory, errBomb, errWindow, errLayers} {
		if errors.Is(err, limit) {
			b.sink.Unreadable(capture.OverLimit, limit.Error())
			return
		}
	}
	b.sink.Unreadable(capture.Undecodable, "a body does not match its content encoding")
}
