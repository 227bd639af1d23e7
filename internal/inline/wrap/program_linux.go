package wrap

import (
	"os/exec"
	"syscall"
)

// program passes on the one signal that cannot be forwarded.
func program(name string, args []string) (*exec.Cmd, error) {
	cmd := exec.Command(name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd, nil
}
