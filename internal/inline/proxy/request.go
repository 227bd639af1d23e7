package proxy

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"mcptap/internal/capture"
	"mcptap/internal/inline/enforce"
	"mcptap/internal/mcp"
)

// hold is how much of a body or an event waits for its verdict, unless it is a listing.
const hold = 1 << 20

// refusal carries a denial through the reverse proxy's errors.
type refusal struct{ *enforce.Refusal }

func (r refusal) Error() string { return r.Message }

// heldRequest is a request's body, whose end comes only once the guard has passed it.
type heldRequest struct {
	x    *exchange
	body io.ReadCloser
	gate *enforce.Gate
	// ready is what may be read, and err what follows it.
	ready   bytes.Buffer
	err     error
	refusal atomic.Pointer[enforce.Refusal]
	// rpc is set for a body with a JSON-RPC request in it.
	rpc atomic.Bool
}

// holdRequest reads as much of the body as the gate holds, and reports whether the request may go on.
func (x *exchange) holdRequest(out *http.Request) bool {
	x.link = x.guard.Exchange(x.seen)
	h := &heldRequest{x: x, body: out.Body, gate: x.guard.Gate(hold)}
	if x.r.ContentLength != 0 && !plainUTF8(x.r.Header) {
		h.gate.Spoil(capture.Undecodable, "a request is compressed, or not in UTF-8")
	}
	x.request, out.Body = h, h
	h.fill()
	if h.err == nil || errors.Is(h.err, io.EOF) {
		return true
	}
	x.fail(x.w, x.r, h.err)
	return false
}

func plainUTF8(header http.Header) bool {
	other := func(contentType string) bool {
		_, parameters, _ := mime.ParseMediaType(contentType)
		return strings.Contains(strings.ToLower(contentType), "charset") && !strings.EqualFold(strings.ReplaceAll(parameters["charset"], "-", ""), "utf8")
	}
	coded := func(coding string) bool { return !strings.EqualFold(coding, "identity") }
	return !slices.ContainsFunc(header["Content-Type"], other) && !slices.ContainsFunc(header["Content-Encoding"], coded)
}

func (h *heldRequest) fill() {
	buffer := h.x.buffers.Get()
	defer h.x.buffers.Put(buffer)
	for h.ready.Len() == 0 && h.err == nil {
		var n int
		n, h.err = h.body.Read(buffer)
		if h.ready.Write(h.gate.Hold(buffer[:n])); !errors.Is(h.err, io.EOF) {
			if h.err != nil {
				h.gate.End()
			}
			continue
		}
		text := h.gate.End()
		if text.Reason == "" && disagrees(h.x.r.Header, text.Messages) {
			text.Reason, text.Detail = capture.Ambiguous, "Mcp-Method or Mcp-Name differs from the body"
		}
		h.rpc.Store(slices.ContainsFunc(text.Messages, func(m mcp.Message) bool { return m.Method != "" }))
		if refused := h.x.link.Request(text); refused != nil {
			h.refusal.Store(refused)
			h.err = refusal{refused}
		} else {
			h.ready.Write(text.Rest)
		}
	}
}

func (h *heldRequest) Read(p []byte) (int, error) {
	if h.ready.Len() == 0 && h.err == nil {
		h.fill()
	}
	if h.ready.Len() > 0 {
		return h.ready.Read(p)
	}
	return 0, h.err
}

func (h *heldRequest) Close() error { return h.body.Close() }

// refused returns why the body was cut short, which the transport may report as another error.
func (h *heldRequest) refused() *enforce.Refusal {
	if h == nil {
		return nil
	}
	return h.refusal.Load()
}

// disagrees reports whether a server that routes by the header fields could run something that the body does not name.
func disagrees(header http.Header, messages []mcp.Message) bool {
	judged := func(method string) bool { return method == "tools/call" || method == "prompts/get" }
	methods := header["Mcp-Method"]
	if len(messages) == 0 {
		return slices.ContainsFunc(methods, judged)
	}
	return slices.ContainsFunc(messages, func(m mcp.Message) bool {
		otherMethod := func(method string) bool { return method != m.Method && (judged(method) || judged(m.Method)) }
		otherName := func(name string) bool { return judged(m.Method) && headerText(name) != m.Name }
		return slices.ContainsFunc(methods, otherMethod) || slices.ContainsFunc(header["Mcp-Name"], otherName)
	})
}

// headerText undoes the wrapping of a value that is not safe in a header field.
func headerText(value string) string {
	if encoded, wrapped := strings.CutPrefix(value, "=?base64?"); wrapped {
		text, _ := base64.StdEncoding.DecodeString(strings.TrimSuffix(encoded, "?="))
		return string(text)
	}
	return value
}

// refuse answers in the upstream's place, where the client waits for it.
func (x *exchange) refuse(refused *enforce.Refusal) {
	stream := x.link.Elsewhere()
	x.respond(http.StatusForbidden, nil)
	if stream != nil && refused.Reply != nil && stream.Send(refused.Reply) == nil {
		x.w.WriteHeader(http.StatusAccepted)
		return
	}
	// Clients show a JSON-RPC error only when it comes with success.
	status, reply := http.StatusOK, refused.Reply
	if reply == nil {
		status, reply = http.StatusBadRequest, enforce.Error(nil, refused.Denial)
	}
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(status)
	_, _ = x.w.Write(reply)
}
