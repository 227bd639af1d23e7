package hec

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/gzip"

	"mcptap/internal/must"
	"mcptap/sinks"
	"mcptap/sinks/sinktest"
)

// balancer takes its indexers in turn. The second of them loses all that it is sent.
type balancer struct {
	mu      sync.Mutex
	turn    int
	taken   [3]map[string]uint64
	indexed strings.Builder
}

func (b *balancer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.turn = (b.turn + 1) % len(b.taken)
	loses := b.turn == 1
	taken, channel := b.taken[b.turn], r.Header.Get("X-Splunk-Request-Channel")
	if r.URL.Path == collector+"/ack" {
		var question map[string][]uint64
		_ = json.UnmarshalRead(r.Body, &question)
		acks := map[uint64]bool{}
		for _, id := range question["acks"] {
			acks[id] = !loses && id < taken[channel]
		}
		_ = json.MarshalWrite(w, answer{Acks: acks})
		return
	}
	if !loses {
		b.indexed.Write(must.Get(io.ReadAll(must.Get(gzip.NewReader(r.Body)))))
	}
	fmt.Fprintf(w, `{"code":0,"ackId":%d}`, taken[channel])
	taken[channel]++
}

func TestBehindABalancerThatIsNotStickyOnlyIndexedEventsAreAcknowledged(t *testing.T) {
	b := &balancer{taken: [3]map[string]uint64{{}, {}, {}}}
	cfg := config(serve(t, b.ServeHTTP))
	cfg.Ack = true
	cfg.AckTimeout = 100 * time.Millisecond
	s := newSink(t, cfg)
	var left []sinks.Event
	for n := range 2000 {
		left = append(left, sinktest.Event(n).AppendFlat(nil))
	}
	var advised bool
	for attempts := 0; len(left) > 0; attempts++ {
		if attempts == 200 {
			t.Fatalf("%d events are still left", len(left))
		}
		outcomes, _ := errors.AsType[sinks.Outcomes](s.Send(t.Context(), left))
		advised = advised || slices.Contains(outcomes, errRepeatedID)
		var again []sinks.Event
		for i, err := range outcomes {
			if err != nil {
				again = append(again, left[i])
			}
		}
		left = again
		// A fixed number of requests in each attempt could meet the same indexer for ever.
		b.mu.Lock()
		b.turn += attempts
		b.mu.Unlock()
	}
	indexed := map[string]bool{}
	for line := range strings.Lines(b.indexed.String()) {
		indexed[string(sinks.Event(line).ID())] = true
	}
	if len(indexed) != 2000 || !advised {
		t.Errorf("%d of 2000 events were indexed, and the advice was given: %t", len(indexed), advised)
	}
}
