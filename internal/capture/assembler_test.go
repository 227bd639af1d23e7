package capture

import (
	"bytes"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"mcptap/internal/traffic"
)

func TestAFloodOfHalfOpenConnectionsEvictsOnlyItself(t *testing.T) {
	tap := newTap(DefaultConfig())
	l := tap.link(0).open()
	l.send(up, 0, 0, "ask")
	for n := range 400_000 {
		tap.link(1+n).control(up, traffic.SYN, -1, 0)
	}
	l.send(down, 0, 3, "answer")
	tap.expect(t, ">ask <answer")
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	if stats := tap.Stats(); stats.Open != 100_000 || stats.Discards["connection_evicted"] != 300_001 || memory.HeapAlloc > 80<<20 {
		t.Errorf("%+v in %d MiB", stats, memory.HeapAlloc>>20)
	}
	tap.finish(t)
}

func TestEvictionTakesIgnoredStreamsFirstAndTellsWantedOnes(t *testing.T) {
	tap := newTap(Config{MaxConnections: 2, MaxBuffered: 1 << 20})
	for n, text := range []string{"one", "junk", "three", "four"} {
		tap.link(n).open().send(up, 0, 0, text)
	}
	tap.expect(t, ">one >junk >three <[over_limit] >four")
	tap.finish(t)
}

func TestAFullQueueIsTheClientsFaultOnlyIfItAloneFilledIt(t *testing.T) {
	for _, fromServer := range []string{"", "early"} {
		tap := newTap(Config{MaxConnections: 1, MaxBuffered: 4 << 10})
		l := tap.link(1).open()
		l.send(up, 0, 0, "ask")
		l.send(down, 5, 3, fromServer)
		l.send(up, 9, 0, string(make([]byte, 1000)))
		if len(tap.faults) != 1 || tap.faults[0].Shared != (fromServer != "") {
			t.Errorf("with %q from the server: %+v", fromServer, tap.faults)
		}
		tap.finish(t)
	}
}

func TestDelayedBytesSurviveTheEvictionOfTheirConnection(t *testing.T) {
	tap := newTap(Config{MaxConnections: 1, MaxBuffered: 1 << 20})
	tap.link(1).send(up, 0, 0, "one")
	tap.link(2).send(up, 0, 0, "two")
	tap.finish(t)
	tap.expect(t, ">one <[over_limit] >two")
}

func TestWantedStreamsOutliveOthers(t *testing.T) {
	tap := newTap(DefaultConfig())
	wanted := tap.link(1).open()
	wanted.send(up, 0, 0, "ask")
	tap.link(2).open().send(up, 0, 0, "junk")
	tap.link(3).open()
	tap.wait(10 * 24 * time.Hour)
	wanted.send(down, 0, 3, "answer")
	tap.expect(t, ">ask >junk <answer")
	if open := tap.Stats().Open; open != 1 || len(tap.streams) != 2 {
		t.Errorf("%d connections and %d streams", open, len(tap.streams))
	}
}

func TestAnIgnoredStreamHearsNoMore(t *testing.T) {
	tap := newTap(DefaultConfig())
	l := tap.link(1).open()
	l.send(up, 0, 0, "junk")
	l.send(down, 5, 4, "out of order")
	if tap.budget.Used() != 0 || !tap.streams[0].closed {
		t.Error("it still costs something")
	}
	l.close(4, 17)
	tap.expect(t, ">junk")
	if open := tap.Stats().Open; open != 0 {
		t.Errorf("%d connections after its close", open)
	}
}

func TestStarvingAStreamIsReported(t *testing.T) {
	tap := newTap(Config{MaxConnections: 10, MaxBuffered: 4 * (heldOverhead + 4)})
	l := tap.link(1).open()
	l.send(up, 0, 0, "ask")
	l.send(down, 1, 3, "held")
	l.send(down, 5, 3, "spilt")
	tap.expect(t, ">ask <[gap 1] <heldspilt <[over_limit]")
	tap.finish(t)
}

func TestAPanicCostsOneConnection(t *testing.T) {
	tap := newTap(DefaultConfig())
	var log bytes.Buffer
	tap.log = zerolog.New(&log)
	bad, good := tap.link(1).open(), tap.link(2).open()
	bad.send(up, 4, 0, "queued")
	bad.send(up, 0, 0, "boom")
	bad.send(up, 10, 0, "more")
	good.send(up, 0, 0, "ask")
	tap.finish(t)
	tap.expect(t, "<[undecodable] >ask")
	if tap.Stats().Panics != 1 || !strings.Contains(log.String(), "recorder") || strings.Contains(log.String(), "boom") {
		t.Errorf("%d panics, logged as %s", tap.Stats().Panics, &log)
	}
}

func TestHistoryForgetsWithoutFalseAlarms(t *testing.T) {
	h, data := new(history), bytes.Repeat([]byte("0123456789a"), historyBytes/4)
	var last int64
	const size = 100_003
	for pos := 0; pos+size < len(data); pos += size {
		last = h.add(last, int64(pos), data[pos:pos+size])
		h.add(0, 0, []byte("another connection"))
		if h.contradicts(last, 0, data[:pos+size]) || !h.contradicts(last, int64(pos+size-1), []byte("X")) {
			t.Fatalf("wrong at %d", pos)
		}
	}
}

// sink is a stream that only counts.
type sink struct{ bytes int }

func (s *sink) Data(_ Side, data []byte, _ time.Time) { s.bytes += len(data) }
func (*sink) Gap(Side, int, time.Time)                {}
func (*sink) Fault(Fault, time.Time)                  {}
func (*sink) End(Side, time.Time)                     {}
func (*sink) Close(time.Time)                         {}
func (*sink) Interest() Interest                      { return Wanted }

func TestBytesInOrderAllocateNothing(t *testing.T) {
	var got sink
	a := NewAssembler(DefaultConfig(), NewBudget(1<<20), func(Conn) Stream { return &got }, zerolog.Nop())
	batch := make([]Packet, 1)
	c := traffic.NewNetwork(epoch(), func(p traffic.Packet) {
		batch[0] = Packet{Time: p.Time, Data: p.Data, Link: LinkEthernet}
		a.Packets(batch)
	}).Dial(client(1), server())
	reply := make([]byte, 10_000)
	if n := testing.AllocsPerRun(99, func() { c.ServerSends(reply) }); n != 0 || got.bytes != 100*len(reply) {
		t.Errorf("%v allocations a reply, and %d bytes", n, got.bytes)
	}
}

// FuzzAssembler reads four bytes as one segment, so that most inputs reach the connection's state.
func FuzzAssembler(f *testing.F) {
	f.Add([]byte("\x02\xff\x00\x00\x92\xff\x00\x00\x10\x00\x00\x03\x90\x02\x03\x42\x11\x03\x04\x80\x91\x04\x04\x00"))
	f.Fuzz(func(t *testing.T, script []byte) {
		tap := newTap(Config{MaxConnections: 3, MaxBuffered: 8000})
		for ; len(script) >= 4; script = script[4:] {
			flags, size := script[0], script[3]
			data := []string{"", "a", "bc", "junk", "boom", "defghijk", keepAlive, "lmn"}[size&7]
			p := tap.link(int(flags>>5&3)).segment(Side(flags>>7), traffic.Flags(flags&0x1f), int(int8(script[1])), int(int8(script[2])), data)
			p.Data = p.Data[:len(p.Data)-int(size>>3&1)]
			tap.feed(p)
			tap.wait([]time.Duration{0, 0, briefly, patience}[size>>6])
		}
		tap.finish(t)
		if calls := strings.Join(tap.lines, " "); strings.Contains(calls, "AFTER CLOSE") || strings.Contains(calls, "[gap 0]") {
			t.Error(calls)
		}
	})
}
