package delivery

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
	"mcptap/sinks/sinktest"
	"mcptap/test/services"
)

func TestReadSaysWhatRemainsAndTheNextRunSendsIt(t *testing.T) {
	binary, receiver, state := services.Binary(t), sinktest.NewReceiver(t), t.TempDir()
	read := func(token string, script func(*traffic.Network)) (string, error) {
		var capture bytes.Buffer
		must.Succeed(t, traffic.WritePcap(&capture, traffic.Record(time.Now(), script)))
		cmd := exec.Command(binary, "read", "-", "--state", state, "--hec-url", receiver.URL)
		cmd.Stdin, cmd.Env = &capture, append(os.Environ(), "MCPTAP_HEC_TOKEN="+token)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	failure, err := read("mistyped", func(n *traffic.Network) { traffic.Story(n, "notes.example") })
	if err == nil || !strings.Contains(failure, "MCPTAP_HEC_TOKEN") || strings.Contains(failure, "mistyped") {
		t.Fatalf("with a wrong token: %v\n%s", err, failure)
	}
	if out, err := read(sinktest.Token, func(*traffic.Network) {}); err != nil {
		t.Fatalf("with the right token: %v\n%s", err, out)
	}
	events := receiver.Events()
	pages := slices.ContainsFunc(events, func(e sinktest.Received) bool { return e.Type == emitter.Drift && e.Route == "page" })
	if !pages || !strings.Contains(failure, fmt.Sprintf(" %d events not delivered, kept in %s", len(events), state)) {
		t.Errorf("%d events arrived, with a page: %t; the first run said:\n%s", len(events), pages, failure)
	}
}

// BenchmarkPacketToHEC mirrors a session with ten tools to `mcptap run` every few milliseconds.
func BenchmarkPacketToHEC(b *testing.B) {
	const tools = 10
	receiver, mirror := sinktest.NewReceiver(b), sinktest.FreeAddress(b)
	tap := exec.CommandContext(b.Context(), services.Binary(b), "run", "--vxlan-listen", mirror, "--state", b.TempDir(), "--hec-url", receiver.URL)
	tap.Env = append(os.Environ(), "MCPTAP_HEC_TOKEN="+sinktest.Token)
	log, err := tap.StderrPipe()
	must.Succeed(b, err)
	must.Succeed(b, tap.Start())
	b.Cleanup(func() { _ = tap.Wait() })
	lines := bufio.NewScanner(log)
	for !strings.Contains(lines.Text(), "capturing") {
		if !lines.Scan() {
			b.Fatal("mcptap did not start")
		}
	}
	udp, err := net.Dial("udp", mirror)
	must.Succeed(b, err)
	defer udp.Close()
	network := traffic.NewNetwork(time.Now(), func(p traffic.Packet) {
		_, err := udp.Write(append([]byte{0x08, 0, 0, 0, 0, 0, 1, 0}, p.Data...))
		must.Succeed(b, err)
	})
	server := &traffic.Server{Host: "notes.example", Version: "1"}
	for n := range tools {
		server.Tools = append(server.Tools, traffic.Tool(fmt.Sprint("tool", n), "Reads a note."))
	}

	var sentAt []time.Time
	for b.Loop() {
		client := netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), uint16(len(sentAt)+1))
		conn := network.Dial(client, netip.MustParseAddrPort("192.0.2.2:80"))
		sentAt = append(sentAt, time.Now())
		traffic.Connect(conn, server, "agent", client.String()).ListTools()
		conn.Close()
		time.Sleep(2 * time.Millisecond)
	}
	var delays []time.Duration
	sinktest.Eventually(b, "every listing has arrived", func() bool {
		delays = delays[:0]
		for _, e := range receiver.Events() {
			if e.Type == emitter.ToolsList {
				delays = append(delays, e.At.Sub(sentAt[netip.MustParseAddrPort(e.ClientAddr).Port()-1]))
			}
		}
		return len(delays) == tools*len(sentAt)
	})
	slices.Sort(delays)
	b.ReportMetric(delays[len(delays)*99/100].Seconds()*1000, "p99-ms")
}
