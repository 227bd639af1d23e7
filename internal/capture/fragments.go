package capture

import (
	"bytes"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxDatagrams    = 256
	maxDatagramSize = 1 << 16
	// fragmentUnit is what fragment offsets count in.
	fragmentUnit = 8
	// A datagram's id is soon used again, so its fragments must be close in both time and number.
	fragmentLife     = 5 * time.Second
	fragmentDistance = 1 << 14
)

type fragmentKey struct {
	from, to endpoint
	path, id uint32
	protocol byte
}

// datagram is an IP payload that is being put together.
type datagram struct {
	data     []byte
	have     [maxDatagramSize / fragmentUnit / 64]uint64
	filled   int
	size     int // Zero until the last fragment is seen.
	disputed bool
	began    time.Time
	serial   uint64
}

// fragments reassembles IPv4 and IPv6 datagrams.
type fragments struct {
	pending *simplelru.LRU[fragmentKey, *datagram]
	serial  uint64
	// abandoned counts datagrams that were never completed.
	abandoned uint64
}

func newFragments() fragments {
	pending, _ := simplelru.NewLRU[fragmentKey, *datagram](maxDatagrams, nil) // Only a size below one fails.
	return fragments{pending: pending}
}

// add takes one fragment, and returns the datagram that it completes.
func (f *fragments) add(key fragmentKey, offset int, data []byte, more bool, at time.Time) *datagram {
	end := offset + len(data)
	if end > maxDatagramSize || (more && len(data)%fragmentUnit != 0) {
		f.abandoned++
		return nil
	}
	f.serial++
	g, known := f.pending.Get(key)
	if !known || at.Sub(g.began).Abs() > fragmentLife || f.serial-g.serial > fragmentDistance {
		g = &datagram{began: at, serial: f.serial}
		if evicted := f.pending.Add(key, g); evicted || known {
			f.abandoned++
		}
	}
	g.fill(offset, data)
	if !more {
		g.disputed = g.disputed || (g.size != 0 && g.size != end)
		g.size = end
	}
	if g.filled != g.size || len(g.data) != g.size {
		return nil
	}
	f.pending.Remove(key)
	return g
}

// fill copies in the units that are new, and compares the others.
func (g *datagram) fill(offset int, data []byte) {
	if grow := offset + len(data) - len(g.data); grow > 0 {
		g.data = append(g.data, make([]byte, grow)...)
	}
	for unit := range slices.Chunk(data, fragmentUnit) {
		word, bit := &g.have[offset/fragmentUnit/64], uint64(1)<<(offset/fragmentUnit%64)
		if *word&bit == 0 {
			*word |= bit
			g.filled += copy(g.data[offset:], unit)
		} else if !bytes.HasPrefix(g.data[offset:], unit) {
			g.disputed = true
		}
		offset += fragmentUnit
	}
}
