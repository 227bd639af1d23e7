// Package file writes events as JSON Lines, and rotates by renaming, which log shippers follow.
package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"mcptap/sinks"
)

// Config names the file and bounds it.
type Config struct {
	Path    string `key:"output" unit:"path" help:"Append events to this file as JSON Lines; - for standard output"`
	Format  string `key:"output-format" help:"Lines of that file: flat or ecs"`
	MaxSize int    `key:"output-max-size" help:"Rotate the file at this size; unless given, 100MiB, and never for read" unit:"bytes"`
	Keep    int    `key:"output-keep" help:"Rotated files to keep"`
}

// DefaultConfig has no path, so the sink is off.
func DefaultConfig() Config { return Config{Format: "flat", Keep: 5} }

// Stream is a sinks.Sink for a writer that stays the caller's, such as standard output.
type Stream struct {
	w      io.Writer
	format sinks.Format
	lines  []byte
	// midLine is set after a write that broke off.
	midLine bool
}

// NewStream writes to w.
func NewStream(w io.Writer, format sinks.Format) *Stream { return &Stream{w: w, format: format} }

// linesAtOnce is few enough that they are still in the processor's cache when they are written.
const linesAtOnce = 128

// Send writes only whole lines in each call, so that those of several processes do not mix.
func (s *Stream) Send(_ context.Context, events []sinks.Event) error {
	outcomes := make(sinks.Outcomes, len(events))
	for from := 0; from < len(events); from += linesAtOnce {
		s.encode(events[from:min(from+linesAtOnce, len(events))], outcomes[from:])
		if n, err := s.w.Write(s.lines); err != nil {
			s.midLine = s.midLine || n > 0
			return fmt.Errorf("%w: %w", sinks.ErrConfig, err)
		}
		s.midLine = false
	}
	return outcomes.Err()
}

func (s *Stream) encode(events []sinks.Event, outcomes sinks.Outcomes) {
	if s.lines = s.lines[:0]; s.midLine {
		s.lines = append(s.lines, '\n')
	}
	for i, e := range events {
		if s.lines, outcomes[i] = s.format(s.lines, e); outcomes[i] == nil {
			s.lines = append(s.lines, '\n')
		}
	}
}

// Target names the place.
func (s *Stream) Target() string { return "standard output" }

// Close leaves the writer open.
func (s *Stream) Close() error { return nil }

// Sink is a sinks.Sink for a named file.
type Sink struct {
	cfg    Config
	sync   bool
	stream Stream
	file   *os.File
	opened fs.FileInfo
}

// New does not yet open the file. A MaxSize of zero never rotates, and sync puts lines on the disk before Send returns.
func New(cfg Config, format sinks.Format, sync bool) (*Sink, error) {
	if cfg.Keep < 1 || cfg.MaxSize < 0 {
		return nil, errors.New("--output-keep must be at least 1, and --output-max-size not negative")
	}
	return &Sink{cfg: cfg, sync: sync, stream: Stream{format: format}}, nil
}

// AppendLine writes one line as a Sink does, and keeps no file open.
func AppendLine(cfg Config, line []byte, sync bool) error {
	s, err := New(cfg, sinks.Flat, sync)
	if err != nil {
		return err
	}
	return errors.Join(s.Send(context.Background(), []sinks.Event{line}), s.Close())
}

// Target names the file.
func (s *Sink) Target() string { return s.cfg.Path }

// Send with no events only opens the file.
func (s *Sink) Send(_ context.Context, events []sinks.Event) error {
	outcomes := make(sinks.Outcomes, len(events))
	s.stream.encode(events, outcomes)
	if err := s.write(s.stream.lines); err != nil {
		_ = s.Close()
		return fmt.Errorf("%w: %w; check the path, its permissions and the free space", sinks.ErrConfig, err)
	}
	return outcomes.Err()
}

// write fills as many files as it takes. A line longer than MaxSize has one to itself.
func (s *Sink) write(lines []byte) error {
	for {
		size, err := s.follow()
		if err != nil {
			return err
		}
		room := max(int64(s.cfg.MaxSize)-size, 0)
		if int64(len(lines)) <= room || !s.rotates() {
			return s.append(lines, size)
		}
		fits := bytes.LastIndexByte(lines[:room], '\n') + 1
		if fits == 0 && size == 0 {
			fits = bytes.IndexByte(lines, '\n') + 1
		}
		if err := s.append(lines[:fits], size); err != nil || fits == len(lines) {
			return err
		}
		if err := s.rotate(); err != nil {
			return err
		}
		lines = lines[fits:]
	}
}

// rotates is false for a link such as /dev/stdout, which is not ours to rename.
func (s *Sink) rotates() bool {
	if s.cfg.MaxSize == 0 {
		return false
	}
	info, err := os.Lstat(s.cfg.Path)
	return err == nil && info.Mode().IsRegular()
}

func (s *Sink) append(lines []byte, size int64) error {
	n, err := s.file.Write(lines)
	if !s.opened.Mode().IsRegular() {
		return err
	}
	if err != nil && n > 0 {
		// The lines come again, so none of them should stay, least of all half of one.
		return errors.Join(err, s.file.Truncate(size))
	}
	if err == nil && s.sync {
		err = s.file.Sync()
	}
	return err
}

// follow opens the file that has the name now, which another process or logrotate may have changed, and returns its size.
func (s *Sink) follow() (int64, error) {
	if now, err := os.Stat(s.cfg.Path); err == nil && s.file != nil && os.SameFile(now, s.opened) {
		return now.Size(), nil
	}
	if err := s.Close(); err != nil {
		return 0, err
	}
	var err error
	if s.file, err = os.OpenFile(s.cfg.Path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
		return 0, err
	}
	if s.opened, err = s.file.Stat(); err != nil {
		return 0, err
	}
	size := s.opened.Size()
	if s.opened.Mode().IsRegular() && size > 0 && endsMidLine(s.cfg.Path, size) {
		// A process that was killed while writing must not spoil the next line too.
		_, err = s.file.WriteString("\n")
		size++
	}
	return size, err
}

func endsMidLine(path string, size int64) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	var last [1]byte
	_, err = f.ReadAt(last[:], size-1)
	return err == nil && last[0] != '\n'
}

// Close closes the file, which the next Send opens again.
func (s *Sink) Close() error {
	f := s.file
	if s.file = nil; f == nil {
		return nil
	}
	return f.Close()
}
