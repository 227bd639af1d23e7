//go:build linux

package mirror_test

import (
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"mcptap/internal/capture"
	"mcptap/internal/capture/source"
	"mcptap/internal/must"
)

const serverAddress = "10.1.0.1:8080"

// pair returns a server and a client that a cable joins.
func pair(t *testing.T) (server, client *host) {
	server, client = newHost(t), newHost(t)
	cable(server, client)
	server.serve(":8080")
	return server, client
}

func TestLoopbackIsDrainedOnSIGTERM(t *testing.T) {
	server, _ := pair(t)
	tap := server.tap("--interface", "lo")
	want := slices.Concat(server.list("127.0.0.1:8080"), server.list("[::1]:8080"))
	expect(t, tap.stop(), want)
}

func TestAnyInterface(t *testing.T) {
	server, client := pair(t)
	tap := server.tap("--interface", "any")
	want := slices.Concat(client.list(serverAddress), server.list("127.0.0.1:8080"))
	tap.await(tap.stdout, `"toolslist"`, len(want))
	expect(t, tap.stop(), want)
}

func TestPortFilter(t *testing.T) {
	server, client := pair(t)
	server.serve(":8081")
	tap := server.tap("--interface", "any", "--ports", "443,8080")
	client.list("10.1.0.1:8081")
	server.list("[::1]:8081")
	want := slices.Concat(client.list(serverAddress), server.list("[::1]:8080"))
	expect(t, tap.stop(), want)
}

func TestKernelVXLAN(t *testing.T) {
	for name, args := range map[string][]string{
		"to a socket":                {"--vxlan-listen", ":4789"},
		"on the wire, with a filter": {"--interface", "up0", "--ports", "8080"},
	} {
		t.Run(name, func(t *testing.T) {
			server, client := pair(t)
			receiver := newHost(t)
			// With the neighbour fixed, the mirror does not wait a second for an ARP request that a new link dropped.
			server.sh(`ip link add up0 mtu 1400 type veth peer name up0 address 02:00:00:00:00:02 mtu 1400 netns %d
				ip addr add 10.2.0.1/24 dev up0; ip link set up0 up; ip neigh add 10.2.0.2 lladdr 02:00:00:00:00:02 dev up0`, receiver.ID)
			receiver.sh("ip addr add 10.2.0.2/24 dev up0; ip link set up0 up")
			server.awaitLink("up0")
			server.sh("ip link add vx0 mtu 1500 type vxlan id 42 remote 10.2.0.2 dstport 4789; ip link set vx0 up")
			server.mirrorTo("vx0")
			tap := receiver.tap(args...)
			want := client.list(serverAddress)
			expect(t, tap.stop(), want)
		})
	}
}

func TestAnInterfaceThatComesBack(t *testing.T) {
	server, client := pair(t)
	tap := server.tap("--interface", "eth0")
	want := client.list(serverAddress)
	for i, outage := range []struct {
		begin string
		end   func()
	}{
		{"ip link set eth0 down", func() { server.sh("ip link set eth0 up") }},
		{"ip link delete eth0", func() { cable(server, client) }},
	} {
		server.sh("%s", outage.begin)
		tap.await(tap.stderr, "is down", i+1)
		outage.end()
		tap.await(tap.stderr, "is up again", i+1)
		want = append(want, client.list(serverAddress)...)
	}
	expect(t, tap.stop(), want)
}

func TestRefusalsGiveTheFix(t *testing.T) {
	run := []string{os.Getenv(binaryVariable), "run", "--state", t.TempDir(), "--interface"}
	for fix, command := range map[string][]string{
		"setcap cap_net_raw+ep " + run[0]: slices.Concat([]string{"setpriv", "--bounding-set=-net_raw"}, run, []string{"lo"}),
		"choose from any, lo":             slices.Concat(run, []string{"eth9"}),
	} {
		if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err == nil || !strings.Contains(string(out), fix) {
			t.Errorf("want %q, got %v: %s", fix, err, out)
		}
	}
}

// counter counts the packets of a source.
type counter map[capture.Link]int

func (c counter) Idle(time.Time) {}

func (c counter) Packets(batch []capture.Packet) {
	for _, p := range batch {
		if p.Link != capture.LinkRaw || p.Data[0]>>4 == 4 { // The kernel's own IPv6 packets do not count.
			c[p.Link]++
		}
	}
}

// capturing returns what a source with the smallest ring holds after send has run.
func (h *host) capturing(device string, send func() error) (counter, source.Stats) {
	h.t.Helper()
	var live source.Live
	h.must(func() (err error) {
		live, err = source.Open(source.Config{Interface: device, Buffer: 1 << 20}, zerolog.Nop())
		return err
	})
	h.must(send)
	ctx, cancel := context.WithCancel(h.t.Context())
	cancel()
	got := counter{}
	h.must(func() error { return live.Run(ctx, got) })
	return got, live.Stats()
}

func datagrams(to string, count int) func() error {
	return func() error {
		conn := must.Get(net.ListenPacket("udp4", ":9"))
		defer conn.Close()
		for range count {
			if _, err := conn.WriteTo(make([]byte, 1000), &net.UDPAddr{IP: net.ParseIP(to), Port: 9}); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestEachLoopbackPacketIsCapturedOnceOrCountedAsDropped(t *testing.T) {
	got, stats := newHost(t).capturing("lo", datagrams("127.0.0.1", 5000))
	if stats.Drops == 0 || got[capture.LinkEthernet]+int(stats.Drops) != 5000 {
		t.Errorf("captured %v with %+v", got, stats)
	}
}

func TestADeviceWithoutEthernet(t *testing.T) {
	h := newHost(t)
	h.must(func() error {
		tun, request := must.Get(os.OpenFile("/dev/net/tun", os.O_RDWR, 0)), must.Get(unix.NewIfreq("tun0"))
		t.Cleanup(func() { tun.Close() })
		request.SetUint16(unix.IFF_TUN)
		return errors.Join(unix.IoctlIfreq(int(tun.Fd()), unix.TUNSETIFF, request), sh("ip addr add 10.3.0.1/24 dev tun0; ip link set tun0 up"))
	})
	if got, _ := h.capturing("tun0", datagrams("10.3.0.2", 3)); !maps.Equal(got, counter{capture.LinkRaw: 3}) {
		t.Errorf("captured %v", got)
	}
}
