package source

import (
	"context"
	"net"
	"runtime"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"mcptap/internal/capture"
)

// sendThenStop sends datagrams before the listener runs, so that all it delivers is what it drains.
func sendThenStop(t *testing.T, count, size int) (collector, Stats) {
	t.Helper()
	live, err := Open(Config{VXLANListen: "127.0.0.1:0", Buffer: minBuffer}, zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	sender, err := net.Dial("udp", live.(*listener).conn.LocalAddr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer sender.Close()
	for i := range count {
		if _, err := sender.Write(append(make([]byte, size-1), byte(i))); err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var got collector
	if err := live.Run(ctx, &got); err != nil {
		t.Fatal(err)
	}
	return got, live.Stats()
}

func TestListenerDrainsWhenStopped(t *testing.T) {
	got, stats := sendThenStop(t, 50, 100)
	if len(got.packets) != 50 || stats.Drops != 0 {
		t.Fatalf("%d packets, %+v", len(got.packets), stats)
	}
	for i, p := range got.packets {
		if p.Link != capture.LinkVXLAN || len(p.Data) != 100 || p.Data[99] != byte(i) {
			t.Errorf("packet %d is %+v", i, p)
		}
	}
}

func TestListenerCountsDrops(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux counts a socket's drops")
	}
	if got, stats := sendThenStop(t, 500, 8000); stats.Drops == 0 || len(got.packets)+int(stats.Drops) != 500 {
		t.Errorf("%d packets, %+v", len(got.packets), stats)
	}
}

func TestSettingsThatCannotWork(t *testing.T) {
	for message, change := range map[string]func(*Config){
		"nothing to capture":   func(*Config) {},
		"not both":             func(c *Config) { c.Interface, c.VXLANListen = "lo", "127.0.0.1:0" },
		`"http" is not a port`: func(c *Config) { c.Interface, c.Ports = "lo", []string{"80", "http"} },
		"--interface only":     func(c *Config) { c.VXLANListen, c.Ports = "127.0.0.1:0", []string{"80"} },
		"between 1MiB":         func(c *Config) { c.Interface, c.Buffer = "lo", 16 },
		"missing port":         func(c *Config) { c.VXLANListen = "4789" },
	} {
		cfg := DefaultConfig()
		change(&cfg)
		if _, err := Open(cfg, zerolog.Nop()); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("want %q, got %v", message, err)
		}
	}
}
