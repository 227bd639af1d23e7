// Package services starts the real programs that tests run against, on loopback, until the test ends.
// The functions of .ci/services.sh install them.
package services

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"mcptap/internal/must"
)

// Tool returns the path of something that CI installs. Without it the test is skipped, or fails if CI is set.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(cmp.Or(os.Getenv("MCPTAP_CI_TOOLS"), "/var/tmp/mcptap-ci"), name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, path+" is not installed; run the step's install under .ci/steps")
	}
	return path
}

// Missing skips the test, or fails it if CI is set.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// start runs the command until the test ends, and returns once it is ready. Its output is shown if it never is.
func start(t testing.TB, cmd *exec.Cmd, ready func() bool) *process {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must.Succeed(t, err)
	defer log.Close()
	if cmd.Stderr = log; cmd.Stdout == nil {
		cmd.Stdout = log
	}
	must.Succeed(t, cmd.Start())
	p := &process{cmd, make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() { p.end(syscall.SIGKILL) })
	for timeout := time.After(3 * time.Minute); !ready(); {
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-p.exited:
		case <-timeout:
		}
		out, _ := os.ReadFile(log.Name())
		t.Fatalf("%s did not come up:\n%s", cmd.Path, out)
	}
	return p
}

func (p *process) end(signal os.Signal) {
	_ = p.cmd.Process.Signal(signal)
	<-p.exited
}
