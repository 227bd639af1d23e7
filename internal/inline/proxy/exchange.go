package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"time"

	"mcptap/internal/inline/enforce"
	"mcptap/internal/mcp"
	"mcptap/internal/wire"
	"mcptap/sinks"
)

// exchange is one request on its way through.
type exchange struct {
	*Proxy
	w    http.ResponseWriter
	r    *http.Request
	seen mcp.Exchange
	// link and request are set when the exchange is enforced.
	link    *enforce.Link
	request *heldRequest
}

func (p *Proxy) begin(w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{Proxy: p, w: w, r: r}
	p.relay.Decode(func(d *mcp.Decoder, now time.Time) { x.seen = d.Exchange(r, p.upstream, now) })
	return x
}

func (x *exchange) close() {
	x.relay.Decode(func(_ *mcp.Decoder, now time.Time) { x.seen.Close(now) })
}

func (x *exchange) respond(status int, header http.Header) (readable bool) {
	return x.relay.Decode(func(_ *mcp.Decoder, now time.Time) { x.seen.Respond(status, header, now) })
}

func (x *exchange) forward() {
	out := new(*x.r)
	out.Body = &observed{ReadCloser: x.r.Body, x: x, direction: wire.Request, left: x.r.ContentLength}
	if x.guard != nil && !x.holdRequest(out) {
		return
	}
	// A response without a type must not gain one by sniffing.
	x.w.Header()["Content-Type"] = nil
	(&httputil.ReverseProxy{
		Rewrite: x.rewrite, ModifyResponse: x.receive, ErrorHandler: x.fail,
		Transport: x.transport, BufferPool: &x.buffers, ErrorLog: x.errorLog,
	}).ServeHTTP(x.w, out)
}

func (x *exchange) receive(res *http.Response) error {
	stays := true
	if location := res.Header.Get("Location"); location != "" && res.StatusCode/100 == 3 {
		location, stays = x.localise(location, x.r.Host)
		res.Header.Set("Location", location)
	}
	readable := x.respond(res.StatusCode, res.Header)
	if res.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	if x.r.Method == http.MethodGet && has(res.Header, "Content-Type", "event-stream") && res.ContentLength < 0 &&
		res.Header.Get("Content-Encoding") == "" && x.r.Header.Get("Mcp-Session-Id") == "" {
		res.Body = &opening{ReadCloser: res.Body, localise: func(reference string) string {
			local, _ := x.localise(reference, x.r.Host)
			return local
		}}
	}
	body := &observed{ReadCloser: res.Body, x: x, direction: wire.Response, left: res.ContentLength, faulty: !readable}
	if res.Body = body; x.link != nil {
		return x.holdResponse(res, body, stays)
	}
	return nil
}

func (x *exchange) fail(w http.ResponseWriter, _ *http.Request, err error) {
	if refused, ok := errors.AsType[refusal](err); ok {
		x.refuse(refused.Refusal)
		return
	}
	if refused := x.request.refused(); refused != nil {
		x.refuse(refused)
		return
	}
	if !errors.Is(err, context.Canceled) {
		x.log.Warn().Err(sinks.ConnectionFault("upstream", x.scrubber.Error(err))).Msg("the upstream did not answer")
	}
	x.respond(http.StatusBadGateway, nil)
	http.Error(w, "mcptap: the upstream did not answer; the proxy's log says why", http.StatusBadGateway)
}

// observed gives the decoder a body as it is read.
type observed struct {
	io.ReadCloser
	x         *exchange
	direction wire.Direction
	// left is negative for a body of unknown length.
	left int64
	// faulty is set when the decoder finds fault with the bytes.
	ended, faulty bool
}

// Read ends a body of known length with its last byte, since the peer may act on it before the next read.
func (b *observed) Read(p []byte) (int, error) {
	if b.ended {
		return 0, io.EOF
	}
	n, err := b.ReadCloser.Read(p)
	b.left -= int64(n)
	b.ended = errors.Is(err, io.EOF)
	last := b.ended || n > 0 && b.left == 0
	readable := b.x.relay.Decode(func(_ *mcp.Decoder, now time.Time) {
		if b.x.seen.Write(b.direction, p[:n], now); last && (n > 0 || b.left != 0) {
			b.x.seen.End(b.direction, now)
		}
	})
	b.faulty = b.faulty || !readable
	return n, err
}
