package track

import (
	"crypto/sha1"
	"encoding/binary"

	"github.com/google/uuid"

	"mcptap/emitter"
)

// EventID returns the name-based UUID of an event from what makes it unique.
func (l *Limits) EventID(kind emitter.Type, parts ...string) string {
	return l.uuidOf(kind, parts...).String()
}

func (l *Limits) uuidOf(kind emitter.Type, parts ...string) uuid.UUID {
	name := append(make([]byte, 0, 256), uuid.NameSpaceURL[:]...)
	name = append(name, "urn:mcptap:"...)
	name = append(name, kind...)
	name = append(name, l.JudgedBy...)
	for _, part := range parts {
		name = append(name, '\n')
		name = append(name, part...)
	}
	return named(name)
}

// named is uuid.NewSHA1 without its allocations, for a name that follows its name space.
func named(name []byte) uuid.UUID {
	sum := sha1.Sum(name)
	id := uuid.UUID(sum[:16])
	id[6] = id[6]&0x0f | 0x50
	id[8] = id[8]&0x3f | 0x80
	return id
}

// itemID names a definition within the name space of its page, which keeps the name to one block of the hash.
func itemID(page uuid.UUID, index int, pin string) string {
	name := append(make([]byte, 0, sha1.BlockSize), page[:]...)
	name = binary.BigEndian.AppendUint32(name, uint32(index))
	name = append(name, pin[:16]...)
	return named(name).String()
}
