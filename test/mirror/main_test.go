//go:build linux

// Package mirror_test runs the built program against a real kernel, the official Go SDK and OpenSSL.
package mirror_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"mcptap/internal/must"
	"mcptap/test/services"
)

// binaryVariable names the built program, and tells the tests that they are inside their own network namespace.
const binaryVariable = "MIRROR_TEST_BINARY"

// TestMain runs the tests again in a network namespace, so that they never touch the machine's interfaces.
func TestMain(m *testing.M) {
	var err error
	switch {
	case os.Getenv(binaryVariable) != "":
		if err = exec.Command("ip", "link", "set", "lo", "up").Run(); err == nil {
			os.Exit(m.Run())
		}
	case os.Geteuid() != 0 && os.Getenv("CI") == "":
		fmt.Println("skipped: network namespaces need root")
	default:
		err = buildAndIsolate()
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func buildAndIsolate() error {
	dir, err := os.MkdirTemp("", "mirror")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "mcptap")
	if out, err := exec.Command("go", "-C", "../..", "build", "-o", binary, "./cmd/mcptap").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	tests := exec.Command(os.Args[0], os.Args[1:]...)
	tests.Env, tests.Stdout, tests.Stderr = append(os.Environ(), binaryVariable+"="+binary), os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	return tests.Run()
}

// host is a machine with no way out.
type host struct {
	*services.Namespace
	t *testing.T
}

func newHost(t *testing.T) *host { return &host{services.NewNamespace(t), t} }

func (h *host) do(f func() error) (err error) {
	h.Do(func() { err = f() })
	return err
}

func (h *host) must(f func() error) {
	h.t.Helper()
	if err := h.do(f); err != nil {
		h.t.Fatal(err)
	}
}

func (h *host) sh(format string, args ...any) {
	h.t.Helper()
	h.must(func() error { return sh(format, args...) })
}

func sh(format string, args ...any) error {
	script := fmt.Sprintf(format, args...)
	if out, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", script, err, out)
	}
	return nil
}

// cable joins two hosts by their eth0, with the server at 10.1.0.1.
func cable(server, client *host) {
	server.sh("ip link add eth0 type veth peer name eth0 netns %d; ip addr add 10.1.0.1/24 dev eth0; ip link set eth0 up", client.ID)
	client.sh("ip addr add 10.1.0.2/24 dev eth0; ip link set eth0 up")
	server.awaitLink("eth0")
	client.awaitLink("eth0")
}

// awaitLink waits for the kernel to notice a carrier, as the device drops what is sent before that.
func (h *host) awaitLink(device string) {
	h.t.Helper()
	h.sh(`timeout 30 sh -c 'until ip link show %s | grep -q "state UP"; do sleep 0.01; done'`, device)
}

// mirrorTo copies both directions of the host's eth0 to another of its devices.
func (h *host) mirrorTo(device string) {
	h.sh(`tc qdisc add dev eth0 clsact
		for way in ingress egress; do
			tc filter add dev eth0 $way protocol all u32 match u32 0 0 action mirred egress mirror dev %s
		done`, device)
}

// process is a running program whose output goes to files, which can be read at any time.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr string
}

func newProcess(t *testing.T, name string, args ...string) *process {
	dir := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	p := &process{exec.CommandContext(ctx, name, args...), t, filepath.Join(dir, "stdout"), filepath.Join(dir, "stderr")}
	stdout, stderr := must.Get(os.Create(p.stdout)), must.Get(os.Create(p.stderr))
	p.Stdout, p.Stderr = stdout, stderr
	t.Cleanup(func() {
		cancel()
		_ = p.Wait()
		stdout.Close()
		stderr.Close()
	})
	return p
}

// await waits until a file of the process's output has the text the given number of times.
func (p *process) await(file, text string, times int) {
	p.t.Helper()
	for began := time.Now(); bytes.Count(must.Get(os.ReadFile(file)), []byte(text)) < times; time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > 30*time.Second {
			p.t.Fatalf("%s never wrote %q %d times:\n%s%s", strings.Join(p.Args, " "), text, times, must.Get(os.ReadFile(p.stdout)), must.Get(os.ReadFile(p.stderr)))
		}
	}
}
