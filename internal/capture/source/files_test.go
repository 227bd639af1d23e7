package source

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"github.com/rs/zerolog"

	"mcptap/internal/capture"
	"mcptap/internal/traffic"
)

// collector keeps what a source delivers.
type collector struct {
	packets []capture.Packet
	idle    func(time.Time)
}

func (c *collector) Packets(batch []capture.Packet) {
	for _, p := range batch {
		p.Data = bytes.Clone(p.Data)
		c.packets = append(c.packets, p)
	}
}

func (c *collector) Idle(now time.Time) {
	if c.idle != nil {
		c.idle(now)
	}
}

// seconds checks that each packet is whole, and returns their times.
func (c *collector) seconds(t *testing.T) []int64 {
	t.Helper()
	var seconds []int64
	for _, p := range c.packets {
		if seconds = append(seconds, p.Time.Unix()); !bytes.Equal(p.Data, frame(p.Time.Unix())) {
			t.Errorf("packet %d is garbled", p.Time.Unix())
		}
	}
	return seconds
}

// frame is large enough that a few cross the end of the reader's buffer, and one in seven is larger than it.
func frame(second int64) []byte {
	return bytes.Repeat([]byte{byte(second)}, int(1+second%7*readSize/5))
}

func pcapOf(seconds ...int64) []byte {
	var file bytes.Buffer
	w := traffic.NewPcapWriter(&file)
	for _, s := range seconds {
		w.Write(traffic.Packet{Time: time.Unix(s, 0), Data: frame(s)})
	}
	_ = w.Flush()
	return file.Bytes()
}

func gzipped(data []byte) []byte {
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	_, _ = w.Write(data)
	_ = w.Close()
	return file.Bytes()
}

func save(t testing.TB, files ...[]byte) []string {
	t.Helper()
	var paths []string
	for i, data := range files {
		paths = append(paths, filepath.Join(t.TempDir(), fmt.Sprint("file", i)))
		if err := os.WriteFile(paths[i], data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return paths
}

func TestFilesAreMergedByTime(t *testing.T) {
	var got collector
	var read int64
	files := Files{Paths: save(t, pcapOf(8, 9), pcapOf(2, 4, 6), pcapOf(), gzipped(pcapOf(1, 3, 5, 7))), Progress: func(n int) { read += int64(n) }}
	if err := files.Run(t.Context(), &got); err != nil || read != files.Size() {
		t.Errorf("read %d of %d bytes: %v", read, files.Size(), err)
	}
	if diff := cmp.Diff([]int64{1, 2, 3, 4, 5, 6, 7, 8, 9}, got.seconds(t)); diff != "" {
		t.Error(diff)
	}
}

func TestStandardInputJoinsTheFiles(t *testing.T) {
	var got collector
	files := Files{Paths: append(save(t, pcapOf(2)), "-"), Stdin: iotest.HalfReader(bytes.NewReader(gzipped(pcapOf(1, 3))))}
	if err := files.Run(t.Context(), &got); err != nil || files.Size() != -1 || !slices.Equal(got.seconds(t), []int64{1, 2, 3}) {
		t.Errorf("read %v: %v", got.seconds(t), err)
	}
}

func TestAQuietPipeKeepsTheClockRunning(t *testing.T) {
	pipe, w := io.Pipe()
	defer w.Close()
	go w.Write(pcapOf(7)) //nolint:errcheck // A failure shows as a missing packet.
	ctx, cancel := context.WithCancel(t.Context())
	var now time.Time
	got := collector{idle: func(at time.Time) { now = at; cancel() }}
	err := Files{Paths: []string{"-"}, Stdin: pipe}.Run(ctx, &got)
	if !errors.Is(err, context.Canceled) || len(got.packets) != 1 || !now.After(time.Unix(7, 0)) || now.Year() != 1970 {
		t.Errorf("%d packets, then %v and %v", len(got.packets), now, err)
	}
}

func TestBadFiles(t *testing.T) {
	good := pcapOf(1, 7)
	wifi := slices.Concat(good[:20], []byte{105, 0, 0, 0}, good[24:])
	long := gzipped(pcapOf(1, 6, 13, 20))
	for name, test := range map[string]struct {
		file    []byte
		packets int
		message string
		fails   bool
	}{
		"empty":            {nil, 0, "file1: empty, so not a pcap or pcapng capture", true},
		"text":             {[]byte("{\"jsonrpc\":\"2.0\"}\n"), 0, "file1: not a pcap or pcapng capture", true},
		"short text":       {[]byte("hi"), 0, "not a pcap", true},
		"gzipped text":     {gzipped([]byte("some text")), 0, "not a pcap", true},
		"Wi-Fi":            {wifi, 0, "link type 105 is not supported", true},
		"cut in a packet":  {good[:len(good)-1], 2, "cut off", false},
		"cut in a header":  {good[:len(good)-10], 2, "cut off", false},
		"cut at the start": {good[:20], 1, "cut off", false},
		"cut gzip":         {long[:len(long)-4], 5, "cut off", false},
		"damaged":          {append(pcapOf(7), "a line of text that was appended"...), 2, "file1: the capture is damaged at byte 41", true},
	} {
		var got collector
		var log bytes.Buffer
		err := Files{Paths: save(t, pcapOf(30), test.file), Log: zerolog.New(&log)}.Run(t.Context(), &got)
		if said := fmt.Sprint(err, &log); !strings.Contains(said, test.message) || (err != nil) != test.fails || len(got.seconds(t)) != test.packets {
			t.Errorf("%s: %d packets and %s", name, len(got.packets), said)
		}
	}
	if err := (Files{Paths: []string{"no such file"}}).Run(t.Context(), &collector{}); !errors.Is(err, os.ErrNotExist) {
		t.Error(err)
	}
}

// bigEndianBlock frames fields as a pcapng block.
func bigEndianBlock(kind uint32, fields ...uint32) []byte {
	size := uint32(12 + 4*len(fields))
	block, _ := binary.Append(nil, binary.BigEndian, slices.Concat([]uint32{kind, size}, fields, []uint32{size}))
	return block
}

// twoSections returns a pcapng file of a section that gopacket wrote and a big-endian one, and its packets.
func twoSections(t testing.TB) ([]byte, []capture.Packet) {
	var file bytes.Buffer
	at := time.Unix(1_800_000_000, 123_456_789)
	w, err := pcapgo.NewNgWriter(&file, layers.LinkTypeEthernet)
	if err != nil {
		t.Fatal(err)
	}
	second, err := w.AddInterface(pcapgo.NgInterface{LinkType: layers.LinkTypeRaw, Name: "tun0"})
	err = errors.Join(err,
		w.WriteDecryptionSecretsBlock(pcapgo.DSB_SECRETS_TYPE_TLS, []byte("a key\n")),
		w.WritePacket(gopacket.CaptureInfo{Timestamp: at, CaptureLength: 3, Length: 3}, []byte("one")),
		w.WritePacket(gopacket.CaptureInfo{Timestamp: at, CaptureLength: 3, Length: 10, InterfaceIndex: second}, []byte("two")),
		w.Flush())
	if err != nil {
		t.Fatal(err)
	}
	const word = 'w'<<24 | 'o'<<16 | 'r'<<8 | 'd'
	later := time.Unix(1002, 5e8)
	return slices.Concat(file.Bytes(),
			bigEndianBlock(blockSection, byteOrderMark, 1<<16, 0, 0),
			bigEndianBlock(blockInterface, 113<<16, 0, optionResolution<<16|1, 0x81<<24, optionOffset<<16|8, 0, 1000),
			bigEndianBlock(0xbad, 1, 2, 3),
			bigEndianBlock(blockOldPacket, 9, 0, 5, 4, 4, word),
			bigEndianBlock(blockSimple, 3, word),
		), []capture.Packet{
			{Time: at, Data: []byte("one"), Link: capture.LinkEthernet},
			{Time: at, Data: []byte("two"), Link: capture.LinkRaw, Missing: 7},
			{Time: later, Data: []byte("word"), Link: 113},
			{Time: later, Data: []byte("wor"), Link: 113},
		}
}

func TestPcapng(t *testing.T) {
	file, want := twoSections(t)
	var got collector
	var secrets string
	err := Files{Paths: save(t, file), Secrets: func(lines []byte) { secrets = string(lines) }}.Run(t.Context(), &got)
	if diff := cmp.Diff(want, got.packets); diff != "" || err != nil || secrets != "a key\n" {
		t.Errorf("secrets %q, error %v, packets:\n%s", secrets, err, diff)
	}
}

func TestBigEndianPcapInNanoseconds(t *testing.T) {
	file, _ := binary.Append(nil, binary.BigEndian, []uint32{0xa1b23c4d, 2<<16 | 4, 0, 0, 4, 1<<28 | 101, 5, 6, 4, 9, 0})
	var got collector
	err := Files{Paths: save(t, file)}.Run(t.Context(), &got)
	want := []capture.Packet{{Time: time.Unix(5, 6), Data: make([]byte, 4), Link: capture.LinkRaw, Missing: 5}}
	if diff := cmp.Diff(want, got.packets); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func FuzzReader(f *testing.F) {
	file, _ := twoSections(f)
	f.Add(file)
	f.Add(pcapOf(0, 7))
	f.Fuzz(func(t *testing.T, file []byte) {
		r, err := newReader(bytes.NewReader(file), func([]byte) {}, func() {})
		for err == nil {
			if err = r.next(); err == nil && (r.packet.Missing < 0 || int64(len(r.packet.Data)) > r.offset) {
				t.Fatalf("%+v at %d", r.packet, r.offset)
			}
		}
	})
}

// discard is a stream that wants every byte and does nothing with it.
type discard struct{ capture.Stream }

func (discard) Data(capture.Side, []byte, time.Time) {}
func (discard) End(capture.Side, time.Time)          {}
func (discard) Close(time.Time)                      {}
func (discard) Interest() capture.Interest           { return capture.Wanted }

// BenchmarkRead reads, decodes and reassembles 300 MB from 200 connections at a time.
func BenchmarkRead(b *testing.B) {
	var file bytes.Buffer
	w := traffic.NewPcapWriter(&file)
	network := traffic.NewNetwork(time.Unix(1_800_000_000, 0), w.Write)
	data := make([]byte, 2*network.MSS)
	for port := uint16(10000); file.Len() < 300e6; {
		conns := make([]*traffic.Conn, 200)
		for i := range conns {
			port++
			conns[i] = network.Dial(netip.AddrPortFrom(netip.MustParseAddr("10.0.0.1"), port), netip.MustParseAddrPort("10.0.0.2:80"))
		}
		for range 40 {
			for _, c := range conns {
				c.ServerSends(data)
			}
		}
		for _, c := range conns {
			c.Close()
		}
	}
	if err := w.Flush(); err != nil {
		b.Fatal(err)
	}
	files, cfg := Files{Paths: save(b, file.Bytes())}, capture.DefaultConfig()
	b.SetBytes(files.Size())
	b.ReportAllocs()
	for b.Loop() {
		a := capture.NewAssembler(cfg, capture.NewBudget(cfg.MaxBuffered), func(capture.Conn) capture.Stream { return discard{} }, zerolog.Nop())
		if err := files.Run(b.Context(), a); err != nil {
			b.Fatal(err)
		}
		a.Close()
	}
}
