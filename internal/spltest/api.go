package spltest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
)

// batchLimit is the most documents of one batch_save, by limits.conf.
const batchLimit = 1000

// API serves the documented parts of Splunk's REST API that mcptap uses, to the holder of a token.
func (s *Splunk) API(token string) http.Handler {
	mux := http.NewServeMux()
	var lock sync.Mutex
	for route, serve := range map[string]func(*http.Request) any{
		"GET /servicesNS/nobody/mcptap/storage/collections/data/{collection}":             s.find,
		"POST /servicesNS/nobody/mcptap/storage/collections/data/{collection}/batch_save": s.batchSave,
		"GET /servicesNS/nobody/mcptap/saved/searches":                                    s.listSaved,
		"POST /servicesNS/nobody/mcptap/search/jobs":                                      s.oneshot,
		"POST /servicesNS/nobody/mcptap/search/v2/parser": func(r *http.Request) any {
			return must(struct{}{}, s.Parse(r.PostFormValue("q")))
		},
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			lock.Lock()
			defer lock.Unlock()
			status, reply := s.answer(r, token, serve)
			w.Header().Set("Date", s.Now.Format(http.TimeFormat))
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(reply)
		})
	}
	return mux
}

func (s *Splunk) answer(r *http.Request, token string, serve func(*http.Request) any) (status int, reply any) {
	var err error
	defer func() {
		if err != nil {
			reply = map[string]any{"messages": []map[string]string{{"type": "ERROR", "text": err.Error()}}}
		}
	}()
	defer catch(&err)
	status = http.StatusBadRequest
	if r.Header.Get("Authorization") != "Bearer "+token {
		status = http.StatusUnauthorized
		refuse("call not properly authenticated")
	}
	if name := r.PathValue("collection"); name != "" && s.collections[name] == nil {
		status = http.StatusNotFound
		refuse("no collection %s", name)
	}
	reply = serve(r)
	return http.StatusOK, reply
}

// find knows queries of the form {"field": {"$gte": 1}}, and only the order of _key.
func (s *Splunk) find(r *http.Request) any {
	name := r.PathValue("collection")
	var query map[string]map[string]float64
	if err := json.Unmarshal([]byte(cmp.Or(r.FormValue("query"), "{}")), &query); err != nil || r.FormValue("sort") != "_key" {
		refuse("unknown query or sort order: %s", r.URL.RawQuery)
	}
	rows := s.Collection(name)
	for field, condition := range query {
		least, known := condition["$gte"]
		if !known || len(condition) > 1 {
			refuse("unknown condition on %s", field)
		}
		rows = slices.DeleteFunc(rows, func(row Row) bool { return row[field] == nil || must(seconds(row.Get(field))) < least })
	}
	rows = rows[min(len(rows), must(strconv.Atoi(r.FormValue("skip")))):]
	documents := []map[string]any{}
	for _, row := range rows[:min(len(rows), must(strconv.Atoi(r.FormValue("limit"))))] {
		document := asJSON(row)
		for field := range row {
			if s.confs["collections"][name]["field."+field] == "number" {
				document[field] = json.Number(row.Get(field))
			}
		}
		document["_user"] = "nobody"
		documents = append(documents, document)
	}
	return documents
}

func (s *Splunk) batchSave(r *http.Request) any {
	var documents []json.RawMessage
	if err := json.NewDecoder(r.Body).Decode(&documents); err != nil || r.Header.Get("Content-Type") != "application/json" || len(documents) > batchLimit {
		refuse("not a JSON array of at most %d documents", batchLimit)
	}
	var keys []string
	for _, document := range documents {
		record := extract(string(document), len(document))
		s.save(r.PathValue("collection"), record)
		keys = append(keys, record.Get("_key"))
	}
	return keys
}

func (s *Splunk) listSaved(*http.Request) any {
	var entries []map[string]any
	searches := s.confs["savedsearches"]
	for _, name := range slices.Sorted(maps.Keys(searches)) {
		saved := searches[name]
		entries = append(entries, map[string]any{"name": name, "content": map[string]any{
			"search": saved["search"], "disabled": saved["disabled"] == "1", "is_scheduled": saved["enableSched"] == "1", "actions": saved["actions"],
		}})
	}
	return map[string]any{"entry": entries}
}

func (s *Splunk) oneshot(r *http.Request) any {
	if mode := r.PostFormValue("exec_mode"); mode != "oneshot" {
		refuse("unknown exec_mode %q", mode)
	}
	results := []map[string]any{}
	for _, row := range must(s.Search(r.PostFormValue("search"))) {
		results = append(results, asJSON(row))
	}
	return map[string]any{"results": results}
}

// asJSON writes a multivalue as an array and any other field as a string.
func asJSON(row Row) map[string]any {
	object := map[string]any{}
	for field, values := range row {
		if object[field] = values; len(values) == 1 {
			object[field] = values[0]
		}
	}
	return object
}
