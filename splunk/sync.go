package splunk

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/baseline"
)

const (
	// pageRows is the most that batch_save takes by default.
	pageRows = 1000
	// batchBytes keeps a batch well under Splunk's 50 MB and within a request's time.
	batchBytes = 4 << 20
	// overlap covers the time between dating a row and storing it, and clocks that differ across a cluster.
	overlap = 15 * time.Minute
	// maxRows bounds what one collection can make a tap hold.
	maxRows = 2_000_000

	collectionPath = "storage/collections/data/"
)

type row interface {
	head() header
	addTo(*baseline.Records) error
}

// Pull returns all of the KV store's records.
func (c *Client) Pull(ctx context.Context) (baseline.Records, error) {
	records, _, err := c.readAll(ctx, time.Time{})
	if err != nil {
		return baseline.Records{}, err
	}
	new(baseline.Renamer).Records(&records)
	return records, nil
}

// readAll starts with the decisions, so that each comes with its sighting, and returns Splunk's time by then.
func (c *Client) readAll(ctx context.Context, since time.Time) (records baseline.Records, began time.Time, err error) {
	records.Texts = map[string]string{}
	if err = read[decisionRow](ctx, c, decisions, since, &records); err != nil {
		return records, began, err
	}
	began = c.clock
	if err = read[sightingRow](ctx, c, sightings, since, &records); err != nil {
		return records, began, err
	}
	return records, began, read[textRow](ctx, c, texts, since, &records)
}

// read goes on to an empty page, since Splunk may cut one short. A row slips between pages only if another
// is deleted meanwhile, and the next whole read has it.
func read[R row](ctx context.Context, c *Client, collection string, since time.Time, records *baseline.Records) error {
	query := url.Values{"sort": {"_key"}, "limit": {strconv.Itoa(pageRows)}}
	if !since.IsZero() {
		query.Set("query", fmt.Sprintf(`{"written_at":{"$gte":%d}}`, since.Unix()))
	}
	for skip := 0; skip <= maxRows; {
		query.Set("skip", strconv.Itoa(skip))
		var page []R
		if err := c.get(ctx, collectionPath+collection, query, &page); err != nil || len(page) == 0 {
			return err
		}
		for _, r := range page {
			if format := r.head().Format; format > rowFormat {
				return fmt.Errorf("%s has rows of format %v, and this mcptap reads format %d: upgrade mcptap", collection, format, rowFormat)
			}
			if err := r.addTo(records); err != nil {
				return fmt.Errorf("%s, row %q: %w", collection, r.head().Key, err)
			}
		}
		skip += len(page)
	}
	return fmt.Errorf("%s has more than %d rows", collection, maxRows)
}

// Push adds to the KV store the records that it lacks, removes none, and returns those that it added.
func (c *Client) Push(ctx context.Context, records baseline.Records) (baseline.Records, error) {
	held, _, err := c.readAll(ctx, time.Time{})
	if err != nil {
		return baseline.Records{}, err
	}
	news := lacking(held, records)
	err = write(ctx, c, sightings, news.Sightings, func(s baseline.Sighting) row { return newSightingRow(&s, c.clock) })
	if err != nil {
		return news, err
	}
	err = write(ctx, c, decisions, news.Decisions, func(d baseline.Decision) row { return newDecisionRow(&d, c.clock) })
	if err != nil {
		return news, err
	}
	return news, write(ctx, c, texts, slices.Sorted(maps.Keys(news.Texts)), func(pin string) row { return newTextRow(pin, news.Texts[pin], c.clock) })
}

// lacking returns the offered records that are not held, which includes a sighting earlier than its held twin.
// It leaves out the versions of evicted definitions, which Splunk would queue as a definition.
func lacking(held, offered baseline.Records) baseline.Records {
	news := baseline.Records{Texts: map[string]string{}}
	earliest := map[string]*baseline.Sighting{}
	known := map[string]bool{}
	for _, list := range [][]baseline.Sighting{held.Sightings, offered.Sightings} {
		for i := range list {
			if id := list[i].ID(); earliest[id] == nil || list[i].Earlier(earliest[id]) {
				earliest[id] = &list[i]
			}
		}
	}
	for i := range offered.Sightings {
		if s := &offered.Sightings[i]; earliest[s.ID()] == s && s.Pin != baseline.EvictedPin {
			news.Sightings = append(news.Sightings, *s)
		}
	}
	for _, d := range held.Decisions {
		known[d.ID()] = true
	}
	for _, d := range offered.Decisions {
		if id := d.ID(); !known[id] {
			news.Decisions = append(news.Decisions, d)
			known[id] = true
		}
	}
	for pin, text := range offered.Texts {
		if held.Texts[pin] == "" {
			news.Texts[pin] = text
		}
	}
	return news
}

func write[T any](ctx context.Context, c *Client, collection string, items []T, encode func(T) row) error {
	for len(items) > 0 {
		var batch []jsontext.Value
		for size := 0; len(items) > 0 && len(batch) < pageRows && size < batchBytes; items = items[1:] {
			document, err := json.Marshal(encode(items[0]), jsontext.AllowInvalidUTF8(true))
			if err != nil {
				return err
			}
			batch = append(batch, document)
			size += len(document)
		}
		body, err := json.Marshal(batch)
		if err != nil {
			return err
		}
		var keys []string
		if err := c.call(ctx, http.MethodPost, collectionPath+collection+"/batch_save", url.Values{}, "application/json", body, &keys); err != nil {
			return err
		}
		if len(keys) != len(batch) {
			return fmt.Errorf("%s saved %d rows of %d", collection, len(keys), len(batch))
		}
	}
	return nil
}
