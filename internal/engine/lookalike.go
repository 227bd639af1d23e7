package engine

import (
	"maps"
	"slices"

	"mcptap/baseline/lookalike"
	"mcptap/baseline/track"
)

// index knows every server by its traits. It is built when the first new server is seen, so most wrappers never need it.
type index struct {
	*lookalike.Index
	// outdated holds the servers whose traits are to be read before the next search.
	outdated map[string]struct{}
}

func (x *index) outdate(name string) {
	if x.Index != nil {
		x.outdated[name] = struct{}{}
	}
}

// lookAlike returns the known server that a page of a first listing is to be compared with, or nil.
func (s *shard) lookAlike(srv *server, l *track.Listing) (*track.Server, error) {
	name, traits := srv.WantedLookAlike(l)
	if traits != nil {
		if err := s.servers.updateIndex(srv); err != nil {
			return nil, err
		}
		name, _ = s.servers.index.Find(traits)
	}
	if name == "" {
		return nil, nil
	}
	return s.servers.peek(name)
}

// updateIndex leaves the server that is being searched for outdated, since it is about to change again.
func (all *servers) updateIndex(searching *server) error {
	if all.index.Index == nil {
		if err := all.startIndex(); err != nil {
			return err
		}
	}
	// In order of name, since a trait that many servers have keeps the first few.
	for _, name := range slices.Sorted(maps.Keys(all.index.outdated)) {
		if name == searching.Name() {
			continue
		}
		other, err := all.peek(name)
		if err != nil {
			return err
		}
		if other.Size().Tools > 0 {
			all.index.Put(other.Traits())
		} else {
			all.index.Remove(name)
		}
		delete(all.index.outdated, name)
	}
	return nil
}

func (all *servers) startIndex() error {
	names, err := all.journal.Servers()
	if err != nil {
		return all.readFailed(err)
	}
	names = slices.AppendSeq(names, maps.Keys(all.byName))
	for i := range all.views {
		names = append(names, all.views[i].Servers()...)
	}
	all.index = index{lookalike.NewIndex(), map[string]struct{}{}}
	for _, name := range names {
		all.index.outdate(name)
	}
	return nil
}

// peek returns a server's state for reading, without giving it a place in memory.
func (all *servers) peek(name string) (*track.Server, error) {
	var unwritten backlog
	if srv := all.byName[name]; srv != nil {
		if srv.loaded && !srv.stale {
			return srv.Server, nil
		}
		unwritten = srv.backlog
	}
	k, _, err := all.knowledge(name, unwritten.records)
	if err != nil {
		return nil, err
	}
	other := track.NewServer(name)
	other.Load(k, new(track.Result))
	return other, nil
}
