//go:build linux

package deploy_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"mcptap/internal/must"
	"mcptap/internal/traffic"
)

// ring is the default capture buffer, which counts as resident.
const ring = 16 << 20

// busySidecar starts the example sidecar and a server of ten tools, with a HEC on the pod's loopback as the sink.
func busySidecar(b *testing.B) (*host, *pod) {
	node := newHost(b)
	h, ip := node.attach(1)
	p := newSidecar(h, ip, imageBinary(b), "1.4.0")
	write(b, p.volumes["mcptap-hec"]+"/token", "token")
	p.env = append(p.env, "MCPTAP_OUTPUT=", "MCPTAP_HEC_URL=http://127.0.0.1:8088")
	p.serve("127.0.0.1:8088", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, `{"text":"Success","code":0}`)
	}))
	p.boot()
	var tools []string
	for len(tools) < 9 {
		tools = append(tools, traffic.Tool(fmt.Sprint("tool_", len(tools)), strings.Repeat("Does a thing to a note. ", 20)))
	}
	p.serve(":8080", mcpServer(append(tools, traffic.Tool("search_notes", "Search the notes."))...))
	return node, p
}

// metric returns a sample, or zero if there is none.
func (p *pod) metric(name string) float64 {
	_, page := p.get(p.admin("/metrics"))
	_, rest, _ := strings.Cut(page, "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseFloat(text, 64)
	return value
}

func (p *pod) residentMB() float64 {
	var size, pages int
	_, err := fmt.Sscan(read(p.t, fmt.Sprintf("/proc/%d/statm", p.tap.Process.Pid)), &size, &pages)
	must.Succeed(p.t, err)
	return float64(pages*os.Getpagesize()-ring) / 1e6
}

// BenchmarkIdle finds the peak of a sidecar that has served one session and is scraped every 15 s: -benchtime 3m.
func BenchmarkIdle(b *testing.B) {
	node, p := busySidecar(b)
	node.visit(p.ip+":8080", 1)
	time.Sleep(25 * time.Second)
	before, peak := p.metric("process_cpu_seconds_total"), 0.0
	for b.Loop() {
		p.get(p.admin("/metrics"))
		for range 60 {
			peak = max(peak, p.residentMB())
			time.Sleep(250 * time.Millisecond)
		}
	}
	b.ReportMetric(100*(p.metric("process_cpu_seconds_total")-before)/b.Elapsed().Seconds(), "%core")
	b.ReportMetric(peak, "MB-besides-ring")
}

// BenchmarkSoak churns sessions and connections, and reports the peak memory of each sixth of the run: -benchtime 30m.
func BenchmarkSoak(b *testing.B) {
	node, p := busySidecar(b)
	var resident []float64
	pace, sessions := time.NewTicker(12500*time.Microsecond), 0
	defer pace.Stop()
	for b.Loop() {
		for range 800 {
			<-pace.C
			node.visit(p.ip+":8080", 1)
			if sessions%4 == 0 {
				node.breakOff(p.ip + ":8080")
			}
			sessions++
		}
		resident = append(resident, p.residentMB())
		fmt.Printf("%4.0f s: %.1f MB resident, %.1f MB of heap goal, %.0f connections and %.0f sessions held\n", b.Elapsed().Seconds(),
			resident[len(resident)-1], p.metric("go_memstats_next_gc_bytes")/1e6, p.metric("mcptap_connections_open"), p.metric("mcptap_sessions"))
	}
	p.await(p.admin("/metrics"), http.StatusOK, `mcptap_sink_pending_events{sink="hec"} 0`)
	if listed := p.metric(`mcptap_events_total{type="toolslist"}`); listed != float64(10*sessions) {
		b.Errorf("%.0f toolslist events for %d sessions", listed, sessions)
	}
	for i, part := range slices.Collect(slices.Chunk(resident, (len(resident)+5)/6)) {
		b.ReportMetric(slices.Max(part), fmt.Sprintf("MB-sixth-%d", i+1))
	}
	b.ReportMetric(float64(sessions), "sessions")
	b.ReportMetric(100*p.metric("process_cpu_seconds_total")/b.Elapsed().Seconds(), "%core")
}

// breakOff sends part of a request, or none of it, and resets the connection.
func (h *host) breakOff(address string) {
	const request = "POST /mcp HTTP/1.1\r\nHost: notes\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n{\"jsonrpc\":"
	var conn net.Conn
	var err error
	h.Do(func() { conn, err = net.Dial("tcp", address) })
	must.Succeed(h.t, err)
	_, _ = io.WriteString(conn, request[:rand.IntN(len(request))])
	must.Succeed(h.t, conn.(*net.TCPConn).SetLinger(0))
	must.Succeed(h.t, conn.Close())
}
