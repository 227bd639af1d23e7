package journal

import (
	"hash/maphash"
	"slices"
	"strconv"

	"mcptap/baseline"
	"mcptap/internal/servername"
)

// View is what is known of a source at one moment, and never changes. The zero value is a source that is still loading.
type View struct {
	// Loaded says that the view has the source's records, or the last good copy of them.
	Loaded bool
	// Fault says why they cannot be trusted to be whole.
	Fault error

	servers map[string]*part
	// withKeys holds the names that have a key in them, by their hidden names.
	withKeys map[string]string
	texts    map[string]string
}

// part is one server's records, with a sum over them that does not depend on their order.
type part struct {
	baseline.Records
	sum uint64
}

// Of returns a server's records, with those of its twin as baseline.CurrentName describes.
func (v *View) Of(server string) (records baseline.Records) {
	if p := v.servers[server]; p != nil {
		records = p.Records
	}
	twin := v.withKeys[server]
	if servername.HoldsKey(server) {
		twin = baseline.HiddenName(server)
	}
	if v.servers[twin] == nil {
		return records
	}
	moved := v.servers[twin].Under(twin, server)
	return baseline.Records{
		Sightings:   slices.Concat(records.Sightings, moved.Sightings),
		Decisions:   slices.Concat(records.Decisions, moved.Decisions),
		Comparisons: slices.Concat(records.Comparisons, moved.Comparisons),
	}
}

// Text returns the canonical definition with a pin, or nothing.
func (v *View) Text(pin string) string { return v.texts[pin] }

// Sightings counts those of every server.
func (v *View) Sightings() (n int) {
	for _, p := range v.servers {
		n += len(p.Sightings)
	}
	return n
}

// Servers returns the name of every server that has records.
func (v *View) Servers() []string { return v.Differing(new(View)) }

// Differing returns the servers whose records are not the same in an earlier view.
func (v *View) Differing(earlier *View) (servers []string) {
	for name, p := range v.servers {
		if before := earlier.servers[name]; before == nil || before.sum != p.sum {
			servers = append(servers, name)
		}
	}
	for name := range earlier.servers {
		if v.servers[name] == nil {
			servers = append(servers, name)
		}
	}
	return servers
}

func viewOf(records *baseline.Records, seed maphash.Seed) View {
	view := View{Loaded: true, servers: map[string]*part{}, withKeys: map[string]string{}, texts: records.Texts}
	for server, held := range records.ByServer() {
		p := &part{Records: held}
		for i := range held.Sightings {
			seen := &held.Sightings[i]
			p.sum += maphash.Comparable(seed, [3]string{seen.ID(), seen.ListingID, strconv.FormatInt(seen.First.UnixMicro(), 10)})
		}
		for i := range held.Decisions {
			p.sum += maphash.String(seed, held.Decisions[i].ID())
		}
		for i := range held.Comparisons {
			c := &held.Comparisons[i]
			p.sum += maphash.Comparable(seed, [3]string{c.Key(), c.ReferencePin, baseline.Digest(c.NewCues...)})
		}
		view.servers[server] = p
		if servername.HoldsKey(server) {
			view.withKeys[baseline.HiddenName(server)] = server
		}
	}
	return view
}
