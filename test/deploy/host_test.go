//go:build linux

// Package deploy_test runs mcptap as it is deployed, in network namespaces that have no way out.
package deploy_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"mcptap/internal/must"
	"mcptap/test/services"
)

// host is a machine with no way out.
type host struct {
	*services.Namespace
	t      testing.TB
	client *http.Client
}

func newHost(t testing.TB) *host {
	t.Helper()
	h := &host{Namespace: services.NewNamespace(t), t: t}
	h.client = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(_ context.Context, network, address string) (conn net.Conn, err error) {
			h.Do(func() { conn, err = net.DialTimeout(network, address, 5*time.Second) })
			return conn, err
		},
	}}
	return h
}

// privateMounts keeps what is mounted from now on away from the rest of the machine.
func (h *host) privateMounts() {
	var err error
	h.Do(func() { err = syscall.Unshare(syscall.CLONE_NEWNS) })
	must.Succeed(h.t, err)
	h.run("mount", "--make-rprivate", "/")
}

func (h *host) run(args ...string) (out string) {
	h.t.Helper()
	var err error
	h.Do(func() { out, err = output(exec.Command(args[0], args[1:]...)) })
	must.Succeed(h.t, err)
	return out
}

// attach makes another host on a cable to this one, and returns it with its address.
func (h *host) attach(n int) (*host, string) {
	other, cable, network := newHost(h.t), fmt.Sprint("veth", n), fmt.Sprintf("10.0.%d.", n)
	h.run("ip", "link", "add", cable, "up", "type", "veth", "peer", "name", "eth0", "netns", strconv.Itoa(other.ID))
	h.run("ip", "address", "add", network+"1/24", "dev", cable)
	other.run("ip", "address", "add", network+"2/24", "dev", "eth0")
	other.run("ip", "link", "set", "eth0", "up")
	return other, network + "2"
}

func (h *host) serve(address string, handler http.Handler) {
	h.t.Helper()
	var listener net.Listener
	var err error
	h.Do(func() { listener, err = net.Listen("tcp", address) })
	must.Succeed(h.t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	h.t.Cleanup(func() { _ = server.Close() })
}

// get returns the status, or zero if there was no answer, and the body.
func (h *host) get(url string) (int, string) {
	res, err := h.client.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return res.StatusCode, string(body)
}

// await polls until the URL answers with the status and a body that holds the text.
func (h *host) await(url string, status int, text string) {
	h.t.Helper()
	eventually(h.t, func() error {
		if got, body := h.get(url); got != status || !strings.Contains(body, text) {
			return fmt.Errorf("%s: want %d and %q, got %d: %s", url, status, text, got, body)
		}
		return nil
	})
}

type process struct {
	*exec.Cmd
	t       testing.TB
	logPath string
	exited  chan struct{}
}

// start runs a command until the test ends, and shows its log if the test fails.
func (h *host) start(env []string, args ...string) *process {
	h.t.Helper()
	p := &process{exec.Command(args[0], args[1:]...), h.t, filepath.Join(h.t.TempDir(), "log"), make(chan struct{})}
	log, err := os.Create(p.logPath)
	must.Succeed(h.t, err)
	defer log.Close()
	p.Dir, p.Env, p.Stderr = "/", append([]string{"PATH=" + os.Getenv("PATH")}, env...), log
	h.Do(func() { err = p.Start() })
	must.Succeed(h.t, err)
	go func() { _ = p.Wait(); close(p.exited) }()
	h.t.Cleanup(func() {
		_ = p.Process.Kill()
		if <-p.exited; h.t.Failed() {
			h.t.Logf("%s:\n%s", args, p.log())
		}
	})
	return p
}

func (p *process) log() string { return read(p.t, p.logPath) }

func (p *process) awaitLog(text string) {
	p.t.Helper()
	eventually(p.t, func() error {
		if !strings.Contains(p.log(), text) {
			return fmt.Errorf("the log lacks %q", text)
		}
		return nil
	})
}

func (p *process) stop() {
	p.t.Helper()
	must.Succeed(p.t, p.Process.Signal(syscall.SIGTERM))
	if <-p.exited; !p.ProcessState.Success() {
		p.t.Fatalf("after SIGTERM: %v", p.ProcessState)
	}
}

// unprivileged is the start of a command that runs as the image's user, with no capability but those in the list.
func unprivileged(capabilities string, options ...string) []string {
	return append([]string{"setpriv", "--reuid=65532", "--regid=65532", "--clear-groups", "--bounding-set=-all" + capabilities}, options...)
}

// openDir returns a directory that any user can reach and write, as an emptyDir is.
func openDir(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	must.Succeed(t, os.Chmod(filepath.Dir(dir), 0o755))
	must.Succeed(t, os.Chmod(dir, 0o777))
	return dir
}

func eventually(t testing.TB, try func() error) {
	t.Helper()
	deadline := time.Now().Add(90 * time.Second)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func output(cmd *exec.Cmd) (string, error) {
	var errs strings.Builder
	cmd.Stderr = &errs
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &errs)
	}
	return string(out), err
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must.Succeed(t, err)
	return string(data)
}

func write(t testing.TB, path, text string) {
	t.Helper()
	must.Succeed(t, os.WriteFile(path, []byte(text), 0o644))
}
