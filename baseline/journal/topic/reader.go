package topic

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"mcptap/baseline"
	"mcptap/baseline/journal"
	"mcptap/internal/servername"
)

// loadBytes is the size of one fetch, before decompression.
const loadBytes = 1 << 20

// Reader keeps a place in the topic, from its start. It is not safe for concurrent use.
type Reader struct {
	// PassedOver, if set, counts what is not a record.
	PassedOver func()

	topic *Topic
	// only, if set, is the hidden name of the one server that is wanted, and prefixes, if there are any, begin the keys of its records.
	only     string
	hidden   servername.Cache
	prefixes []string
	next     int64
	// last is the latest message that was read, less its value.
	last    Message
	renamer baseline.Renamer
	// early holds the decisions under an old name that came before any sighting of their tool, by its old key.
	early map[string][]baseline.Decision
}

// Reader returns a reader of one server's records or, without a name, of all.
func (t *Topic) Reader(server string) *Reader {
	r := &Reader{topic: t, only: baseline.HiddenName(server), hidden: servername.NewCache(), early: map[string][]baseline.Decision{}}
	// A mark does not tell which name its server had before, so every record must be read.
	if server != "" && !servername.HasMark(r.only) {
		for _, spelling := range baseline.Spellings(server) {
			r.prefixes = append(r.prefixes, keyPrefix(spelling))
		}
	}
	return r
}

// errReplaced is for a topic that was deleted and made again.
var errReplaced = errors.New("it has been replaced by another")

// CatchUp hands over all that the topic held when it was called, a fetch at a time. After an error it can be called again.
func (r *Reader) CatchUp(ctx context.Context, take func([]baseline.Batch) error) error {
	for end := int64(-1); end < 0 || r.next < end; {
		fetched, err := r.topic.Fetch(ctx, r.next, 0, loadBytes)
		if err != nil {
			return err
		}
		if end < 0 || fetched.End < r.next {
			if err := r.checkPlace(ctx, fetched.End); err != nil {
				return err
			}
		}
		if end < 0 || fetched.End < end {
			end = fetched.End
		}
		batches, err := r.decode(fetched.Messages)
		if err == nil && len(batches) > 0 {
			err = take(batches)
		}
		if err != nil {
			return err
		}
		r.next = fetched.Next
		if n := len(fetched.Messages); n > 0 {
			r.last = fetched.Messages[n-1]
			r.last.Value = nil
		}
	}
	return nil
}

// checkPlace starts afresh if the topic ends before the reader's place, or has another message where the last one was.
func (r *Reader) checkPlace(ctx context.Context, end int64) error {
	replaced := end < r.next
	if end > r.next && r.last.Key != nil {
		again, err := r.topic.Fetch(ctx, r.last.Offset, 0, 1)
		if err != nil {
			return err
		}
		// Compaction may have dropped that message, but puts no other at its offset.
		if len(again.Messages) > 0 && again.Messages[0].Offset == r.last.Offset {
			replaced = !bytes.Equal(again.Messages[0].Key, r.last.Key) || !again.Messages[0].Time.Equal(r.last.Time)
		}
	}
	if !replaced {
		return nil
	}
	r.next = 0
	r.last = Message{}
	return r.topic.explain(errReplaced)
}

// decode returns a batch for each server, with its records in order.
func (r *Reader) decode(messages []Message) (batches []baseline.Batch, err error) {
	places := map[string]int{}
	for _, m := range messages {
		prefix, _, _ := strings.Cut(string(m.Key), "/")
		// A record without a value is Kafka's way to delete one.
		if len(m.Value) == 0 || r.prefixes != nil && !slices.Contains(r.prefixes, prefix+"/") {
			continue
		}
		server, record, err := decode(m.Value)
		if errors.Is(err, ErrNewer) {
			return nil, r.topic.explain(err)
		}
		if err != nil {
			r.passOver(m, err)
			continue
		}
		server = r.renamer.Server(server)
		if !r.wants(server) {
			continue
		}
		at, known := places[server]
		if !known {
			at = len(batches)
			places[server] = at
			batches = append(batches, baseline.Batch{Server: server})
		}
		batches[at].Records = append(batches[at].Records, r.renamed(record)...)
	}
	return batches, nil
}

// wants takes a text of the first release, which names no server.
func (r *Reader) wants(server string) bool {
	return r.only == "" || r.prefixes != nil || server == "" || r.hidden.Hide(server) == r.only
}

// renamed holds a decision back until a sighting gives its new tool_key, since compaction can leave them in either order.
func (r *Reader) renamed(record baseline.Record) []baseline.Record {
	records := []baseline.Record{record}
	switch record := record.(type) {
	case *baseline.Decision:
		if r.renamer.Awaits(record) {
			r.early[record.ToolKey] = append(r.early[record.ToolKey], *record)
			return nil
		}
	case *baseline.Sighting:
		// They stay held, since a fetch may be decoded again.
		for _, d := range r.early[record.ToolKey] {
			records = append(records, &d)
		}
	}
	r.renamer.All(records)
	return records
}

func (r *Reader) passOver(m Message, err error) {
	if r.PassedOver != nil {
		r.PassedOver()
	}
	r.topic.log.Warn().Err(err).Str("topic", r.topic.Topic).Int64("offset", m.Offset).Msg("passing over what is not a baseline record")
}

// Source returns the topic as a source to follow, for one server or, without a name, for all.
func (t *Topic) Source(server string) journal.Source {
	return &source{reader: t.Reader(server), server: server}
}

type source struct {
	reader *Reader
	server string
	held   journal.Set
}

func (s *source) Identity() string {
	t := s.reader.topic
	return baseline.Digest("kafka", t.Client.Addr.String(), t.Topic, s.server)
}

func (s *source) Read(ctx context.Context) (*baseline.Records, error) {
	err := s.reader.CatchUp(ctx, func(batches []baseline.Batch) error {
		for _, batch := range batches {
			s.held.Add(batch)
		}
		return nil
	})
	switch {
	case errors.Is(err, errReplaced):
		s.held = journal.Set{}
		return s.Read(ctx)
	case err != nil:
		return nil, err
	}
	return s.held.Changed(), nil
}

// Close drops the topic's connections.
func (s *source) Close() { s.reader.topic.Close() }
