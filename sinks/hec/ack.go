package hec

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"mcptap/sinks"
)

const maxAckPoll = 5 * time.Second

var errRepeatedID = fmt.Errorf("%w: HEC gave an ackId twice, so those events are sent again; "+
	"unless an indexer has just restarted, make the load balancer sticky", sinks.ErrConfig)

// channel follows the acknowledgements of one request channel.
//
// Each indexer counts a channel's ids from zero, so an id that does not rise shows that a second indexer has answered.
// Nothing then says which request an acknowledgement is for.
type channel struct {
	id string
	// next is above every id so far.
	next uint64
	// awaited holds the positions of each request's events.
	awaited map[uint64][]int
	// spent is set once the next Send needs a new channel, and ambiguous if that is for a repeated id.
	spent, ambiguous bool
	// unproven has each request wait for its acknowledgement, so that something arrives even if the ids keep repeating.
	unproven bool
}

// begin starts a Send. It keeps the channel where it can, since Splunk bounds their number.
func (c *channel) begin() {
	if c.id == "" || c.spent {
		*c = channel{id: uuid.NewString(), unproven: c.ambiguous}
	}
	c.awaited = map[uint64][]int{}
}

func (c *channel) expect(id uint64, request []int) error {
	if id < c.next {
		c.ambiguous = true
		return errRepeatedID
	}
	c.unproven = c.unproven && c.next == 0
	c.next = id + 1
	c.awaited[id] = request
	return nil
}

// await waits for the indexers, and gives its error to the events of each request that they have not acknowledged.
func (s *Sink) await(ctx context.Context, outcomes sinks.Outcomes) error {
	err := errRepeatedID
	if !s.channel.ambiguous {
		err = s.pollUntilAcknowledged(ctx)
	}
	for _, request := range s.channel.awaited {
		outcomes.Set(request, err)
	}
	clear(s.channel.awaited)
	return err
}

func (s *Sink) pollUntilAcknowledged(ctx context.Context) error {
	awaited := s.channel.awaited
	deadline := time.Now().Add(s.cfg.AckTimeout)
	for pause := 10 * time.Millisecond; len(awaited) > 0; pause = min(2*pause, maxAckPoll) {
		acks, err := s.poll(ctx, slices.Collect(maps.Keys(awaited)))
		if err != nil {
			return err
		}
		maps.DeleteFunc(awaited, func(id uint64, _ []int) bool { return acks[id] })
		if len(awaited) == 0 {
			break
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the indexers gave no acknowledgement within %s; behind a load balancer, make that sticky", s.cfg.AckTimeout)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
	return nil
}

func (s *Sink) poll(ctx context.Context, ids []uint64) (map[uint64]bool, error) {
	question, err := json.Marshal(map[string][]uint64{"acks": ids})
	if err != nil {
		return nil, err
	}
	reply, a, err := s.call(ctx, "/ack", "", bytes.NewReader(question))
	if err == nil && (reply.Status != http.StatusOK || a.Acks == nil) {
		err = s.Fault(reply, a.Text, fixAck)
	}
	return a.Acks, err
}
