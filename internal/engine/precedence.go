package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"mcptap/baseline/journal"
	"mcptap/internal/inbox"
)

// letterPatience is longer than adoptEvery, so that the letter of a process that ends meanwhile is adopted in time.
const letterPatience = 8 * time.Second

var errEarlierLetter = fmt.Errorf("another process saw the server first, and has yet to record that: %w", journal.ErrBusy)

// precedence keeps first sight for the process that had it, while its letter is in other hands than this one's.
type precedence struct {
	adopter *adopter
	// known holds the letters that have been read.
	known map[string]knownLetter
}

type knownLetter struct {
	servers []string
	foundAt time.Time
}

// check returns an error if a server that has no reference is in an earlier letter than an observation's own.
func (p *precedence) check(srv *server, o *observation, now time.Time) error {
	in := p.adopter.engine.parts.Inbox
	if in == nil || srv.HasReference() || o.Listing == nil && o.Instructions == nil {
		return nil
	}
	letters := in.Letters()
	maps.DeleteFunc(p.known, func(name string, _ knownLetter) bool {
		_, exists := slices.BinarySearch(letters, name)
		return !exists
	})
	for _, name := range letters {
		owner := inbox.OwnerOf(name)
		later := o.receipt != nil && inbox.Compare(name, o.receipt.letter) >= 0
		if later || inbox.IsRecorded(name) || owner == in.Owner() || p.adopter.claims[owner] != nil {
			continue
		}
		l := p.read(in, name, now)
		if slices.Contains(l.servers, srv.Name()) && now.Sub(l.foundAt).Abs() < letterPatience {
			return errEarlierLetter
		}
	}
	return nil
}

// read finds no server in a letter that has gone, or is still being written.
func (p *precedence) read(in *inbox.Inbox, name string, now time.Time) knownLetter {
	if l, ok := p.known[name]; ok {
		return l
	}
	data, _ := in.Read(name)
	parsed, err := parseLetter(data)
	if err != nil {
		return knownLetter{}
	}
	l := knownLetter{foundAt: now}
	for _, o := range parsed.Observations {
		if o.Listing != nil || o.Instructions != nil {
			l.servers = append(l.servers, o.Rule.Name)
		}
	}
	p.known[name] = l
	return l
}
