package packets_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"

	"mcptap/emitter"
	"mcptap/internal/capture/source"
	"mcptap/internal/engine"
	"mcptap/internal/must"
	"mcptap/internal/packets"
	"mcptap/internal/traffic"
	"mcptap/sinks/outputs"
)

func start() time.Time { return time.Date(2027, 1, 1, 9, 0, 0, 0, time.UTC) }

// open returns a running engine and its tap. Without a state directory it keeps nothing.
func open(t testing.TB, stateDir string, watch func(*emitter.Event)) (*engine.Engine, *packets.Tap) {
	t.Helper()
	cfg := engine.DefaultConfig()
	parts := must.Get(cfg.Parts(stateDir, zerolog.Nop()))
	parts.Output = must.Get(cfg.OpenDelivery(io.Discard, outputs.Options{Policy: outputs.RecordingPolicy()})).Blocking()
	parts.Watch = watch
	e := must.Get(engine.New(cfg, parts))
	must.Succeed(t, e.Load(t.Context()).Journal)
	e.Start()
	tap := packets.Attach(e, cfg, zerolog.Nop())
	tap.KeepFacts()
	return e, tap
}

func never() bool { return false }

func read(t testing.TB, files source.Files, stateDir string, watch func(*emitter.Event)) engine.Stats {
	t.Helper()
	e, tap := open(t, stateDir, watch)
	must.Succeed(t, tap.Read(t.Context(), files, never))
	must.Succeed(t, e.Close(t.Context()))
	return e.Stats()
}

func piped(t testing.TB, packets []traffic.Packet) source.Files {
	t.Helper()
	var pcap bytes.Buffer
	if err := traffic.WritePcap(&pcap, packets); err != nil {
		t.Fatal(err)
	}
	return source.Files{Paths: []string{"-"}, Stdin: &pcap}
}

// events returns a capture's events, less the two fields that depend on the packets' times.
func events(t testing.TB, packets []traffic.Packet) (all []emitter.Event) {
	t.Helper()
	stats := read(t, piped(t, packets), "", func(e *emitter.Event) {
		all = append(all, *e)
		all[len(all)-1].ID, all[len(all)-1].Timestamp = "", time.Time{}
	})
	if stats.Buffered != 0 || stats.Capture.Panics != 0 {
		t.Errorf("%d bytes are still held, and %d decoders panicked", stats.Buffered, stats.Capture.Panics)
	}
	return all
}

// visit scripts the i-th client's session with a server.
func visit(n *traffic.Network, i int, server *traffic.Server, id string) (*traffic.Conn, *traffic.Session) {
	return visitAt(n, i, serverAddress(0), server, id)
}

func serverAddress(i int) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), uint16(8080+i))
}

func visitAt(n *traffic.Network, i int, address netip.AddrPort, server *traffic.Server, id string) (*traffic.Conn, *traffic.Session) {
	conn := n.Dial(netip.AddrPortFrom(netip.MustParseAddr("192.0.2.2"), uint16(20_000+i)), address)
	session := traffic.Connect(conn, server, "ide", id)
	session.ListTools()
	return conn, session
}

func TestEventsDoNotDependOnHowAStreamIsCut(t *testing.T) {
	for seed := range uint64(60) {
		rng := rand.New(rand.NewPCG(seed, 1))
		packets := traffic.Record(start(), func(n *traffic.Network) {
			tools := traffic.Catalog(rng)
			server := &traffic.Server{Host: "files.example", Version: "1", Tools: tools[:min(4, len(tools))], PageSize: rng.IntN(3), SSE: seed&1 == 0, Gzip: seed&2 == 0}
			conn, session := visit(n, 0, server, []string{"", "id"}[seed>>2&1])
			server.Tools = append(server.Tools[1:], traffic.Tool("added", "New."))
			session.ToolsChanged()
			session.ListTools()
			session.Call("added", "done")
			conn.Close()
		})
		want := events(t, packets)
		mangled := traffic.Reorder(rng, traffic.Duplicate(rng, traffic.Recut(rng, packets, 1+rng.IntN(900)), 0.2), 1+rng.IntN(12))
		if diff := cmp.Diff(want, events(t, mangled)); diff != "" || len(want) < 8 {
			t.Fatalf("seed %d, %d events: %s", seed, len(want), diff)
		}
	}
}

func TestLostPacketsCauseNoDriftAndNoSilence(t *testing.T) {
	for seed := range uint64(4) {
		rng := rand.New(rand.NewPCG(seed, 2))
		servers := make([]traffic.Server, 150)
		for i := range servers {
			servers[i] = traffic.Server{Host: fmt.Sprintf("s%d.example", i), Version: "1", Tools: traffic.Catalog(rng), SSE: i%3 > 0, Gzip: i%5 == 0, PageSize: i % 4 * 5}
		}
		record := func(at time.Time, round int) []traffic.Packet {
			return traffic.Record(at, func(n *traffic.Network) {
				for i := range servers {
					// At one address they would be look-alikes.
					conn, _ := visitAt(n, round*len(servers)+i, serverAddress(i), &servers[i], fmt.Sprint(round, i))
					conn.Close()
				}
			})
		}
		later := start().Add(time.Hour)
		listed, blind := map[string]int{}, map[string]bool{}
		read(t, piped(t, append(record(start(), 0), traffic.Drop(rng, record(later, 1), 0.01)...)), "", func(e *emitter.Event) {
			switch {
			case e.Timestamp.Before(later):
			case e.Type == emitter.ToolsList:
				listed[e.ClientAddr]++
			case e.Type == emitter.BlindSpot && e.Route == "coverage":
				blind[e.ClientAddr], blind[e.Server] = true, true
			}
			if !e.Timestamp.Before(later) && e.Route != "" && e.Route != "none" && e.Route != "coverage" {
				t.Errorf("seed %d: a false finding: %s", seed, e.AppendFlat(nil))
			}
		})
		damaged := 0
		for i := range servers {
			if client := fmt.Sprintf("192.0.2.2:%d", 20_000+len(servers)+i); listed[client] < len(servers[i].Tools) {
				if damaged++; !blind[client] && !blind[serverAddress(i).String()] {
					t.Errorf("seed %d: %s lost a listing in silence", seed, servers[i].Host)
				}
			}
		}
		if damaged == 0 {
			t.Errorf("seed %d damaged no listing", seed)
		}
	}
}

func TestASessionKeepsItsVersionOverARestart(t *testing.T) {
	server := &traffic.Server{Host: "files.example", Version: "1.4", Tools: []string{traffic.Tool("a", "A.")}}
	var packets []traffic.Packet
	n := traffic.NewNetwork(start(), func(p traffic.Packet) {
		packets = append(packets, traffic.Packet{Time: p.Time, Data: bytes.Clone(p.Data)})
	})
	_, session := visit(n, 0, server, "id")
	var versions []string
	dir := t.TempDir()
	watch := func(e *emitter.Event) {
		if e.Type == emitter.ToolsList {
			versions = append(versions, e.ServerVersion)
		}
	}
	read(t, piped(t, packets), dir, watch)
	packets = nil
	session.ListTools()
	read(t, piped(t, packets), dir, watch)
	if diff := cmp.Diff([]string{"1.4", "1.4"}, versions); diff != "" {
		t.Error(diff)
	}
}

// BenchmarkRead takes a capture file through every stage to encoded events.
func BenchmarkRead(b *testing.B) {
	for _, workload := range []traffic.Workload{traffic.Sessions, traffic.Mirror, traffic.Listings, traffic.Cold} {
		b.Run(string(workload), func(b *testing.B) {
			files := source.Files{Paths: []string{filepath.Join(b.TempDir(), "capture.pcap")}}
			f, err := os.Create(files.Paths[0])
			if err != nil {
				b.Fatal(err)
			}
			defer f.Close()
			w := traffic.NewPcapWriter(f)
			counts := traffic.Load{Workload: workload, Bytes: 100e6}.Generate(traffic.NewNetwork(start(), w.Write))
			if err := w.Flush(); err != nil {
				b.Fatal(err)
			}
			b.SetBytes(files.Size())
			var before, after runtime.MemStats
			var stats engine.Stats
			runtime.ReadMemStats(&before)
			for b.Loop() {
				stats = read(b, files, "", nil)
			}
			runtime.ReadMemStats(&after)
			if got := stats.Verdicts.Events[emitter.ToolsList]; got != uint64(counts.Tools) {
				b.Fatalf("%d events for %d tools", got, counts.Tools)
			}
			b.ReportMetric(float64(after.Mallocs-before.Mallocs)/float64(b.N)/float64(stats.Capture.Packets), "allocs/packet")
		})
	}
}
