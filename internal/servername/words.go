package servername

import (
	_ "embed"
	"regexp"
	"strings"
)

// trigrams has a line for each two letters, with _ before a word's start, and on it a hex digit for each next letter.
// The digit less 8 is log2 of how much likelier that letter is in a word than in a random key.
//
// It was counted from the names and summaries of PyPI's packages and from Go's library, with some words run together.
// Stored names depend on it, so it must never change.
//
//go:embed trigrams.txt
var trigrams string

// These are in bits, as the table is, and must never change either.
const (
	leastShortScore = -7
	// partLeeway is how far a part that is not long may fall short, if the other parts make up for it.
	partLeeway = 3
	// A separator is rare in a key, and a letter after a number or a capital after a letter is rare outside one.
	separatorGain   = 3
	numberCost      = 1
	innerNumberCost = 2
	capitalCost     = 3
)

const (
	maxDigits = 4
	// tinySegment is too short to be a key, whatever its letters and digits.
	tinySegment  = 3
	shortSegment = 5
	longPart     = 10
	// shortestHex is the length from which hex digits are a key even if they spell something.
	shortestHex = 6
	separators  = "-_."
)

var (
	date = regexp.MustCompile(`20[23]\d-[01]\d-[0-3]\d|^20[23]\d(-[01]\d)?$`)
	// usualCapitals tells a short word from a piece of base64 between two slashes.
	usualCapitals = regexp.MustCompile(`^([A-Z]+[a-z]*\d?|.*[-_.].*)$`)
	apiVersion    = regexp.MustCompile(`^v\d(alpha|beta)\d?$`)
)

// isWords reports whether a segment of a path reads as words, with a date or a few digits among them.
func isWords(segment string) bool {
	segment = strings.TrimLeft(segment, "@~")
	if strings.HasPrefix(segment, "v") && apiVersion.MatchString(segment) {
		return true
	}
	if strings.Contains(segment, "20") {
		segment = date.ReplaceAllString(segment, "")
	}
	digits, plain := countDigits(segment)
	switch {
	case !plain || digits > maxDigits:
		return false
	case len(segment) <= shortSegment && segment != strings.ToLower(segment) && !usualCapitals.MatchString(segment):
		return false
	case len(segment) <= tinySegment:
		return true
	case digits == len(segment):
		return false
	}
	total := -separatorGain
	length := 0
	for part := range strings.FieldsFuncSeq(segment, isSeparator) {
		bits := score(part)
		if bits < leastPartScore(len(part)) || isHex(part) {
			return false
		}
		total += bits + separatorGain
		length += len(part)
	}
	return total >= leastScore(length)
}

// leastScore asks little of what may be an abbreviation, and more with each character, as words gain about a bit with each.
func leastScore(length int) int {
	if length <= shortSegment {
		return leastShortScore
	}
	return (length - 8) * 3 / 4
}

// leastPartScore keeps a prefix such as sk-live from carrying the key behind it.
func leastPartScore(length int) int {
	if length >= longPart {
		return leastScore(length)
	}
	return leastScore(length) - partLeeway
}

// countDigits also reports whether the rest is only letters and separators.
func countDigits(segment string) (digits int, plain bool) {
	for _, c := range []byte(segment) {
		switch {
		case isDigit(c):
			digits++
		case !isLower(c) && !isUpper(c) && !isSeparator(rune(c)):
			return 0, false
		}
	}
	return digits, true
}

// score returns how much likelier some letters and digits are as words than as a key.
func score(part string) (bits int) {
	const lineLength, start = len("ab ") + 26 + len("\n"), 0
	// These are places in the alphabet, from 1.
	var first, second int
	var previous byte
	for _, c := range []byte(part) {
		switch {
		case isDigit(c) && !isDigit(previous):
			bits -= numberCost
		case isDigit(previous) && !isDigit(c):
			bits -= innerNumberCost
			first = start
			second = start
		}
		if isUpper(c) {
			bits -= costOfCapital(previous)
		}
		if isUpper(c) && isLower(previous) {
			first = start
			second = start
		}
		previous = c
		if isDigit(c) {
			continue
		}
		letter := int(c|' ') - 'a'
		bits += strings.IndexByte(hexDigits, trigrams[(first*27+second)*lineLength+len("ab ")+letter]) - 8
		first = second
		second = letter + 1
	}
	return bits
}

// costOfCapital is least at the start of a part and within an acronym.
func costOfCapital(previous byte) int {
	if previous == 0 || isUpper(previous) {
		return 1
	}
	return capitalCost
}

func isHex(part string) bool {
	return len(part) >= shortestHex && strings.Trim(part, hexDigits+"ABCDEF") == "" && strings.ContainsAny(part, "0123456789")
}

func isSeparator(r rune) bool { return strings.ContainsRune(separators, r) }
func isDigit(c byte) bool     { return '0' <= c && c <= '9' }
func isLower(c byte) bool     { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool     { return 'A' <= c && c <= 'Z' }
