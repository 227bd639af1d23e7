// Package elastic writes ECS documents to Elasticsearch data streams.
package elastic

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/elastic/go-elasticsearch/v8/esapi"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/emitter"
	"mcptap/sinks"
)

// Sink is a sinks.Sink. It makes bulk requests itself, because esutil's indexer retries no item and can overlook some.
type Sink struct {
	*sinks.Endpoint
	namespace string
	format    sinks.Format
	body      []byte
}

// Nodes returns the URLs, or the one that the Cloud ID stands for.
func (c Config) Nodes() ([]*url.URL, error) {
	addresses, err := c.addresses()
	if err != nil {
		return nil, err
	}
	return sinks.ParseURLs("elastic-url", addresses)
}

// New checks the configuration and reads its files, without connecting.
func New(cfg Config) (*Sink, error) {
	service, err := cfg.service()
	if err != nil {
		return nil, err
	}
	endpoint, err := sinks.NewEndpoint(service)
	if err != nil {
		return nil, err
	}
	return &Sink{Endpoint: endpoint, namespace: cfg.Namespace, format: sinks.ECS(cfg.Namespace)}, nil
}

type failure struct {
	Type   string `json:"type"`
	Reason string `json:"reason"`
}

// blamesDocument reads the reason of an illegal argument, which is also the type of a missing pipeline or write index.
func (f failure) blamesDocument() bool {
	switch f.Type {
	case "document_parsing_exception", "mapper_parsing_exception", "strict_dynamic_mapping_exception":
		return true
	case "illegal_argument_exception":
		return strings.Contains(f.Reason, "immense term") || strings.HasPrefix(f.Reason, "mapper [")
	}
	return false
}

type item struct {
	Status int     `json:"status"`
	Error  failure `json:"error"`
	// FailureStore is "used" for a document that was refused, and kept apart from the data stream under the status 201.
	FailureStore string `json:"failure_store"`
}

// Send creates one document for each event, with event_id as its _id.
func (s *Sink) Send(ctx context.Context, events []sinks.Event) error {
	outcomes := make(sinks.Outcomes, len(events))
	sent := make([]int, 0, len(events))
	s.body = s.body[:0]
	for i, e := range events {
		start := len(s.body)
		s.body = append(s.body, `{"create":{"_index":"logs-`+emitter.Dataset+`-`...)
		s.body = append(s.body, emitter.Namespace(string(e.Environment()), s.namespace)...)
		s.body, _ = jsontext.AppendQuote(append(s.body, `","_id":`...), e.ID())
		if s.body, outcomes[i] = s.format(append(s.body, "}}\n"...), e); outcomes[i] != nil {
			s.body = s.body[:start]
			continue
		}
		s.body, sent = append(s.body, '\n'), append(sent, i)
	}
	if len(sent) == 0 {
		return outcomes.Err()
	}
	items, err := s.bulk(ctx, len(sent))
	if err != nil {
		return s.FailOver(err)
	}
	for n, i := range sent {
		outcomes[i] = s.judge(items[n])
	}
	return outcomes.Err()
}

func (s *Sink) bulk(ctx context.Context, count int) ([]item, error) {
	reply, err := s.do(ctx, esapi.BulkRequest{
		Body:       s.Gzip(s.body),
		Header:     http.Header{"Content-Encoding": {"gzip"}, "Content-Type": {"application/x-ndjson"}},
		FilterPath: []string{"items.*.status", "items.*.error.type", "items.*.error.reason", "items.*.failure_store"},
	}, fixWrite)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Items []struct {
			Create item `json:"create"`
		} `json:"items"`
	}
	if json.Unmarshal(reply.Body, &answer) != nil || answer.Items == nil {
		return nil, s.Fault(reply, "", fixURL)
	}
	if len(answer.Items) != count {
		return nil, fmt.Errorf("the reply accounts for %d of %d documents", len(answer.Items), count)
	}
	items := make([]item, count)
	for i, action := range answer.Items {
		items[i] = action.Create
	}
	return items, nil
}

const (
	fixURL   = "check that --elastic-url names Elasticsearch (often port 9200), not Kibana"
	fixWrite = "check the API key or password, which needs create_doc and auto_configure on logs-mcptap.*"
)

// do returns the reply to a request that succeeded. denied says what to fix if the request is not allowed.
func (s *Sink) do(ctx context.Context, req esapi.Request, denied string) (sinks.Reply, error) {
	res, err := req.Do(ctx, s.Endpoint)
	if err != nil {
		return sinks.Reply{}, err
	}
	reply, err := sinks.ReadReply(res.StatusCode, res.Header, res.Body)
	if err != nil || reply.Status == http.StatusOK {
		return reply, err
	}
	var answer struct {
		Error failure `json:"error"`
	}
	// Fault shows any other body as it is.
	_ = json.Unmarshal(reply.Body, &answer)
	fix := fixURL
	if reply.Status == http.StatusUnauthorized || reply.Status == http.StatusForbidden {
		fix = denied
	}
	return reply, s.Fault(reply, answer.Error.Reason, fix)
}

// judge blames a document only for the errors that are about its content, so that a closed or forbidden index discards nothing.
func (s *Sink) judge(it item) error {
	if it.FailureStore == "used" {
		return fmt.Errorf("%w: Elasticsearch put it in the data stream's failure store, which has the cause", sinks.ErrRefused)
	}
	if it.Status/100 == 2 || it.Status == http.StatusConflict {
		// A conflict is the copy that an earlier attempt stored.
		return nil
	}
	if it.Error.blamesDocument() {
		return fmt.Errorf("%w: %s %s", sinks.ErrRefused, it.Error.Type, s.Quote(it.Error.Reason))
	}
	fix := "run `mcptap elastic setup`, and check that the data stream takes writes"
	if it.Status == http.StatusUnauthorized || it.Error.Type == "security_exception" {
		fix = fixWrite
	}
	return s.Fault(sinks.Reply{Status: it.Status}, cmp.Or(it.Error.Reason, it.Error.Type), fix)
}
