package wire

import (
	"encoding/binary"
	"maps"
	"slices"

	"golang.org/x/net/http2/hpack"

	"mcptap/internal/capture"
)

const (
	maxStreams = 4096
	// initialTable is the size that an HPACK table starts with, and maxTable the most that browsers allow.
	initialTable = 4 << 10
	maxTable     = 64 << 10
)

// http2 reads the frames of a connection, without a copy of any body.
type http2 struct {
	*Conn
	readers [2]frameReader
	streams map[uint32]*flight
	// newest is the highest stream that the client has opened, and unasked the highest that the server used without that.
	newest, unasked uint32
}

// frameReader is the reading position in one side's frames.
type frameReader struct {
	header [frameHeader]byte
	filled int
	frame  frame
	// left counts the payload still to come, of which skip bytes lead and padding bytes trail the content.
	left, skip, padding int
	padded              bool

	// block collects the header block that opener began.
	block  Buffer
	opener frame
	// fields is nil once a block has been missed, because later ones refer to it.
	fields *hpack.Decoder

	// finder is set while the position of the next frame is unknown, and guessed from then on.
	finder  *frameFinder
	guessed bool
}

// startFrames reads a side as HTTP/2 from its start, after skip more bytes of the preface.
func (c *Conn) startFrames(from capture.Side, skip int) {
	if c.h2 == nil {
		c.h2 = &http2{Conn: c, streams: map[uint32]*flight{}}
	}
	h, r := &c.sides[from], &c.h2.readers[from]
	r.block.Reset()
	*r = frameReader{}
	if h.adrift {
		c.drop(from)
		r.finder = new(frameFinder)
	} else {
		r.fields = hpack.NewDecoder(initialTable, nil)
		r.fields.SetAllowedMaxDynamicTableSize(maxTable)
		r.fields.SetMaxStringLength(maxHead)
	}
	if skip > 0 {
		r.frame, r.filled, r.left, r.skip = frame{kind: 0xff}, frameHeader, skip, skip
	}
	held := slices.Clone(h.head.Bytes())
	h.head.Reset()
	h.state, h.hunter = inFrames, nil
	c.h2.data(from, held)
}

// joinFrames reads a connection as HTTP/2 from its middle.
func (c *Conn) joinFrames(from capture.Side) {
	c.startFrames(from, 0)
	if peer := &c.sides[from.Peer()]; peer.state != inFrames {
		peer.adrift = true
		c.startFrames(from.Peer(), 0)
	}
}

// adopt continues the exchange that asked for the upgrade as stream 1.
func (c *http2) adopt(x *flight) { c.streams[1], c.newest = x, 1 }

// flights returns the open exchanges, oldest first.
func (c *http2) flights() []*flight {
	flights := make([]*flight, 0, len(c.streams))
	for _, id := range slices.Sorted(maps.Keys(c.streams)) {
		flights = append(flights, c.streams[id])
	}
	return flights
}

func (c *http2) release() {
	c.readers[0].block.Reset()
	c.readers[1].block.Reset()
}

func (c *http2) data(from capture.Side, p []byte) {
	for r := &c.readers[from]; len(p) > 0; {
		if r.finder != nil {
			var found bool
			if p, found = r.finder.find(p, resuming); !found {
				return
			}
			r.finder, r.guessed = nil, true
		}
		if r.filled < frameHeader {
			n := copy(r.header[r.filled:], p)
			if r.filled, p = r.filled+n, p[n:]; r.filled < frameHeader {
				return
			}
			if !r.begin() {
				c.desync(from)
				continue
			}
		}
		n := min(r.left, len(p))
		c.payload(from, p[:n])
		if p = p[n:]; r.left == 0 {
			c.finish(from)
		}
	}
}

// begin starts the frame whose header is complete, and reports false when a guessed position proves wrong.
func (r *frameReader) begin() bool {
	f := parseFrame(r.header[:])
	r.frame, r.left, r.skip, r.padding = f, f.length, 0, 0
	r.padded = f.flags&flagPadded != 0 && (f.kind <= frameHeaders || f.kind == framePushPromise)
	switch f.kind {
	case frameHeaders:
		if r.opener = f; f.flags&flagPriority != 0 {
			r.skip = 5
		}
	case framePushPromise:
		r.opener, r.skip = f, 4
	}
	return !r.guessed || f.plausible()
}

func (c *http2) payload(from capture.Side, p []byte) {
	r := &c.readers[from]
	if r.padded && len(p) > 0 {
		r.padded, r.padding, r.left, p = false, int(p[0]), r.left-1, p[1:]
	}
	content := p[:max(0, min(len(p), r.left-r.padding))]
	skipped := min(r.skip, len(content))
	r.left, r.skip, content = r.left-len(p), r.skip-skipped, content[skipped:]
	if len(content) == 0 {
		return
	}
	switch r.frame.kind {
	case frameData:
		c.stream(from, r.frame.stream).Data(c.role(from), content)
	case frameHeaders, framePushPromise, frameContinuation:
		if r.block.Len()+len(content) > maxHead {
			r.block.evict()
		}
		r.block.Append(c.memory, content)
	}
}

func (c *http2) finish(from capture.Side) {
	r := &c.readers[from]
	r.filled = 0
	switch f := r.frame; f.kind {
	case frameData:
		c.endIfLast(from, f)
	case frameReset:
		c.retire(f.stream)
	case frameHeaders, framePushPromise, frameContinuation:
		if f.flags&flagEndHeaders != 0 {
			c.headers(from)
		}
	}
}

func (c *http2) headers(from capture.Side) {
	r := &c.readers[from]
	c.inferRoles(from, r.block.Bytes())
	// A client enlarges its table only as far as the server has invited it to.
	invited := enlargesTable(r.block.Bytes())
	head, problem := r.decode(&c.memory.head)
	if problem != "" && c.lossy {
		problem = capture.Gap
	}
	if problem.ServersFault() && !invited && c.direction(from) == Request {
		c.malformed = problem
	}
	f := r.opener
	if r.opener = (frame{}); f.kind == frameHeaders {
		c.head(from, f.stream, head)
	}
	if problem != "" {
		c.Fault(capture.Fault{Reason: problem, Side: from, Shared: invited, Detail: "an HTTP/2 header block cannot be decoded"})
	}
	if f.kind == frameHeaders {
		c.endIfLast(from, f)
	}
}

// decode consumes the header block, and returns nil when it cannot be read, with a reason the first time.
func (r *frameReader) decode(head *Head) (*Head, capture.Reason) {
	defer r.block.Reset()
	if r.fields == nil {
		return nil, ""
	}
	*head = Head{}
	r.fields.SetEmitFunc(func(f hpack.HeaderField) {
		if head.size <= maxHead {
			head.Add(f.Name, f.Value)
		}
	})
	_, err := r.fields.Write(r.block.Bytes())
	switch {
	case r.block.Dropped() || head.size > maxHead:
		r.fields = nil
		return nil, capture.OverLimit
	case err != nil || r.fields.Close() != nil:
		r.fields = nil
		return nil, capture.Undecodable
	}
	return head, ""
}

// enlargesTable reports whether a header block starts by asking for a table beyond maxTable.
func enlargesTable(block []byte) bool {
	const (
		sizeUpdate = 0x20
		prefix     = 0x1f
	)
	for len(block) > 0 && block[0]&^prefix == sizeUpdate {
		continued := block[0]&prefix == prefix
		block = block[1:]
		if !continued {
			continue
		}
		size, n := binary.Uvarint(block)
		if n <= 0 {
			return false
		}
		if size > maxTable-prefix {
			return true
		}
		block = block[n:]
	}
	return false
}

// inferRoles corrects the guess that the lower port serves, when a header block starts with a status or a method.
func (c *http2) inferRoles(from capture.Side, block []byte) {
	if c.oriented || len(block) == 0 {
		return
	}
	client := from
	switch block[0] {
	case hpackGet, hpackPost:
	case hpackStatusOK:
		client = from.Peer()
	default:
		return
	}
	if client != c.client {
		for _, id := range slices.Sorted(maps.Keys(c.streams)) {
			c.retire(id)
		}
	}
	c.orient(client)
}

func (c *http2) role(from capture.Side) Direction {
	if from == c.client {
		return Request
	}
	return Response
}

// head opens or answers a stream, with nil for a head that could not be decoded.
func (c *http2) head(from capture.Side, id uint32, head *Head) {
	if from != c.client {
		if x := c.stream(from, id); !x.answered && head != nil && head.Status >= 200 {
			x.answered = true
			x.Respond(head)
		}
		return
	}
	if id <= c.newest {
		return
	}
	c.retire(id)
	c.newest = id
	x := c.add(id, head)
	if id <= c.unasked && (head != nil || c.malformed != "") && !c.lossy {
		x.Fault(Response, capture.Ambiguous, detailEarly)
	}
}

// stream returns the exchange that a frame belongs to, a closed one when the client no longer listens.
func (c *http2) stream(from capture.Side, id uint32) *flight {
	if x, open := c.streams[id]; open {
		return x
	}
	if from == c.client && id > c.newest {
		c.newest = id
		return c.add(id, nil)
	}
	if from != c.client && (id > c.newest || c.readers[c.client].fields == nil) {
		if id%2 == 1 {
			c.unasked = max(c.unasked, id)
		}
		return c.add(id, nil)
	}
	return &flight{Exchange: closed{}}
}

func (c *http2) add(id uint32, request *Head) *flight {
	if len(c.streams) >= maxStreams {
		// Giving up a quarter at once keeps the cost of finding the oldest constant per stream.
		for _, oldest := range slices.Sorted(maps.Keys(c.streams))[:maxStreams/4] {
			c.streams[oldest].Lost(Response, c.whyUnanswered())
			c.retire(oldest)
		}
	}
	x := c.open(c.Server(), request)
	if x.method == "CONNECT" && x.upgrade == "" {
		c.enterTunnel(x, request.Host)
	}
	c.streams[id] = x
	return x
}

func (c *http2) endIfLast(from capture.Side, f frame) {
	x, open := c.streams[f.stream]
	if !open || f.flags&flagEndStream == 0 {
		return
	}
	x.End(c.role(from))
	if x.sent = true; from != c.client {
		c.responses++
		c.retire(f.stream)
	}
}

func (c *http2) retire(id uint32) {
	if x, open := c.streams[id]; open {
		c.close(x)
		delete(c.streams, id)
	}
}

func (c *http2) gap(from capture.Side, n int) {
	r := &c.readers[from]
	if r.filled < frameHeader || r.frame.kind != frameData || r.padded || n < 0 || n > r.left {
		c.lossy = true
		c.desync(from)
		return
	}
	c.stream(from, r.frame.stream).Lost(c.role(from), capture.Gap)
	if r.left -= n; r.left == 0 {
		c.finish(from)
	}
}

// desync starts the search for a side's next frame, and tells every stream that may have lost some.
func (c *http2) desync(from capture.Side) {
	r := &c.readers[from]
	r.block.Reset()
	*r = frameReader{finder: new(frameFinder)}
	reason := c.whyLost()
	for _, x := range c.flights() {
		if from != c.client || !x.sent {
			x.Lost(c.role(from), reason)
		}
	}
	if c.readers[c.client].fields == nil {
		c.handler.Fault(c.Server(), capture.Fault{Reason: reason, Side: from, Detail: "HTTP/2 frames are missing"})
	}
}
