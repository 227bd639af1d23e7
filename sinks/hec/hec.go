// Package hec sends events to Splunk's HTTP Event Collector.
package hec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"mcptap/sinks"
)

const (
	collector = "/services/collector"
	// requestBytes, before compression, stays well under Splunk Cloud's limit.
	requestBytes = 512 << 10
	maxAckPoll   = 5 * time.Second
	fixAck       = "turn on indexer acknowledgement for the token, or drop --hec-ack"
)

// Sink is a sinks.Sink.
type Sink struct {
	*sinks.Endpoint
	cfg      Config
	envelope *Envelope
	channel  string
	body     []byte
	// noAcks is set while the collector takes events without acknowledging, so that retries do not fill the index.
	noAcks bool
}

// New checks the configuration and reads its files, without connecting.
func New(cfg Config) (*Sink, error) {
	urls, err := sinks.ParseURLs("hec-url", cfg.URLs)
	if err != nil {
		return nil, err
	}
	token, err := sinks.Secret("hec-token", cfg.Token, cfg.TokenFile)
	if err != nil {
		return nil, err
	}
	for _, u := range urls {
		u.Path, _, _ = strings.Cut(u.Path, collector)
		if token == "" && u.User == nil {
			return nil, errors.New("--hec-url needs a token: set MCPTAP_HEC_TOKEN or --hec-token-file")
		}
	}
	if cfg.Ack && cfg.AckTimeout <= 0 {
		return nil, errors.New("--hec-ack-timeout must be above zero")
	}
	envelope, err := NewEnvelope(cfg)
	if err != nil {
		return nil, err
	}
	endpoint, err := sinks.NewEndpoint(sinks.HTTP{
		URLs: urls, Proxy: cfg.Proxy, Scheme: "Splunk", Credential: strings.TrimPrefix(token, "Splunk "),
		TLS: cfg.tls(),
	})
	if err != nil {
		return nil, err
	}
	return &Sink{Endpoint: endpoint, cfg: cfg, envelope: envelope, channel: uuid.NewString()}, nil
}

// Send gives each index requests of its own, because Splunk keeps the part of a request that comes before a wrong index.
func (s *Sink) Send(ctx context.Context, events []sinks.Event) error {
	if s.noAcks {
		if _, err := s.poll(ctx, []uint64{0}); err != nil {
			return s.FailOver(err)
		}
		s.noAcks = false
	}
	byIndex := map[string][]int{}
	for i, e := range events {
		index := s.envelope.indexOf(e)
		byIndex[index] = append(byIndex[index], i)
	}
	outcomes := make(sinks.Outcomes, len(events))
	awaited := map[uint64][]int{}
	var fault error
	for index, rest := range byIndex {
		for len(rest) > 0 {
			var request []int
			if request, rest = s.fill(events, rest, outcomes); len(request) == 0 {
				continue
			}
			ack, err := s.post(ctx, index)
			outcomes.Set(request, err)
			if ack != nil {
				awaited[*ack] = append(awaited[*ack], request...)
			} else if err != nil && !errors.Is(err, sinks.ErrRefused) {
				outcomes.Set(rest, err)
				fault, rest = err, nil
			}
		}
	}
	if err := s.await(ctx, awaited); err != nil {
		for _, request := range awaited {
			outcomes.Set(request, err)
		}
		fault = err
	}
	_ = s.FailOver(fault)
	return outcomes.Err()
}

// fill builds the body of one request from the first of the events at these positions.
func (s *Sink) fill(events []sinks.Event, positions []int, outcomes sinks.Outcomes) (taken, rest []int) {
	s.body = s.body[:0]
	for n, i := range positions {
		if len(s.body) > 0 && len(s.body)+len(events[i]) > requestBytes {
			return taken, positions[n:]
		}
		if s.body, outcomes[i] = s.envelope.Append(s.body, events[i]); outcomes[i] == nil {
			s.body, taken = append(s.body, '\n'), append(taken, i)
		}
	}
	return taken, nil
}

type answer struct {
	Text  string          `json:"text"`
	Code  *int            `json:"code"`
	AckID *uint64         `json:"ackId"`
	Acks  map[uint64]bool `json:"acks"`
}

// post sends the body, and returns the acknowledgement to wait for, if any.
func (s *Sink) post(ctx context.Context, index string) (*uint64, error) {
	reply, a, err := s.call(ctx, "/event", "gzip", s.Gzip(s.body))
	switch {
	case err != nil:
		return nil, err
	// 24 and 25 are successes that warn of a queue nearly full.
	case reply.Status != http.StatusOK, a.Code == nil, !slices.Contains([]int{0, 24, 25}, *a.Code):
		return nil, s.fault(reply, a, index)
	case !s.cfg.Ack:
		return nil, nil
	case a.AckID == nil:
		s.noAcks = true
		return nil, fmt.Errorf("%w: the reply has no ackId; %s", sinks.ErrConfig, fixAck)
	}
	return a.AckID, nil
}

// await deletes from awaited the requests that the indexers acknowledge, until none is left.
func (s *Sink) await(ctx context.Context, awaited map[uint64][]int) error {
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
			return fmt.Errorf("the indexers gave no acknowledgement within %s", s.cfg.AckTimeout)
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

func (s *Sink) call(ctx context.Context, path, encoding string, body io.Reader) (sinks.Reply, answer, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, collector+path, body)
	if err != nil {
		return sinks.Reply{}, answer{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("X-Splunk-Request-Channel", s.channel)
	if encoding != "" {
		req.Header.Set("Content-Encoding", encoding)
	}
	res, err := s.Perform(req) //nolint:bodyclose // ReadReply closes it.
	if err != nil {
		return sinks.Reply{}, answer{}, err
	}
	reply, err := sinks.ReadReply(res.StatusCode, res.Header, res.Body)
	var a answer
	if json.Unmarshal(reply.Body, &a) != nil {
		a = answer{}
	}
	return reply, a, err
}

// fault goes by HEC's code, since a status of 400 may blame the events, the token or the index.
func (s *Sink) fault(reply sinks.Reply, a answer, index string) error {
	fix := "check that --hec-url names an HTTP Event Collector (often port 8088)"
	if a.Code == nil {
		return s.Fault(reply, "", fix)
	}
	switch *a.Code {
	case 5, 6, 12, 13, 15:
		return fmt.Errorf("%w: HEC code %d %s", sinks.ErrRefused, *a.Code, s.Quote(a.Text))
	case 1, 2, 3, 4, 21, 22:
		fix = "check MCPTAP_HEC_TOKEN or --hec-token-file, and that the token is enabled"
	case 7:
		fix = fmt.Sprintf("create the index %q and allow it for the token, or name another with --hec-index or --hec-environment-index", index)
	}
	return s.Fault(reply, fmt.Sprintf("%s (code %d)", a.Text, *a.Code), fix)
}
