package admin

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/internal/engine"
)

// Decisions answers a gateway's question about one tool from the running engine, which is nil while there is none.
func Decisions(running func() *engine.Engine) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if len(query["server"]) != 1 || len(query["tool"]) != 1 || query.Get("server") == "" {
			http.Error(w, "give server and tool, once each", http.StatusBadRequest)
			return
		}
		e := running()
		if e == nil {
			http.Error(w, "nothing is being judged; the log says why", http.StatusServiceUnavailable)
			return
		}
		decision, err := e.Enforcer().Decide(query.Get("server"), query.Get("tool"), time.Now())
		if err != nil {
			http.Error(w, "the baseline cannot be read; the log says why", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		// The only fault left is a client that has gone.
		_ = json.MarshalWrite(w, &decision, jsontext.AllowInvalidUTF8(true))
	})
}
