package splunk

import (
	"context"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/journal"
)

// wholeEvery is how often a follower reads every row, since only that shows the ones that were deleted.
const wholeEvery = 15 * time.Minute

// Source returns the KV store as a source to follow.
func (c *Client) Source() journal.Source { return &source{client: c} }

type source struct {
	client  *Client
	held    journal.Set
	renamer baseline.Renamer
	// read and readWhole are Splunk's time at the last read, and at the last one of every row.
	read, readWhole time.Time
}

func (s *source) Identity() string { return "splunk " + s.client.cfg.URL.Reveal() }

func (s *source) Read(ctx context.Context) (*baseline.Records, error) {
	whole := s.read.IsZero() || s.read.Sub(s.readWhole).Abs() >= wholeEvery
	var since time.Time
	if !whole {
		since = s.read.Add(-overlap)
	}
	records, began, err := s.client.readAll(ctx, since)
	if err != nil {
		return nil, err
	}
	s.read = began
	if whole {
		s.readWhole = began
		s.held = journal.Set{}
	}
	s.renamer.Records(&records)
	// A text may come in a later read than its sighting, so the texts are held under no server.
	var texts baseline.Batch
	for pin, text := range records.Texts {
		texts.Records = append(texts.Records, &baseline.Text{Pin: pin, Text: text})
	}
	records.Texts = nil
	for _, batch := range append(records.Batches(), texts) {
		s.held.Add(batch)
	}
	return s.held.Changed(), nil
}
