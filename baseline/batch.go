package baseline

import (
	"maps"
	"slices"
)

// Record is one entry in a server's journal. It never changes once it has been handed on.
type Record interface {
	// Key names what the record is about. A later record of the server with that key replaces it, except that offers and uses add up.
	Key() string
}

// Batch is records of one server, in the order made.
type Batch struct {
	Server string
	// Revision is the state of the server's journal that the records were read from, or build on.
	Revision int64
	// Owner names the process that is to report the batch's findings.
	Owner   string
	Records []Record
}

// Records is the part of a baseline that travels between machines, to be merged with others by union.
type Records struct {
	Sightings   []Sighting
	Decisions   []Decision
	Comparisons []Comparison
	// Texts holds canonical definitions by pin, where the carrier has them.
	Texts map[string]string
}

// Add takes a record, if it is of a kind that travels.
func (r *Records) Add(record Record) {
	switch record := record.(type) {
	case *Sighting:
		r.Sightings = append(r.Sightings, *record)
	case *Decision:
		r.Decisions = append(r.Decisions, *record)
	case *Comparison:
		r.Comparisons = append(r.Comparisons, *record)
	case *Text:
		if r.Texts == nil {
			r.Texts = map[string]string{}
		}
		r.Texts[record.Pin] = record.Text
	}
}

// ByServer returns each server's records, less the texts.
func (r *Records) ByServer() map[string]Records {
	withoutTexts := *r
	withoutTexts.Texts = nil
	byServer := map[string]Records{}
	for _, batch := range withoutTexts.Batches() {
		var part Records
		for _, record := range batch.Records {
			part.Add(record)
		}
		byServer[batch.Server] = part
	}
	return byServer
}

// Batches returns the records by server, in order of name. A text goes with each server that has a sighting of it.
func (r *Records) Batches() []Batch {
	byServer := map[string][]Record{}
	carried := map[[2]string]bool{}
	for i := range r.Sightings {
		seen := &r.Sightings[i]
		key := [2]string{seen.Server, seen.Pin}
		if text := r.Texts[seen.Pin]; text != "" && !carried[key] {
			carried[key] = true
			byServer[seen.Server] = append(byServer[seen.Server], &Text{Pin: seen.Pin, Text: text})
		}
		byServer[seen.Server] = append(byServer[seen.Server], seen)
	}
	for i := range r.Comparisons {
		comparison := &r.Comparisons[i]
		byServer[comparison.Server] = append(byServer[comparison.Server], comparison)
	}
	for i := range r.Decisions {
		decision := &r.Decisions[i]
		byServer[decision.Server] = append(byServer[decision.Server], decision)
	}
	batches := make([]Batch, 0, len(byServer))
	for _, server := range slices.Sorted(maps.Keys(byServer)) {
		batches = append(batches, Batch{Server: server, Records: byServer[server]})
	}
	return batches
}

// DefinitionKey begins the Key of every record that goes when a definition is evicted.
func DefinitionKey(toolKey, pin string) string { return Digest(toolKey, pin)[:keyDigits] + "/" }

// SightingsKey begins the Key of every sighting of a definition.
func SightingsKey(toolKey, pin string) string { return DefinitionKey(toolKey, pin) + "s" }

// keyDigits is enough of a digest that no server can make two keys collide.
const keyDigits = 32
