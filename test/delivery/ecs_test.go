package delivery

import (
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/sinks/elastic"
	"mcptap/sinks/sinktest"
	"mcptap/test/services"
)

// everyKind returns an event of each type on each route, with awkward text.
func everyKind() (events []*emitter.Event) {
	add := func(change func(*emitter.Event)) {
		e := sinktest.Finding(len(events))
		e.ID = fmt.Sprint("kind-", len(events))
		change(e)
		events = append(events, e)
	}
	for _, kind := range []emitter.Type{
		emitter.ToolsList, emitter.PromptsList, emitter.Instructions, emitter.ListChanged, emitter.ToolCall, emitter.Drift,
		emitter.Definition, emitter.BlindSpot, emitter.Heartbeat, emitter.Denial, emitter.Loss,
	} {
		for _, route := range []string{"none", "coverage", "review", "page"} {
			add(func(e *emitter.Event) { e.Type, e.Route = kind, route })
		}
	}
	add(func(e *emitter.Event) { e.Environment = "dev" })
	add(func(e *emitter.Event) { e.ClientAddr, e.ServerAddr = "stdio", "[fe80::1%eth0]:80" })
	add(func(e *emitter.Event) { e.Health, e.Reason, e.Count = &emitter.Health{Packets: 9}, "gap", 3 })
	add(func(e *emitter.Event) {
		e.ToolName, e.Text = `x","injected":{"a":1},"environment":"dev`+"\n\u202e", `{"injected":{"b":"`+strings.Repeat("y", 40_000)+`"}}`
	})
	return events
}

type ecsField struct {
	Type      string   `json:"type"`
	Normalize []string `json:"normalize"`
	Allowed   []struct {
		Name  string   `json:"name"`
		Types []string `json:"expected_event_types"`
	} `json:"allowed_values"`
}

// ecsFields loads the schema's own list from Elastic's npm package.
func ecsFields(t *testing.T) (fields map[string]ecsField) {
	script := "console.log(JSON.stringify(require(process.argv[1]).EcsFlat))"
	out, err := exec.Command("node", "-e", script, services.Tool(t, "ecs-"+emitter.ECSVersion+"/generated/ecs_flat.js")).Output()
	must.Succeed(t, err)
	must.Succeed(t, json.Unmarshal(out, &fields))
	return fields
}

func flatten(prefix string, value any, into map[string]any) {
	object, ok := value.(map[string]any)
	if !ok {
		into[prefix[1:]] = value
	}
	for name, inner := range object {
		flatten(prefix+"."+name, inner, into)
	}
}

func mappedType(m *elastic.Mapping, path string) string {
	for name := range strings.SplitSeq(path, ".") {
		if m = m.Properties[name]; m == nil {
			return "unmapped"
		}
	}
	return m.Type
}

func fits(value any, fieldType string) bool {
	var err error
	switch v := value.(type) {
	case float64:
		return fieldType == "long" || fieldType == "float"
	case bool:
		return fieldType == "boolean"
	case string:
		switch fieldType {
		case "date":
			_, err = time.Parse(time.RFC3339, v)
		case "ip":
			_, err = netip.ParseAddr(v)
		default:
			return fieldType == "keyword" || fieldType == "match_only_text"
		}
		return err == nil
	}
	return false
}

func TestDocumentsFollowECS(t *testing.T) {
	fields, mapping := ecsFields(t), elastic.NewMapping()
	for _, e := range everyKind() {
		var document any
		must.Succeed(t, json.Unmarshal(e.AppendECS(nil, "default"), &document))
		values := map[string]any{}
		flatten("", document, values)
		for name, value := range values {
			items, isArray := value.([]any)
			if !isArray {
				items = []any{value}
			}
			fieldType := mappedType(&mapping, name)
			if fieldType == "unmapped" || slices.ContainsFunc(items, func(item any) bool { return !fits(item, fieldType) }) {
				t.Errorf("%s: %s is %s, and has the value %v", e.Type, name, fieldType, value)
			}
			if strings.HasPrefix(name, "mcptap.") {
				continue
			}
			// The three data_stream fields are constant in any one index, and a keyword answers the same queries.
			field := fields[name]
			if strings.TrimPrefix(field.Type, "constant_") != fieldType || isArray != slices.Contains(field.Normalize, "array") {
				t.Errorf("%s: %s is %s with the value %v, and in ECS %q %v", e.Type, name, fieldType, value, field.Type, field.Normalize)
			}
			allowed := len(field.Allowed) == 0
			for _, a := range field.Allowed {
				allowed = allowed || (a.Name == items[0] && (a.Types == nil || slices.Contains(a.Types, values["event.type"].([]any)[0].(string))))
			}
			if !allowed {
				t.Errorf("%s: ECS does not allow %s %v with event.type %v", e.Type, name, value, values["event.type"])
			}
		}
	}
}
