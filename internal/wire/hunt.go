package wire

import (
	"bytes"
	"regexp"
	"strconv"

	"mcptap/internal/capture"
)

var (
	statusLine  = regexp.MustCompile(`HTTP/1\.[01] [1-5]\d\d( [\w '-]*)?\r\n$`)
	requestLine = regexp.MustCompile(`(GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS|CONNECT) [!-~]+ HTTP/1\.[01]\r\n$`)
)

const (
	// maxHuntLine is how much of a line's end is searched for the start of a message.
	maxHuntLine = 2 << 10
	// maxBoundary is the longest text between two chunks that the hunt recognises.
	maxBoundary = len("\r\n12345678\r\n")
)

// hunter looks for framing in bytes that start anywhere.
type hunter struct {
	// line is the end of the unfinished line.
	line []byte
	// held may be the start of a boundary between chunks, and its first passed bytes were delivered all the same.
	held   []byte
	passed int
	frames frameFinder
}

// hunt passes bytes on as body text until a head, a chunk or an HTTP/2 frame starts, and returns the rest.
func (c *Conn) hunt(from capture.Side, p []byte) []byte {
	h := &c.sides[from]
	hunter := h.hunter
	if c.requests+c.responses == 0 || c.h2 != nil {
		if rest, found := hunter.frames.find(p, telling); found {
			c.joinFrames(from)
			return rest
		}
	}
	c.hunted += len(p)
	for len(p) > 0 {
		end := bytes.IndexByte(p, '\n') + 1
		if end == 0 {
			end = len(p)
		}
		piece := p[:end]
		p = p[end:]
		line := hunter.completeLine(piece)
		if first := c.startLine(from, line); first != nil {
			c.drop(from)
			h.state, h.hunter = atHead, nil
			c.Data(from, first)
			return p
		}
		if h.x == nil {
			continue
		}
		if size, found := hunter.pass(piece, string(line) == "\r\n", h.x); found {
			h.state, h.left, h.column, h.hunter = chunkData, size, 0, nil
			if size == 0 {
				h.state = trailer
			}
			return p
		}
	}
	return nil
}

// completeLine returns the end of the line that piece finishes, if it does.
func (h *hunter) completeLine(piece []byte) []byte {
	piece = piece[max(0, len(piece)-maxHuntLine):]
	complete := piece[len(piece)-1] == '\n'
	if complete && len(h.line) == 0 {
		return piece
	}
	excess := max(0, len(h.line)+len(piece)-maxHuntLine)
	line := append(append(h.line[:0], h.line[excess:]...), piece...)
	if !complete {
		h.line = line
		return nil
	}
	h.line = line[:0]
	return line
}

// startLine returns the first line of a message that this side can send, if line ends with one.
func (c *Conn) startLine(from capture.Side, line []byte) []byte {
	if !bytes.HasSuffix(line, []byte("\r\n")) || !bytes.Contains(line, []byte("HTTP/1.")) {
		return nil
	}
	if !c.oriented || from == c.client {
		if first := requestLine.Find(line); first != nil {
			return first
		}
	}
	if !c.oriented || from != c.client {
		return statusLine.Find(line)
	}
	return nil
}

// pass delivers a line or a part of one, unless it completes a boundary, when it returns the next chunk's size.
func (h *hunter) pass(piece []byte, endsEmptyLine bool, x Exchange) (size int64, found bool) {
	if len(h.held) > 0 && len(piece) <= maxBoundary {
		piece = append(h.held, piece...)
	} else {
		x.Data(Response, h.held[h.passed:])
		h.passed = 0
	}
	keep := 0
	switch digits := boundaryDigits(piece); {
	case digits != nil && piece[len(piece)-1] == '\n':
		size, err := strconv.ParseInt(string(digits), 16, 64)
		return size, err == nil
	case digits != nil:
		keep = len(piece)
	case bytes.HasSuffix(piece, []byte("\r\n")):
		keep = 2
	case piece[len(piece)-1] == '\r':
		keep = 1
	}
	end := len(piece) - keep
	if endsEmptyLine {
		// An empty line ends an event, which must not wait for the next one.
		end = len(piece)
	}
	end = max(end, h.passed)
	x.Data(Response, piece[h.passed:end])
	h.held, h.passed = append(h.held[:0], piece[len(piece)-keep:]...), end-(len(piece)-keep)
	return 0, false
}

// boundaryDigits returns the size in text that is all or the start of a boundary between chunks.
func boundaryDigits(text []byte) []byte {
	digits, ok := bytes.CutPrefix(text, []byte("\r\n"))
	if !ok || len(text) > maxBoundary {
		return nil
	}
	n := 0
	for n < len(digits) && hexValue(digits[n]) >= 0 {
		n++
	}
	if rest := string(digits[n:]); n == 0 || rest != "" && rest != "\r" && rest != "\r\n" {
		return nil
	}
	return digits[:n]
}
