package pipeline

import (
	"crypto/sha1"
	"encoding/binary"

	"github.com/google/uuid"

	"mcptap/emitter"
)

// eventID returns the name-based UUID of an event from what makes it unique.
func (p *Pipeline) eventID(kind emitter.Type, parts ...string) string {
	return p.uuidOf(kind, parts...).String()
}

func (p *Pipeline) uuidOf(kind emitter.Type, parts ...string) uuid.UUID {
	name := append(append(append(p.scratch[:0], uuid.NameSpaceURL[:]...), "urn:mcptap:"...), kind...)
	// A judge's finding must not pass for a tap's copy in a sink that keeps one event for each id.
	name = append(name, p.opts.JudgedBy...)
	for _, part := range parts {
		name = append(append(name, '\n'), part...)
	}
	p.scratch = name
	return named(name)
}

// named is uuid.NewSHA1 without its allocations, for a name that follows its name space.
func named(name []byte) uuid.UUID {
	sum := sha1.Sum(name)
	id := uuid.UUID(sum[:16])
	id[6], id[8] = id[6]&0x0f|0x50, id[8]&0x3f|0x80
	return id
}

// itemID names a definition within the name space of its page, which keeps the name to one block of the hash.
func itemID(page uuid.UUID, index int, pin string) string {
	name := append(make([]byte, 0, sha1.BlockSize), page[:]...)
	return named(append(binary.BigEndian.AppendUint32(name, uint32(index)), pin[:16]...)).String()
}
