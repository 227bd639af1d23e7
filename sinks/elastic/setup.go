package elastic

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"
	"github.com/go-json-experiment/json"

	"mcptap/emitter"
)

const (
	setupName = "logs-mcptap"
	pattern   = "logs-mcptap.*"
	fixSetup  = "use credentials that have manage_index_templates, manage_ingest_pipelines, and manage on " + pattern

	// Elastic's rules look back by event.ingested, without which an alert that waited in the spool would be passed over.
	pipeline = `{"description":"Stamps mcptap events with the time that they arrived",
		"processors":[{"set":{"field":"event.ingested","value":"{{{_ingest.timestamp}}}"}}]}`
)

// Setup installs the pipeline and the templates, starts using them in existing data streams, and calls done after each step.
func (s *Sink) Setup(ctx context.Context, done func(step string)) error {
	step := func(name string, req esapi.Request) error {
		reply, err := s.do(ctx, req, fixSetup)
		var answer struct {
			Acknowledged bool `json:"acknowledged"`
		}
		if err == nil && (json.Unmarshal(reply.Body, &answer) != nil || !answer.Acknowledged) {
			err = s.Fault(reply, "", fixURL)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		done(name)
		return nil
	}
	if err := step("ingest pipeline "+setupName, esapi.IngestPutPipelineRequest{PipelineID: setupName, Body: strings.NewReader(pipeline)}); err != nil {
		return err
	}
	template, err := s.indexTemplate(ctx)
	if err != nil {
		return err
	}
	if err := step("index template "+setupName, esapi.IndicesPutIndexTemplateRequest{Name: setupName, Body: bytes.NewReader(template)}); err != nil {
		return err
	}
	var existing struct {
		Streams []named `json:"data_streams"`
	}
	if err := s.get(ctx, esapi.IndicesGetDataStreamRequest{Name: []string{pattern}}, &existing); err != nil {
		return err
	}
	for _, stream := range existing.Streams {
		if err := step("rollover of "+stream.Name, esapi.IndicesRolloverRequest{Alias: stream.Name}); err != nil {
			return err
		}
	}
	return nil
}

type named struct {
	Name string `json:"name"`
}

func (s *Sink) get(ctx context.Context, req esapi.Request, into any) error {
	reply, err := s.do(ctx, req, fixSetup)
	if reply.Status == http.StatusNotFound {
		return nil
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(reply.Body, into)
}

// indexTemplate takes its lifecycle from the cluster's settings for logs, and the operator's changes from a template of theirs.
func (s *Sink) indexTemplate(ctx context.Context) ([]byte, error) {
	var components []string
	for _, name := range []string{"logs@settings", setupName + "@custom"} {
		var found struct {
			Templates []named `json:"component_templates"`
		}
		if err := s.get(ctx, esapi.ClusterGetComponentTemplateRequest{Name: []string{name}}, &found); err != nil {
			return nil, err
		}
		if len(found.Templates) > 0 {
			components = append(components, name)
		}
	}
	type template struct {
		Settings map[string]string `json:"settings"`
		Mappings Mapping           `json:"mappings"`
	}
	return json.Marshal(struct {
		Patterns   []string `json:"index_patterns"`
		DataStream struct{} `json:"data_stream"`
		Priority   int      `json:"priority"`
		Components []string `json:"composed_of"`
		Template   template `json:"template"`
	}{
		// The built-in template for logs has priority 100, and those of Elastic's integrations 200.
		Patterns: []string{pattern}, Priority: 250, Components: components,
		Template: template{map[string]string{"index.final_pipeline": setupName}, NewMapping()},
	}, json.Deterministic(true))
}

// Mapping is a field's type, or an object's fields.
type Mapping struct {
	Dynamic     string              `json:"dynamic,omitzero"`
	Type        string              `json:"type,omitzero"`
	IgnoreAbove int                 `json:"ignore_above,omitzero"`
	Properties  map[string]*Mapping `json:"properties,omitzero"`
}

// NewMapping maps every field of a document, and indexes no other.
func NewMapping() Mapping {
	root := Mapping{Dynamic: "false"}
	for fieldType, names := range map[string]string{
		"date":            "@timestamp event.ingested",
		"match_only_text": "message",
		"ip":              "source.ip destination.ip",
		"long":            "source.port destination.port event.severity",
		"float":           "event.risk_score",
		"keyword": `ecs.version data_stream.type data_stream.dataset data_stream.namespace
			event.id event.kind event.category event.type event.module event.dataset event.action event.reason
			rule.ruleset rule.name observer.product observer.type observer.name observer.hostname network.protocol
			service.type service.name service.version service.environment user_agent.name user_agent.version
			source.address destination.address related.hash`,
	} {
		for name := range strings.FieldsSeq(names) {
			root.add(name, fieldType)
		}
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[emitter.Event]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			root.add("mcptap."+name, flatType(name, field.Type))
		}
	}
	return root
}

func flatType(name string, t reflect.Type) string {
	switch {
	case name == "definition", name == "message":
		return "match_only_text"
	case t == reflect.TypeFor[time.Time]():
		return "date"
	case t.Kind() == reflect.Bool:
		return "boolean"
	case t.Kind() == reflect.Int, t.Kind() == reflect.Uint64:
		return "long"
	}
	return "keyword"
}

func (m *Mapping) add(path, fieldType string) {
	for name := range strings.SplitSeq(path, ".") {
		if m.Properties == nil {
			m.Properties = map[string]*Mapping{}
		}
		if m.Properties[name] == nil {
			m.Properties[name] = &Mapping{}
		}
		m = m.Properties[name]
	}
	if m.Type = fieldType; fieldType == "keyword" {
		m.IgnoreAbove = 1024
	}
}
