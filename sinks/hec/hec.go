// Package hec sends events to Splunk's HTTP Event Collector.
package hec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"mcptap/sinks"
)

const (
	collector = "/services/collector"
	// requestBytes, before compression, stays well under Splunk Cloud's limit.
	requestBytes = 512 << 10
	fixAck       = "turn on indexer acknowledgement for the token, or drop --hec-ack"
)

// Sink is a sinks.Sink.
type Sink struct {
	*sinks.Endpoint
	cfg      Config
	envelope *Envelope
	channel  channel
	body     []byte
	// noAcks is set while the collector takes events without acknowledging, so that retries do not fill the index.
	noAcks bool
}

// Collectors returns the URLs, up to the collector's own path.
func (c Config) Collectors() ([]*url.URL, error) {
	urls, err := sinks.ParseURLs("hec-url", c.URLs)
	for _, u := range urls {
		u.Path, _, _ = strings.Cut(u.Path, collector)
	}
	return urls, err
}

// New checks the configuration and reads its files, without connecting.
func New(cfg Config) (*Sink, error) {
	urls, err := cfg.Collectors()
	if err != nil {
		return nil, err
	}
	token, err := sinks.Secret("hec-token", cfg.Token, cfg.TokenFile)
	if err != nil {
		return nil, err
	}
	for _, u := range urls {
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
	return &Sink{Endpoint: endpoint, cfg: cfg, envelope: envelope}, nil
}

// Send gives each index requests of its own, because Splunk keeps the part of a request that comes before a wrong index.
func (s *Sink) Send(ctx context.Context, events []sinks.Event) error {
	s.channel.begin()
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
	var fault error
	for index, positions := range byIndex {
		fault = cmp.Or(s.sendIndex(ctx, index, events, positions, outcomes), fault)
	}
	_ = s.FailOver(cmp.Or(s.await(ctx, outcomes), fault))
	return outcomes.Err()
}

// sendIndex stops at the first request that fails, so that no listing overtakes an earlier one.
func (s *Sink) sendIndex(ctx context.Context, index string, events []sinks.Event, positions []int, outcomes sinks.Outcomes) error {
	for len(positions) > 0 {
		var request []int
		request, positions = s.fill(events, positions, outcomes)
		if len(request) == 0 {
			continue
		}
		err := s.post(ctx, index, request)
		if err == nil && s.channel.unproven {
			err = s.await(ctx, outcomes)
		}
		if err != nil {
			// The request may have been given an id that was never seen.
			s.channel.spent = s.channel.spent || s.cfg.Ack
			outcomes.Set(request, err)
			outcomes.Set(positions, err)
			return err
		}
	}
	return nil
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

// post sends the body, which holds the events at the positions in request.
func (s *Sink) post(ctx context.Context, index string, request []int) error {
	reply, a, err := s.call(ctx, "/event", "gzip", s.Gzip(s.body))
	switch {
	case err != nil:
		return err
	// 24 and 25 are successes that warn of a queue nearly full.
	case reply.Status != http.StatusOK, a.Code == nil, !slices.Contains([]int{0, 24, 25}, *a.Code):
		return s.fault(reply, a, index)
	case !s.cfg.Ack:
		return nil
	case a.AckID == nil:
		s.noAcks = true
		return fmt.Errorf("%w: the reply has no ackId; %s", sinks.ErrConfig, fixAck)
	}
	return s.channel.expect(*a.AckID, request)
}

func (s *Sink) call(ctx context.Context, path, encoding string, body io.Reader) (sinks.Reply, answer, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, collector+path, body)
	if err != nil {
		return sinks.Reply{}, answer{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("X-Splunk-Request-Channel", s.channel.id)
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
		return s.misconfigured(reply, a, "check MCPTAP_HEC_TOKEN or --hec-token-file, and that the token is enabled")
	case 7:
		return s.misconfigured(reply, a, fmt.Sprintf(
			"create the index %q and allow it for the token, or name another with --hec-index or --hec-environment-index", index))
	}
	return s.Fault(reply, a.String(), fix)
}

// misconfigured casts no doubt on the events, which one indexer of several with a wrong token must not cost.
func (s *Sink) misconfigured(reply sinks.Reply, a answer, fix string) error {
	return fmt.Errorf("%w: %s; %s", sinks.ErrConfig, s.Describe(reply, a.String()), fix)
}

// String needs a code.
func (a *answer) String() string { return fmt.Sprintf("%s (code %d)", a.Text, *a.Code) }
