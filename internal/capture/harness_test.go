package capture

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"

	"mcptap/internal/traffic"
)

func epoch() time.Time { return time.Unix(1_800_000_000, 0) }

func client(n int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}), 40000)
}

func server() netip.AddrPort { return netip.MustParseAddrPort("192.0.2.1:8080") }

// tap is an assembler whose streams write what they are told as lines: ">" for side 0 and "<" for side 1.
type tap struct {
	*Assembler
	streams []*recorder
	// lines holds the calls to all streams, with a side's consecutive bytes joined.
	lines    []string
	lastData *recorder
	faults   []Fault
}

// recorder ignores a connection that says "junk", panics on "boom", and wants any other.
type recorder struct {
	Conn
	tap      *tap
	interest Interest
	lastSide Side
	closed   bool
	// latest is the time of the last Data or Close.
	latest time.Time
}

func newTap(cfg Config) *tap {
	t := &tap{}
	t.Assembler = NewAssembler(cfg, NewBudget(cfg.MaxBuffered), func(c Conn) Stream {
		t.streams = append(t.streams, &recorder{Conn: c, tap: t, interest: Wanted})
		return t.streams[len(t.streams)-1]
	}, zerolog.Nop())
	return t
}

func (r *recorder) note(from Side, text string) {
	if r.closed {
		text = "AFTER CLOSE " + text
	}
	r.tap.lines, r.tap.lastData = append(r.tap.lines, "><"[from:from+1]+text), nil
}

func (r *recorder) Data(from Side, data []byte, at time.Time) {
	r.latest = at
	switch string(data) {
	case "junk":
		r.interest = Ignored
	case "boom":
		panic("boom")
	}
	if r.tap.lastData != r || r.lastSide != from {
		r.note(from, "")
	}
	r.tap.lines[len(r.tap.lines)-1] += string(data)
	r.tap.lastData, r.lastSide = r, from
}

func (r *recorder) Gap(from Side, n int, _ time.Time) { r.note(from, fmt.Sprintf("[gap %d]", n)) }
func (r *recorder) End(from Side, _ time.Time)        { r.note(from, "[end]") }
func (r *recorder) Interest() Interest                { return r.interest }

func (r *recorder) Fault(f Fault, _ time.Time) {
	r.tap.faults = append(r.tap.faults, f)
	r.note(f.Side, fmt.Sprintf("[%s]", f.Reason))
}

func (r *recorder) Close(at time.Time) {
	r.closed = true
	r.latest = at
}

func (t *tap) feed(packets ...traffic.Packet) {
	for _, p := range packets {
		t.Packets([]Packet{{Time: p.Time, Data: p.Data, Link: LinkEthernet}})
	}
}

func (t *tap) wait(d time.Duration) { t.Idle(t.now.Add(d)) }

// expect checks the lines since it was last called, which want separates with spaces.
func (t *tap) expect(tb testing.TB, want string) {
	tb.Helper()
	if diff := cmp.Diff(want, strings.Join(t.lines, " ")); diff != "" {
		tb.Errorf("calls (-want +got):\n%s", diff)
	}
	t.lines, t.lastData = nil, nil
}

// finish closes the assembler, and checks that nothing is left.
func (t *tap) finish(tb testing.TB) {
	tb.Helper()
	t.Close()
	for _, s := range t.streams {
		if !s.closed {
			tb.Errorf("the stream of %v was not closed", s.Addr)
		}
	}
	if t.budget.Used() != 0 || len(t.table.flows) != 0 || len(t.table.timers) != 0 {
		tb.Errorf("left over: %d bytes, %d flows, %d timers", t.budget.Used(), len(t.table.flows), len(t.table.timers))
	}
}

// link writes the segments of one connection by hand, with offsets counted from each side's first byte.
type link struct {
	tap  *tap
	ends [2]netip.AddrPort
	isn  [2]uint32
	wrap func([]byte) []byte
}

const (
	up   Side = 0
	down Side = 1
)

// link returns a connection whose server's sequence numbers wrap after two bytes.
func (t *tap) link(n int) *link {
	return &link{tap: t, ends: [2]netip.AddrPort{client(n), server()}, isn: [2]uint32{1 << 30, 1<<32 - 3}}
}

func (l *link) segment(from Side, flags traffic.Flags, seq, ack int, data string) traffic.Packet {
	at := l.tap.now
	if at.IsZero() {
		at = epoch()
	}
	p := traffic.Segment{
		Time: at.Add(time.Microsecond), From: l.ends[from], To: l.ends[from.Peer()], Flags: flags, Payload: []byte(data),
		Seq: l.isn[from] + 1 + uint32(seq), Ack: l.isn[from.Peer()] + 1 + uint32(ack),
	}.Packet()
	if l.wrap != nil {
		p.Data = l.wrap(p.Data)
	}
	return p
}

func (l *link) control(from Side, flags traffic.Flags, seq, ack int) {
	l.tap.feed(l.segment(from, flags, seq, ack, ""))
}

func (l *link) send(from Side, seq, ack int, data string) {
	l.tap.feed(l.segment(from, traffic.ACK, seq, ack, data))
}

func (l *link) open() *link {
	l.control(up, traffic.SYN, -1, 0)
	l.control(down, traffic.SYN|traffic.ACK, -1, 0)
	return l
}

// close ends a connection whose sides sent the given numbers of bytes.
func (l *link) close(sentUp, sentDown int) {
	l.control(up, traffic.FIN|traffic.ACK, sentUp, sentDown)
	l.control(down, traffic.FIN|traffic.ACK, sentDown, sentUp+1)
	l.send(up, sentUp+1, sentDown+1, "")
}
