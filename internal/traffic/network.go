package traffic

import (
	"bytes"
	"net/netip"
	"slices"
	"time"
)

// Network scripts TCP conversations on one clock, and gives the same packets on every run.
type Network struct {
	// MSS is the most payload that a segment carries.
	MSS int
	// Step is the time that each packet takes.
	Step time.Duration

	now   time.Time
	emit  func(Packet)
	frame []byte
	isn   uint32
}

// NewNetwork returns a network that hands each packet to emit, whose Data is valid only during the call.
func NewNetwork(start time.Time, emit func(Packet)) *Network {
	return &Network{MSS: 1448, Step: 10 * time.Microsecond, now: start, emit: emit}
}

// Record runs a script on a new network and returns its packets.
func Record(start time.Time, script func(*Network)) []Packet {
	var packets []Packet
	script(NewNetwork(start, func(p Packet) { packets = append(packets, Packet{p.Time, bytes.Clone(p.Data)}) }))
	return packets
}

// Now returns the time of the next packet.
func (n *Network) Now() time.Time { return n.now }

// Advance lets time pass without traffic.
func (n *Network) Advance(d time.Duration) { n.now = n.now.Add(d) }

// Conn is one scripted connection.
type Conn struct {
	network        *Network
	client, server endpoint
}

type endpoint struct {
	addr netip.AddrPort
	seq  uint32
}

// Dial opens a connection between two addresses of one family, with a handshake.
func (n *Network) Dial(client, server netip.AddrPort) *Conn {
	c := n.Syn(client, server)
	c.send(&c.server, &c.client, SYN|ACK, nil)
	c.send(&c.client, &c.server, ACK, nil)
	return c
}

// Syn sends only the first packet of a handshake.
func (n *Network) Syn(client, server netip.AddrPort) *Conn {
	c := &Conn{n, endpoint{client, n.nextISN()}, endpoint{server, n.nextISN()}}
	c.send(&c.client, &c.server, SYN, nil)
	return c
}

// nextISN steps a linear congruential generator, which scatters connections over the sequence space.
func (n *Network) nextISN() uint32 {
	n.isn = n.isn*1664525 + 1013904223
	return n.isn
}

// ClientSends sends data to the server.
func (c *Conn) ClientSends(data []byte) { c.transfer(&c.client, &c.server, data) }

// ServerSends sends data to the client.
func (c *Conn) ServerSends(data []byte) { c.transfer(&c.server, &c.client, data) }

// Close ends the connection from both sides, the client first.
func (c *Conn) Close() {
	c.send(&c.client, &c.server, FIN|ACK, nil)
	c.send(&c.server, &c.client, FIN|ACK, nil)
	c.send(&c.client, &c.server, ACK, nil)
}

// Reset aborts the connection from the client's side.
func (c *Conn) Reset() { c.send(&c.client, &c.server, RST|ACK, nil) }

// transfer cuts data into segments, of which the receiver acknowledges every second one and the last.
func (c *Conn) transfer(from, to *endpoint, data []byte) {
	for pair := range slices.Chunk(data, 2*c.network.MSS) {
		for payload := range slices.Chunk(pair, c.network.MSS) {
			c.send(from, to, PSH|ACK, payload)
		}
		c.send(to, from, ACK, nil)
	}
}

func (c *Conn) send(from, to *endpoint, flags Flags, payload []byte) {
	n := c.network
	s := Segment{From: from.addr, To: to.addr, Seq: from.seq, Flags: flags, Payload: payload}
	if flags&ACK != 0 {
		s.Ack = to.seq
	}
	from.seq += uint32(len(payload))
	if flags&(SYN|FIN) != 0 {
		from.seq++
	}
	n.frame = s.appendFrame(n.frame[:0])
	n.emit(Packet{n.now, n.frame})
	n.Advance(n.Step)
}
