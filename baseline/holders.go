package baseline

// holders gives, for each version of a tool, one definition that was seen under it.
type holders struct {
	// Most tools have one version, which is worth no map.
	firstVersion string
	first        holder
	later        map[string]holder
}

type holder struct {
	definition *definition
	// own is set if this journal has the sighting, and not only a followed source.
	own bool
}

// of returns a holder with no definition for a version that the tool has not had.
func (h *holders) of(version string) holder {
	if version == h.firstVersion {
		return h.first
	}
	return h.later[version]
}

func (h *holders) set(version string, held holder) {
	if h.first.definition == nil || version == h.firstVersion {
		h.firstVersion = version
		h.first = held
		return
	}
	if h.later == nil {
		h.later = map[string]holder{}
	}
	h.later[version] = held
}

// expect makes the map at its full size, since growing it is most of the cost of loading a long history.
func (h *holders) expect(versions int) {
	if h.later == nil && versions > 1 {
		h.later = make(map[string]holder, versions)
	}
}
