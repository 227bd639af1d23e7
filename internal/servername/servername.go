// Package servername takes the keys out of a server's name, which is host[:port]/path.
//
// It works on names and not on URLs, so that a name which an earlier release stored with its key gives today's name too.
package servername

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"strings"
)

const (
	hexDigits = "0123456789abcdef"
	// digestDigits follow the ~ that stands for one long key, and markDigits the ~ of a mark.
	digestDigits, markDigits = 12, 16
	// maxLength keeps a mark clear of the cap that events put on a name.
	maxLength = 256
	// cutSign follows what a cap left of a name.
	cutSign = "…"
)

// Hide returns a name with a mark in place of each run of path segments that are not words.
//
// The mark is a digest of the whole name, so no two names become one. A name that has a mark stays as it is.
func Hide(name string) string {
	if !HoldsKey(name) {
		return name
	}
	mark := markOf(name)
	host, path, _ := strings.Cut(name, "/")
	shown := []string{host}
	for segment := range strings.SplitSeq(path, "/") {
		switch {
		case !isKey(segment):
			shown = append(shown, segment)
		case shown[len(shown)-1] != mark:
			shown = append(shown, mark)
		}
	}
	hidden := strings.Join(shown, "/")
	if len(hidden) > maxLength {
		return host + "/" + mark
	}
	return hidden
}

// HoldsKey reports whether Hide would change a name, and costs far less.
func HoldsKey(name string) bool {
	_, path, _ := strings.Cut(name, "/")
	for segment := range strings.SplitSeq(path, "/") {
		if isKey(segment) {
			return !HasMark(name)
		}
	}
	return false
}

func isKey(segment string) bool {
	segment, _, _ = strings.Cut(segment, cutSign)
	return !isWords(segment) && !isDigest(segment, digestDigits) && !IsLoopback(segment)
}

// markOf hashes 256 KiB, so that each guess at a short key costs 4,096 times as much as with a plain digest.
// It is a way of stretching that SPL can follow, and must equal the one in the Splunk app's macros.conf.
func markOf(name string) string {
	const copies = 64
	seed := sha256.Sum256([]byte(name))
	block := bytes.Repeat(hex.AppendEncode(nil, seed[:]), copies)
	stretched := sha256.New()
	for range copies {
		stretched.Write(block)
	}
	return "~" + hex.EncodeToString(stretched.Sum(nil))[:markDigits]
}

// IsMark reports whether a segment has the form of one that Hide wrote.
func IsMark(segment string) bool { return isDigest(segment, markDigits) }

func isDigest(segment string, digits int) bool {
	return len(segment) == len("~")+digits && strings.TrimRight(segment, hexDigits) == "~"
}

// HasMark reports whether a name came from Hide.
func HasMark(name string) bool {
	_, rest, found := strings.Cut(name, "/~")
	if !found {
		return false
	}
	for segment := range strings.SplitSeq("~"+rest, "/") {
		if IsMark(segment) {
			return true
		}
	}
	return false
}

// WithoutKeys returns a name or a path with a bare ~ for all that stands for a key.
func WithoutKeys(name string) string {
	if !strings.Contains(name, "~") {
		return name
	}
	segments := strings.Split(name, "/")
	for i, segment := range segments {
		if IsMark(segment) || isDigest(segment, digestDigits) {
			segments[i] = "~"
		}
	}
	return strings.Join(segments, "/")
}

// IsLoopback reports whether a server's name means another thing on every host.
func IsLoopback(name string) bool {
	host, _, _ := strings.Cut(name, "/")
	end := strings.LastIndexByte(host, ':')
	if end > strings.LastIndexByte(host, ']') {
		if strings.Trim(host[end+1:], "0123456789") != "" {
			return false
		}
		host = host[:end]
	}
	addr, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return host == "localhost" || err == nil && (addr.IsLoopback() || addr.IsUnspecified())
}
