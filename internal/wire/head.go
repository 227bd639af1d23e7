package wire

import (
	"strconv"
	"strings"
)

// Head holds the parts of a request's or response's head that mcptap reads, credentials among them.
type Head struct {
	Method, Target, Host string
	Status               int

	ContentType, Accept            string
	Encoding, AcceptEncoding       string
	Location, Upgrade, Subprotocol string

	Session, Protocol, RPCMethod, LastEventID string
	// Credential, Forwarded and UserAgent tell apart clients that share an address.
	Credential, Forwarded, UserAgent string

	// Ambiguous reports fields that clients resolve in different ways.
	Ambiguous bool

	length, transfer string
	size             int
}

const (
	maxHead      = 128 << 10
	maxFieldName = len("sec-websocket-protocol")
	// maxList bounds the value that repeated fields are joined into.
	maxList = 1 << 10
)

// Add records one field or HTTP/2 pseudo-field, and reports whether it decides how the body is read.
func (h *Head) Add(name, value string) bool {
	h.size += len(name) + len(value)
	if len(name) > maxFieldName {
		return false
	}
	var lower [maxFieldName]byte
	for i := range len(name) {
		lower[i] = name[i] | 0x20
	}
	switch string(lower[:len(name)]) {
	case "content-length":
		return h.once(&h.length, value)
	case "content-type":
		return h.list(&h.ContentType, value)
	case "location":
		return h.once(&h.Location, value)
	case "transfer-encoding":
		return h.list(&h.transfer, value)
	case "content-encoding":
		return h.list(&h.Encoding, value)
	case "accept":
		h.list(&h.Accept, value)
	case "accept-encoding":
		h.AcceptEncoding = value
	case ":method":
		h.Method = value
	case ":path":
		h.Target = value
	case ":status":
		h.Status, _ = strconv.Atoi(value)
	case "host", ":authority":
		h.Host = value
	case "upgrade", ":protocol":
		h.Upgrade = value
	case "sec-websocket-protocol":
		h.Subprotocol = value
	case "mcp-session-id":
		h.Session = value
	case "mcp-protocol-version":
		h.Protocol = value
	case "mcp-method":
		h.RPCMethod = value
	case "last-event-id":
		h.LastEventID = value
	case "user-agent":
		h.UserAgent = value
	case "authorization", "x-api-key", "api-key":
		// The greatest wins, so that the order of fields does not matter.
		h.Credential = max(h.Credential, value)
	case "x-forwarded-for", "x-real-ip", "forwarded":
		if h.Forwarded == "" {
			h.Forwarded = value
		}
	}
	return false
}

func (h *Head) once(field *string, value string) bool {
	h.Ambiguous = h.Ambiguous || *field != "" && *field != value
	*field = value
	return true
}

func (h *Head) list(field *string, value string) bool {
	switch {
	case *field == "":
		*field = value
	case len(*field) < maxList:
		*field += "," + value
	default:
		h.Ambiguous = true
	}
	return true
}

// parse reads an HTTP/1 head, and reports false when its first line is neither a request's nor a response's.
func (h *Head) parse(text string) bool {
	line, text := cutLine(text)
	first, rest, _ := strings.Cut(line, " ")
	version := first
	if strings.HasPrefix(first, "HTTP/") {
		code, _, _ := strings.Cut(trimBlanks(rest), " ")
		if h.Status, _ = strconv.Atoi(code); h.Status < 100 {
			return false
		}
	} else {
		h.Method = first
		if h.Target, version, _ = strings.Cut(rest, " "); !strings.HasPrefix(version, "HTTP/") {
			return false
		}
	}
	h.size = len(line)
	decisive, returns := false, strings.Count(line, "\r")+strings.Count(text, "\r")
	for text != "" {
		before := len(text)
		if line, text = cutLine(text); before-len(text)-len(line) == len("\r\n") {
			returns--
		}
		if line == "" {
			break
		}
		if isBlank(line[0]) {
			h.Ambiguous = h.Ambiguous || decisive
			h.size += len(line)
			continue
		}
		name, value, _ := strings.Cut(line, ":")
		bare := trimBlanks(name)
		decisive = h.Add(bare, trimBlanks(value))
		h.Ambiguous = h.Ambiguous || decisive && len(bare) != len(name)
	}
	// Some clients end a line at a carriage return alone.
	h.Ambiguous = h.Ambiguous || returns > 0
	h.Ambiguous = h.Ambiguous || h.transfer != "" && (h.length != "" || version == "HTTP/1.0")
	return true
}

// framing returns how an HTTP/1 body ends, and moves other transfer codings to Encoding.
func (h *Head) framing() (state, int64) {
	if h.transfer != "" {
		last := strings.LastIndexByte(h.transfer, ',')
		if !strings.EqualFold(trimBlanks(h.transfer[last+1:]), "chunked") {
			h.Ambiguous = true
			h.list(&h.Encoding, h.transfer)
			return untilEnd, 0
		}
		if last >= 0 {
			h.list(&h.Encoding, h.transfer[:last])
		}
		return chunkSize, 0
	}
	if h.length == "" {
		if h.Method != "" {
			return counted, 0
		}
		return untilEnd, 0
	}
	first, _, several := strings.Cut(h.length, ",")
	n, err := strconv.ParseUint(first, 10, 63)
	h.Ambiguous = h.Ambiguous || several || err != nil
	if err != nil {
		return untilEnd, 0
	}
	return counted, int64(n)
}

func cutLine(text string) (line, rest string) {
	end := strings.IndexByte(text, '\n')
	if end < 0 {
		return text, ""
	}
	return strings.TrimSuffix(text[:end], "\r"), text[end+1:]
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func trimBlanks(s string) string {
	for s != "" && isBlank(s[0]) {
		s = s[1:]
	}
	for s != "" && isBlank(s[len(s)-1]) {
		s = s[:len(s)-1]
	}
	return s
}
