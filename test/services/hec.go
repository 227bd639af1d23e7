package services

import (
	"bytes"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/sinks/sinktest"
)

// HEC is OpenTelemetry's receiver, which takes any token.
type HEC struct {
	URL string
	t   testing.TB
	out string
}

// HECEvent is an event as the receiver understood it.
type HECEvent struct {
	Time       time.Time     `json:"time"`
	Host       string        `json:"host.name"`
	Index      string        `json:"com.splunk.index"`
	Sourcetype string        `json:"com.splunk.sourcetype"`
	Event      emitter.Event `json:"event"`
}

// StartHEC needs install_hec.
func StartHEC(t testing.TB) *HEC {
	t.Helper()
	address := sinktest.FreeAddress(t)
	h := &HEC{"http://" + address, t, filepath.Join(t.TempDir(), "events")}
	out, err := os.Create(h.out)
	must.Succeed(t, err)
	defer out.Close()
	cmd := exec.Command(Tool(t, "hec/hecreceiver"), address)
	cmd.Stdout = out
	start(t, cmd, func() bool { return answers(h.URL + "/services/collector/health") })
	return h
}

// Events returns what has arrived so far.
func (h *HEC) Events() (events []HECEvent) {
	h.t.Helper()
	data, err := os.ReadFile(h.out)
	must.Succeed(h.t, err)
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var e HECEvent
		must.Succeed(h.t, json.Unmarshal(line, &e))
		events = append(events, e)
	}
	return events
}

func answers(url string) bool {
	res, err := http.Get(url)
	if err != nil {
		return false
	}
	res.Body.Close()
	return res.StatusCode == http.StatusOK
}
