package decrypt

import (
	"crypto/tls"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"

	"mcptap/internal/capture"
	"mcptap/internal/traffic"
)

// conversation is one recorded connection, and its lines of the key log.
type conversation struct {
	writes []write
	keys   string
}

func converse(t *testing.T, version uint16, name, answer string) conversation {
	p := newPeers(t, version)
	p.client.ServerName = name
	p.client.InsecureSkipVerify = true
	writes, _ := p.talk(t, answer)
	return conversation{writes, p.keyLog.String()}
}

// delivery is plain text that reached the next stage, on the connection from a port.
type delivery struct {
	Port uint16
	From capture.Side
	Size int
}

// witness follows a key log, and notes the order in which plain text arrives.
type witness struct {
	*tap
	t          *testing.T
	path       string
	deliveries []delivery
	// panicsAt is the port of a connection whose next stage fails.
	panicsAt uint16
}

type witnessStream struct {
	*recorder
	witness *witness
	port    uint16
}

func (s witnessStream) Data(from capture.Side, data []byte, _ time.Time) {
	if s.port == s.witness.panicsAt {
		panic("boom")
	}
	s.witness.deliveries = append(s.witness.deliveries, delivery{s.port, from, len(data)})
}

func newWitness(t *testing.T, memory int) *witness {
	keys, path := follow(t)
	w := &witness{tap: &tap{budget: capture.NewBudget(memory)}, t: t, path: path}
	open := func(c capture.Conn) capture.Stream {
		w.conns = append(w.conns, c)
		return witnessStream{&recorder{w.tap, capture.Wanted}, w, c.Addr[client].Port()}
	}
	w.Assembler = capture.NewAssembler(capture.DefaultConfig(), w.budget, Wrap(keys, w.budget, open), zerolog.Nop())
	return w
}

func (w *witness) log(conversations ...conversation) {
	for _, c := range conversations {
		writeFile(w.t, w.path, os.O_APPEND, c.keys)
	}
}

// expectPorts checks which connections have delivered, in their order.
func (w *witness) expectPorts(want ...uint16) {
	w.t.Helper()
	var got []uint16
	for _, d := range w.deliveries {
		got = append(got, d.Port)
	}
	if !slices.Equal(want, slices.Compact(got)) {
		w.t.Errorf("want ports %v, got %v", want, w.deliveries)
	}
}

func epoch() time.Time { return time.Unix(1_800_000_000, 0) }

// play gives conversation i the client port i+1 and a replica of its own, and lets pick choose which unfinished one writes next.
func play(pick func(n int) int, conversations ...conversation) []traffic.Packet {
	type player struct {
		conn   *traffic.Conn
		writes []write
	}
	return traffic.Record(epoch(), func(n *traffic.Network) {
		var players []*player
		for i, c := range conversations {
			from := netip.AddrPortFrom(netip.MustParseAddr("10.0.0.1"), uint16(i+1))
			to := netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 1, byte(i)}), 443)
			players = append(players, &player{n.Dial(from, to), c.writes})
		}
		for len(players) > 0 {
			i := pick(len(players))
			p := players[i]
			send := []func([]byte){p.conn.ClientSends, p.conn.ServerSends}[p.writes[0].from]
			send(p.writes[0].data)
			p.writes = p.writes[1:]
			if len(p.writes) == 0 {
				p.conn.Close()
				players = slices.Delete(players, i, i+1)
			}
		}
	})
}

func inTurn(int) int { return 0 }

func TestOneServersConnectionsKeepTheirOrderWheneverTheirKeysCome(t *testing.T) {
	var all []conversation
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13, tls.VersionTLS12, tls.VersionTLS13} {
		all = append(all, converse(t, version, "mcp.example", "the answer"))
	}
	const seeds = 200
	disordered := 0
	for seed := range uint64(seeds) {
		rng := rand.New(rand.NewPCG(seed, 0))
		packets := play(rng.IntN, all...)
		want := newWitness(t, 1<<24)
		want.log(all...)
		want.feed(packets).finish(t)

		got := newWitness(t, 1<<24)
		now := packets[len(packets)-1].Time
		for _, i := range rng.Perm(len(all)) {
			n := rng.IntN(len(packets) + 1)
			got.feed(packets[:n])
			packets = packets[n:]
			if len(packets) == 0 {
				now = now.Add(time.Second)
				got.Idle(now)
			}
			got.log(all[i])
		}
		got.feed(packets).finish(t)
		if len(want.deliveries) != 2*len(all) || !cmp.Equal(want.deliveries, got.deliveries) {
			disordered++
		}
	}
	if disordered > 0 {
		t.Errorf("%d of %d histories were read out of order", disordered, seeds)
	}
}

func TestAKeyThatIsInTheFileIsNotWaitedFor(t *testing.T) {
	first := converse(t, tls.VersionTLS13, "a.example", "the answer")
	second := converse(t, tls.VersionTLS13, "b.example", "the answer")
	before := len(play(inTurn, first))
	packets := play(inTurn, first, second)
	w := newWitness(t, 1<<24)
	w.log(first)
	w.feed(packets[:before])
	w.log(second)
	w.feed(packets[before:])
	w.expectPorts(1, 2)
}

func TestAKeyThatNeverComes(t *testing.T) {
	keyless := converse(t, tls.VersionTLS13, "mcp.example", "the answer")
	large := converse(t, tls.VersionTLS13, "mcp.example", strings.Repeat("-", 200<<10))
	small := converse(t, tls.VersionTLS13, "mcp.example", "the answer")
	other := converse(t, tls.VersionTLS13, "other.example", "the answer")
	start := func(t *testing.T, memory int) *witness {
		w := newWitness(t, memory)
		w.log(small, large, other)
		w.feed(play(inTurn, keyless, small, large, other))
		return w
	}
	t.Run("holds up only its own server, and not for long", func(t *testing.T) {
		w := start(t, 1<<24)
		w.expectPorts(4)
		w.Idle(epoch().Add(keyWait + time.Second))
		w.expectPorts(4, 2, 3)
		w.expectFault(t, "mcp.example", noKey)
	})
	t.Run("leaves the others in order at the end of input", func(t *testing.T) {
		w := start(t, 1<<24)
		w.expectFault(t, "mcp.example", noKey)
		w.expectPorts(4, 2, 3)
	})
	t.Run("costs no bytes when room runs out, and may still come", func(t *testing.T) {
		w := start(t, 1<<20)
		w.expectPorts(2, 3, 4)
		w.log(keyless)
		w.Idle(epoch().Add(time.Second))
		w.expectPorts(2, 3, 4, 1)
		w.finish(t)
		if len(w.faults) > 0 {
			t.Error(w.faults)
		}
	})
}

func TestAPanicBehindALateKeyCostsOnlyItsOwnConnection(t *testing.T) {
	var all []conversation
	for range 3 {
		all = append(all, converse(t, tls.VersionTLS13, "mcp.example", "the answer"))
	}
	w := newWitness(t, 1<<24)
	w.panicsAt = 2
	w.feed(play(inTurn, all...))
	w.log(all...)
	w.Idle(epoch().Add(time.Second))
	w.expectPorts(1, 3)
	if w.Stats().Panics != 1 || len(w.faults) != 1 || w.budget.Used() != 0 {
		t.Errorf("%d panics, faults %q, %d bytes reserved", w.Stats().Panics, w.faults, w.budget.Used())
	}
}

func TestTheWaitForAKeyStartsAgainWhenTheClockIsSetBack(t *testing.T) {
	keyless := converse(t, tls.VersionTLS13, "mcp.example", "the answer")
	late := converse(t, tls.VersionTLS13, "mcp.example", "the answer")
	w := newWitness(t, 1<<24)
	w.feed(play(inTurn, keyless, late))
	now := epoch().Add(-time.Hour)
	w.Idle(now)
	w.Idle(now.Add(time.Second))
	w.log(late)
	w.Idle(now.Add(keyWait + 2*time.Second))
	w.expectPorts(2)
	w.expectFault(t, "mcp.example", noKey)
}
