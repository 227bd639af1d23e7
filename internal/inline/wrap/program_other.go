//go:build !linux && !windows

package wrap

import "os/exec"

// program has nothing to add here, where the server of a killed wrapper meets the end of its input.
func program(name string, args []string) (*exec.Cmd, error) { return exec.Command(name, args...), nil }
