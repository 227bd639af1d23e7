package services

import (
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"mcptap/internal/must"
)

// Namespace is a network namespace, held until the test ends by a thread that does nothing else.
type Namespace struct {
	// ID is how ip names the namespace.
	ID   int
	work chan func()
}

// NewNamespace needs root, and returns a namespace that has only loopback.
func NewNamespace(t testing.TB) *Namespace {
	t.Helper()
	n := &Namespace{work: make(chan func())}
	go func() {
		// The thread stays locked, and so ends with the goroutine.
		runtime.LockOSThread()
		for f := range n.work {
			f()
		}
	}()
	t.Cleanup(func() { close(n.work) })
	var err error
	if n.Do(func() { n.ID, err = syscall.Gettid(), syscall.Unshare(syscall.CLONE_NEWNET) }); err != nil {
		Missing(t, "a network namespace needs root: "+err.Error())
	}
	n.Do(func() { err = exec.Command("ip", "link", "set", "lo", "up").Run() })
	must.Succeed(t, err)
	return n
}

// Do runs f in the namespace, where the sockets and processes that it makes stay.
func (n *Namespace) Do(f func()) {
	done := make(chan struct{})
	n.work <- func() { defer close(done); f() }
	<-done
}
