package store

import (
	"encoding/binary"
	"time"
	"unsafe"

	"mcptap/baseline"
)

// codec packs a record into one column, or unpacks it, since the driver's cost is per column and a review reads every record.
//
// A number is a varint, a string its length and bytes, and a list its length and elements. One layout serves
// each kind of record in both directions, and changing one changes the format.
type codec struct {
	reading, damaged bool
	out              []byte
	// in is what remains to be read; the strings of a record share its memory.
	in string
}

func pack[T any](layout func(*codec, *T), record *T) []byte {
	c := codec{out: make([]byte, 0, 512)}
	layout(&c, record)
	return c.out
}

func unpack[T any](layout func(*codec, *T), packed string, record *T) error {
	c := codec{reading: true, in: packed}
	layout(&c, record)
	if c.damaged || c.in != "" {
		return ErrDamaged
	}
	return nil
}

func unpackEntries(packed string) (entries []baseline.Entry, err error) {
	err = unpack((*codec).entries, packed, &entries)
	return entries, err
}

// more reports whether a record has its optional last fields, which version 1 lacked.
func (c *codec) more(present bool) bool {
	if c.reading {
		return c.in != ""
	}
	return present
}

// number writes n, or reads its replacement.
func (c *codec) number(n int64) int64 {
	if !c.reading {
		c.out = binary.AppendVarint(c.out, n)
		return n
	}
	// The bytes are only read, and copying them would cost as much as the rest of a record.
	n, size := binary.Varint(unsafe.Slice(unsafe.StringData(c.in), len(c.in)))
	if size <= 0 {
		c.damaged = true
		return 0
	}
	c.in = c.in[size:]
	return n
}

// length is number for a count of things that each take a byte or more.
func (c *codec) length(n int) int {
	read := c.number(int64(n))
	if c.reading && (read < 0 || read > int64(len(c.in))) {
		c.damaged = true
		return 0
	}
	return int(read)
}

func sized[T any](c *codec, list *[]T) int {
	n := c.length(len(*list))
	if c.reading && n > 0 {
		*list = make([]T, n)
	}
	return n
}

func (c *codec) texts(fields ...*string) {
	for _, s := range fields {
		if n := c.length(len(*s)); c.reading {
			*s = c.in[:n]
			c.in = c.in[n:]
		} else {
			c.out = append(c.out, *s...)
		}
	}
}

func (c *codec) lists(fields ...*[]string) {
	for _, list := range fields {
		for i := range sized(c, list) {
			c.texts(&(*list)[i])
		}
	}
}

func (c *codec) time(t *time.Time) {
	if micros := c.number(t.UnixMicro()); c.reading {
		*t = fromMicros(micros)
	}
}

func (c *codec) flag(b *bool) {
	var n int64
	if *b {
		n = 1
	}
	if read := c.number(n); c.reading {
		*b = read != 0
	}
}

func (c *codec) numbers(fields ...*int64) {
	for _, n := range fields {
		if read := c.number(*n); c.reading {
			*n = read
		}
	}
}

func fromMicros(micros int64) time.Time { return time.UnixMicro(micros).UTC() }
