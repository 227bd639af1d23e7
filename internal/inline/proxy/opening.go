package proxy

import (
	"bytes"
	"io"
	"strings"
)

// maxOpening bounds how far into a stream its endpoint event is looked for.
const maxOpening = 8 << 10

// opening passes an event stream, and localises the URL in its first data line, which an HTTP+SSE client posts to.
type opening struct {
	io.ReadCloser
	localise func(string) string
	// partial is the start of a line, and ready what may be read.
	partial, ready []byte
	seen           int
	done           bool
	err            error
}

func (o *opening) Read(p []byte) (int, error) {
	for len(o.ready) == 0 && !o.done {
		var n int
		n, o.err = o.ReadCloser.Read(p)
		o.partial, o.seen = append(o.partial, p[:n]...), o.seen+n
		o.takeLines()
		if o.done = o.done || o.err != nil || o.seen > maxOpening; o.done {
			o.ready, o.partial = append(o.ready, o.partial...), nil
		}
	}
	switch {
	case len(o.ready) > 0:
		n := copy(p, o.ready)
		o.ready = o.ready[n:]
		return n, nil
	case o.err != nil:
		return 0, o.err
	}
	return o.ReadCloser.Read(p)
}

func (o *opening) takeLines() {
	for end := bytes.IndexAny(o.partial, "\r\n"); end >= 0 && !o.done; end = bytes.IndexAny(o.partial, "\r\n") {
		line := string(o.partial[:end])
		var value string
		if value, o.done = strings.CutPrefix(line, "data:"); o.done {
			if local := o.localise(value); local != value {
				line = "data: " + local
			}
		}
		o.ready, o.partial = append(append(o.ready, line...), o.partial[end]), o.partial[end+1:]
	}
}
