// Package journal holds the records that outlive a process, and follows the sources whose records a tap only reads.
//
// The subpackage store keeps a journal in SQLite, and topic keeps one in Kafka.
package journal

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"mcptap/baseline"
)

// ErrBusy is no fault: the operation can be repeated once another process has finished.
var ErrBusy = errors.New("another process is writing to it")

// Patience is how long a busy journal is waited for.
const Patience = 30 * time.Second

// Patiently runs an operation, and repeats it while that returns ErrBusy and ctx lasts.
func Patiently(ctx context.Context, operation func() error) (err error) {
	// The operation's last error says more than the context's.
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		err = operation()
		if errors.Is(err, ErrBusy) {
			return struct{}{}, err
		}
		return struct{}{}, nil
	}, backoff.WithBackOff(backoff.NewConstantBackOff(5*time.Millisecond)), backoff.WithMaxElapsedTime(Patience))
	return err
}

// Journal is safe for concurrent use.
type Journal interface {
	// Load returns the records that judging a server needs, which are none for a server that is not known.
	Load(server string) (baseline.Batch, error)
	// Text returns the canonical definition with a pin, or nothing if that is not held.
	Text(pin string) (string, error)
	// Offers returns what a session was served, the oldest first.
	Offers(server, sessionID string) ([]baseline.Offer, error)
	// Servers returns the name of every server that has records.
	Servers() ([]string, error)
	// Unreported returns the findings whose drift event is not known to be safe, by the process that is to report them.
	Unreported() (map[string][]baseline.Finding, error)

	// Append takes batches whole or not at all, and returns the new revision of each one's server.
	// It passes over a batch whose Revision is out of date, and returns Behind for it.
	Append([]baseline.Batch) (revisions []int64, err error)
	// Poll returns what has changed since it was last called.
	Poll() (News, error)
	// Keeps reports whether Load gives back what Append took, so that a server may be dropped from memory.
	Keeps() bool
	Close() error
}

// Behind is what Append returns for a batch that was made without knowing another writer's records.
const Behind = -1

// News is what has changed in a journal.
type News struct {
	// Revisions holds the revision of each server that has changed. Replaced says that any server may have.
	Revisions map[string]int64
	Replaced  bool
	Size
	// Discards counts what the journal's own bounds have cost, by reason.
	Discards map[string]uint64
}

// Size is how much a journal holds.
type Size struct{ Sightings, Servers int }

// Plus returns the sum of two sizes.
func (s Size) Plus(other Size) Size {
	return Size{s.Sightings + other.Sightings, s.Servers + other.Servers}
}

// Minus returns the difference of two sizes.
func (s Size) Minus(other Size) Size {
	return Size{s.Sightings - other.Sightings, s.Servers - other.Servers}
}

// None is the journal of a run that keeps nothing.
type None struct{}

// Load implements Journal.
func (None) Load(server string) (baseline.Batch, error) { return baseline.Batch{Server: server}, nil }

// Text implements Journal.
func (None) Text(string) (string, error) { return "", nil }

// Offers implements Journal.
func (None) Offers(string, string) ([]baseline.Offer, error) { return nil, nil }

// Servers implements Journal.
func (None) Servers() ([]string, error) { return nil, nil }

// Unreported implements Journal.
func (None) Unreported() (map[string][]baseline.Finding, error) { return nil, nil }

// Append implements Journal.
func (None) Append(batches []baseline.Batch) ([]int64, error) {
	return make([]int64, len(batches)), nil
}

// Poll implements Journal.
func (None) Poll() (News, error) { return News{}, nil }

// Keeps implements Journal.
func (None) Keeps() bool { return false }

// Close implements Journal.
func (None) Close() error { return nil }

// Latest returns the records less those that a later one replaces, each with its key.
func Latest(records []baseline.Record) (kept []baseline.Record, keys []string) {
	keys = make([]string, len(records))
	last := make(map[string]int, len(records))
	for i, record := range records {
		keys[i] = record.Key()
		last[keys[i]] = i
	}
	for i, record := range records {
		if last[keys[i]] == i || !replaceable(record) {
			keys[len(kept)] = keys[i]
			kept = append(kept, record)
		}
	}
	return kept, keys[:len(kept)]
}

func replaceable(record baseline.Record) bool {
	switch record.(type) {
	case *baseline.Sighting, *baseline.Text, *baseline.Eviction, *baseline.Offer, *baseline.Use:
		// These add up, or depend on their place among the others.
		return false
	}
	return true
}
