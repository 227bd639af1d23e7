package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"mcptap/internal/capture"
)

// Files reads capture files as one capture, merged by the time of their packets.
type Files struct {
	// Paths names the files, with "-" for Stdin.
	Paths []string
	Stdin io.Reader
	// Secrets, if set, receives the TLS key log lines that a pcapng file embeds.
	Secrets func(lines []byte)
	// Progress, if set, is told of every n bytes that are read.
	Progress func(n int)
	Log      zerolog.Logger
}

// Size returns how many bytes Progress will be told of, or -1 if a pipe makes that unknown.
func (f Files) Size() int64 {
	var size int64
	for _, path := range f.Paths {
		info, err := os.Stat(path)
		if path == "-" || err != nil || !info.Mode().IsRegular() {
			return -1
		}
		size += info.Size()
	}
	return size
}

// Run feeds c every packet. It reads nothing unless each file is a capture. A file that is cut off gets a warning,
// and one that is damaged gives an error once the others are read.
func (f Files) Run(ctx context.Context, c capture.Consumer) error {
	if f.Secrets == nil {
		f.Secrets = func([]byte) {}
	}
	if f.Progress == nil {
		f.Progress = func(int) {}
	}
	m := &merge{Files: f, consumer: c}
	defer m.closeAll()
	if err := m.survey(ctx); err != nil {
		return err
	}
	for ctx.Err() == nil && len(m.waiting)+len(m.reading) > 0 {
		m.step(ctx)
	}
	m.flush()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return errors.Join(m.failures...)
}

// merge is one run over the files.
type merge struct {
	Files
	consumer capture.Consumer
	// waiting holds the files that have not begun, by their first packet's time, and reading those that have.
	waiting, reading []*input
	batch            []capture.Packet
	// last is the time of the latest packet given to the consumer.
	last     time.Time
	failures []error
}

// input is one file, which is open while it has a reader.
type input struct {
	*reader
	path  string
	file  *os.File
	pipe  bool
	first time.Time
}

// survey finds when each file begins. Files are closed again until then, so that there may be thousands.
func (m *merge) survey(ctx context.Context) error {
	for _, path := range m.Paths {
		in := &input{path: path}
		m.waiting = append(m.waiting, in)
		err := m.open(ctx, in, func(int) {})
		if err != nil && (in.reader == nil || !isEnd(err)) {
			return in.describe(err)
		}
		in.first = in.packet.Time
		if !in.pipe {
			in.close()
		} else if err != nil {
			m.finish(in, err)
			m.waiting = m.waiting[:len(m.waiting)-1]
		}
	}
	slices.SortStableFunc(m.waiting, func(a, b *input) int { return a.first.Compare(b.first) })
	return nil
}

// isEnd reports whether an error ends a capture whose earlier packets are good.
func isEnd(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errDamaged)
}

// open reads a file up to its first packet. A pipe is read only once, so its progress always counts.
func (m *merge) open(ctx context.Context, in *input, progress func(int)) (err error) {
	source := m.Stdin
	if in.pipe = in.path == "-"; !in.pipe {
		if in.file, err = os.Open(in.path); err != nil {
			return err
		}
		info, err := in.file.Stat()
		if err != nil {
			return err
		}
		source, in.pipe = in.file, !info.Mode().IsRegular()
	}
	if in.pipe {
		source, progress = m.patiently(ctx, source), m.Progress
	}
	counted := readerFunc(func(p []byte) (int, error) {
		n, err := source.Read(p)
		progress(n)
		return n, err
	})
	if in.reader, err = newReader(counted, m.Secrets, m.flush); err != nil {
		return err
	}
	return in.next()
}

// step takes the earliest packet, or begins the file that has it.
func (m *merge) step(ctx context.Context) {
	var in *input
	for _, other := range m.reading {
		if in == nil || other.packet.Time.Before(in.packet.Time) {
			in = other
		}
	}
	var err error
	if len(m.waiting) > 0 && (in == nil || m.waiting[0].first.Before(in.packet.Time)) {
		in, m.waiting = m.waiting[0], m.waiting[1:]
		m.reading = append(m.reading, in)
		if !in.pipe {
			err = m.open(ctx, in, m.Progress)
		}
	} else {
		m.batch = append(m.batch, in.packet)
		err = in.next()
	}
	if err != nil {
		m.finish(in, err)
	}
}

func (m *merge) finish(in *input, err error) {
	in.close()
	m.reading = slices.DeleteFunc(m.reading, func(other *input) bool { return other == in })
	if errors.Is(err, io.ErrUnexpectedEOF) {
		m.Log.Warn().Str("file", in.name()).Msg("the capture is cut off; it was read up to its last whole packet")
	} else if !errors.Is(err, io.EOF) {
		m.failures = append(m.failures, in.describe(err))
	}
}

func (m *merge) flush() {
	if len(m.batch) > 0 {
		m.consumer.Packets(m.batch)
		m.last, m.batch = m.batch[len(m.batch)-1].Time, m.batch[:0]
	}
}

// patiently wraps a pipe so that the packets' clock runs on, and ctx is heeded, while it is quiet.
func (m *merge) patiently(ctx context.Context, pipe io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		var n int
		done := make(chan error, 1)
		go func() {
			var err error
			n, err = pipe.Read(p)
			done <- err
		}()
		ticker := time.NewTicker(idleEvery)
		defer ticker.Stop()
		for began := time.Now(); ; {
			select {
			case err := <-done:
				return n, err
			case <-ctx.Done():
				return 0, ctx.Err()
			case <-ticker.C:
				if !m.last.IsZero() {
					m.consumer.Idle(m.last.Add(time.Since(began)))
				}
			}
		}
	})
}

func (m *merge) closeAll() {
	for _, in := range slices.Concat(m.waiting, m.reading) {
		in.close()
	}
}

func (in *input) close() {
	if in.file != nil {
		in.file.Close()
	}
	in.file, in.reader = nil, nil
}

func (in *input) name() string {
	if in.path == "-" {
		return "standard input"
	}
	return in.path
}

// describe names the file in an error, unless the system already has.
func (in *input) describe(err error) error {
	if _, named := errors.AsType[*os.PathError](err); named {
		return err
	}
	return fmt.Errorf("%s: %w", in.name(), err)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
