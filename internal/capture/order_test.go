package capture

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"mcptap/internal/traffic"
)

const (
	briefly  = time.Duration(reorderHold) + time.Millisecond
	patience = time.Duration(resendHold) + time.Millisecond
	finAck   = traffic.FIN | traffic.ACK
)

// conversation returns a connection's packets and the lines that they must give.
func conversation(rng *rand.Rand) ([]traffic.Packet, string) {
	var want []string
	packets := traffic.Record(epoch(), func(n *traffic.Network) {
		n.MSS = 1 + rng.IntN(60)
		c := n.Dial(client(1), server())
		for turn := range 2 + rng.IntN(6) {
			text := make([]byte, 1+rng.IntN(200))
			for i := range text {
				text[i] = byte('A' + rng.IntN(26))
			}
			[]func([]byte){c.ClientSends, c.ServerSends}[turn%2](text)
			want = append(want, "><"[turn%2:][:1]+string(text))
			n.Advance(time.Duration(rng.IntN(2)*rng.IntN(20)) * time.Second)
		}
		c.Close()
	})
	return packets, strings.Join(want, " ")
}

func (t *tap) dropEnds() {
	t.lines = slices.DeleteFunc(t.lines, func(line string) bool { return line[1:] == "[end]" })
}

func TestStreamsAreTheSameHoweverPacketsArrive(t *testing.T) {
	for seed := range uint64(1000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		packets, want := conversation(rng)
		handshake := seed%2 == 0
		if !handshake {
			packets = packets[3:]
		}
		packets = traffic.Recut(rng, packets, 1+rng.IntN(40))
		packets = traffic.Reorder(rng, traffic.Duplicate(rng, packets, 0.3), 1+rng.IntN(300))
		tap := newTap(DefaultConfig())
		tap.feed(packets...)
		tap.finish(t)
		tap.dropEnds()
		tap.expect(t, want)
		if t.Failed() || len(tap.streams) != 1 || tap.streams[0].Handshake != handshake || tap.streams[0].Addr[1] != server() {
			t.Fatalf("seed %d: %d streams, the first %+v", seed, len(tap.streams), tap.streams[0].Conn)
		}
	}
}

func TestEveryLostByteIsInAGap(t *testing.T) {
	for seed := range uint64(1000) {
		rng := rand.New(rand.NewPCG(seed, 1))
		packets, sent := conversation(rng)
		body := traffic.Reorder(rng, traffic.Drop(rng, packets[3:len(packets)-3], 0.1), 8)
		tap := newTap(DefaultConfig())
		tap.feed(slices.Concat(packets[:3], body, packets[len(packets)-3:])...)
		tap.finish(t)
		tap.dropEnds()
		want, got := bySide(strings.Fields(sent)), bySide(tap.lines)
		for side := range want {
			matches := len(got[side]) == len(want[side])
			for i := 0; matches && i < len(got[side]); i++ {
				matches = got[side][i] == '?' || got[side][i] == want[side][i]
			}
			if !matches {
				t.Fatalf("seed %d, side %d:\nsent %s\n got %s", seed, side, want[side], got[side])
			}
		}
	}
}

// bySide joins each side's lines, with a question mark for each byte of a gap.
func bySide(lines []string) (sides [2]string) {
	for _, line := range lines {
		text, n := line[1:], 0
		if _, err := fmt.Sscanf(text, "[gap %d]", &n); err == nil && n > 0 {
			text = strings.Repeat("?", n)
		}
		sides[strings.Index("><", line[:1])] += text
	}
	return sides
}

func TestOrder(t *testing.T) {
	for name, script := range map[string]func(*testing.T, *tap, *link){
		"in order is delivered at once": func(t *testing.T, tap *tap, l *link) {
			l.open().send(up, 0, 0, "ask")
			tap.expect(t, ">ask")
			l.send(down, 0, 3, "answer")
			l.close(3, 6)
			tap.expect(t, "<answer >[end] <[end]")
			if !tap.streams[0].closed {
				t.Error("still open")
			}
		},
		"the client comes first whatever its port": func(t *testing.T, tap *tap, l *link) {
			l.ends[up], l.ends[down] = l.ends[down], l.ends[up]
			l.open().send(up, 0, 0, "ask")
			tap.expect(t, ">ask")
			if got := tap.streams[0].Addr; got != l.ends {
				t.Errorf("addresses %v", got)
			}
		},
		"data in a SYN": func(t *testing.T, tap *tap, l *link) {
			tap.feed(l.segment(up, traffic.SYN, -1, 0, "ask"))
			l.control(down, traffic.SYN|traffic.ACK, -1, 3)
			l.send(down, 0, 3, "answer")
			tap.expect(t, ">ask <answer")
		},
		"an acknowledged hole is given up soon": func(t *testing.T, tap *tap, l *link) {
			l.open().send(down, 0, 0, "ab")
			l.send(down, 4, 0, "ef")
			l.send(down, 8, 0, "ij")
			l.send(up, 0, 10, "")
			tap.expect(t, "<ab")
			tap.wait(briefly)
			tap.expect(t, "<[gap 2] <ef <[gap 2] <ij")
		},
		"an unacknowledged hole waits for its repeat": func(t *testing.T, tap *tap, l *link) {
			l.open().send(down, 2, 0, "cd")
			tap.wait(3 * time.Second)
			l.send(down, 0, 0, "ab")
			tap.expect(t, "<abcd")
		},
		"a lost tail": func(t *testing.T, tap *tap, l *link) {
			l.open().send(down, 0, 0, "ab")
			l.close(0, 5)
			tap.wait(briefly)
			tap.expect(t, "<ab <[gap 3] >[end] <[end]")
		},
		"a lost FIN is no gap": func(t *testing.T, tap *tap, l *link) {
			l.open().send(up, 0, 0, "ask")
			l.control(down, finAck, 0, 4)
			l.send(up, 4, 1, "")
			tap.wait(briefly)
			tap.expect(t, ">ask <[end]")
			if !tap.streams[0].closed {
				t.Error("still open")
			}
		},
		"a lost request does not hold its reply for long": func(t *testing.T, tap *tap, l *link) {
			l.open().send(down, 0, 3, "answer")
			l.send(up, 3, 6, "")
			tap.expect(t, "")
			tap.wait(briefly)
			tap.expect(t, ">[gap 3] <answer")
		},
		"one direction is mirrored later than the other": func(t *testing.T, tap *tap, l *link) {
			l.open().send(up, 0, 0, "ask")
			l.send(up, 3, 6, "again")
			tap.wait(2 * time.Second)
			l.send(down, 0, 3, "answer")
			tap.expect(t, ">ask <answer >again")
		},
		"a repeated request that acknowledges its reply": func(t *testing.T, tap *tap, l *link) {
			l.open().send(down, 0, 3, "answer")
			l.send(up, 0, 6, "ask")
			tap.expect(t, ">ask <answer")
		},
		"one side only": func(t *testing.T, tap *tap, l *link) {
			l.control(down, traffic.SYN|traffic.ACK, -1, 0)
			l.send(down, 0, 3, "one")
			tap.wait(briefly)
			l.send(down, 3, 9, "two")
			tap.expect(t, "<onetwo")
			l.control(down, finAck, 9, 10)
			tap.wait(patience)
			tap.expect(t, "<[gap 3] <[end]")
		},
		"waiting for a handshake keeps the order of connections": func(t *testing.T, tap *tap, l *link) {
			other := tap.link(2).open()
			l.send(up, 0, 0, "first")
			other.send(up, 0, 0, "second")
			l.send(down, 0, 5, "third")
			tap.wait(briefly)
			tap.expect(t, ">first >second <third")
		},
		"the end of input delivers in order of arrival": func(t *testing.T, tap *tap, l *link) {
			other := tap.link(2).open()
			l.open().send(down, 1, 0, "first")
			other.send(down, 1, 0, "second")
			l.send(down, 6, 0, "third")
			tap.Close()
			tap.expect(t, "<[gap 1] <first <[gap 1] <second <third")
		},
		"a snap length makes gaps": func(t *testing.T, tap *tap, l *link) {
			l.open()
			for _, seq := range []int{0, 0, 6} {
				p := l.segment(down, traffic.ACK, seq, 0, "abcdef")
				p.Data = p.Data[:len(p.Data)-4]
				tap.feed(p)
			}
			tap.expect(t, "<ab <[gap 4] <ab <[gap 4]")
		},
		"keep-alive probes": func(t *testing.T, tap *tap, l *link) {
			l.send(up, -1, 0, "\x00")
			l.send(up, 0, 0, "ask")
			l.send(down, 0, 3, "")
			tap.wait(time.Hour)
			l.send(up, 2, 0, "")
			l.send(up, 2, 0, "\x00")
			l.send(up, 2, 0, "?")
			tap.expect(t, ">ask")
		},
		"a repeat that disagrees with delivered bytes": func(t *testing.T, tap *tap, l *link) {
			l.open().send(down, 0, 0, "abc")
			tap.link(2).open().send(up, 0, 0, "other")
			l.send(down, 3, 0, "def")
			l.send(down, 1, 0, "bcde")
			tap.expect(t, "<abc >other <def")
			l.send(down, 2, 0, "Xdefg")
			tap.expect(t, "<[ambiguous] <g")
		},
		"a repeat that disagrees with queued bytes": func(t *testing.T, tap *tap, l *link) {
			l.open().send(down, 2, 0, "cd")
			l.send(down, 0, 0, "abcXe")
			tap.expect(t, "<abcd <[ambiguous] <e")
		},
		"duplicates after the close are not replayed": func(t *testing.T, tap *tap, l *link) {
			for range 2 {
				l.open().send(up, 0, 0, "ask")
				l.close(3, 0)
			}
			tap.wait(30 * time.Second)
			l.send(up, 0, 0, "ask")
			tap.Close()
			tap.expect(t, ">ask >[end] <[end]")
		},
		"other bytes under a closed connection's numbers are read": func(t *testing.T, tap *tap, l *link) {
			for _, text := range []string{"one", "two"} {
				l.open().send(up, 0, 0, text)
				l.close(3, 0)
				tap.wait(briefly)
				tap.expect(t, ">"+text+" >[end] <[end]")
			}
		},
		"a capture played again is read again": func(t *testing.T, tap *tap, l *link) {
			for range 2 {
				l.open().send(up, 0, 0, "ask")
				l.close(3, 0)
				tap.expect(t, ">ask >[end] <[end]")
				tap.wait(2 * replayAfter)
			}
		},
		"a port is reused without a close or a handshake": func(t *testing.T, tap *tap, l *link) {
			l.open().send(up, 0, 0, "one")
			l.isn = [2]uint32{l.isn[0] + 1000, l.isn[1] + 1000}
			l.open().send(up, 0, 0, "two")
			l.isn = [2]uint32{5 << 24, 9 << 24}
			l.send(up, 0, 0, "three")
			tap.wait(briefly)
			tap.expect(t, ">one >two >three")
		},
		"forged control segments do not blind": func(t *testing.T, tap *tap, l *link) {
			l.open().send(up, 0, 0, "ask")
			for _, seq := range []int{0, 1000, 1 << 20, 1 << 30, -1000} {
				for _, flags := range []traffic.Flags{traffic.RST, finAck, traffic.SYN, traffic.SYN | traffic.ACK} {
					l.control(down, flags, seq, 3)
				}
			}
			tap.wait(time.Second)
			l.send(down, 0, 3, "answer")
			tap.expect(t, ">ask <answer")
			tap.wait(time.Minute)
			tap.lines, tap.lastData = nil, nil // The forged handshakes made connections of their own.
			l.send(down, 6, 3, "more")
			tap.expect(t, "<more")
			if tap.streams[0].closed || tap.streams[0].lastSide != down {
				t.Error("the stream was given up")
			}
		},
		"a forged SYN-ACK comes first": func(t *testing.T, tap *tap, l *link) {
			l.control(up, traffic.SYN, -1, 0)
			l.control(down, traffic.SYN|traffic.ACK, 5000, 0)
			l.control(down, traffic.SYN|traffic.ACK, -1, 0)
			l.send(up, 0, 0, "ask")
			l.send(down, 0, 3, "answer")
			tap.expect(t, ">ask <answer")
		},
		"forged bytes far ahead do not blind": func(t *testing.T, tap *tap, l *link) {
			l.open().send(up, 0, 0, "ask")
			l.send(down, 1000, 3, "x")
			tap.wait(patience)
			l.send(down, 2000, 3, "y")
			tap.wait(patience)
			l.send(down, 0, 3, "answer")
			tap.expect(t, ">ask <[gap 1000] <x <[gap 999] <y <[gap -1] <answer")
		},
		"a reset closes": func(t *testing.T, tap *tap, l *link) {
			l.open().send(up, 0, 0, "ask")
			l.control(up, traffic.RST, 3, 0)
			tap.wait(patience)
			if !tap.streams[0].closed {
				t.Error("still open")
			}
		},
		"the clock is set back": func(t *testing.T, tap *tap, l *link) {
			l.open().send(down, 0, 3, "answer")
			tap.wait(-time.Hour)
			tap.wait(patience)
			tap.expect(t, ">[gap 3] <answer")
		},
	} {
		t.Run(name, func(t *testing.T) {
			tap := newTap(DefaultConfig())
			script(t, tap, tap.link(1))
			tap.finish(t)
		})
	}
}
