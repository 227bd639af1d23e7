// Package detach starts a process that outlives this one, and that nothing waits for.
package detach

import (
	"os"
	"os/exec"
)

// Self starts this program again, in a session of its own and with none of this one's streams.
func Self(arguments ...string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(program, arguments...)
	cmd.SysProcAttr = apart()
	if err := cmd.Start(); err != nil {
		return err
	}
	return cmd.Process.Release()
}
