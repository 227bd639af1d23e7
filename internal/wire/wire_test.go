package wire

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcptap/internal/capture"
)

// transcript writes down what a connection or a body delivers, with bytes joined so that cuts do not show.
type transcript struct {
	strings.Builder
	document strings.Builder
	body     Body
}

func (t *transcript) Fault(_ Direction, reason capture.Reason, _ string) {
	fmt.Fprintf(t, "<%s>", reason)
}
func (t *transcript) Unreadable(reason capture.Reason, _ string) { t.Fault(Response, reason, "") }
func (t *transcript) Lost(_ Direction, reason capture.Reason)    { t.Fault(Response, reason, "") }
func (t *transcript) Respond(h *Head)                            { fmt.Fprintf(t, "<%d>", h.Status) }
func (t *transcript) Data(_ Direction, p []byte)                 { t.Write(p) }
func (t *transcript) End(Direction)                              { t.WriteString("<end>") }
func (t *transcript) Close()                                     {}
func (t *transcript) Document(p []byte)                          { t.document.Write(p) }
func (t *transcript) EventData(p []byte)                         { t.Write(p) }
func (t *transcript) EventEnd()                                  { fmt.Fprintf(t, "<%s#%s>", t.body.Event().Name, t.body.Event().ID) }

type oneTranscript struct{ *transcript }

func (o oneTranscript) Open(Opening) Exchange           { return o.transcript }
func (oneTranscript) Fault(capture.Side, capture.Fault) {}
func (oneTranscript) Tunnel(capture.Side, string)       {}

func converse(request, response string, size int) string {
	var t transcript
	c := new(Conn)
	c.Start(capture.Conn{Handshake: true}, NewMemory(capture.NewBudget(1<<24)), oneTranscript{&t})
	for side, text := range []string{request, response} {
		for piece := range slices.Chunk([]byte(text), size) {
			c.Data(capture.Side(side), piece)
		}
	}
	c.End(1)
	c.Close()
	return t.String()
}

const getRequest = "GET / HTTP/1.1\r\n\r\n"

func TestResponsesWithoutABody(t *testing.T) {
	const next = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	for request, status := range map[string]string{"HEAD / HTTP/1.1\r\n\r\n": "200", getRequest: "204", "PUT / HTTP/1.1\r\n\r\n": "304"} {
		got := converse(request+getRequest, "HTTP/1.1 "+status+" \r\nContent-Length: 9\r\n\r\n"+next, 3)
		if want := "<end><end><" + status + "><end><200>ok<end>"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// FuzzResponse checks that a response which net/http reads gives the same body in any cut, or is called doubtful.
func FuzzResponse(f *testing.F) {
	f.Add("Content-Length: 2\r\n\r\nok", uint8(0))
	f.Add("transfer-encoding:\tChunked \nX: 1\n\n1;a=b\r\no\r\n01\r\nk\r\n0\r\nT: 1\r\n\r\n", uint8(2))
	f.Add("\r\nuntil the end", uint8(9))
	f.Fuzz(func(t *testing.T, rest string, size uint8) {
		response := "HTTP/1.1 200 OK\r\n" + rest
		got := converse(getRequest, response, int(size)+1)
		strict, err := http.ReadResponse(bufio.NewReader(strings.NewReader(response)), nil)
		if err != nil {
			return
		}
		defer strict.Body.Close()
		var head Head
		head.parse(response)
		head.framing()
		body, err := io.ReadAll(strict.Body)
		if want := "<end><200>" + string(body); err == nil && !head.Ambiguous && !strings.HasPrefix(got, want) && !strings.Contains(got, "<undecodable>") {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func decodeBody(text, encoding string, size int) [2]string {
	var t transcript
	t.body.Start(NewMemory(capture.NewBudget(1<<26)), &Head{Encoding: encoding}, &t)
	for piece := range slices.Chunk([]byte(text), size) {
		t.body.Write(piece)
	}
	t.body.End()
	return [2]string{t.String(), strings.TrimSpace(t.document.String())}
}

func TestEventStream(t *testing.T) {
	for text, want := range map[string]string{
		"data:a\ndata\ndata:  b\n\n":               "a\n\n b<#>",
		"\ufeffid: 1\r\nevent: x\rdata: a\r\r\n":   "a<x#1>",
		"event: x\n\ndata: a\n\ndata: b":           "a<#>b<#>",
		": data: a\nData: b\n data: c\ndatas: d\n": "",
	} {
		for _, size := range []int{1, 2, 100} {
			if got := decodeBody(text, "", size)[0]; got != want {
				t.Errorf("%q in pieces of %d gives %q, want %q", text, size, got, want)
			}
		}
	}
}

// FuzzBody checks that cuts do not change a plain body, and that no decompressor panics or hangs.
func FuzzBody(f *testing.F) {
	f.Add("\ufeff {\"a\":1}\r\ndata: x\r\rid:2\ndata\n\n", uint8(0))
	f.Add("\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\x03\x00", uint8(1))
	f.Add("\x28\xb5\x2f\xfd\x00\x00\x09\x00\x00{", uint8(2))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		if diff := cmp.Diff(decodeBody(text, "", len(text)+1), decodeBody(text, "", int(size)+1)); diff != "" {
			t.Fatal(diff)
		}
		decodeBody(text, []string{"gzip", "deflate", "zstd", "br", "br, gzip"}[size%5], int(size)+1)
	})
}

func TestTheLongestStalledBufferIsEvicted(t *testing.T) {
	budget := capture.NewBudget(3 * minBuffer)
	m := NewMemory(budget)
	var buffers [4]Buffer
	for _, i := range []int{0, 1, 2, 0, 3} {
		buffers[i].Append(m, bytes.Repeat([]byte{byte('a' + i)}, 100))
	}
	if got := [4]int{buffers[0].Len(), buffers[1].Len(), buffers[2].Len(), buffers[3].Len()}; got != [4]int{200, 0, 100, 100} {
		t.Errorf("the buffers hold %v bytes", got)
	}
	if buffers[1].Append(m, []byte("rest")) || !buffers[1].Dropped() {
		t.Error("a buffer that lost its start accepts more")
	}
	for i := range buffers {
		buffers[i].Reset()
	}
	if budget.Used() != 0 {
		t.Errorf("%d bytes are still reserved", budget.Used())
	}
}
