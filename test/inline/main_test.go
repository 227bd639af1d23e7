//go:build linux

// Package inline_test runs the built program between official clients and real servers.
package inline_test

import (
	"bytes"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"mcptap/emitter"
	"mcptap/internal/detach/detachtest"
	"mcptap/internal/must"
	"mcptap/sinks/sinktest"
	"mcptap/test/services"
)

const patience = time.Minute

// TestMain doubles as the stdio server of the official Go SDK.
func TestMain(m *testing.M) {
	if slices.Contains(os.Args, serveArgument) {
		serveStdio()
		return
	}
	os.Exit(m.Run())
}

// TestInline builds the program once for all of its parts.
func TestInline(t *testing.T) {
	binary := services.Binary(t)
	for name, test := range map[string]func(*testing.T, string){
		"slow sink": testSlowSink,
		"clients":   testClients, "enforcement": testEnforcement, "conformance": testConformance,
		"process": testProcess, "faults": testFaults, "shared state": testSharedState, "npm": testNPM,
		"bad settings": testBadSettings, "locked store": testLockedStore, "forty at once": testFortyAtOnce,
	} {
		t.Run(name, func(t *testing.T) { test(t, binary) })
	}
}

// thirdParty returns a path among the installed SDKs, which run only where there is no way out.
func thirdParty(t testing.TB, path string) string {
	if slices.ContainsFunc(must.Get(net.Interfaces()), func(i net.Interface) bool { return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp }) {
		services.Missing(t, "this needs a network namespace of its own; run .ci/run inline")
	}
	return services.Tool(t, filepath.Join("inline", path))
}

func everything(t testing.TB) string { return thirdParty(t, "node_modules/.bin/mcp-server-everything") }

// command returns a command that ends with the test.
func command(t testing.TB, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	if slices.Contains(args, "wrap") {
		// A sender may still be at work in the state directory.
		t.Cleanup(detachtest.Follow(t, cmd))
	}
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait()
	})
	return cmd
}

// daemon starts a command, and returns once an address accepts connections.
func daemon(t testing.TB, cmd *exec.Cmd, address string) (stop func()) {
	log := must.Get(os.Create(filepath.Join(t.TempDir(), "log")))
	cmd.Stderr = log
	must.Succeed(t, cmd.Start())
	t.Cleanup(func() {
		if log.Close(); t.Failed() {
			t.Logf("%s: %s", cmd.Args[:2], must.Get(os.ReadFile(log.Name())))
		}
	})
	sinktest.Eventually(t, address, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return func() {
		must.Succeed(t, cmd.Process.Signal(syscall.SIGTERM))
		must.Succeed(t, cmd.Wait())
	}
}

// tap is mcptap with a state directory of its own.
type tap struct {
	t             testing.TB
	binary, state string
}

func newTap(t testing.TB, binary string) *tap { return &tap{t, binary, t.TempDir()} }

func (p *tap) args(args ...string) []string {
	return slices.Concat([]string{p.binary, "--state", p.state}, args)
}

// wrap takes flags, two hyphens and a command.
func (p *tap) wrap(args ...string) []string {
	return p.args(slices.Concat([]string{"wrap", "--server-name", "server"}, args)...)
}

func (p *tap) file() string { return filepath.Join(p.state, "events.jsonl") }

// proxy returns the address for clients and that of the admin listener.
func (p *tap) proxy(upstream string, flags ...string) (address, admin string, stop func()) {
	address, admin = sinktest.FreeAddress(p.t), sinktest.FreeAddress(p.t)
	args := p.args("proxy", "--listen", address, "--upstream", upstream, "--admin-listen", admin, "--output", p.file(), "--server-name", "server")
	return address, admin, daemon(p.t, command(p.t, append(args, flags...)...), admin)
}

func (p *tap) capture(server string) (stop func()) {
	admin := sinktest.FreeAddress(p.t)
	_, port, _ := net.SplitHostPort(server)
	args := p.args("run", "--interface", "lo", "--ports", port, "--admin-listen", admin, "--output", p.file(), "--server-name", "server")
	return daemon(p.t, command(p.t, args...), admin)
}

func (p *tap) run(args ...string) string {
	out, err := command(p.t, p.args(args...)...).CombinedOutput()
	if err != nil {
		p.t.Fatalf("%s: %v: %s", args, err, out)
	}
	return string(out)
}

func (p *tap) events(kinds ...emitter.Type) (events []emitter.Event) {
	text, _ := os.ReadFile(p.file())
	for line := range bytes.Lines(text) {
		var e emitter.Event
		if must.Succeed(p.t, json.Unmarshal(line, &e)); slices.Contains(kinds, e.Type) {
			events = append(events, e)
		}
	}
	return events
}

// keepsNoSecret fails if the word SECRET is anywhere in the state directory.
func (p *tap) keepsNoSecret() {
	must.Succeed(p.t, filepath.WalkDir(p.state, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(string(must.Get(os.ReadFile(path))), "SECRET") {
			p.t.Errorf("%s holds a secret", path)
		}
		return err
	}))
}
