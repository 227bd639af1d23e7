package wire

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

const (
	maxCodings = 5
	// maxWindow is the largest that brotli has, and twice what HTTP allows zstd.
	maxWindow = 16 << 20
	// The costs are what each decompressor holds besides a window of the sender's choice.
	flateCost  = 64 << 10
	brotliCost = 256 << 10
	zstdCost   = 1 << 20

	gzipMagic = "\x1f\x8b"
	zstdMagic = "\x28\xb5\x2f\xfd"
)

// coding opens one layer of decompression, and returns a function, or nil, that gives its decoder back.
type coding func(*inflater, *bufio.Reader) (io.Reader, func(), error)

// parseCodings leaves out the names that it does not know, as clients do.
func parseCodings(list string) ([]coding, error) {
	var codings []coding
	for name := range strings.SplitSeq(strings.ToLower(list), ",") {
		switch trimBlanks(name) {
		case "gzip", "x-gzip":
			codings = append(codings, (*inflater).openGzip)
		case "deflate":
			codings = append(codings, (*inflater).openDeflate)
		case "br":
			codings = append(codings, (*inflater).openBrotli)
		case "zstd":
			codings = append(codings, (*inflater).openZstd)
		}
		if len(codings) > maxCodings {
			return nil, errLayers
		}
	}
	return codings, nil
}

// guessCoding names the coding of a body whose head was lost.
func guessCoding(start []byte) string {
	switch text := string(start[:min(len(start), len(gzipMagic))]); {
	case strings.HasPrefix(gzipMagic, text):
		return "gzip"
	case strings.HasPrefix(zstdMagic, text):
		return "zstd"
	}
	return ""
}

// Unoffered reports whether a body is compressed in a way that the client did not ask for, and so may ignore.
func Unoffered(encoding, offered string) bool {
	if encoding == "" || encoding == "gzip" || strings.Contains(strings.ToLower(offered), strings.ToLower(encoding)) {
		return false
	}
	codings, _ := parseCodings(encoding)
	return len(codings) > 0
}

// windowed is a pooled decoder, which keeps the largest window that it has had and is charged for that.
type windowed[T any] struct {
	decoder T
	window  int
}

func takeWindowed[T any](pool *sync.Pool, window int) *windowed[T] {
	w, pooled := pool.Get().(*windowed[T])
	if !pooled || w.window > 2*window {
		w = new(windowed[T])
	}
	w.window = max(w.window, window)
	return w
}

func (f *inflater) charge(n int) error {
	if !f.body.memory.grow(&f.lease, n) {
		return errMemory
	}
	return nil
}

func (f *inflater) openGzip(source *bufio.Reader) (io.Reader, func(), error) {
	if magic, _ := source.Peek(len(gzipMagic)); string(magic) != gzipMagic {
		return source, nil, nil
	}
	if err := f.charge(flateCost); err != nil {
		return nil, nil, err
	}
	pool := &f.body.memory.gzips
	members, pooled := pool.Get().(*gzipMembers)
	if !pooled {
		members = new(gzipMembers)
	}
	members.source, members.inside = source, false
	return members, func() { pool.Put(members) }, nil
}

// gzipMembers returns each member's end before it waits for the next, which a multistream reader does not.
type gzipMembers struct {
	member gzip.Reader
	source *bufio.Reader
	inside bool
}

func (g *gzipMembers) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		if !g.inside {
			if err := g.member.Reset(g.source); err != nil {
				return 0, err
			}
			g.member.Multistream(false)
		}
		n, err = g.member.Read(p)
		if g.inside = !errors.Is(err, io.EOF); !g.inside {
			err = nil
		}
	}
	return n, err
}

// openDeflate reads both things that servers mean by "deflate": zlib, and its content alone.
func (f *inflater) openDeflate(source *bufio.Reader) (io.Reader, func(), error) {
	if err := f.charge(flateCost); err != nil {
		return nil, nil, err
	}
	header, _ := source.Peek(2)
	if len(header) == 2 && header[0]&0x0f == 8 && (int(header[0])<<8|int(header[1]))%31 == 0 {
		text, err := zlib.NewReader(source)
		return text, nil, err
	}
	return flate.NewReaderOpts(source, flate.WithPartialBlock()), nil, nil
}

func (f *inflater) openBrotli(source *bufio.Reader) (io.Reader, func(), error) {
	header, err := source.Peek(1)
	if err != nil {
		return nil, nil, err
	}
	// RFC 7932, section 9.1: only this form of the first bits asks for more than 128 KiB.
	window := 128 << 10
	if header[0]&1 == 1 {
		window <<= header[0] >> 1 & 7
	}
	pool := &f.body.memory.brotlis
	w := takeWindowed[brotli.Reader](pool, window)
	if err := f.charge(brotliCost + w.window); err != nil {
		return nil, nil, err
	}
	return &w.decoder, func() { pool.Put(w) }, w.decoder.Reset(source)
}

func (f *inflater) openZstd(source *bufio.Reader) (io.Reader, func(), error) {
	var header zstd.Header
	for n := len(zstdMagic) + 2; ; n++ {
		start, err := source.Peek(n)
		if err != nil {
			return nil, nil, err
		}
		if err = header.Decode(start); err == nil {
			break
		} else if !errors.Is(err, io.ErrUnexpectedEOF) {
			return source, nil, nil
		}
	}
	window := max(header.WindowSize, zstdCost)
	if header.SingleSegment {
		window = max(window, header.FrameContentSize)
	}
	if window > maxWindow {
		return nil, nil, errWindow
	}
	pool := &f.body.memory.zstds
	w := takeWindowed[*zstd.Decoder](pool, int(window))
	err := f.charge(zstdCost + w.window)
	if err == nil && w.decoder == nil {
		w.decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true))
	}
	if err != nil {
		return nil, nil, err
	}
	return w.decoder, func() { pool.Put(w) }, w.decoder.ResetWithOptions(source, zstd.WithDecoderMaxWindow(window))
}
