package judge_test

import (
	"bytes"
	"fmt"
	"net/netip"
	"testing"

	"mcptap/internal/must"
	"mcptap/internal/traffic"
)

// BenchmarkJudge divides a backlog of one tap's events by all the processor time of the judge that works it off.
func BenchmarkJudge(b *testing.B) {
	const sessions = 60_000
	f := newFleet(b)
	var capture bytes.Buffer
	w := traffic.NewPcapWriter(&capture)
	n := traffic.NewNetwork(f.now, w.Write)
	conn := n.Dial(netip.MustParseAddrPort("192.0.2.100:40000"), netip.MustParseAddrPort("192.0.2.1:80"))
	for i := range sessions {
		session := traffic.Connect(conn, &f.servers[i%servers], "ide", fmt.Sprint(i))
		session.ListTools()
		session.Call("tool_0", "")
	}
	must.Succeed(b, w.Flush())
	tap := f.command("read", "-")
	tap.Stdin = &capture
	must.Succeed(b, tap.Run())
	backlog := len(f.kafka.Messages(events))

	var seconds float64
	for b.Loop() {
		f.group = fmt.Sprint("group-", seconds)
		j := f.startJudge("--kafka-baseline-topic", f.group)
		f.settle()
		j.kill()
		seconds += (j.cmd.ProcessState.UserTime() + j.cmd.ProcessState.SystemTime()).Seconds()
	}
	b.ReportMetric(float64(b.N*backlog)/seconds, "events/cpu-s")
	b.ReportMetric(float64(backlog), "events")
	b.ReportMetric(0, "ns/op")
}
