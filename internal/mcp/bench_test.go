package mcp

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"mcptap/internal/capture"
	"mcptap/internal/traffic"
)

// tally counts observations and keeps none.
type tally struct{ listings, blindSpots int }

func (t *tally) Listing(*Listing)           { t.listings++ }
func (t *tally) BlindSpot(*BlindSpot)       { t.blindSpots++ }
func (t *tally) Instructions(*Instructions) {}
func (t *tally) ListChanged(*ListChanged)   {}
func (t *tally) Call(*Call)                 {}

// assemble plays packets through TCP reassembly.
func assemble(packets []traffic.Packet, budget *capture.Budget, open capture.Opener) {
	a := capture.NewAssembler(capture.DefaultConfig(), budget, open, zerolog.Nop())
	for _, p := range packets {
		a.Packets([]capture.Packet{{Time: p.Time, Data: p.Data, Link: 1}})
	}
	a.Close()
}

// recording holds the calls that reassembly made, so that a benchmark times the decoder alone.
type recording struct {
	conns []capture.Conn
	calls []recordedCall
	bytes int
}

type recordedCall struct {
	conn int
	from capture.Side
	// data is nil for Close.
	data []byte
}

type recorder struct {
	capture.Stream
	*recording
	conn int
}

func (r recorder) Data(from capture.Side, data []byte, _ time.Time) {
	r.calls, r.bytes = append(r.calls, recordedCall{r.conn, from, bytes.Clone(data)}), r.bytes+len(data)
}
func (r recorder) Close(time.Time)           { r.calls = append(r.calls, recordedCall{conn: r.conn}) }
func (recorder) End(capture.Side, time.Time) {}
func (recorder) Interest() capture.Interest  { return capture.Wanted }

func (r *recording) open(conn capture.Conn) capture.Stream {
	r.conns = append(r.conns, conn)
	return recorder{recording: r, conn: len(r.conns) - 1}
}

func (r *recording) replay(d *Decoder) {
	streams, now := make([]capture.Stream, len(r.conns)), r.conns[0].Start
	for _, call := range r.calls {
		if streams[call.conn] == nil {
			streams[call.conn] = d.Open(r.conns[call.conn])
		}
		if call.data == nil {
			streams[call.conn].Close(now)
		} else {
			streams[call.conn].Data(call.from, call.data, now)
		}
	}
	d.Close()
}

func BenchmarkDecode(b *testing.B) {
	for _, load := range []traffic.Load{{Workload: traffic.Sessions}, {Workload: traffic.Mirror}, {Workload: traffic.Listings}, {Workload: traffic.Sessions, Gzip: true}} {
		b.Run(string(load.Workload)+flag(load.Gzip, "-gzip"), func(b *testing.B) {
			if load.Bytes = 30e6; load.Gzip {
				load.Bytes = 5e6
			}
			var want traffic.Counts
			var calls recording
			assemble(traffic.Record(time.Unix(1e9, 0), func(n *traffic.Network) { want = load.Generate(n) }), capture.NewBudget(256<<20), calls.open)
			b.SetBytes(int64(calls.bytes))
			b.ReportAllocs()
			for b.Loop() {
				var got tally
				calls.replay(NewDecoder(DefaultConfig(), capture.NewBudget(256<<20), &got))
				if got != (tally{listings: want.Listings}) {
					b.Fatalf("got %+v, want %d listings", got, want.Listings)
				}
			}
		})
	}
}

func BenchmarkSkip(b *testing.B) {
	for name, text := range map[string]string{
		"schemas": strings.Join(traffic.Catalog(rand.New(rand.NewPCG(1, 1))), ","),
		"prose":   `"` + strings.Repeat(`A line of ordinary text, as a file has many.\n`, 1000) + `"`,
		"escapes": `"` + strings.Repeat(`{\"id\":17,\"path\":\"C:\\\\data\",\"tags\":[\"a\",\"b\"]},`, 1000) + `"`,
	} {
		b.Run(name, func(b *testing.B) {
			p := []byte(text + "]")
			b.SetBytes(int64(len(p)))
			for b.Loop() {
				k := skipper{depth: 1, limit: math.MaxInt}
				if n, done := k.container(p); n != len(p) || !done {
					b.Fatalf("stopped at %d of %d", n, len(p))
				}
			}
		})
	}
}
