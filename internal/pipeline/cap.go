package pipeline

import (
	"strings"
	"unicode/utf8"

	"mcptap/baseline"
)

// These caps, in bytes of JSON, keep every event but a definition under 4 KB.
const (
	maxServer  = 256
	maxName    = 256
	maxVersion = 160
	maxLabel   = 96
	maxMessage = 400
	maxItem    = 72
	maxList    = 300
	firstTools = 10
)

// capText returns valid text of at most limit bytes in JSON, ending any that it alters in a digest so that no two become one.
func capText(s string, limit int) string {
	const mark, digits = "…", 12
	if len(s)*len(`\u0000`) <= limit && utf8.ValidString(s) {
		return s
	}
	size, keep := 0, 0
	for i, r := range s {
		if size <= limit-len(mark)-digits {
			keep = i
		}
		size += jsonSize(r)
		if size > limit || r == utf8.RuneError && !strings.HasPrefix(s[i:], "\uFFFD") {
			return s[:keep] + mark + baseline.Digest(s)[:digits]
		}
	}
	return s
}

// capList returns the first items, each capped, that fit maxList.
func capList(items []string) []string {
	var kept []string
	size := 0
	for _, item := range items {
		item = capText(item, maxItem)
		for _, r := range item {
			size += jsonSize(r)
		}
		if size += len(`"",`); size > maxList {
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
