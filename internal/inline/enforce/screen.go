package enforce

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/baseline"
	"mcptap/internal/capture"
	"mcptap/internal/engine"
	"mcptap/internal/mcp"
)

// codeDenied is in JSON-RPC's range for servers, and clear of those that MCP and its SDKs use.
const codeDenied = -32010

// edits holds new values for the members of a result, and nil for one to leave out.
type edits map[string][]byte

func kindOf(key string) baseline.Kind {
	switch key {
	case "tools":
		return baseline.Tool
	case "prompts":
		return baseline.Prompt
	}
	return baseline.Instructions
}

// screen leaves a text with nothing to withhold byte for byte as it came.
func (l *Link) screen(t *Text) *engine.Denial {
	changes := map[int]edits{}
	for i, m := range t.Messages {
		if m.Definitions == nil {
			continue
		}
		if m.Ambiguity != "" || t.suspect {
			return l.unreadable(capture.Ambiguous, cmp.Or(m.Ambiguity, "clients can read a listing in more than one way"))
		}
		change, denial := l.screenResult(m.Definitions)
		if denial != nil {
			return denial
		}
		if len(change) > 0 {
			changes[i] = change
		}
	}
	switch {
	case len(changes) == 0:
	case t.Leaving:
		return l.unreadable(capture.OverLimit, "a listing comes too late in its message")
	case t.edit(changes) != nil:
		return l.unreadable(capture.Undecodable, "a listing is not strict JSON")
	}
	return nil
}

func (l *Link) screenResult(definitions map[string][]byte) (edits, *engine.Denial) {
	o, change := l.origin(), edits{}
	return change, l.guard.judge(func(p engine.Enforcer) *engine.Denial {
		for _, key := range slices.Sorted(maps.Keys(definitions)) {
			if string(definitions[key]) == "null" {
				continue
			}
			screened, denial := p.Screen(o, kindOf(key), definitions[key])
			if denial != nil {
				return denial
			}
			if kindOf(key) == baseline.Tool {
				l.guard.blind.Remove(o.SessionID)
			}
			for _, w := range screened.Withheld {
				change[key] = screened.Rest
				l.guard.withheld.Add(w, *o)
			}
		}
		return nil
	})
}

type object = map[string]jsontext.Value

// edit changes the results of the messages at the given places, and keeps the white space that ends the text.
func (t *Text) edit(changes map[int]edits) error {
	array := t.Rest
	if !t.Batch {
		array = slices.Concat([]byte("["), t.Rest, []byte("]"))
	}
	var messages []object
	if err := json.Unmarshal(array, &messages); err != nil {
		return err
	}
	// The inspector counts only the elements that are objects.
	messages = slices.DeleteFunc(messages, func(m object) bool { return m == nil })
	for i, change := range changes {
		if err := change.apply(messages[i]); err != nil {
			return err
		}
	}
	var whole any = messages
	if !t.Batch {
		whole = messages[0]
	}
	edited, err := marshal(whole)
	t.Rest = append(edited, t.Rest[len(bytes.TrimRight(t.Rest, " \t\r\n")):]...)
	return err
}

func (e edits) apply(message object) (err error) {
	var result object
	if err := json.Unmarshal(message["result"], &result); err != nil {
		return err
	}
	for key, value := range e {
		if result[key] = value; value == nil {
			delete(result, key)
		}
	}
	if _, cached := result["ttlMs"]; cached {
		// A cached copy would outlast the approval.
		result["ttlMs"] = jsontext.Value("0")
	}
	message["result"], err = marshal(result)
	return err
}

func marshal(value any) ([]byte, error) {
	return json.Marshal(value, json.Deterministic(true), jsontext.PreserveRawStrings(true))
}

// errorsFor returns the errors that answer some requests, or nil for none.
func errorsFor(requests []mcp.Message, batch bool, denial *engine.Denial) []byte {
	replies := make([][]byte, len(requests))
	for i := range requests {
		replies[i] = Error(requests[i].ID, denial)
	}
	if len(replies) > 1 || batch && len(replies) == 1 {
		return slices.Concat([]byte("["), bytes.Join(replies, []byte(",")), []byte("]"))
	}
	return slices.Concat(replies...)
}

// Error returns a denial as the JSON-RPC error for an id, which may be nil.
func Error(id jsontext.Value, denial *engine.Denial) []byte {
	type failure struct {
		Code    int            `json:"code"`
		Message string         `json:"message"`
		Data    *engine.Denial `json:"data"`
	}
	// The inspector keeps only ids that are valid.
	reply, _ := marshal(struct {
		Version string         `json:"jsonrpc"`
		ID      jsontext.Value `json:"id"`
		Error   failure        `json:"error"`
	}{"2.0", id, failure{codeDenied, denial.Message, denial}})
	return reply
}
