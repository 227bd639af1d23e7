// Package secret has the types of values that may hold a credential. However they are printed, they leave it out.
package secret

import (
	"fmt"
	"regexp"
	"strings"
)

// Hidden stands in the place of what is not shown.
const Hidden = "[hidden]"

// Text is a token or a password, of which nothing is shown.
type Text string

// Reveal returns the text itself, which is only for the service that it belongs to.
func (t Text) Reveal() string { return string(t) }

// String shows only whether there is a text.
func (t Text) String() string {
	if t == "" {
		return ""
	}
	return Hidden
}

// Format prints String under every verb.
func (t Text) Format(f fmt.State, verb rune) { format(f, verb, t) }

// MarshalText gives String to every encoder.
func (t Text) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// Argument is what a person typed as a command, a flag or a path, where a slip can put a credential.
type Argument string

// String shows the plain words up to the first space or equals sign.
func (a Argument) String() string {
	text := string(a)
	end := strings.IndexAny(text, " \t\r\n=")
	if end < 0 {
		return showPath(text)
	}
	shown, rest := cutWords(text[:end])
	if rest != "" {
		return shown + Hidden
	}
	return shown + text[end:end+1] + Hidden
}

// Format prints String under every verb.
func (a Argument) Format(f fmt.State, verb rune) { format(f, verb, a) }

// MarshalText gives String to every encoder.
func (a Argument) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

func format(f fmt.State, verb rune, value fmt.Stringer) {
	fmt.Fprintf(f, fmt.FormatString(f, verb), value.String())
}

var (
	// fewWords matches up to four lower-case words or versions, such as v1, .well-known and --hec-url.
	fewWords     = regexp.MustCompile(`^[-_.]{0,3}(([a-z]{1,14}|v\d{1,2})([-_.]|$)){0,4}$`)
	unpronounced = regexp.MustCompile(`[b-df-hj-np-tv-xz]{5}`)
)

// isPlain reports whether text is plainly words. A key that is spelt like a word cannot be told from one.
func isPlain(text string) bool {
	return fewWords.MatchString(text) && !unpronounced.MatchString(text)
}

// cutWords cuts a path at its first segment that is not plain, since a key in base64 can go on past a slash.
func cutWords(path string) (words, rest string) {
	end := 0
	for segment := range strings.SplitAfterSeq(path, "/") {
		if !isPlain(strings.TrimSuffix(segment, "/")) {
			break
		}
		end += len(segment)
	}
	return path[:end], path[end:]
}

func showPath(path string) string {
	words, rest := cutWords(path)
	if rest == "" {
		return words
	}
	return words + Hidden
}
