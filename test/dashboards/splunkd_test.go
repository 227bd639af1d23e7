package dashboards

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"mcptap/internal/must"
	"mcptap/internal/spltest"
)

const page = `<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">
<script>window.$C = {SPLUNKD_PATH: "/splunkd", LOCALE: "en-US", SERVER_ZONEINFO: "Y0 NW 55 54 43"}</script>
<body style="margin: 0; background: #f2f4f5; font-family: sans-serif"><div id="view" style="height: 100vh"></div>
<script src="/page.js"></script>`

const timePresets = `{"entry": [{"content": {"label": "Last 7 days", "earliest_time": "-7d@h", "latest_time": "now"}}]}`

// splunkd stands in for Splunk Web and the search jobs API, and answers from the evaluator.
type splunkd struct {
	t      *testing.T
	mu     sync.Mutex
	splunk *spltest.Splunk
	// jobs holds the results by sid, and searches the SPL as the browser sent it.
	jobs     []spltest.Table
	searches []string
}

func (s *splunkd) handler(views map[string][]byte, bundle string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /app/mcptap/{view}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) })
	mux.HandleFunc("GET /page.js", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, bundle) })
	mux.HandleFunc("GET /views/{file}", func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(views[r.PathValue("file")]) })
	for route, answer := range map[string]func(*http.Request) any{
		"POST /splunkd/services/search/jobs":                    s.dispatch,
		"GET /splunkd/services/data/ui/times":                   func(*http.Request) any { return json.RawMessage(timePresets) },
		"GET /splunkd/services/authentication/current-context":  s.user,
		"GET /splunkd/services/search/jobs":                     s.status,
		"POST /splunkd/services/search/jobs/{sid}/control":      func(*http.Request) any { return struct{}{} },
		"GET /splunkd/services/search/v2/jobs/{sid}/{endpoint}": s.results,
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			w.Header().Set("Content-Type", "application/json")
			if strings.HasSuffix(route, "/jobs") && r.Method == http.MethodPost {
				w.WriteHeader(http.StatusCreated)
			}
			_ = json.NewEncoder(w).Encode(answer(r))
		})
	}
	return mux
}

func (s *splunkd) user(*http.Request) any {
	return map[string]any{"entry": []any{map[string]any{"content": map[string]any{"username": s.splunk.User, "capabilities": []string{}}}}}
}

func (s *splunkd) dispatch(r *http.Request) any {
	search := r.FormValue("search")
	// A real clock moves, and the review view relies on that to tell one decision from the next.
	s.splunk.Now = s.splunk.Now.Add(time.Millisecond)
	table, err := s.splunk.Between(search, r.FormValue("earliest_time"), r.FormValue("latest_time"))
	if err != nil {
		s.t.Errorf("%v in\n%s", err, search)
	}
	s.jobs, s.searches = append(s.jobs, table), append(s.searches, search)
	return map[string]string{"sid": strconv.Itoa(len(s.jobs) - 1)}
}

func (s *splunkd) status(r *http.Request) any {
	entries := []any{}
	for _, sid := range r.URL.Query()["id"] {
		rows := len(s.job(sid).Rows)
		entries = append(entries, map[string]any{"name": sid, "content": map[string]any{
			"sid": sid, "dispatchState": "DONE", "isDone": true, "doneProgress": 1, "ttl": 600,
			"resultCount": rows, "resultPreviewCount": rows, "messages": []string{},
		}})
	}
	return map[string]any{"entry": entries}
}

func (s *splunkd) job(sid string) spltest.Table { return s.jobs[must.Get(strconv.Atoi(sid))] }

// results is the json_cols format, in which a cell is null, a string or a list.
func (s *splunkd) results(r *http.Request) any {
	table := s.job(r.PathValue("sid"))
	offset, _ := strconv.Atoi(r.FormValue("offset"))
	rows := table.Rows[min(offset, len(table.Rows)):]
	if count, _ := strconv.Atoi(r.FormValue("count")); count > 0 {
		rows = rows[:min(count, len(rows))]
	}
	fields, columns := []map[string]string{}, [][]any{}
	for _, name := range table.Columns {
		cells := make([]any, len(rows))
		for i, row := range rows {
			switch {
			case name == "_time":
				cells[i] = time.Unix(must.Get(strconv.ParseInt(row.Get(name), 10, 64)), 0).UTC().Format("2006-01-02T15:04:05.000-07:00")
			case len(row[name]) == 1:
				cells[i] = row.Get(name)
			default:
				cells[i] = row[name]
			}
		}
		fields, columns = append(fields, map[string]string{"name": name}), append(columns, cells)
	}
	return map[string]any{"fields": fields, "columns": columns}
}
