package capture

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"

	"mcptap/internal/traffic"
)

func join(parts ...[]byte) []byte { return slices.Concat(parts...) }
func u16(n int) []byte            { return binary.BigEndian.AppendUint16(nil, uint16(n)) }
func zeros(n int) []byte          { return make([]byte, n) }

func ethernet(etherType int, payload ...[]byte) []byte {
	return join(zeros(12), u16(etherType), join(payload...))
}

// ipv4 returns a packet from client(1) to server(), where fragment is the field of flags and offset.
func ipv4(protocol byte, fragment int, payload ...[]byte) []byte {
	body := join(payload...)
	return join([]byte{0x45, 0}, u16(20+len(body)), u16(7), u16(fragment), []byte{64, protocol, 0, 0},
		client(1).Addr().AsSlice(), server().Addr().AsSlice(), body)
}

func ipv6(next byte, payload ...[]byte) []byte {
	body := join(payload...)
	return join([]byte{0x60, 0, 0, 0}, u16(len(body)), []byte{next, 64}, netip.IPv6Loopback().AsSlice(), netip.IPv6Loopback().AsSlice(), body)
}

func udp(port int, payload ...[]byte) []byte {
	body := join(payload...)
	return join(u16(50000), u16(port), u16(8+len(body)), zeros(2), body)
}

func vxlan(id byte, frame []byte) []byte { return join([]byte{8, 0, 0, 0, 0, 0, id, 0}, frame) }

func tunnel(protocol byte, payload ...[]byte) []byte {
	return ethernet(0x0800, ipv4(protocol, 0, payload...))
}

const greeting = "hello, is there anybody in there?"

// plain returns a frame that carries the greeting, its IP packet and its TCP segment.
func plain() (frame, ip, tcp []byte) {
	frame = traffic.Segment{From: client(1), To: server(), Flags: traffic.ACK, Payload: []byte(greeting)}.Packet().Data
	return frame, frame[14:], frame[34:]
}

// wrappings returns the greeting as each kind of link, tag and tunnel delivers it.
func wrappings() map[string]Packet {
	frame, ip, tcp := plain()
	on := func(frame []byte) Packet { return Packet{Link: LinkEthernet, Data: frame} }
	return map[string]Packet{
		"padding":         on(join(frame, zeros(6))),
		"offload":         on(ethernet(0x0800, ip[:2], u16(0), ip[4:])),
		"IPv4 options":    on(ethernet(0x0800, []byte{0x46, 0}, u16(len(ip)+4), ip[4:20], []byte{1, 1, 1, 1}, tcp)),
		"QinQ":            on(ethernet(0x88a8, u16(5), u16(0x8100), u16(6), u16(0x0800), ip)),
		"MPLS":            on(ethernet(0x8847, []byte{0, 1, 0, 64, 0, 2, 1, 64}, ip)),
		"pseudowire":      on(ethernet(0x8847, []byte{0, 2, 1, 64}, zeros(4), frame)),
		"IPv6 extensions": on(ethernet(0x86dd, ipv6(0, []byte{60, 0}, zeros(6), []byte{51, 1}, zeros(14), []byte{6, 4}, zeros(22), tcp))),
		"IPv6 offload":    on(ethernet(0x86dd, ipv6(6), tcp)),
		"IP in IP":        on(tunnel(4, ip)),
		"IPv6 in IP":      on(tunnel(41, ipv6(6, tcp))),
		"VXLAN":           on(tunnel(17, udp(4789, vxlan(1, frame)))),
		"Linux VXLAN":     on(ethernet(0x86dd, ipv6(17, udp(8472, vxlan(1, frame))))),
		"GENEVE options":  on(tunnel(17, udp(6081, []byte{2, 0}, u16(0x6558), zeros(4+8), frame))),
		"GENEVE of IP":    on(tunnel(17, udp(6081, zeros(2), u16(0x0800), zeros(4), ip))),
		"GRE":             on(tunnel(47, []byte{0xb0, 0}, u16(0x0800), zeros(12), ip)),
		"GRE of Ethernet": on(tunnel(47, []byte{0x20, 0}, u16(0x6558), zeros(4), frame)),
		"ERSPAN I":        on(tunnel(47, zeros(2), u16(0x88be), frame)),
		"ERSPAN II":       on(tunnel(47, []byte{0x10, 0}, u16(0x88be), zeros(4), []byte{0x10}, zeros(7), frame)),
		"ERSPAN III":      on(tunnel(47, []byte{0x10, 0}, u16(0x22eb), zeros(4), []byte{0x20}, zeros(11), frame)),
		"ERSPAN III more": on(tunnel(47, zeros(2), u16(0x22eb), []byte{0x20}, zeros(9), []byte{2 << 2, 1}, zeros(8), ip)),
		"BSD loopback":    {Link: 0, Data: join([]byte{30, 0, 0, 0}, ipv6(6, tcp))},
		"raw":             {Link: LinkRaw, Data: ip},
		"cooked":          {Link: 113, Data: join(zeros(14), u16(0x0800), ip)},
		"cooked v2":       {Link: 276, Data: join(u16(0x0800), zeros(18), ip)},
		"VXLAN socket":    {Link: LinkVXLAN, Data: vxlan(1, frame)},
	}
}

func TestDecodeFindsTheSegment(t *testing.T) {
	d := decoder{fragments: newFragments()}
	for name, p := range wrappings() {
		if d.decode(&p) != layerPayload || string(d.payload) != greeting || d.missing != 0 || d.to.addrPort().Port() != server().Port() {
			t.Errorf("%s: %+v", name, d.segment)
		}
		for n := range len(p.Data) {
			cut := Packet{Link: p.Link, Data: p.Data[:n], Missing: len(p.Data) - n}
			if d.decode(&cut) == layerPayload && d.size() != len(greeting) {
				t.Errorf("%s cut at %d: a segment of %d bytes", name, n, d.size())
			}
		}
	}
}

func TestFragments(t *testing.T) {
	frame, _, tcp := plain()
	const more = 0x2000
	outer, forged := udp(4789, vxlan(1, frame)), bytes.ToUpper(tcp[24:48])
	fragment6 := func(field int, data []byte) []byte { return ipv6(44, []byte{6, 0}, u16(field), zeros(4), data) }
	for name, test := range map[string]struct {
		packets [][]byte
		want    string
	}{
		"reversed and doubled": {[][]byte{ipv4(6, 3, tcp[24:]), ipv4(6, 3, tcp[24:]), ipv4(6, more, tcp[:32])}, ">" + greeting},
		"IPv6":                 {[][]byte{fragment6(1, tcp[:24]), fragment6(24, tcp[24:])}, ">" + greeting},
		"of a tunnel":          {[][]byte{ipv4(17, more, outer[:40]), ipv4(17, 5, outer[40:])}, ">" + greeting},
		"one missing":          {[][]byte{ipv4(6, more, tcp[:24]), ipv4(6, 4, tcp[32:])}, ""},
		"that disagree":        {[][]byte{ipv4(6, 3, tcp[24:]), ipv4(6, more|3, forged), ipv4(6, more, tcp[:24])}, ">" + greeting + " >[ambiguous]"},
	} {
		t.Run(name, func(t *testing.T) {
			tap := newTap(DefaultConfig())
			for _, data := range test.packets {
				tap.Packets([]Packet{{Time: epoch(), Data: data, Link: LinkRaw}})
			}
			tap.finish(t)
			tap.expect(t, test.want)
		})
	}
}

func TestNetworksThatShareAddresses(t *testing.T) {
	in := func(id byte) func([]byte) []byte {
		return func(frame []byte) []byte { return tunnel(17, udp(4789, vxlan(id, frame))) }
	}
	t.Run("are kept apart", func(t *testing.T) {
		tap := newTap(DefaultConfig())
		a, b := tap.link(1), tap.link(1)
		a.wrap, b.wrap, b.isn = in(1), in(2), [2]uint32{a.isn[0] + 3, a.isn[1] + 3}
		a.open()
		b.open().send(up, 0, 0, "two")
		a.send(up, 0, 0, "one")
		a.send(up, 3, 0, "more")
		tap.expect(t, ">two >onemore")
	})
	t.Run("may carry one connection twice, or one direction each", func(t *testing.T) {
		tap := newTap(DefaultConfig())
		a, b := tap.link(1), tap.link(1)
		a.wrap, b.wrap = in(1), in(2)
		a.open()
		b.open()
		a.send(up, 0, 0, "ask")
		b.send(up, 0, 0, "ask")
		b.send(down, 0, 3, "answer")
		if tap.expect(t, ">ask <answer"); len(tap.streams) != 1 {
			t.Errorf("%d streams", len(tap.streams))
		}
	})
}

func FuzzDecode(f *testing.F) {
	_, _, tcp := plain()
	f.Add(uint32(LinkRaw), ipv4(6, 0x2000, tcp[:24]), ipv4(6, 3, tcp[24:]))
	for _, p := range wrappings() {
		f.Add(uint32(p.Link), p.Data, []byte{})
	}
	f.Fuzz(func(t *testing.T, link uint32, first, second []byte) {
		d := decoder{fragments: newFragments()}
		for _, data := range [][]byte{first, second} {
			if d.decode(&Packet{Link: Link(link), Data: data}) == layerPayload && (d.missing < 0 || len(d.payload) > len(first)+len(second)) {
				t.Errorf("%+v", d.segment)
			}
		}
	})
}
