//go:build linux

package main

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"
)

//go:embed suricata.yaml
var suricataConfig []byte

const suricataRule = `alert http any any -> any any (msg:"a listing"; flow:to_client; file.data; content:"\"tools\":["; sid:1;)` + "\n"

// These mark the lines that each program writes for what it found.
const (
	toolMark  = `"event_type":"toolslist"`
	alertMark = `"event_type":"alert"`
)

func suricata(program, dir string, args ...string) (*exec.Cmd, error) {
	config, rules := filepath.Join(dir, "suricata.yaml"), filepath.Join(dir, "listing.rules")
	return exec.Command(program, append(args, "-c", config, "-S", rules, "-l", dir, "-k", "none")...),
		errors.Join(os.WriteFile(config, suricataConfig, 0o600), os.WriteFile(rules, []byte(suricataRule), 0o600))
}

// cost is the least CPU time, user plus system, and the most memory of a program's runs.
type cost struct {
	cpu    time.Duration
	peakMB int64
}

// measure runs cmd, and counts the run only if it left the right number of marked lines in results.
func (c *cost) measure(cmd *exec.Cmd, stdout, results, mark string, want int) error {
	out, err := os.Create(stdout)
	if err != nil {
		return err
	}
	defer out.Close()
	// A child starts with its parent's peak memory, so that is brought down first.
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		return err
	}
	var stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = out, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd.Path, err, stderr.Bytes())
	}
	if got, err := countLines(results, mark); err != nil || got != want {
		return errors.Join(err, fmt.Errorf("%s gave %d lines with %s, not %d", cmd.Path, got, mark, want))
	}
	if cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(); c.cpu == 0 || cpu < c.cpu {
		c.cpu = cpu
	}
	c.peakMB = max(c.peakMB, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss*1024/1e6)
	return nil
}

func countLines(path, mark string) (n int, err error) {
	err = eachLine(path, func(line []byte) {
		if bytes.Contains(line, []byte(mark)) {
			n++
		}
	})
	return n, err
}

func emptyDir(dir string) error { return errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)) }
