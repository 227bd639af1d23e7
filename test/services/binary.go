package services

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"mcptap/internal/must"
)

// Binary builds mcptap as it is released, and returns its path.
func Binary(t testing.TB) string {
	t.Helper()
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "mcptap").Output()
	must.Succeed(t, err)
	path := filepath.Join(t.TempDir(), "mcptap")
	build := exec.Command("go", "build", "-o", path, "./cmd/mcptap")
	build.Dir, build.Env = string(root[:len(root)-1]), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return path
}

// Run runs a program to its successful end, and returns its standard output.
func Run(t testing.TB, stdin []byte, program string, args ...string) []byte {
	t.Helper()
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &log
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &log)
	}
	return out
}
