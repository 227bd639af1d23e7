package emitter

import (
	"cmp"
	"net/netip"
	"strconv"
	"strings"
)

const (
	// Dataset is the middle of the data streams' names: logs-mcptap.events-NAMESPACE.
	Dataset = "mcptap.events"
	// ECSVersion is the release of the Elastic Common Schema that documents follow.
	ECSVersion = "9.4.0"
	// Dev is the environment whose events always have an index or a data stream of their own.
	Dev = "dev"
)

// Namespace returns the data stream namespace of an event with this environment.
func Namespace(environment, configured string) string {
	if environment == Dev {
		return Dev
	}
	return configured
}

// AppendECS appends the event as an ECS document. The flat event is inside, as mcptap, so each field has one name in every SIEM.
func (e *Event) AppendECS(b []byte, namespace string) []byte {
	b = append(appendTime(append(b, `{"@timestamp":"`...), e.Timestamp), '"')
	b = appendString(append(b, `,"message":`...), e.summary())
	b = append(b, `,"ecs":{"version":"`+ECSVersion+`"},"data_stream":{"type":"logs","dataset":"`+Dataset+`","namespace":`...)
	b = append(appendString(b, Namespace(e.Environment, namespace)), '}')
	b = e.appendCategorization(b)
	b = appendString(append(b, `,"observer":{"product":"mcptap","type":"sensor","name":`...), e.Sensor)
	b = append(text(b, `,"hostname":`, e.Instance), '}')
	if e.Server != "" {
		b = appendString(append(b, `,"network":{"protocol":"mcp"},"service":{"type":"mcp","name":`...), e.Server)
		b = text(b, `,"version":`, cmp.Or(e.Version, e.DeployVersion, e.ServerVersion))
		b = append(text(b, `,"environment":`, e.Environment), '}')
	}
	if e.ClientName != "" {
		b = appendString(append(b, `,"user_agent":{"name":`...), e.ClientName)
		b = append(text(b, `,"version":`, e.ClientVersion), '}')
	}
	b = appendAddress(b, `,"source":{"address":`, e.ClientAddr)
	b = appendAddress(b, `,"destination":{"address":`, e.ServerAddr)
	if e.Pin != "" {
		b = appendString(append(b, `,"related":{"hash":[`...), e.Pin)
		b = append(b, "]}"...)
	}
	return append(e.AppendFlat(append(b, `,"mcptap":`...)), '}')
}

// alert reports whether someone should see the event. A listing never is one, since its change has one drift event.
func (e *Event) alert() bool {
	routed := e.Route == "page" || e.Route == "review"
	switch e.Type {
	case Drift, BlindSpot, Loss:
		return routed
	case ToolCall:
		return e.Route != "none" && (e.Verdict == "rejected" || strings.HasSuffix(e.Verdict, "_drift"))
	case Denial:
		return e.Environment != Dev
	}
	return false
}

func (e *Event) appendCategorization(b []byte) []byte {
	kind, category, types := "event", `"configuration"`, `"change"`
	switch e.Type {
	case ToolsList, PromptsList, Instructions, Definition:
		kind, types = "state", `"info"`
	case ToolCall:
		category, types = `"api"`, `"access"`
	case Denial:
		category, types = `"api"`, `"denied"`
	case BlindSpot:
		category, types = `"network"`, `"info"`
	case Heartbeat:
		kind, category, types = "metric", `"host"`, `"info"`
	case Probe:
		category, types = `"host"`, `"info"`
	case Loss:
		kind, category, types = "pipeline_error", `"host"`, `"info"`
	}
	if e.alert() {
		kind = "alert"
	}
	b = appendString(append(b, `,"event":{"id":`...), e.ID)
	b = appendString(append(b, `,"kind":`...), kind)
	b = append(append(b, `,"category":[`...), category...)
	b = append(append(b, `],"type":[`...), types...)
	b = appendString(append(b, `],"module":"mcptap","dataset":"`+Dataset+`","action":`...), string(e.Type))
	b = text(b, `,"reason":`, cmp.Or(e.Reason, strings.Join(e.Reasons, ",")))
	if kind != "alert" {
		return append(b, '}')
	}
	// Elastic's External Alerts rule reads these numbers as low, medium and high.
	severity := "47"
	if e.Route == "page" {
		severity = "73"
	} else if e.Verdict == "new_server" {
		severity = "21"
	}
	b = append(append(b, `,"severity":`...), severity...)
	b = append(append(b, `,"risk_score":`...), severity...)
	b = appendString(append(b, `},"rule":{"ruleset":"mcptap","name":`...), cmp.Or(e.Verdict, e.Reason, string(e.Type)))
	return append(b, '}')
}

// summary is never empty, because Elastic Security names an alert by it.
func (e *Event) summary() string {
	if e.Message != "" {
		return e.Message
	}
	return "MCP " + string(e.Type) + ": " + cmp.Or(e.Verdict, e.Reason, e.List, "report") + " from " + cmp.Or(e.Server, e.Sensor)
}

// appendAddress gives ip only a real address, since one malformed value would lose the whole document.
func appendAddress(b []byte, opening, address string) []byte {
	if address == "" {
		return b
	}
	b = append(b, opening...)
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return append(appendString(b, address), '}')
	}
	ip := parsed.Addr().WithZone("")
	b = ip.AppendTo(append(b, '"'))
	b = ip.AppendTo(append(b, `","ip":"`...))
	return append(strconv.AppendUint(append(b, `","port":`...), uint64(parsed.Port()), 10), '}')
}
