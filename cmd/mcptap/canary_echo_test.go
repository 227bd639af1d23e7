//go:build unix

package main

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"

	"mcptap/internal/must"
)

// failure returns the bytes of a reply that repeats echo, which is one line of what a request held.
type failure func(echo, body string) string

func httpReply(status int, fields, body string) string {
	return fmt.Sprintf("HTTP/1.1 %d No\r\nContent-Type: application/json\r\n%sContent-Length: %d\r\n\r\n%s", status, fields, len(body), body)
}

// errorBody has the message where HEC, Elasticsearch and Splunk's REST API each put theirs.
func errorBody(code int, message string) string {
	return fmt.Sprintf(`{"text":%[1]s,"code":%[2]d,"error":{"reason":%[1]s},"messages":[{"text":%[1]s}]}`, must.Get(json.Marshal(message)), code)
}

func denyRequest(echo, _ string) string {
	return httpReply(http.StatusUnauthorized, "", errorBody(4, echo))
}

// refuseListings makes dead letters of the toolslist events, and takes the others.
func refuseListings(echo, body string) string {
	if !strings.HasPrefix(body, `{"create"`) {
		if strings.Contains(body, `"toolslist"`) {
			return httpReply(http.StatusBadRequest, "", errorBody(6, echo))
		}
		return httpReply(http.StatusOK, "", errorBody(0, echo))
	}
	var items []string
	for line := range strings.Lines(body) {
		switch {
		case strings.HasPrefix(line, `{"create"`):
		case strings.Contains(line, `"toolslist"`):
			reason := must.Get(json.Marshal(echo))
			items = append(items, fmt.Sprintf(`{"create":{"status":400,"error":{"type":"document_parsing_exception","reason":%s}}}`, reason))
		default:
			items = append(items, `{"create":{"status":201}}`)
		}
	}
	return httpReply(http.StatusOK, "", `{"items":[`+strings.Join(items, ",")+`]}`)
}

func answerNotFound(echo, _ string) string { return httpReply(http.StatusNotFound, "", echo) }

func redirectRequest(echo, _ string) string {
	return httpReply(http.StatusFound, "Location: /login/"+url.PathEscape(echo)+"?next="+url.QueryEscape(echo)+"\r\n", "")
}

func breakStatusLine(echo, _ string) string { return strings.ReplaceAll(echo, " ", "_") + "\r\n\r\n" }

func breakTrailer(echo, _ string) string {
	return "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n" + strings.ReplaceAll(echo, ":", "_") + "\r\n\r\n"
}

// talkAfterReply makes net/http write to the standard log.
func talkAfterReply(echo, _ string) string { return httpReply(http.StatusNotFound, "", "") + echo }

// echoServer stands for a sink, a proxy or an upstream. It answers the requests of a session, and fails all others.
type echoServer struct {
	*httptest.Server
	scenario scenario
	session  []rpc

	mu       sync.Mutex
	failures int
	bodies   strings.Builder
}

func newEchoServer(t *testing.T, s scenario, session []rpc) *echoServer {
	e := &echoServer{scenario: s, session: session}
	e.Server = httptest.NewServer(e)
	t.Cleanup(e.Close)
	return e
}

func (e *echoServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body := readBody(r)
	for _, known := range e.session {
		if known.request == body && known.answer != "" {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, known.answer)
			return
		}
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, e.fail(r, body))
}

func (e *echoServer) fail(r *http.Request, body string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.failures++
	e.bodies.WriteString(body)
	echo := echoOf(r)
	if strings.HasPrefix(body, `{"jsonrpc"`) {
		echo += " " + body
	}
	if e.scenario.transient && e.failures > 1 {
		return denyRequest(echo, body)
	}
	return e.scenario.fail(echo, body)
}

// received returns how many requests have failed, and their bodies.
func (e *echoServer) received() (int, string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.failures, e.bodies.String()
}

// readBody returns as much as came, since a command may end in the middle of a request.
func readBody(r *http.Request) string {
	var body io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return ""
		}
		body = unzipped
	}
	text, _ := io.ReadAll(body)
	return string(text)
}

// echoOf repeats a request's credentials and target, both as they came and decoded.
func echoOf(r *http.Request) string {
	var parts []string
	for _, field := range []string{"Authorization", "Proxy-Authorization"} {
		scheme, credential, _ := strings.Cut(r.Header.Get(field), " ")
		parts = append(parts, scheme, credential)
		if decoded, err := base64.StdEncoding.DecodeString(credential); err == nil {
			parts = append(parts, strconv.Quote(string(decoded)))
		}
	}
	return strings.Join(append(parts, r.URL.RequestURI(), r.URL.Query().Get("key")), " ")
}
