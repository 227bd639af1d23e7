package track

import (
	"slices"
	"strings"
	"time"

	"mcptap/baseline"
)

const (
	// maxPlaces bounds the network addresses that are remembered of a server.
	maxPlaces = 16
	// addressEvery keeps a server with more replicas or names than that from making a record with each listing.
	addressEvery = time.Minute
)

// place returns where the page came from, or nothing for a server with no network address.
func (l *Listing) place() string {
	if !l.ServerAddr.IsValid() {
		return ""
	}
	_, path, _ := strings.Cut(l.Server, "/")
	return l.ServerAddr.String() + "/" + path
}

func (ls *listingStep) noteAddress() {
	var known baseline.Address
	if ls.address != nil {
		known = *ls.address
	} else if !ls.Known() && !ls.hasRoom() {
		ls.overflowed = true
		return
	}
	place := ls.place()
	moved := place != "" && !slices.Contains(known.Places, place)
	renamed := ls.Origin.Server != known.WireName || ls.Named != known.Named
	due := ls.Time.Sub(known.Updated).Abs() >= addressEvery
	if ls.address == nil || moved && len(known.Places) < maxPlaces || (moved || renamed) && due {
		address := &baseline.Address{WireName: ls.Origin.Server, Named: ls.Named, Places: known.Places, Updated: ls.Time}
		if moved {
			address.Places = append([]string{place}, known.Places[:min(len(known.Places), maxPlaces-1)]...)
		}
		ls.record(address)
	}
}
