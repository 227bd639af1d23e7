package admin

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/internal/pipeline"
	"mcptap/internal/sensor"
)

// Decisions answers a gateway's question about one tool from the running sensor, which is nil while there is none.
func Decisions(running func() *sensor.Sensor) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if len(query["server"]) != 1 || len(query["tool"]) != 1 || query.Get("server") == "" {
			http.Error(w, "give server and tool, once each", http.StatusBadRequest)
			return
		}
		var decision pipeline.Decision
		readable := false
		if s := running(); s != nil {
			s.Judge(func(p *pipeline.Pipeline) {
				decision, readable = p.Decide(query.Get("server"), query.Get("tool"), time.Now())
			})
		}
		if !readable {
			http.Error(w, "the baseline cannot be read; the log says why", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		// The only fault left is a client that has gone.
		_ = json.MarshalWrite(w, &decision, jsontext.AllowInvalidUTF8(true))
	})
}
