package baseline

import (
	"strings"
	"unicode/utf8"
)

// These caps, in bytes of JSON, keep every event but a definition under 4 KB.
const (
	MaxName    = 256
	MaxVersion = 160
	MaxLabel   = 96
	MaxMessage = 400
	MaxItem    = 72
	maxList    = 300
)

// Cap returns valid text of at most limit bytes in JSON, ending any that it alters in a digest so that no two become one.
func Cap(s string, limit int) string {
	const mark, digits = "…", 12
	if len(s)*len(`\u0000`) <= limit && utf8.ValidString(s) {
		return s
	}
	var size, keep int
	for i, r := range s {
		if size <= limit-len(mark)-digits {
			keep = i
		}
		size += jsonSize(r)
		if size > limit || r == utf8.RuneError && !strings.HasPrefix(s[i:], "\uFFFD") {
			return s[:keep] + mark + Digest(s)[:digits]
		}
	}
	return s
}

// CapList returns the first items, each capped, that fit in an event.
func CapList(items []string) []string {
	var kept []string
	size := 0
	for _, item := range items {
		item = Cap(item, MaxItem)
		for _, r := range item {
			size += jsonSize(r)
		}
		size += len(`"",`)
		if size > maxList {
			break
		}
		kept = append(kept, item)
	}
	return kept
}

func jsonSize(r rune) int {
	switch {
	case r == '"' || r == '\\':
		return len(`\"`)
	case r < ' ':
		return len(`\u0000`)
	}
	return utf8.RuneLen(r)
}
