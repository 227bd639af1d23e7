// Package lookalike finds the known server that a new one most resembles.
//
// A client chooses the Host header and a key in a URL rotates, so one server can come under a new name.
package lookalike

import (
	"cmp"
	"hash/maphash"
	"slices"

	"mcptap/internal/servername"
)

// Traits are what a server can be recognised by.
type Traits struct {
	Name string
	// Tools counts its tools, and Pins holds the definitions that they have.
	Tools     int
	Pins      []string
	ToolNames []string
	// Places are its network addresses, each with the path.
	Places []string
}

// Index holds the traits of known servers. It is not safe for concurrent use.
type Index struct {
	seed    maphash.Seed
	servers map[string]*server
	holders map[uint64]holders
}

type server struct {
	name   string
	tools  int
	traits []uint64
	// shared is zero except during a search.
	shared resemblance
}

// NewIndex returns an index of no servers.
func NewIndex() *Index {
	return &Index{seed: maphash.MakeSeed(), servers: map[string]*server{}, holders: map[uint64]holders{}}
}

// Put replaces what the index holds of a server.
func (x *Index) Put(t *Traits) {
	x.Remove(t.Name)
	hashed := x.hash(t)
	s := &server{name: t.Name, tools: t.Tools, traits: slices.Concat(hashed.pins, hashed.places, hashed.name)}
	x.servers[s.name] = s
	for _, trait := range s.traits {
		x.holders[trait] = x.holders[trait].with(s)
	}
}

// Remove takes a server out of the index.
func (x *Index) Remove(name string) {
	s := x.servers[name]
	if s == nil {
		return
	}
	delete(x.servers, name)
	for _, trait := range s.traits {
		left := x.holders[trait].without(s)
		if len(left.first) == 0 {
			delete(x.holders, trait)
		} else {
			x.holders[trait] = left
		}
	}
}

// resemblance counts the traits that a known server shares with a new one.
type resemblance struct{ pins, places, names int }

// Find returns the name of the best match for a new server, and false if it has no look-alike.
func (x *Index) Find(t *Traits) (string, bool) {
	hashed := x.hash(t)
	var candidates []*server
	each := func(traits []uint64, count func(*resemblance)) {
		for _, trait := range traits {
			for _, holder := range x.holders[trait].first {
				if holder.shared == (resemblance{}) {
					candidates = append(candidates, holder)
				}
				count(&holder.shared)
			}
		}
	}
	each(hashed.pins, func(r *resemblance) { r.pins++ })
	each(hashed.places, func(r *resemblance) { r.places++ })
	each(hashed.name, func(r *resemblance) { r.names++ })

	var best *server
	for _, s := range candidates {
		// Half of either server's tools will do, or padding a listing would hide it.
		alike := s.shared.names > 0 || s.shared.places > 0 || 2*s.shared.pins >= min(t.Tools, s.tools)
		if alike && s.name != t.Name && (best == nil || s.closerThan(best)) {
			best = s
		}
	}
	for _, s := range candidates {
		s.shared = resemblance{}
	}
	if best == nil {
		return "", false
	}
	return best.name, true
}

func (s *server) closerThan(other *server) bool {
	a, b := s.shared, other.shared
	return cmp.Or(a.pins-b.pins, a.names-b.names, a.places-b.places, compareNames(other, s)) > 0
}

type hashedTraits struct{ pins, places, name []uint64 }

func (x *Index) hash(t *Traits) hashedTraits {
	hashed := hashedTraits{name: []uint64{maphash.Comparable(x.seed, [2]string{"", servername.WithoutKeys(t.Name)})}}
	hashed.pins = make([]uint64, 0, len(t.Pins))
	hashed.places = make([]uint64, 0, len(t.Places)*len(t.ToolNames))
	for _, pin := range t.Pins {
		hashed.pins = append(hashed.pins, maphash.String(x.seed, pin))
	}
	for _, place := range t.Places {
		// A mark covers the host, which a client chooses.
		place = servername.WithoutKeys(place)
		for _, toolName := range t.ToolNames {
			hashed.places = append(hashed.places, maphash.Comparable(x.seed, [2]string{place, toolName}))
		}
	}
	return hashed
}
