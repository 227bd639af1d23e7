package emitter

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/baseline/plain"
)

// AppendFlat appends the event as one JSON object, by hand because every tool of every listing passes here.
func (e *Event) AppendFlat(b []byte) []byte {
	b = appendString(append(b, `{"event_type":`...), string(e.Type))
	b = appendString(append(b, `,"event_id":`...), e.ID)
	b = append(appendTime(append(b, `,"timestamp":"`...), e.Timestamp), '"')
	b = appendString(append(b, `,"sensor":`...), e.Sensor)
	b = appendString(append(b, `,"instance":`...), e.Instance)
	b = text(b, `,"mcp_server":`, e.Server)
	b = text(b, `,"tool_key":`, e.ToolKey)
	b = text(b, `,"tool_sha256":`, e.Pin)
	b = text(b, `,"tool_desc_sha256":`, e.DescHash)
	b = text(b, `,"schema_sha256":`, e.Schema)
	b = number(b, `,"hash_recipe":`, e.Recipe)
	b = text(b, `,"kind":`, e.Kind)
	b = text(b, `,"listing_id":`, e.ListingID)
	b = text(b, `,"change_id":`, e.ChangeID)
	b = text(b, `,"verdict":`, e.Verdict)
	b = text(b, `,"route":`, e.Route)
	if e.Type == Drift || len(e.Reasons) > 0 {
		b = appendList(append(b, `,"reasons":`...), e.Reasons)
	}
	b = text(b, `,"reference":`, e.Reference)
	b = text(b, `,"reference_sha256":`, e.ReferencePin)
	b = text(b, `,"look_alike":`, e.LookAlike)
	b = text(b, `,"judged_by":`, e.JudgedBy)
	b = e.appendFacts(b)
	b = text(b, `,"server_version":`, e.ServerVersion)
	b = text(b, `,"session_id":`, e.SessionID)
	b = text(b, `,"session_source":`, e.SessionSource)
	if e.Type == ToolsList || e.Type == ToolCall || e.ToolName != "" {
		b = appendString(append(b, `,"tool_name":`...), e.ToolName)
	}
	b = text(b, `,"client_name":`, e.ClientName)
	b = text(b, `,"client_version":`, e.ClientVersion)
	b = text(b, `,"client_addr":`, e.ClientAddr)
	b = text(b, `,"server_addr":`, e.ServerAddr)
	b = text(b, `,"protocol_version":`, e.Protocol)
	b = text(b, `,"owner":`, e.Owner)
	b = text(b, `,"environment":`, e.Environment)
	if e.Inferred {
		b = append(b, `,"inferred":true`...)
	}
	b = text(b, `,"list":`, e.List)
	b = text(b, `,"reason":`, e.Reason)
	b = number(b, `,"count":`, e.Count)
	b = text(b, `,"version":`, e.Version)
	b = text(b, `,"previous_version":`, e.PreviousVersion)
	b = list(b, `,"tools":`, e.Tools)
	b = list(b, `,"removed_tools":`, e.RemovedTools)
	b = list(b, `,"changed_paths":`, e.ChangedPaths)
	b = text(b, `,"message":`, e.Message)
	if h := e.Health; h != nil {
		b = fmt.Appendf(b, `,"packets":%d,"mcp_messages":%d,"drops":%d,"spool_depth":%d,"has_baseline":%t,"stopping":%t`,
			h.Packets, h.Messages, h.Drops, h.SpoolDepth, h.HasBaseline, h.Stopping)
	}
	return append(text(b, `,"definition":`, e.Text), '}')
}

func (e *Event) appendFacts(b []byte) []byte {
	always := e.Type.Lists()
	if always || len(e.Cues) > 0 {
		b = appendList(append(b, `,"cues":`...), e.Cues)
	}
	b = list(b, `,"weak_cues":`, e.WeakCues)
	if always || e.MidSession {
		b = strconv.AppendBool(append(b, `,"mid_session":`...), e.MidSession)
	}
	if always || e.Ambiguous {
		b = strconv.AppendBool(append(b, `,"ambiguous":`...), e.Ambiguous)
	}
	if always || e.DeployVersion != "" {
		b = appendString(append(b, `,"deploy_version":`...), e.DeployVersion)
	}
	return b
}

// ParseFlat reads a flat event, and passes over fields that a later release added.
func ParseFlat(data []byte, e *Event) error {
	*e = Event{}
	if err := json.Unmarshal(data, e); err != nil {
		return fmt.Errorf("not a flat mcptap event: %w", err)
	}
	if e.Type == "" || e.Timestamp.IsZero() {
		return errors.New("not a flat mcptap event: it lacks event_type or timestamp")
	}
	return nil
}

// appendTime writes microseconds at a fixed width, so that timestamps sort as text, by way of the one layout that is quick.
func appendTime(b []byte, t time.Time) []byte {
	b = t.UTC().AppendFormat(b, time.RFC3339)
	point := len(b) - len("Z")
	b = strconv.AppendInt(b[:point], int64(1e6+t.Nanosecond()/1e3), 10)
	b[point] = '.'
	return append(b, 'Z')
}

func text(b []byte, key, s string) []byte {
	if s == "" {
		return b
	}
	return appendString(append(b, key...), s)
}

func number(b []byte, key string, n int) []byte {
	if n == 0 {
		return b
	}
	return strconv.AppendInt(append(b, key...), int64(n), 10)
}

func list(b []byte, key string, items []string) []byte {
	if len(items) == 0 {
		return b
	}
	return appendList(append(b, key...), items)
}

func appendList(b []byte, items []string) []byte {
	b = append(b, '[')
	for i, s := range items {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendString(b, s)
	}
	return append(b, ']')
}

// appendString checks before it quotes, since nearly every value is a digest or a plain name.
func appendString(b []byte, s string) []byte {
	if plain.String(s) {
		return append(append(append(b, '"'), s...), '"')
	}
	return appendEscaped(b, s)
}

// appendEscaped escapes quotes itself, since a definition is JSON and has one in every few bytes.
func appendEscaped(b []byte, s string) []byte {
	b = append(b, '"')
	for {
		n := plain.Prefix(s)
		b = append(b, s[:n]...)
		if n == len(s) || s[n] != '"' && s[n] != '\\' {
			// The only error is invalid UTF-8, which the call has already replaced with U+FFFD.
			quoted, _ := jsontext.AppendQuote(b, s[n:])
			return slices.Delete(quoted, len(b), len(b)+1)
		}
		b = append(b, '\\', s[n])
		s = s[n+1:]
	}
}
