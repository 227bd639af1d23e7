package wrap

import (
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/windows"
)

// program starts cmd.exe itself for a batch file, since Windows would do so with quoting that is meant for a C program.
func program(name string, args []string) (*exec.Cmd, error) {
	// Only the search shows that npx is npx.cmd.
	found, err := exec.LookPath(name)
	if err != nil {
		return nil, err
	}
	path, err := filepath.Abs(found)
	if err != nil {
		return nil, err
	}
	if !isBatchFile(path) {
		return exec.Command(name, args...), nil
	}
	line, err := batchCommandLine(path, args)
	if err != nil {
		return nil, err
	}
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(system, "cmd.exe"))
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: line}
	return cmd, nil
}
