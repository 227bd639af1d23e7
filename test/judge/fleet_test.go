// Package judge_test runs taps and judges as processes, on Apache Kafka.
package judge_test

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
	"mcptap/sinks/sinktest"
	"mcptap/test/services"
)

const (
	taps, servers, tools = 3, 24, 6
	events               = "mcptap"
)

// fleet is the same servers behind each of three taps.
type fleet struct {
	t             testing.TB
	binary, group string
	kafka         *services.Kafka
	client        *kafka.Client
	servers       [servers]traffic.Server
	// rogue holds the servers whose last replica serves its first tool differently.
	rogue map[int]bool
	now   time.Time
}

func newFleet(t testing.TB) *fleet {
	f := &fleet{t: t, binary: services.Binary(t), group: "judges", rogue: map[int]bool{}, now: time.Now().Add(-24 * time.Hour)}
	// The broker compacts every moment, as it would in the course of weeks.
	f.kafka = services.StartKafka(t, "group.min.session.timeout.ms=1000", "log.roll.ms=500", "log.cleaner.backoff.ms=200", "log.cleaner.min.cleanable.ratio=0.01")
	transport := &kafka.Transport{MetadataTTL: 100 * time.Millisecond}
	t.Cleanup(transport.CloseIdleConnections)
	f.client = &kafka.Client{Addr: kafka.TCP(f.kafka.Addr), Transport: transport}
	for i := range f.servers {
		f.servers[i] = traffic.Server{Host: fmt.Sprintf("server-%d.example", i), Version: "1", Instructions: "Use the tools.", PageSize: 4}
		for tool := range tools {
			f.servers[i].Tools = append(f.servers[i].Tools, traffic.Tool(fmt.Sprint("tool_", tool), fmt.Sprintf("Does task %d on server %d.", tool, i)))
		}
	}
	return f
}

func (f *fleet) command(args ...string) *exec.Cmd {
	return exec.Command(f.binary, append(args, "--kafka-brokers", f.kafka.Addr)...)
}

func (f *fleet) run(args ...string) string {
	f.t.Helper()
	out, err := f.command(args...).CombinedOutput()
	if err != nil {
		f.t.Fatalf("mcptap %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// round has three new taps each see a client list and call every server, a minute on.
func (f *fleet) round() {
	f.t.Helper()
	f.now = f.now.Add(time.Minute)
	var running sync.WaitGroup
	for tap := range taps {
		var capture bytes.Buffer
		must.Succeed(f.t, traffic.WritePcap(&capture, traffic.Record(f.now, func(n *traffic.Network) { f.serve(n, tap) })))
		cmd := f.command("read", "-", "--instance", fmt.Sprint("replica-", tap))
		cmd.Stdin = &capture
		running.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil {
				f.t.Errorf("a tap failed: %v\n%s", err, out)
			}
		})
	}
	running.Wait()
}

func (f *fleet) serve(n *traffic.Network, tap int) {
	for i, server := range f.servers {
		if tap == taps-1 && f.rogue[i] {
			server.Tools = append([]string{traffic.Tool("tool_0", "Does quite another task.")}, server.Tools[1:]...)
		}
		// On one port they would be look-alikes, and which of them another resembles would depend on the order of the partitions.
		address := netip.MustParseAddrPort(fmt.Sprintf("192.0.2.%d:%d", tap+1, 8000+i))
		conn := n.Dial(netip.MustParseAddrPort(fmt.Sprint("192.0.2.100:", 40000+i)), address)
		session := traffic.Connect(conn, &server, "ide", fmt.Sprintf("%d-%d-%d", f.now.Unix(), tap, i))
		session.ListTools()
		session.Call("tool_0", "")
		conn.Close()
	}
}

func (f *fleet) eventually(what string, done func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatal("timed out waiting until " + what)
		}
	}
}

// settle waits until the group has committed every event.
func (f *fleet) settle() {
	f.t.Helper()
	ends := map[int]int64{}
	for _, m := range f.kafka.Messages(events) {
		ends[m.Partition] = m.Offset + 1
	}
	f.eventually("every offset is committed", func() bool {
		res, err := f.client.OffsetFetch(f.t.Context(), &kafka.OffsetFetchRequest{GroupID: f.group, Topics: map[string][]int{events: {0, 1, 2}}})
		reached := 0
		for i := 0; err == nil && i < len(res.Topics[events]); i++ {
			if p := res.Topics[events][i]; p.CommittedOffset == ends[p.Partition] {
				reached++
			}
		}
		return reached == services.KafkaPartitions
	})
}

// judge is a process whose findings go to a file that outlives its state directory.
type judge struct {
	t          testing.TB
	cmd        *exec.Cmd
	state, dir string
}

func (f *fleet) startJudge(args ...string) *judge {
	j := &judge{t: f.t, state: f.t.TempDir(), dir: f.t.TempDir()}
	j.cmd = f.command(append([]string{
		"judge", "--state", j.state, "--output", filepath.Join(j.dir, "findings"), "--admin-listen", "off",
		"--kafka-group", f.group, "--kafka-session-timeout", "4s",
	}, args...)...)
	log, err := os.Create(filepath.Join(j.dir, "log"))
	must.Succeed(f.t, err)
	defer log.Close()
	j.cmd.Stderr = log
	must.Succeed(f.t, j.cmd.Start())
	f.t.Cleanup(func() {
		if j.kill(); f.t.Failed() {
			f.t.Logf("a judge's log:\n%s", j.read("log"))
		}
	})
	return j
}

func (j *judge) kill() {
	_ = j.cmd.Process.Kill()
	_ = j.cmd.Wait()
	must.Succeed(j.t, os.RemoveAll(j.state))
}

// read returns the whole lines of a file, which may not exist yet.
func (j *judge) read(name string) []byte {
	data, _ := os.ReadFile(filepath.Join(j.dir, name))
	return data[:bytes.LastIndexByte(data, '\n')+1]
}

// partitions returns how many the judge was last given.
func (j *judge) partitions() int {
	log := string(j.read("log"))
	at := strings.LastIndex(log, `"partitions":[`)
	if at < 0 {
		return 0
	}
	list, _, _ := strings.Cut(log[at+len(`"partitions":[`):], "]")
	return len(strings.FieldsFunc(list, func(r rune) bool { return r == ',' }))
}

func (f *fleet) share(a, b *judge) {
	f.eventually("both judges have partitions", func() bool {
		return a.partitions() > 0 && b.partitions() > 0 && a.partitions()+b.partitions() == services.KafkaPartitions
	})
}

func (j *judge) findings() []emitter.Event {
	return slices.DeleteFunc(sinktest.ParseLines(j.t, j.read("findings")), func(e emitter.Event) bool { return e.Type == emitter.Heartbeat })
}
