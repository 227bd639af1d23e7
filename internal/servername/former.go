package servername

import (
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
)

// IsURL reports whether a stored name is more likely from the wire than from an operator, which no record says.
func IsURL(name string) bool {
	segments := strings.Split(name, "/")
	host := segments[0]
	switch {
	case slices.ContainsFunc(segments, IsLoopback):
		// A sensor's name may come before it.
		return true
	case strings.Contains(name, " "), strings.Contains(host, "@"), host != strings.ToLower(host):
		return false
	}
	return strings.ContainsAny(host, ".:") || slices.Contains(segments[1:], "mcp") || slices.Contains(segments[1:], "sse")
}

// Guess returns what a name was before Hide, supposing that a glob spells out its keys. Only Hide can confirm that.
func Guess(name, glob string) (former string, ok bool) {
	keys := keysIn(glob)
	segments := strings.Split(name, "/")
	for i, segment := range slices.Backward(segments) {
		if !IsMark(segment) {
			continue
		}
		if len(keys) == 0 {
			return "", false
		}
		segments[i] = keys[len(keys)-1]
		keys = keys[:len(keys)-1]
	}
	return strings.Join(segments, "/"), true
}

// keysIn returns each run of a glob's segments that are not words, apart from its host.
func keysIn(glob string) (keys []string) {
	_, path, found := strings.Cut(glob, "/")
	if !found {
		path = glob
	}
	inRun := false
	for segment := range strings.SplitSeq(path, "/") {
		segment = strings.Trim(segment, "*")
		key := isKey(segment) && !strings.ContainsAny(segment, "*?")
		switch {
		case key && inRun:
			keys[len(keys)-1] += "/" + segment
		case key:
			keys = append(keys, segment)
		}
		inRun = key
	}
	return keys
}

// Cache remembers the latest results of Hide, which is slow on purpose. It is safe for concurrent use.
type Cache struct{ hidden *lru.Cache[string, string] }

// NewCache returns an empty cache.
func NewCache() Cache {
	const size = 32_768
	// The only error is a size below one.
	hidden, _ := lru.New[string, string](size)
	return Cache{hidden}
}

// Hide is the package's Hide.
func (c Cache) Hide(name string) string {
	if !HoldsKey(name) {
		return name
	}
	hidden, known := c.hidden.Get(name)
	if !known {
		hidden = Hide(name)
		c.hidden.Add(strings.Clone(name), hidden)
	}
	return hidden
}
