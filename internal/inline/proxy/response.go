package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"mcptap/internal/capture"
	"mcptap/internal/inline/enforce"
	"mcptap/internal/wire"
)

// errorPage matches markup, which no client takes for a message, whatever braces its styles have.
var errorPage = regexp.MustCompile(`^\s*<`)

// holdResponse puts a body that a client could take for MCP behind the gate, and passes it on as plain UTF-8.
func (x *exchange) holdResponse(res *http.Response, body *observed, stays bool) error {
	isMCP := x.request.rpc.Load() || acceptsEvents(x.r) || x.r.Header.Get("Mcp-Session-Id") != ""
	events, document := has(res.Header, "Content-Type", "event-stream"), has(res.Header, "Content-Type", "json")
	gate, failed := x.guard.Gate(hold), res.StatusCode >= http.StatusBadRequest
	switch {
	case isMCP && !stays:
		gate.Spoil(capture.Undecodable, "the server redirects to another origin")
		return refusal{x.link.Response(gate.End())}
	case !isMCP && !events && !document, res.ContentLength == 0, x.r.Method == http.MethodHead:
		return nil
	case events:
		res.Header.Set("Content-Type", "text/event-stream")
	case document && (len(res.Header["Content-Type"]) > 1 || !plainUTF8(http.Header{"Content-Type": res.Header["Content-Type"]})):
		res.Header.Set("Content-Type", "application/json")
	}
	encoding := strings.Join(res.Header["Content-Encoding"], ",")
	res.Header.Del("Content-Encoding")
	res.Header.Del("Content-Length")
	if !events && encoding == "" && res.ContentLength > 0 && res.ContentLength <= hold {
		// Most answers are this small, and keep their length.
		defer body.Close()
		var whole bytes.Buffer
		err := x.passDocument(&whole, body, encoding, gate, failed)
		res.Body, res.ContentLength = io.NopCloser(&whole), int64(whole.Len())
		res.Header.Set("Content-Length", strconv.Itoa(whole.Len()))
		return err
	}
	from, to := io.Pipe()
	res.Body, res.ContentLength = piped{from, body}, -1
	go func() {
		if events {
			to.CloseWithError(x.passEvents(to, body, encoding, gate))
		} else {
			to.CloseWithError(x.passDocument(to, body, encoding, gate, failed))
		}
	}()
	return nil
}

// piped closes the upstream's body too, which ends the goroutine that fills the pipe.
type piped struct {
	*io.PipeReader
	source io.Closer
}

func (p piped) Close() error { return errors.Join(p.PipeReader.Close(), p.source.Close()) }

// copyText gives write the body's text, less a byte order mark.
func (x *exchange) copyText(body *observed, encoding string, write func([]byte) error) error {
	return wire.Decompress(body, encoding, func(text io.Reader) error {
		buffer, marked := x.buffers.Get(), 0
		defer x.buffers.Put(buffer)
		for {
			n, err := text.Read(buffer)
			if failed := write(wire.SkipMark(buffer[:n], &marked)); failed != nil {
				return failed
			}
			if errors.Is(err, io.EOF) {
				// The decoder must see the end of the body, which a decompressor need not read.
				_, err = io.Copy(io.Discard, body)
				return err
			} else if err != nil {
				return err
			}
		}
	})
}

func (x *exchange) passDocument(to io.Writer, body *observed, encoding string, gate *enforce.Gate, failed bool) error {
	client := enforce.NewOutlet(to, "", "")
	err := x.copyText(body, encoding, func(p []byte) error { return client.Pass(gate.Hold(p), false) })
	if err != nil {
		gate.Spoil(capture.Undecodable, "a body is cut short, or does not match its content encoding")
	}
	gate.Suspect = body.faulty
	text := gate.End()
	if x.r.Context().Err() != nil {
		return x.r.Context().Err()
	}
	if failed && !text.Leaving && errorPage.Match(text.Rest) {
		return client.Pass(text.Rest, true)
	}
	switch refused := x.link.Response(text); {
	case refused == nil:
		return client.Pass(text.Rest, true)
	case text.Leaving:
		return refusal{refused}
	case refused.Reply == nil:
		return client.Pass(enforce.Error(nil, refused.Denial), true)
	default:
		return client.Pass(refused.Reply, true)
	}
}

func (x *exchange) passEvents(to io.Writer, body *observed, encoding string, gate *enforce.Gate) error {
	s := &eventGate{x: x, gate: gate, client: enforce.NewOutlet(to, "event: message\ndata: ", "\n\n")}
	if x.r.Method == http.MethodGet {
		x.link.Standing()
	}
	defer x.link.Stream(s.client)()
	// This gives back the memory of an event that a fault cut short.
	defer gate.End()
	err := x.copyText(body, encoding, func(p []byte) error {
		gate.Suspect = gate.Suspect || body.faulty
		err := s.write(p)
		if !s.hasData && encoding == "" {
			gate.Suspect, body.faulty = false, false
		}
		return err
	})
	if err != nil || !s.hasData {
		return err
	}
	// Some clients read a last event that has no end.
	gate.Suspect = gate.Suspect || body.faulty
	return s.dispatch()
}
