package secret

import (
	"encoding/base64"
	"encoding/json"
	"html"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	// pieceLength is how much of a secret is hidden wherever it stands, so that an echo may be cut or partly escaped.
	pieceLength = 8
	// A secret shorter than this is hidden only as a whole word, or ?v=1 would hide every 1.
	minEmbedded = 4
)

// Scrubber takes the secrets that were sent to a service out of the text that came back from it.
type Scrubber struct {
	// pieces are in lower case.
	pieces map[string]bool
}

// NewScrubber returns a scrubber of a credential, which may be empty, and of what the URLs do not show.
func NewScrubber(credential Text, urls ...URL) Scrubber {
	s := Scrubber{pieces: map[string]bool{}}
	s.add(credential.Reveal())
	s.add(encodedPassword(credential))
	for _, u := range urls {
		for _, part := range u.secrets() {
			s.add(part)
		}
	}
	return s
}

// encodedPassword returns what a service finds after the colon when it decodes a Basic credential or an API key.
func encodedPassword(credential Text) string {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(credential.Reveal(), "="))
	if err != nil {
		return ""
	}
	_, password, _ := strings.Cut(string(decoded), ":")
	return password
}

func (s Scrubber) add(secret string) {
	if secret == "" {
		return
	}
	for _, spelling := range spellings(secret) {
		spelling = lowerASCII(spelling)
		length := min(len(spelling), pieceLength)
		for start := 0; start+length <= len(spelling); start++ {
			s.pieces[spelling[start:start+length]] = true
		}
	}
}

// spellings returns a secret as it reads in a URL, a web page, JSON and Go's own errors.
func spellings(secret string) []string {
	inside := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	// Encoding a string cannot fail.
	inJSON, _ := json.Marshal(secret)
	return []string{
		secret,
		url.QueryEscape(secret),
		url.PathEscape(secret),
		html.EscapeString(secret),
		inside(string(inJSON)),
		inside(strconv.Quote(secret)),
		strings.ReplaceAll(secret, "/", `\/`),
	}
}

// Scrub returns the text with Hidden in the place of each secret.
func (s Scrubber) Scrub(text string) string {
	covered := s.cover(lowerASCII(text))
	var out strings.Builder
	for i := range len(text) {
		switch {
		case !covered[i]:
			out.WriteByte(text[i])
		case i == 0 || !covered[i-1]:
			out.WriteString(Hidden)
		}
	}
	return out.String()
}

// cover marks each byte of the text that is in a piece of a secret.
func (s Scrubber) cover(text string) []bool {
	covered := make([]bool, len(text))
	for start := range len(text) {
		for end := min(start+pieceLength, len(text)); end > start; end-- {
			if s.isSecret(text, start, end) {
				copy(covered[start:], slices.Repeat([]bool{true}, end-start))
				break
			}
		}
	}
	return covered
}

func (s Scrubber) isSecret(text string, start, end int) bool {
	if !s.pieces[text[start:end]] {
		return false
	}
	return end-start >= minEmbedded || !isWordAt(text, start-1) && !isWordAt(text, end)
}

func isWordAt(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	return 'a' <= text[i] && text[i] <= 'z' || '0' <= text[i] && text[i] <= '9'
}

// lowerASCII keeps each byte in its place, which strings.ToLower does not.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] = c + 'a' - 'A'
		}
	}
	return string(lower)
}

// Error scrubs an error of net/http or of a decoder, and keeps its cause for errors.Is and errors.As.
func (s Scrubber) Error(err error) error {
	return scrubbedError{message: s.Scrub(cutQuotation(err.Error())), cause: err}
}

type scrubbedError struct {
	message string
	cause   error
}

func (e scrubbedError) Error() string { return e.message }
func (e scrubbedError) Unwrap() error { return e.cause }

// cutQuotation ends a library's message where it starts to quote a peer, who may echo any part of a request.
func cutQuotation(message string) string {
	own, _, quotes := strings.Cut(message, `"`)
	if quotes {
		return own + Hidden
	}
	return message
}

// LibraryLog is a writer for the log package, in whose lines net/http quotes what a peer has sent.
type LibraryLog struct{ To io.Writer }

// Write passes on one line, less its quotation.
func (l LibraryLog) Write(line []byte) (int, error) {
	message := cutQuotation(strings.TrimSuffix(string(line), "\n"))
	_, err := io.WriteString(l.To, message+"\n")
	return len(line), err
}
