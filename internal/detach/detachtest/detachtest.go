//go:build unix

// Package detachtest lets a test wait for the processes that a command has detached.
package detachtest

import (
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"mcptap/internal/must"
)

// Follow gives a command a pipe that its descendants inherit. Once the command has ended, wait returns when they all have.
func Follow(t testing.TB, cmd *exec.Cmd) (wait func()) {
	reader, writer, err := os.Pipe()
	must.Succeed(t, err)
	cmd.ExtraFiles = append(cmd.ExtraFiles, writer)
	return func() {
		defer reader.Close()
		must.Succeed(t, writer.Close())
		must.Succeed(t, reader.SetReadDeadline(time.Now().Add(time.Minute)))
		if _, err := io.Copy(io.Discard, reader); err != nil {
			t.Errorf("%s left a process running: %v", cmd.Args[0], err)
		}
	}
}
