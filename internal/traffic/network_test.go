package traffic

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

func TestGopacketReadsAConversation(t *testing.T) {
	for _, ends := range [][2]string{{"10.0.0.1:40000", "10.0.0.2:80"}, {"[fd00::1]:40000", "[fd00::2]:80"}} {
		reply := bytes.Repeat([]byte("reply "), 1000)
		var file bytes.Buffer
		err := WritePcap(&file, Record(time.Unix(1e9, 0), func(n *Network) {
			c := n.Dial(netip.MustParseAddrPort(ends[0]), netip.MustParseAddrPort(ends[1]))
			c.ClientSends([]byte("request"))
			c.ServerSends(reply)
			c.Close()
		}))
		if err != nil {
			t.Fatal(err)
		}
		reader, err := pcapgo.NewReader(&file)
		if err != nil {
			t.Fatal(err)
		}
		sent, next := map[layers.TCPPort][]byte{}, map[layers.TCPPort]uint32{}
		for p := range gopacket.NewPacketSource(reader, reader.LinkType()).Packets() {
			tcp := p.Layer(layers.LayerTypeTCP).(*layers.TCP)
			if (!tcp.SYN && tcp.Seq != next[tcp.SrcPort]) || (tcp.ACK && tcp.Ack != next[tcp.DstPort]) {
				t.Fatalf("out of sequence: %v", p)
			}
			sent[tcp.SrcPort] = append(sent[tcp.SrcPort], tcp.Payload...)
			next[tcp.SrcPort] = tcp.Seq + uint32(len(tcp.Payload))
			if tcp.SYN || tcp.FIN {
				next[tcp.SrcPort]++
			}
		}
		if string(sent[40000]) != "request" || !bytes.Equal(sent[80], reply) {
			t.Errorf("%v: the client sent %q and the server %d bytes", ends, sent[40000], len(sent[80]))
		}
	}
}
