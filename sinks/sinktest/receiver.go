package sinktest

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/gzip"

	"mcptap/emitter"
)

// Fault is a way for a receiver to misbehave.
type Fault string

// The faults. Partly keeps half of a request, Cut keeps it all but breaks off the reply, and RefusesAll blames the events.
const (
	None       Fault = ""
	Busy       Fault = "busy"
	Reset      Fault = "reset"
	Slow       Fault = "slow"
	Cut        Fault = "cut"
	Partly     Fault = "partly"
	Denied     Fault = "denied"
	RefusesAll Fault = "refuses_all"
)

const (
	// Token is the one credential that a Receiver accepts.
	Token = "0f3c7a52-correct-token"
	// Poison is the tool name of an event that a Receiver refuses.
	Poison = "poison"
	// Forbidden is text for which a firewall before the Receiver turns a request away.
	Forbidden = "etc/passwd"
)

// Received is an event, with where it was addressed and when it came.
type Received struct {
	emitter.Event
	Index string
	At    time.Time
}

// Receiver plays Splunk's HEC and Elasticsearch's bulk API, with the faults that real ones cannot be made to show.
type Receiver struct {
	*httptest.Server
	// Block answers a request that holds Forbidden, and may be replaced before the first one.
	Block http.HandlerFunc

	mu     sync.Mutex
	faults func() Fault
	barred string
	events []Received
	ids    map[string]bool
}

// NewReceiver listens on loopback until the test ends.
func NewReceiver(t testing.TB) *Receiver {
	r := &Receiver{faults: func() Fault { return None }, ids: map[string]bool{}}
	r.Block = func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<html>Request blocked</html>", http.StatusForbidden)
	}
	r.Server = httptest.NewServer(r)
	t.Cleanup(r.Close)
	return r
}

// Misbehave has next choose the fault of each request.
func (r *Receiver) Misbehave(next func() Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = next
}

// Bar refuses the events for one index or data stream from now on, and no others.
func (r *Receiver) Bar(index string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.barred = index
}

// Events returns what was stored, in order.
func (r *Receiver) Events() []Received {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	unzipped, err := gzip.NewReader(req.Body)
	var body []byte
	if err == nil {
		body, err = io.ReadAll(unzipped)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	fault := r.faults()
	switch _, credential, _ := strings.Cut(req.Header.Get("Authorization"), " "); {
	case fault == Denied || credential != Token:
		http.Error(w, fmt.Sprintf(`{"text":"Invalid token %s","code":4}`, credential), http.StatusForbidden)
		return
	case bytes.Contains(body, []byte(Forbidden)):
		r.Block(w, req)
		return
	case fault == RefusesAll:
		http.Error(w, "<html>Request Entity Too Large</html>", http.StatusRequestEntityTooLarge)
		return
	case fault == Busy:
		http.Error(w, `{"text":"Server is busy","code":9}`, http.StatusServiceUnavailable)
		return
	case fault == Reset:
		panic(http.ErrAbortHandler)
	case fault == Slow:
		r.mu.Unlock()
		time.Sleep(200 * time.Millisecond)
		r.mu.Lock()
	}
	lines := bytes.Split(bytes.TrimSpace(body), []byte{'\n'})
	status, reply := http.StatusNotFound, ""
	switch req.URL.Path {
	case "/services/collector/event":
		status, reply = r.collect(lines, fault)
	case "/_bulk":
		status, reply = r.bulk(lines, fault)
	}
	if fault == Cut {
		w.Header().Set("Content-Length", fmt.Sprint(len(reply)))
		reply = reply[:len(reply)/2]
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, reply)
}

// collect keeps the events that come before a bad one, as Splunk does.
func (r *Receiver) collect(lines [][]byte, fault Fault) (int, string) {
	for i, line := range lines {
		var envelope struct {
			Index string         `json:"index"`
			Event jsontext.Value `json:"event"`
		}
		var e emitter.Event
		switch err := cmp.Or(json.Unmarshal(line, &envelope), emitter.ParseFlat(envelope.Event, &e)); {
		case fault == Partly && i >= len(lines)/2:
			return http.StatusServiceUnavailable, `{"text":"Server is busy","code":9,"invalid-event-number":1}`
		case err != nil || e.ToolName == Poison:
			return http.StatusBadRequest, `{"text":"Invalid data format","code":6,"invalid-event-number":1}`
		case r.barred != "" && envelope.Index == r.barred:
			return http.StatusBadRequest, `{"text":"Incorrect index","code":7,"invalid-event-number":1}`
		}
		r.events = append(r.events, Received{e, envelope.Index, time.Now()})
	}
	return http.StatusOK, `{"text":"Success","code":0}`
}

func (r *Receiver) bulk(lines [][]byte, fault Fault) (int, string) {
	var items []string
	for pair := range slices.Chunk(lines, 2) {
		var action struct {
			Create struct {
				Index string `json:"_index"`
				ID    string `json:"_id"`
			} `json:"create"`
		}
		var document struct {
			Event emitter.Event `json:"mcptap"`
		}
		item := `"status":201`
		switch err := cmp.Or(json.Unmarshal(pair[0], &action), json.Unmarshal(pair[len(pair)-1], &document)); {
		case fault == Partly && len(items)%2 == 0:
			item = `"status":429,"error":{"type":"es_rejected_execution_exception"}`
		case err != nil || document.Event.ToolName == Poison:
			item = `"status":400,"error":{"type":"document_parsing_exception","reason":"failed to parse"}`
		case action.Create.Index == r.barred:
			item = `"status":403,"error":{"type":"security_exception"}`
		case r.ids[action.Create.ID]:
			item = `"status":409,"error":{"type":"version_conflict_engine_exception"}`
		default:
			r.ids[action.Create.ID], r.events = true, append(r.events, Received{document.Event, action.Create.Index, time.Now()})
		}
		items = append(items, `{"create":{`+item+`}}`)
	}
	return http.StatusOK, `{"items":[` + strings.Join(items, ",") + `]}`
}
