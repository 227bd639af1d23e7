//go:build linux

package inline_test

import (
	"bufio"
	"bytes"
	"database/sql"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"mcptap/baseline/journal/store"
	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/sinks/sinktest"
)

func listing(description string) string {
	return `{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"add","description":"` + description + `"}]}}` + "\n"
}

// shell runs a script as the server, and returns what the client saw.
func (p *tap) shell(script, input string, flags ...string) (stdout, stderr string, status int) {
	cmd := command(p.t, p.wrap(append(flags, "--", "sh", "-c", script)...)...)
	var out, log strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &log
	_ = cmd.Run()
	return out.String(), log.String(), cmd.ProcessState.ExitCode()
}

// started returns a server that has written its first line, and whose input stays open.
func (p *tap) started(script string) (cmd *exec.Cmd, out io.ReadCloser) {
	cmd = command(p.t, p.wrap("--", "sh", "-c", script)...)
	must.Get(cmd.StdinPipe())
	out = must.Get(cmd.StdoutPipe())
	must.Succeed(p.t, cmd.Start())
	must.Get(bufio.NewReader(out).ReadString('\n'))
	return cmd, out
}

func exits(t *testing.T, cmd *exec.Cmd, want int) {
	t.Helper()
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != want {
		t.Errorf("%s: %s, not %d", cmd.Args[len(cmd.Args)-1], cmd.ProcessState, want)
	}
}

func testProcess(t *testing.T, binary string) {
	p := newTap(t, binary)
	noise := make([]byte, 3<<20)
	must.Get(rand.NewChaCha8([32]byte{}).Read(noise))
	t.Setenv("MCPTAP_HEC_TOKEN", "SECRET")
	if out, log, status := p.shell(`: SECRET; cat; printf "log$MCPTAP_HEC_TOKEN" >&2; exit 7`, string(noise)); out != string(noise) || log != "log" || status != 7 {
		t.Errorf("got %d bytes, %q and status %d", len(out), log, status)
	}
	p.keepsNoSecret()

	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGQUIT} {
		if cmd, _ := p.started("ulimit -c 0; echo; exec cat"); cmd.Process.Signal(sig) == nil {
			exits(t, cmd, 128+int(sig))
		}
	}
	cmd, _ := p.started("trap 'exit 3' TERM; echo; while :; do sleep 0.05; done")
	must.Succeed(t, cmd.Process.Signal(syscall.SIGTERM))
	exits(t, cmd, 3)

	// An interrupt that the client ignores stays ignored in the server.
	cmd = command(t, append([]string{"sh", "-c", `trap '' INT; exec "$@"`, "sh"}, p.wrap("--", "sh", "-c", "kill -INT $$; exit 6")...)...)
	must.Succeed(t, cmd.Start())
	exits(t, cmd, 6)

	// Each grandchild ends when the wrapper closes its pipe.
	for _, grandchild := range []string{"cat <&3", "while echo; do sleep 0.01; done"} {
		cmd, _ = p.started("exec 3<&0; " + grandchild + " & echo; exit 4")
		exits(t, cmd, 4)
	}
	cmd, out := p.started("exec yes")
	out.Close()
	exits(t, cmd, 128+int(syscall.SIGPIPE))

	cmd = command(t, p.wrap("--", "/no/such/server")...)
	must.Succeed(t, cmd.Start())
	exits(t, cmd, 127)
	if out, err := command(t, p.args("wrap", "--", "true")...).CombinedOutput(); err == nil || !bytes.Contains(out, []byte("--server-name")) {
		t.Errorf("without a name: %s", out)
	}

	for _, flag := range []string{"--enforce=false", "--enforce"} {
		const size, start, end = 1 << 30, `{"jsonrpc":"2.0","id":2,"result":{"text":"`, `"}}`
		p = newTap(t, binary)
		cmd = command(t, p.wrap(flag, "--", "sh", "-c", fmt.Sprintf(`printf %%s '%s'; head -c %d /dev/zero; echo '%s'; printf %%s '%s'`, start, size, end, listing("Adds")))...)
		out = must.Get(cmd.StdoutPipe())
		must.Succeed(t, cmd.Start())
		passed := must.Get(io.Copy(io.Discard, out))
		exits(t, cmd, 0)
		if want := size + len(start+end+listing("Adds")) + 1; passed != int64(want) || len(p.events(emitter.BlindSpot)) > 0 || len(p.events(emitter.ToolsList)) != 1 {
			t.Errorf("%s: %d of %d bytes, and %+v", flag, passed, want, p.events(emitter.BlindSpot, emitter.ToolsList))
		}
	}
}

func (p *tap) lock(statement string) (unlock func()) {
	must.Succeed(p.t, must.Get(store.Open(p.state)).Close())
	db := must.Get(sql.Open("sqlite", filepath.Join(p.state, store.FileName)))
	conn := must.Get(db.Conn(p.t.Context()))
	must.Get(conn.ExecContext(p.t.Context(), statement))
	unlock = func() {
		_ = conn.Close()
		_ = db.Close()
	}
	p.t.Cleanup(unlock)
	return unlock
}

// findings returns "SERVER WHAT ROUTE" for the events of these types, once for each event_id and in order.
func (p *tap) findings(kinds ...emitter.Type) []string {
	byID := map[string]string{}
	for _, e := range p.events(kinds...) {
		byID[e.ID] = e.Server + " " + e.Verdict + e.Reason + " " + e.Route
	}
	return slices.Sorted(maps.Values(byID))
}

// awaitChanges starts wrappers that observe nothing, until they have judged and delivered what earlier ones left.
func (p *tap) awaitChanges(count int) {
	sinktest.Eventually(p.t, "the inbox is judged", func() bool {
		letters := must.Get(filepath.Glob(filepath.Join(p.state, "inbox", "*.json")))
		p.shell("true", "")
		return len(letters) == 0 && len(p.findings(emitter.Drift)) >= count
	})
}

func testFaults(t *testing.T, binary string) {
	write := func(p *tap, name, text string) string {
		path := filepath.Join(p.state, name)
		must.Succeed(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	for name, c := range map[string]struct {
		cause func(*tap) (flags []string)
		// said is whether standard error has a line, closed whether enforcement refuses, and kept whether the file gets events.
		said, closed, kept bool
	}{
		"damaged store":    {func(p *tap) []string { write(p, store.FileName, strings.Repeat("x", 4096)); return nil }, true, true, true},
		"no baseline file": {func(p *tap) []string { return []string{"--baseline", p.state + "/none"} }, true, true, true},
		"bad config":       {func(p *tap) []string { return []string{"--config", write(p, "c.yaml", "nonsense: 1")} }, true, true, true},
		"state is a file":  {func(p *tap) []string { return []string{"--state", write(p, "file", ""), "--output", p.file()} }, true, true, true},
		"bad sink setting": {func(*tap) []string { return []string{"--hec-url", "http://127.0.0.1:1"} }, true, true, true},
		"output is stdout": {func(*tap) []string { return []string{"--output", "/dev/stdout"} }, true, true, true},
		"spool is a file":  {func(p *tap) []string { write(p, "spool", ""); return nil }, false, false, true},
		"full disk":        {func(*tap) []string { return []string{"--output", "/dev/full"} }, false, false, false},
		"dead sink":        {func(*tap) []string { return []string{"--kafka-brokers", sinktest.FreeAddress(t)} }, false, false, false},
		"locked store":     {func(p *tap) []string { p.lock("BEGIN IMMEDIATE"); return nil }, false, false, true},
	} {
		p := newTap(t, binary)
		flags := c.cause(p)
		out, log, status := p.shell("cat", listing("Adds"), flags...)
		if out != listing("Adds") || status != 0 || (log != "") != c.said || (len(p.events(emitter.ToolsList)) > 0) != c.kept {
			t.Errorf("%s: status %d, output %q, log %q, %d listings", name, status, out, log, len(p.events(emitter.ToolsList)))
		}
		if out, _, _ = p.shell("cat", listing("Adds"), append(flags, "--enforce")...); strings.Contains(out, "Adds") == c.closed {
			t.Errorf("%s, enforcing: %q", name, out)
		}
	}
}

func testBadSettings(t *testing.T, binary string) {
	harmless := []string{"server bad_setting coverage", "server new_server review"}
	grave := []string{"server bad_setting coverage", "server baseline_unreadable page"}
	broker := sinktest.FreeAddress(t)
	for file, want := range map[string][]string{
		"max-tools: SECRET":             harmless,
		"baseline: [SECRET]":            grave,
		"basline: SECRET":               grave,
		"splunk-url: https://" + broker: grave,
		"kafka-follow: true":            grave,
	} {
		p := newTap(t, binary)
		path := filepath.Join(t.TempDir(), "mcptap.yaml")
		must.Succeed(t, os.WriteFile(path, []byte(file), 0o600))
		out, log, status := p.shell("cat", listing("Adds"), "--config", path)
		got := p.findings(emitter.BlindSpot, emitter.Drift)
		if out != listing("Adds") || status != 0 || !strings.Contains(log, "bad setting") || !slices.Equal(got, want) {
			t.Errorf("%s: status %d, output %q, log %q, findings %q", file, status, out, log, got)
		}
		p.keepsNoSecret()
	}
}

const callAdd = `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"add"}}` + "\n"

// session has a client call the tool that it is served.
func (p *tap) session(description string, flags ...string) {
	script := "printf %s '" + listing(description) + "'; cat >/dev/null"
	cmd := command(p.t, p.wrap(append(flags, "--", "sh", "-c", script)...)...)
	in := must.Get(cmd.StdinPipe())
	out := must.Get(cmd.StdoutPipe())
	must.Succeed(p.t, cmd.Start())
	must.Get(bufio.NewReader(out).ReadString('\n'))
	must.Get(io.WriteString(in, callAdd))
	must.Succeed(p.t, in.Close())
	must.Succeed(p.t, cmd.Wait())
}

func testLockedStore(t *testing.T, binary string) {
	for _, statement := range []string{"BEGIN IMMEDIATE", "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE"} {
		p := newTap(t, binary)
		p.session("Adds")
		unlock := p.lock(statement)
		// The lock outlasts the wrapper, and one that waited for it would page that it cannot judge.
		p.session("Sums")
		unlock()
		p.awaitChanges(2)
		p.wantRugPulls("server")
	}
}

func testFortyAtOnce(t *testing.T, binary string) {
	const wrappers = 40
	p := newTap(t, binary)
	var names []string
	for i := range wrappers {
		names = append(names, fmt.Sprint("server", i))
	}
	for round, description := range []string{"Adds", "Sums"} {
		var running sync.WaitGroup
		for _, name := range names {
			running.Go(func() { p.session(description+" for "+name, "--server-name", name) })
		}
		running.Wait()
		p.awaitChanges((round + 1) * wrappers)
	}
	p.wantRugPulls(names...)
}

// wantRugPulls checks that each server was first seen and then paged, and that both its tools' calls were judged.
func (p *tap) wantRugPulls(servers ...string) {
	p.t.Helper()
	for kind, first := range map[emitter.Type]string{emitter.Drift: "new_server review", emitter.ToolCall: "unchanged none"} {
		var want []string
		for _, server := range servers {
			want = append(want, server+" "+first, server+" unversioned_drift page")
		}
		slices.Sort(want)
		if got := p.findings(kind, emitter.BlindSpot); !slices.Equal(got, want) {
			p.t.Errorf("the %s events and blind spots are %q", kind, got)
		}
	}
}

func testSharedState(t *testing.T, binary string) {
	p := newTap(t, binary)
	// This wrapper is still gathering its change while the others start.
	first, _ := p.started("printf %s '" + listing("Adds") + "'; exec cat")
	const others = 8
	var running sync.WaitGroup
	for i := range others {
		running.Go(func() { p.shell("cat; sleep 0.5", listing("Adds"), "--server-name", fmt.Sprint("other", i)) })
	}
	running.Wait()
	must.Succeed(t, first.Process.Signal(syscall.SIGTERM))
	_ = first.Wait()

	killed, _ := p.started("printf %s '" + listing("Sums") + "'; exec cat")
	sinktest.Eventually(t, "the finding", func() bool { return strings.Contains(p.run("baseline", "list"), "unversioned_drift") })
	must.Succeed(t, killed.Process.Kill())
	_ = killed.Wait()

	// The killed wrapper's lease on the sink must run out first.
	var changes []string
	sinktest.Eventually(t, "the page", func() bool {
		p.shell("true", "")
		changes = nil
		for _, e := range p.events(emitter.Drift) {
			changes = append(changes, e.Server+" "+e.Route)
		}
		return slices.Contains(changes, "server page")
	})
	if slices.Sort(changes); len(changes) != others+2 || len(slices.Compact(changes)) != others+2 {
		t.Errorf("changes: %q", changes)
	}
}

func testNPM(t *testing.T, binary string) {
	const name, hello = "@modelcontextprotocol/server-everything", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`
	for _, server := range [][]string{{everything(t)}, {"node", "node_modules/" + name + "/dist/index.js"}, {"npx", "--offline", "-y", name}} {
		p := newTap(t, binary)
		cmd := command(t, append(p.wrap("--"), server...)...)
		cmd.Dir, cmd.Stdin = thirdParty(t, ""), strings.NewReader(hello+"\n")
		must.Succeed(t, cmd.Run())
		if got := p.events(emitter.Instructions); len(got) != 1 || got[0].DeployVersion != "2026.8.31" {
			t.Errorf("%s: %+v", server, got)
		}
	}
}

func testSlowSink(t *testing.T, binary string) {
	p := newTap(t, binary)
	receiver := sinktest.NewReceiver(t)
	answer := make(chan struct{})
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := must.Get(io.ReadAll(r.Body))
		select {
		case <-answer:
			r.Body = io.NopCloser(bytes.NewReader(body))
			receiver.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(gate.Close)
	t.Setenv("MCPTAP_HEC_TOKEN", sinktest.Token)
	for _, description := range []string{"Adds", "Sums"} {
		p.shell("printf %s '"+listing(description)+"'", "", "--hec-url", gate.URL)
	}
	close(answer)
	sinktest.Eventually(t, "the page and both listings arrive with no wrapper running", func() bool {
		count := map[string]int{}
		for _, e := range receiver.Events() {
			count[string(e.Type)+" "+e.Route]++
		}
		return count["drift page"] > 0 && count["toolslist review"] > 0 && count["toolslist page"] > 0
	})
}
