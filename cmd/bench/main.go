//go:build linux

// Command bench compares the CPU time of mcptap and Suricata on generated captures.
package main

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/internal/traffic"
)

type bench struct {
	mcptap, suricata, releases, workloads, dir string
	megabytes, runs                            int
	gzip, http2, tls, vxlan, live              bool
	// extra holds further arguments for mcptap, in which {} stands for an empty directory.
	extra []string
}

func main() {
	var b bench
	flag.StringVar(&b.mcptap, "mcptap", "./mcptap", "the binary to measure")
	flag.StringVar(&b.suricata, "suricata", "suricata", "the program to compare with, or nothing")
	flag.StringVar(&b.workloads, "workloads", "sessions,mirror,listings,cold", "the captures to generate")
	flag.StringVar(&b.releases, "catalogs", "", "a directory of recorded stdio sessions (*/*.jsonl) whose tools replace the made-up ones")
	flag.StringVar(&b.dir, "keep", "", "a directory to keep the captures in")
	flag.IntVar(&b.megabytes, "mb", 300, "the size of each capture")
	flag.IntVar(&b.runs, "runs", 3, "runs of each program, of which the cheapest counts")
	flag.BoolVar(&b.gzip, "gzip", false, "compress the responses")
	flag.BoolVar(&b.http2, "http2", false, "speak HTTP/2")
	flag.BoolVar(&b.tls, "tls", false, "speak TLS 1.3 and give mcptap the key log; Suricata cannot read it")
	flag.BoolVar(&b.vxlan, "vxlan", false, "wrap each frame in VXLAN, which with -live goes to --vxlan-listen")
	flag.BoolVar(&b.live, "live", false, "find the highest rate with no lost listing on a veth pair; needs root and tcpreplay")
	flag.Parse()
	if b.extra = flag.Args(); b.tls {
		b.suricata = ""
	}
	if err := b.run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run() error {
	if b.live && os.Getenv(inNamespace) == "" {
		return isolate()
	}
	catalogs, err := readCatalogs(b.releases)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "mcptap-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	defer table.Flush()
	row, heading := b.costs, "mcptap CPU\tMB/s\tpeak MB\tSuricata CPU\tpeak MB\tratio"
	if b.live {
		row, heading = b.highestRates, "mcptap Mbit/s\tSuricata Mbit/s"
	}
	fmt.Fprintf(table, "workload\ttools\t%s\t\n", heading)
	for name := range strings.SplitSeq(b.workloads, ",") {
		pcap := filepath.Join(scratch, "capture.pcap")
		if b.dir != "" {
			pcap = filepath.Join(b.dir, name+".pcap")
		}
		counts, err := b.generate(pcap, traffic.Load{Workload: traffic.Workload(name), Bytes: b.megabytes * 1e6, Seed: 1, Catalogs: catalogs, Gzip: b.gzip})
		if err != nil {
			return err
		}
		cells, err := row(pcap, filepath.Join(scratch, "run"), counts)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t\n", name, counts.Tools, cells)
	}
	return nil
}

func (b *bench) generate(path string, load traffic.Load) (traffic.Counts, error) {
	switch load.Workload {
	case traffic.Sessions, traffic.Mirror, traffic.Listings, traffic.Cold:
	default:
		return traffic.Counts{}, fmt.Errorf("no workload is called %q", load.Workload)
	}
	f, err := os.Create(path)
	if err != nil {
		return traffic.Counts{}, err
	}
	w := traffic.NewPcapWriter(f)
	emit := w.Write
	var keyLog bytes.Buffer
	if b.tls {
		load.Carriers = append(load.Carriers, encrypter(&keyLog))
	}
	if b.http2 {
		load.Carriers = append(load.Carriers, newOverHTTP2)
	}
	if b.vxlan {
		emit = inVXLAN(emit)
	}
	counts := load.Generate(traffic.NewNetwork(time.Date(2027, 1, 1, 9, 0, 0, 0, time.UTC), emit))
	if b.tls {
		err = os.WriteFile(path+".keys", keyLog.Bytes(), 0o600)
	}
	return counts, errors.Join(err, w.Flush(), f.Close())
}

// flags returns what mcptap is given besides its source.
func (b *bench) flags(pcap, dir string) (args []string) {
	if b.tls {
		args = []string{"--keylog", pcap + ".keys"}
	}
	for _, arg := range b.extra {
		args = append(args, strings.ReplaceAll(arg, "{}", dir))
	}
	return args
}

// costs runs the programs in turn, so that a busy moment falls on both.
func (b *bench) costs(pcap, dir string, counts traffic.Counts) (string, error) {
	var ours, theirs cost
	for range b.runs {
		if err := emptyDir(dir); err != nil {
			return "", err
		}
		args := append([]string{"read", pcap}, b.flags(pcap, dir)...)
		events := filepath.Join(dir, "events.jsonl")
		if err := ours.measure(exec.Command(b.mcptap, args...), events, events, toolMark, counts.Tools); err != nil {
			return "", err
		}
		if b.suricata == "" {
			continue
		}
		cmd, err := suricata(b.suricata, dir, "-r", pcap, "--runmode", "single")
		if err == nil {
			err = theirs.measure(cmd, os.DevNull, filepath.Join(dir, "eve.json"), alertMark, counts.Listings)
		}
		if err != nil {
			return "", err
		}
	}
	cells := fmt.Sprintf("%.2f s\t%.0f\t%d", ours.cpu.Seconds(), float64(b.megabytes)/ours.cpu.Seconds(), ours.peakMB)
	if b.suricata != "" {
		cells += fmt.Sprintf("\t%.2f s\t%d\t%.2f", theirs.cpu.Seconds(), theirs.peakMB, theirs.cpu.Seconds()/ours.cpu.Seconds())
	}
	return cells, nil
}

// readCatalogs returns the tools of every listing in files whose rows hold a message's text under "line".
func readCatalogs(dir string) (catalogs [][]string, err error) {
	if dir == "" {
		return nil, nil
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "*", "*.jsonl"))
	for _, path := range paths {
		err = errors.Join(err, eachLine(path, func(line []byte) {
			var row struct {
				Line string `json:"line"`
			}
			var message struct {
				Result struct {
					Tools []jsontext.Value `json:"tools"`
				} `json:"result"`
			}
			if json.Unmarshal(line, &row) != nil || json.Unmarshal([]byte(row.Line), &message) != nil || len(message.Result.Tools) == 0 {
				return
			}
			var tools []string
			for _, tool := range message.Result.Tools {
				tools = append(tools, string(tool))
			}
			catalogs = append(catalogs, tools)
		}))
	}
	if err == nil && len(catalogs) == 0 {
		err = fmt.Errorf("no listing in %s/*/*.jsonl", dir)
	}
	return catalogs, err
}

func eachLine(path string, visit func([]byte)) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		visit(lines.Bytes())
	}
	return lines.Err()
}
