package engine

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/internal/inbox"
)

const letterVersion = 1

// letter holds observations whose work may not be safe yet. Judging one again gives events with the same ids.
type letter struct {
	Version int `json:"format_version"`
	// Sources names those that the observing process followed.
	Sources []string `json:"sources,omitempty"`
	// Queues name its sinks.
	Queues       []string       `json:"queues,omitempty"`
	Observations []*observation `json:"observations"`
}

// receipt follows the work in one letter, which can go once the journal has its records and the spool its events.
type receipt struct {
	// letter is empty in the receipt for an owner's findings.
	letter string
	// claim is set for another process's letter.
	claim *inbox.Claim
	// foreign holds that process's queues, if they are not this one's.
	foreign []string
	// unjudged counts the observations that are still to be judged.
	unjudged int
	// doubted is set if one was judged while the baseline was failing, which must page again should its events be lost.
	doubted bool
	// records holds how many records each server had made by then, and events how many the output had taken.
	records map[*server]uint64
	events  uint64
}

func (r *receipt) judged(srv *server, events uint64) {
	r.unjudged--
	r.await(srv, events)
}

func (r *receipt) await(srv *server, events uint64) {
	if r.records == nil {
		r.records = map[*server]uint64{}
	}
	r.records[srv] = srv.made
	r.events = events
}

// recorded reports whether the journal has all that the letter taught.
func (r *receipt) recorded() bool {
	for srv, made := range r.records {
		if srv.written < made {
			return false
		}
	}
	return r.unjudged == 0
}

// putLetter saves observations in the inbox, and gives them their receipt.
func putLetter(from *Parts, observations []*observation) (*receipt, error) {
	l := letter{letterVersion, sourceIDs(from.Sources), from.Queues, observations}
	data, err := json.Marshal(l, jsontext.AllowInvalidUTF8(true), json.FormatNilSliceAsNull(true))
	if err != nil {
		return nil, err
	}
	name, err := from.Inbox.Put(data)
	if err != nil {
		return nil, err
	}
	r := &receipt{letter: name, unjudged: len(observations)}
	for _, o := range observations {
		o.receipt = r
	}
	return r, nil
}

var errNewerLetter = errors.New("a newer mcptap wrote it")

func parseLetter(data []byte) (*letter, error) {
	l := new(letter)
	err := json.Unmarshal(data, l)
	switch {
	case l.Version > letterVersion:
		return nil, errNewerLetter
	case err != nil:
		return nil, err
	case len(l.Observations) == 0:
		return nil, errors.New("it holds no observation")
	}
	for i, o := range l.Observations {
		if o == nil || o.origin() == nil || o.Rule == nil {
			return nil, fmt.Errorf("observation %d lacks a field", i+1)
		}
		o.detached = true
		if o.Listing != nil {
			o.Listing.Lasting = false
		}
	}
	return l, nil
}
