package lookalike

import (
	"maps"
	"slices"
	"strings"
)

// maxHolders bounds the servers that a search follows one trait to, and with that its cost.
const maxHolders = 16

// holders are the servers that have a trait.
type holders struct {
	// first are those that a search sees. They are the first by name, so that their arrival does not decide.
	first []*server
	rest  map[*server]struct{}
}

func compareNames(a, b *server) int { return strings.Compare(a.name, b.name) }

func (h holders) with(s *server) holders {
	if len(h.first) == maxHolders && compareNames(s, h.first[maxHolders-1]) > 0 {
		return h.setAside(s)
	}
	at, held := slices.BinarySearchFunc(h.first, s, compareNames)
	if held {
		return h
	}
	h.first = slices.Insert(h.first, at, s)
	if len(h.first) > maxHolders {
		h = h.setAside(h.first[maxHolders])
		h.first = slices.Delete(h.first, maxHolders, maxHolders+1)
	}
	return h
}

func (h holders) setAside(s *server) holders {
	if h.rest == nil {
		h.rest = map[*server]struct{}{}
	}
	h.rest[s] = struct{}{}
	return h
}

func (h holders) without(s *server) holders {
	at := slices.Index(h.first, s)
	if at < 0 {
		delete(h.rest, s)
		return h
	}
	h.first = slices.Delete(h.first, at, at+1)
	if len(h.rest) > 0 {
		next := slices.MinFunc(slices.Collect(maps.Keys(h.rest)), compareNames)
		delete(h.rest, next)
		h.first = append(h.first, next)
	}
	return h
}
