//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"mcptap/internal/traffic"
)

// inNamespace marks the copy of this program that runs in a network namespace of its own.
const inNamespace = "MCPTAP_BENCH_NAMESPACE"

// The two ends of a VXLAN mirror, and the Ethernet address that the generator derives from the tap's.
const senderAddress, tapAddress, tapEthernet = "192.0.2.1", "192.0.2.2", "02:00:c0:00:02:02"

// isolate runs this program again where the only link is a veth pair.
func isolate() error {
	const setup = `ip link add sender mtu 1600 type veth peer name tap mtu 1600 address ` + tapEthernet + ` &&
		ip address add ` + tapAddress + `/24 dev tap && ip link set sender up && ip link set tap up && exec "$@"`
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command("unshare", append([]string{"--net", "sh", "-c", setup, "-", self}, os.Args[1:]...)...)
	cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, append(os.Environ(), inNamespace+"=1")
	return cmd.Run()
}

// listener is a program that captures on the veth pair.
type listener struct {
	cmd *exec.Cmd
	// ready is in its log once it captures.
	ready         string
	results, mark string
	want          int
}

// highestRates finds for each program the highest rate at which it loses no listing, in megabits a second.
func (b *bench) highestRates(pcap, dir string, counts traffic.Counts) (string, error) {
	events := filepath.Join(dir, "events.jsonl")
	ours, err := b.highestRate(pcap, dir, func() (listener, error) {
		source := "--interface=tap"
		if b.vxlan {
			source = "--vxlan-listen=:4789"
		}
		args := []string{"run", source, "--state", dir, "--output", events, "--output-max-size", "1TiB", "--admin-listen", "off"}
		cmd := exec.Command(b.mcptap, append(args, b.flags(pcap, dir)...)...)
		return listener{cmd, "capturing", events, toolMark, counts.Tools}, nil
	})
	if err != nil || b.suricata == "" {
		return ours, err
	}
	theirs, err := b.highestRate(pcap, dir, func() (listener, error) {
		cmd, err := suricata(b.suricata, dir, "--af-packet=tap", "--runmode", "workers", "--set", "logging.default-log-level=notice")
		return listener{cmd, "Engine started", filepath.Join(dir, "eve.json"), alertMark, counts.Listings}, err
	})
	return ours + "\t" + theirs, err
}

func (b *bench) highestRate(pcap, dir string, start func() (listener, error)) (string, error) {
	best := 0.0
	for rate := 500.0; ; rate *= 1.25 {
		var sent float64
		whole := false
		for run := 0; run < b.runs && !whole; run++ {
			if err := emptyDir(dir); err != nil {
				return "", err
			}
			l, err := start()
			if err == nil {
				sent, whole, err = l.trial(pcap, rate)
			}
			if err != nil {
				return "", err
			}
		}
		if !whole {
			return fmt.Sprintf("%.0f", best), nil
		}
		if best = max(best, sent); sent < rate*0.8 {
			return fmt.Sprintf("%.0f, the sender's limit", best), nil
		}
	}
}

var sentRate = regexp.MustCompile(`([0-9.]+) Mbps`)

func (l listener) trial(pcap string, rate float64) (sent float64, whole bool, err error) {
	log, err := l.cmd.StdoutPipe()
	if err != nil {
		return 0, false, err
	}
	if l.cmd.Stderr = l.cmd.Stdout; l.cmd.Start() != nil {
		return 0, false, fmt.Errorf("cannot start %s", l.cmd.Path)
	}
	for lines := bufio.NewScanner(log); lines.Scan() && !strings.Contains(lines.Text(), l.ready); {
		continue
	}
	report, err := exec.Command("tcpreplay", "--preload-pcap", "--intf1=sender", fmt.Sprintf("--mbps=%.0f", rate), pcap).CombinedOutput()
	// Suricata does not read what is left in its ring when it is told to stop.
	time.Sleep(time.Second)
	if err := errors.Join(err, l.cmd.Process.Signal(syscall.SIGTERM), l.cmd.Wait()); err != nil {
		return 0, false, fmt.Errorf("%s under tcpreplay: %w: %s", l.cmd.Path, err, report)
	}
	match := sentRate.FindSubmatch(report)
	if match == nil {
		return 0, false, fmt.Errorf("tcpreplay gave no rate: %s", report)
	}
	sent, err = strconv.ParseFloat(string(match[1]), 64)
	got, countErr := countLines(l.results, l.mark)
	return sent, got == l.want, errors.Join(err, countErr)
}
